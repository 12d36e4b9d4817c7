"""The one gate between an OpenMM System and a `Molecule`: what has no configurational free energy stops here."""

import copy
from collections.abc import Iterator

import networkx as nx
import numpy as np
import openmm
import openmm.app
from numpy.typing import ArrayLike
from openmm import unit

from feat.errors import InputError
from feat.molecules.connectivity import absurd_bond, bond_graph, bond_pairs, bonded_topology, masses
from feat.molecules.molecule import Molecule
from feat.molecules.sites import virtual_sites, without_sites
from feat.molecules.solvent import check_solvent

MAX_ATOMS = 5000
# These act on velocities only, and have no energy.
_DYNAMICS_ONLY = (openmm.CMMotionRemover, openmm.AndersenThermostat)


def from_openmm(
    system: openmm.System, positions: ArrayLike | unit.Quantity, topology: openmm.app.Topology | None = None
) -> Molecule:
    """Check a System and wrap a copy of it. `positions` is (atoms, 3): a Quantity, or plain numbers in nm.

    Raises InputError unless the System is one flexible molecule in open space with a finite energy.
    """
    topology = supported_topology(system, topology)
    system = without_dynamics(system)
    xyz = in_nanometres(positions, system.getNumParticles())
    if problem := absurd_bond(system, topology, xyz[None]):
        raise InputError(
            f"The positions do not fit the System: {problem}. Give them in nm or as a Quantity, in the System's "
            "atom order."
        )
    check_solvent(system, topology)
    molecule = Molecule(system, topology, xyz)
    if not (sites := virtual_sites(system)):
        _checked_energy(system, xyz)
        return molecule
    system, topology = without_sites(system, topology)
    energy = _checked_energy(molecule.system, xyz)
    if not np.isclose(_checked_energy(system, xyz[: sites[0]]), energy, rtol=1e-6, atol=1e-4):
        raise InputError(f"The lone pairs, from particle {sites[0]} on, have bonded terms. Remove those.")
    return Molecule(system, topology, xyz[: sites[0]], with_sites=molecule)


def without_dynamics(system: openmm.System) -> openmm.System:
    """A copy without the forces that have no energy."""
    try:
        system = copy.deepcopy(system)
    except openmm.OpenMMException as error:
        raise InputError(f"OpenMM cannot copy the System ({error}). A PythonForce needs a named function.") from error
    for index in reversed(range(system.getNumForces())):
        if isinstance(system.getForce(index), _DYNAMICS_ONLY):
            system.removeForce(index)
    return system


def supported_topology(system: openmm.System, topology: openmm.app.Topology | None) -> openmm.app.Topology:
    """Refuse an unsupported System, naming all its problems at once; return a topology with its bonds."""
    if not isinstance(system, openmm.System):
        raise InputError(f"Expected an openmm.System, not {type(system).__name__}. Build one with createSystem().")
    if topology is not None and not isinstance(topology, openmm.app.Topology):
        raise InputError(
            f"Expected an openmm.app.Topology, not {type(topology).__module__}.{type(topology).__name__}. "
            "Convert it (mdtraj's has to_openmm()), or leave it out."
        )
    atoms = system.getNumParticles()
    if topology is not None and topology.getNumAtoms() != atoms:
        raise InputError(
            f"The topology has {topology.getNumAtoms()} atoms but the System has {atoms}. "
            "Give the topology that the System was built from."
        )
    if atoms < 3:
        raise InputError(f"The System has {atoms} atoms. Give a molecule of at least 3.")
    topology = bonded_topology(system, topology)
    if problems := list(_problems(system, topology)):
        if system.usesPeriodicBoundaryConditions() or system.getNumConstraints():
            problems.append("Or keep the System as it is, and give each state the global_parameters to switch.")
        raise InputError(" ".join(problems))
    return topology


def _problems(system: openmm.System, topology: openmm.app.Topology) -> Iterator[str]:
    atoms = system.getNumParticles()
    forces = [type(force).__name__ for force in system.getForces()]
    sites = set(virtual_sites(system))
    graph = bond_graph(atoms, bond_pairs(topology))
    sizes = [len(part - sites) for part in nx.connected_components(graph) if part - sites]
    if len(sizes) > 1:
        yield (
            f"The System holds {len(sizes)} molecules that are not bonded to each other (the largest has "
            f"{max(sizes)} of its {atoms} atoms). Nothing stops them drifting apart, so they have no finite free "
            "energy. Keep one molecule: remove water and ions, and use an implicit solvent such as obc2."
        )
    elif atoms > MAX_ATOMS:
        yield f"The molecule has {atoms} atoms, and the limit is {MAX_ATOMS}. Use a smaller fragment."
    if barostats := [name for name in forces if "Barostat" in name]:
        yield f"The System has a barostat ({barostats[0]}), but a molecule in open space has no volume. Remove it."
    if system.usesPeriodicBoundaryConditions():
        yield (
            "The System uses a periodic box, but the free energy is that of one molecule in open space. "
            "Build it with nonbondedMethod=NoCutoff."
        )
    if system.getNumConstraints():
        yield (
            f"The System has {system.getNumConstraints()} constraints, which take those bonds out of the energy and "
            "change the free energy. Build it with constraints=None and rigidWater=False (in a GROMACS topology, "
            "turn [ constraints ] and [ settles ] into bonds)."
        )
    if massless := set(np.flatnonzero(masses(system) <= 0).tolist()) - sites:
        yield f"Particle {min(massless)} is massless, which in OpenMM fixes it in space. Give every atom its mass."
    if "DrudeForce" in forces:
        yield "The System has Drude particles, which do not move at the atoms' temperature. Use fixed charges."


def in_nanometres(positions: ArrayLike | unit.Quantity, atoms: int) -> np.ndarray:
    def strip(value: object) -> object:
        if isinstance(value, unit.Quantity):
            return value.value_in_unit(unit.nanometer)
        return [strip(item) for item in value] if isinstance(value, list | tuple) else value

    try:
        xyz = np.array(strip(positions), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The positions are not lengths ({error}). Give an (atoms, 3) array in nm.") from error
    if xyz.shape != (atoms, 3):
        raise InputError(
            f"The positions have shape {xyz.shape} but the System has {atoms} atoms. Give one structure, of shape "
            f"({atoms}, 3)."
        )
    if not np.isfinite(xyz).all():
        atom = np.flatnonzero(~np.isfinite(xyz).all(axis=1))[0]
        raise InputError(f"The position of atom {atom} is not finite. Give a structure without NaN or infinity.")
    return xyz


def _checked_energy(system: openmm.System, xyz: np.ndarray) -> float:
    """The energy must be finite, and blind to where the molecule is and how it is turned."""
    moved = np.roll(xyz, 1, axis=1) + np.array([0.3, -0.7, 1.1])  # cycling the axes is a rotation
    try:
        context = openmm.Context(system, openmm.VerletIntegrator(1e-3), openmm.Platform.getPlatformByName("Reference"))
        energies = []
        for frame in (xyz, moved):
            context.setPositions(frame)
            context.computeVirtualSites()
            energy = context.getState(getEnergy=True).getPotentialEnergy()
            energies.append(energy.value_in_unit(unit.kilojoule_per_mole))
    except openmm.OpenMMException as error:
        raise InputError(f"OpenMM cannot evaluate the System: {error}. Correct the force that it names.") from error
    if not np.isfinite(energies).all():
        raise InputError(
            f"The energy of the structure is not finite ({energies[0]} kJ/mol). Look for atoms on top of each "
            "other, and for parameters that are NaN."
        )
    if not np.isclose(energies[0], energies[1], rtol=1e-6, atol=1e-2):
        raise InputError(
            f"The energy changes by {energies[1] - energies[0]:.3g} kJ/mol when the whole molecule is moved and "
            "turned, but the free energy is that of a free molecule. Remove position restraints and external fields."
        )
    return float(energies[0])
