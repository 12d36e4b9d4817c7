"""`State`: what the user describes, checked. It holds no engine and no device."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import openmm
import openmm.app
import torch
from torch import Tensor

from feat.constants import GAS_CONSTANT
from feat.coordinates.symmetry import Symmetry
from feat.errors import InputError
from feat.molecules import checks
from feat.molecules.chemistry import atomic_numbers, net_charge, require_rdkit
from feat.molecules.files import load_molecule
from feat.molecules.files.reading import text_file
from feat.molecules.graph import Restraint
from feat.molecules.liquids import LIQUIDS
from feat.molecules.molecule import Molecule
from feat.molecules.solvent import dielectric_of, solvents_of
from feat.molecules.trajectory import read_frames
from feat.potentials.base import Energy
from feat.potentials.checks import check_energy, in_its_precision
from feat.potentials.context import ContextEnergy
from feat.potentials.force_field import MolecularEnergy
from feat.potentials.functions import EXPENSIVE, TorchEnergy
from feat.potentials.named import named_energy
from feat.potentials.quantum import AseEnergy, is_ase_calculator
from feat.states.functions import Function, fingerprint
from feat.states.input_warnings import check_distances
from feat.states.openmm_systems import OpenMMSystem
from feat.states.region import read_region
from feat.states.solutions import Solution, liquid_named
from feat.storage import digest
from feat.tables import Table, Tabular

MAX_TEMPERATURE = 5000.0
Region = Sequence[Mapping[str, Any]]


@dataclass(frozen=True, eq=False, repr=False)
class State(Tabular):
    """A distribution exp(−u(x)) whose free energy f = −ln ∫ exp(−u) dx is wanted. Build one with a `from_` method."""

    components: Molecule | Solution | OpenMMSystem | Function
    name: str | None = None
    temperature: float = math.nan  # in K. A function is already in kT, and has none.
    region: tuple[Restraint, ...] = ()
    potential: MolecularEnergy | None = None  # in place of a molecule's force field in the gas
    frames: np.ndarray | None = None  # of the user's trajectory
    model: str | None = None  # the potential's name and a digest of any weights, if it is a quantum-level one of feat's
    stands_in: bool = False  # for a `Solution`, whose own leg makes the step from a surrogate to the potential

    @staticmethod
    def from_openmm(
        system: openmm.System,
        positions: Any,
        temperature: Any = 300.0,
        topology: openmm.app.Topology | None = None,
        *,
        region: Region = (),
        trajectory: str | Path | None = None,
        potential: Any = None,
        weights: str | Path | None = None,
        global_parameters: Mapping[str, float] | None = None,
        solvent: str | None = None,
        box: float | None = None,
        timestep: Any = None,
        name: str | None = None,
    ) -> "State":
        """One flexible molecule in open space or, with `global_parameters`, any System at all.

        Args:
            system: without constraints, virtual sites or a periodic box.
            positions: one structure, as a Quantity or in nm. It fixes the configuration of stereocentres and double
                bonds, and nothing else.
            temperature: a Quantity, or in K.
            topology: names the atoms; needed for named torsions.
            region: flat-bottom restraints that all hold, such as `[{"torsion": "phi", "degrees": [0, 120]}]`.
            trajectory: a file of the user's own samples, in any format that mdtraj reads.
            potential: a better energy than the System's: a torch function from positions (n, atoms, 3) in nm to
                energies (n,) in kJ/mol. The System then only guides the search, and `potential` is called sparingly.
                It is given CPU tensors. It stands for the molecule in the gas: a solvent's term is added to it.
                It may also be an ASE calculator, or `aimnet2`, `ani2x` or `gfn2-xtb`.
            weights: a file of that network's weights, in place of its maker's.
            global_parameters: values for some of the System's global parameters. OpenMM then runs the System as it
                is, solvent, constraints and barostat included, and switches them from state to state.
            solvent: an explicit one, such as `water` or `octanol`. An implicit one is a force of the System.
            box: for an explicit solvent, the distance between the molecule's nearest images, in nm.
            timestep: for an explicit solvent or `global_parameters`, a Quantity or in fs.
            name: what results call this state.
        """
        if solvent is not None and not liquid_named(solvent):
            raise InputError(f"A System takes an explicit solvent ({', '.join(LIQUIDS)}), not {solvent!r}.")
        given = {"region": region, "trajectory": trajectory, "potential": potential, "solvent": solvent, "box": box}
        if _simulated(global_parameters, timestep, **given):
            kelvin = _kelvin(temperature)
            return State(
                OpenMMSystem.build(system, positions, kelvin, topology, global_parameters, timestep), name, kelvin
            )
        molecule = checks.from_openmm(system, positions, topology)
        return _dissolved(
            _of_molecule(molecule, temperature, region, trajectory, potential, weights, name), solvent, box, timestep
        )

    @staticmethod
    def from_files(
        topology: str | Path,
        coordinates: str | Path | None = None,
        *,
        temperature: Any = 300.0,
        region: Region = (),
        trajectory: str | Path | None = None,
        potential: Any = None,
        weights: str | Path | None = None,
        global_parameters: Mapping[str, float] | None = None,
        box: float | None = None,
        timestep: Any = None,
        name: str | None = None,
        **options: Any,
    ) -> "State":
        """A molecule from AMBER, PDB, GROMACS, CHARMM or OpenMM files. The rest is as in `from_openmm`.

        `options` are those of a job file: `solvent`, `dielectric`, `polar_solvation`, `forcefield`, `parameters` and
        `include_dir`.
        """
        if _simulated(
            global_parameters, timestep, region=region, trajectory=trajectory, potential=potential, box=box, **options
        ):
            kelvin = _kelvin(temperature)
            return State(OpenMMSystem.load(topology, coordinates, kelvin, global_parameters, timestep), name, kelvin)
        solvent = options.pop("solvent") if liquid_named(options.get("solvent")) else None
        if solvent and not options.get("polar_solvation", True):
            raise InputError(f"polar_solvation can only be switched off in an implicit solvent, not in {solvent}.")
        molecule = load_molecule(topology, coordinates, **options)
        return _dissolved(
            _of_molecule(molecule, temperature, region, trajectory, potential, weights, name), solvent, box, timestep
        )

    @staticmethod
    def from_smiles(smiles: str, *, charges: str = "abcg2", **keys: Any) -> "State":
        """A molecule with the parameters that `feat prepare` gives it, which takes RDKit and AmberTools.

        `charges` is `abcg2` or `am1bcc`. The other `keys` are those of `from_files`.
        """
        require_rdkit()
        from feat.molecules.prepare.parameters import of_smiles

        if given := {"topology", "coordinates", "global_parameters"} & keys.keys():
            raise InputError(f"A molecule from SMILES takes no {min(given)}. Give one or the other.")
        files = of_smiles(str(smiles), charges)
        with text_file(files.prmtop, "mol.prmtop") as prmtop, text_file(files.inpcrd, "mol.inpcrd") as inpcrd:
            return State.from_files(prmtop, inpcrd, **keys)

    @staticmethod
    def from_model(model: str, settings: Mapping[str, float] | None = None, *, name: str | None = None) -> "State":
        """An analytic system that draws its own samples: a `mixture`, a `cluster` or `phi4`."""
        return State(Function.of_model(model, settings or {}), name)

    @staticmethod
    def from_energy(u: Energy, samples: Any, *, symmetry: Symmetry | None = None, name: str | None = None) -> "State":
        """A torch function u from (n, d) to (n,), in kT, and equilibrium samples (m, d) in order of time.

        A `symmetry` of u, `Particles` or `Lattice`, is checked and then built into the map and the network.
        """
        return State(Function.with_samples(u, samples, symmetry), name)

    def table(self) -> Table:
        smiles = self.stand_in.molecule.smiles if self.stand_in.is_molecule else None
        return Table([{"state": self.name, "smiles": smiles} | self.settings()])

    @property
    def is_molecule(self) -> bool:
        return isinstance(self.components, Molecule)

    @property
    def molecule(self) -> Molecule:
        assert isinstance(self.components, Molecule)
        return self.components

    @property
    def in_explicit_solvent(self) -> bool:
        return isinstance(self.components, Solution)

    @cached_property
    def stand_in(self) -> "State":
        """The state itself or, if its solvent is explicit, the same with the cheap solute of its `Solution`."""
        own = self.components
        return replace(self, components=own.solute, stands_in=True) if isinstance(own, Solution) else self

    @property
    def size(self) -> tuple[type, int]:
        """The kind of its components, and how many atoms or coordinates they have."""
        own = self.components
        return type(own), own.samples.shape[1] if isinstance(own, Function) else len(own.positions)

    @property
    def kt(self) -> float:
        """In kJ/mol."""
        return GAS_CONSTANT * self.temperature

    @property
    def solvated(self) -> bool:
        return bool(solvents_of(self.molecule.system))

    @property
    def expensive(self) -> bool:
        """Whether its potential is too slow to be called at every step of sampling."""
        return self.potential is not None and self.potential.cost >= EXPENSIVE

    @cached_property
    def _forces(self) -> str:
        return digest(openmm.XmlSerializer.serialize(self.molecule.system).split("<Forces>")[-1].encode())

    def same_forces(self, other: "State") -> bool:
        return self._forces == other._forces and self.potential is other.potential

    def own_code(self) -> Energy | None:
        """The part of the energy that is the user's own code and so may change between runs, if any, in kT."""
        own, energy = self.components, None if self.model else self.potential
        if isinstance(own, Function):
            return None if own.model else lambda x: own.energy(x.to(own.samples))
        if isinstance(own, Molecule) and any(type(force).__name__ == "PythonForce" for force in own.system.getForces()):
            energy = energy or ContextEnergy(own.system)
        return None if energy is None else lambda x: energy(x.double(), forces=False)[0] / self.kt

    def identity(self) -> dict[str, str]:
        """What defines the state, key by key, so that a stored run can say what has changed. Run folders keep this."""
        if isinstance(molecule := self.components, Solution):
            return self.stand_in.identity() | {
                "explicit solvent": repr((molecule.liquid.name, molecule.box, molecule.timestep))
            }
        if not isinstance(molecule, Molecule):
            return molecule.identity()
        potential = self.model or (self.potential and fingerprint(self.potential(_shaken(molecule, 4), False)[0]))
        return {
            "topology": digest(repr([(a.name, a.residue.name) for a in molecule.topology.atoms()]).encode()),
            "force field or solvent": self._forces,
            "coordinates": digest(molecule.positions.round(6).tobytes()),
            "temperature": f"{self.temperature:g}",
            "region": "; ".join(
                repr(each).replace("Restraint", "Window") for each in self.region
            ),  # as format 1 has it
            "trajectory": "" if self.frames is None else digest(self.frames.tobytes()),
            "potential": potential + " plus the solvent" * self.solvated if potential else "",
        }

    def settings(self) -> dict[str, str]:
        """The same for people to read, in the report."""
        if isinstance(molecule := self.components, Solution):
            return self.stand_in.settings() | {"solvent": molecule.liquid.name}
        if not isinstance(molecule, Molecule):
            return molecule.settings()
        return {
            "atoms": str(len(molecule.positions)),
            "force field": molecule.force_field or "",
            "temperature (K)": f"{self.temperature:g}",
            "solvent": ", ".join(solvents_of(molecule.system)) or "vacuum",
            "dielectric constant": f"{dielectric:g}" if (dielectric := dielectric_of(molecule.system)) else "",
            "restraints": str(len(self.region) or ""),
            "trajectory frames": "" if self.frames is None else f"{len(self.frames):,}",
            "energy": (self.model or "").partition(" ")[0]
            or "a potential in place of the force field" * bool(self.potential),
        }


def _of_molecule(
    molecule: Molecule,
    temperature: Any,
    region: Region,
    trajectory: str | Path | None,
    potential: Any,
    weights: str | Path | None,
    name: str | None,
) -> State:
    kelvin, restraints, model = _kelvin(temperature), read_region(region, molecule), None
    energy: MolecularEnergy | None = None
    check_distances(molecule, restraints)
    if isinstance(potential, str) or weights:
        energy, model = named_energy(potential, molecule, weights)
    elif is_ase_calculator(potential):
        energy = AseEnergy(potential, atomic_numbers(molecule), net_charge(molecule.system))
    elif potential is not None:
        check_energy(potential, shaken := _shaken(molecule, 8).to(torch.get_default_dtype()), step=0.1)
        energy = TorchEnergy(in_its_precision(potential, shaken))
    frames = None if trajectory is None else read_frames(trajectory, molecule)
    return State(molecule, name, kelvin, restraints, energy, frames, model)


def _dissolved(state: State, solvent: str | None, box: Any, timestep: Any) -> State:
    """The state in this explicit solvent, if there is one."""
    if not (liquid := liquid_named(solvent)):
        return state
    if (state.potential and not state.expensive) or state.frames is not None:
        cause = "trajectory" if state.frames is not None else "potential=openmm"
        raise InputError(f"A state in {liquid.name} takes no {cause}. Use obc2.")
    return replace(state, components=Solution.of(state.molecule, liquid, state.temperature, box, timestep))


def _shaken(molecule: Molecule, count: int) -> Tensor:
    noise = np.random.default_rng(0).normal(0, 0.002, (count, *molecule.positions.shape))
    return torch.as_tensor(molecule.positions + noise)


def _simulated(global_parameters: object, timestep: object, **others: object) -> bool:
    """Whether OpenMM is to run the state itself, in which case the other settings have no meaning."""
    if global_parameters is None and not liquid_named(others.get("solvent")):
        if timestep is not None:
            raise InputError("A timestep applies only with global_parameters or an explicit solvent. Others need none.")
        if others["box"] is not None:
            raise InputError("A box applies only with an explicit solvent, such as water.")
    if global_parameters is not None and (given := [key for key, value in others.items() if value]):
        raise InputError(f"A state with global_parameters is its System as it stands, and takes no {given[0]}.")
    return global_parameters is not None


def _kelvin(temperature: Any) -> float:
    try:
        is_quantity = isinstance(temperature, openmm.unit.Quantity)
        kelvin = float(temperature.value_in_unit(openmm.unit.kelvin) if is_quantity else temperature)
    except (TypeError, ValueError):
        kelvin = math.nan
    if not 0 < kelvin <= MAX_TEMPERATURE:
        raise InputError(
            f"The temperature must be in kelvin, above 0 and up to {MAX_TEMPERATURE:g}, not {temperature}."
        )
    return kelvin
