"""The components of a state that OpenMM itself runs: any System, at given values of its global parameters."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import openmm
import openmm.app
from openmm import unit

from feat.constants import GAS_CONSTANT
from feat.errors import InputError
from feat.molecules.checks import in_nanometres, without_dynamics
from feat.molecules.connectivity import HEAVIEST_HYDROGEN, absurd_bond, masses, stiffest_springs
from feat.molecules.files.coordinates import read_coordinates, state_box
from feat.molecules.files.matching import named_topology
from feat.molecules.files.reading import existing_file, reading
from feat.molecules.files.serialized import read_system
from feat.storage import digest

MAX_PARTICLES = 500_000
MAX_MEGABYTES = 500
MAX_TIMESTEP = 50.0  # fs, which leaves room for coarse-grained models


@dataclass(frozen=True, eq=False)
class OpenMMSystem:
    """exp(−U/kT), or with a barostat exp(−(U + pV)/kT), on the System's constraints. Only differences are defined."""

    system: openmm.System
    """A copy, without the forces that act on velocities only."""
    positions: np.ndarray
    """(particles, 3) in nm."""
    box: np.ndarray
    """The three box vectors as rows, in nm."""
    temperature: float
    topology: openmm.app.Topology
    global_parameters: Mapping[str, float]
    """Every global parameter of the energy: the values given, and the System's defaults for the rest."""
    timestep: float
    """In fs."""

    @classmethod
    def build(
        cls,
        system: openmm.System,
        positions: Any,
        temperature: float,
        topology: openmm.app.Topology | None = None,
        global_parameters: Mapping[str, Any] | None = None,
        timestep: Any = None,
    ) -> "OpenMMSystem":
        """`positions` is an array in nm or a Quantity, in the System's default box, or an openmm.State with its own."""
        _check_system(system, topology, temperature)
        box = np.array([vector.value_in_unit(unit.nanometer) for vector in system.getDefaultPeriodicBoxVectors()])
        if isinstance(positions, openmm.State):
            if not positions.getDataTypes() & openmm.State.Positions:
                raise InputError("The OpenMM State holds no positions. Make it with getState(positions=True).")
            box = positions.getPeriodicBoxVectors(asNumpy=True).value_in_unit(unit.nanometer)
            positions = positions.getPositions(asNumpy=True)
        xyz, skeleton = in_nanometres(positions, system.getNumParticles()), _skeleton(system)
        if skeleton.getNumBonds() and (problem := absurd_bond(system, skeleton, xyz[None])):
            raise InputError(
                f"The positions do not fit the System: {problem}. Give them in nm or as a Quantity, in the System's "
                "atom order, and with no molecule split across the box."
            )
        system = without_dynamics(system)
        if system.usesPeriodicBoundaryConditions():
            system.setDefaultPeriodicBoxVectors(*box)  # which also sizes the PME grid
        parameters = _parameters(system, xyz, box, {} if global_parameters is None else global_parameters)
        return cls(system, xyz, box, temperature, topology or skeleton, parameters, _timestep(timestep, system))

    @classmethod
    def load(
        cls,
        topology_xml: str | Path,
        coordinates: str | Path | None,
        temperature: float,
        global_parameters: Mapping[str, Any] | None = None,
        timestep: Any = None,
    ) -> "OpenMMSystem":
        """A serialised System, and coordinates in its atom order. Their box, if any, replaces the System's."""
        path = existing_file(topology_xml, "topology", MAX_MEGABYTES)
        if path.suffix.lower() != ".xml":
            raise InputError(
                f"global_parameters belong to a serialised OpenMM System (.xml), which {path} is not. Build the "
                "System in OpenMM and save it with XmlSerializer.serialize(system)."
            )
        if coordinates is None:
            raise InputError(f"{path} holds no coordinates. Give a PDB file or a serialised State under `coordinates`.")
        system, structure = read_system(path), existing_file(coordinates, "coordinate", MAX_MEGABYTES)
        frames = read_coordinates(structure)
        if (count := frames.xyz.shape[1]) != system.getNumParticles():
            raise InputError(
                f"{structure} has {count} atoms but the System in {path} has {system.getNumParticles()} particles. "
                "Give coordinates of the whole System, with its solvent and virtual sites."
            )
        with reading(structure, "coordinates with a periodic box"):
            box = state_box(structure) if frames.boxes is None else frames.boxes[0]
            if box is not None and system.usesPeriodicBoundaryConditions():
                system.setDefaultPeriodicBoxVectors(*box)
        topology = None if frames.names is None else named_topology(frames.names)
        return cls.build(system, frames.xyz[0], temperature, topology, global_parameters, timestep)

    @property
    def kt(self) -> float:
        """In kJ/mol."""
        return GAS_CONSTANT * self.temperature

    @property
    def has_barostat(self) -> bool:
        return bool(barostats(self.system))

    @cached_property
    def system_digest(self) -> str:
        """Equal for Systems with the same particles, constraints and forces, whatever their default box."""
        return digest(openmm.XmlSerializer.serialize(self.system).split("</PeriodicBoxVectors>", 1)[-1].encode())

    def identity(self) -> dict[str, str]:
        return {
            "system": self.system_digest,
            "coordinates": digest(np.concatenate([self.positions, self.box]).round(6).tobytes()),
            "temperature": f"{self.temperature:g}",
            "global_parameters": ", ".join(f"{key}={value!r}" for key, value in self.global_parameters.items()),
            "timestep": f"{self.timestep:g}",
        }

    def settings(self) -> dict[str, str]:
        return {
            "particles": f"{len(self.positions):,}",
            "temperature (K)": f"{self.temperature:g}",
            "time step (fs)": f"{self.timestep:g}",
        } | {key: f"{value:g}" for key, value in self.global_parameters.items()}


def barostats(system: openmm.System) -> list[openmm.Force]:
    return [force for force in system.getForces() if "Barostat" in type(force).__name__]


def _check_system(system: openmm.System, topology: openmm.app.Topology | None, temperature: float) -> None:
    if not isinstance(system, openmm.System):
        raise InputError(f"Expected an openmm.System, not {type(system).__name__}. Build one with createSystem().")
    if not 0 < (count := system.getNumParticles()) <= MAX_PARTICLES:
        raise InputError(f"The System has {count:,} particles. Give one of 1 to {MAX_PARTICLES:,}.")
    if topology is not None and not (isinstance(topology, openmm.app.Topology) and topology.getNumAtoms() == count):
        raise InputError(f"The topology must be an openmm.app.Topology of the System's {count} atoms, or be left out.")
    if any(isinstance(force, openmm.DrudeForce) for force in system.getForces()):
        raise InputError("The System has Drude particles, which need a thermostat of their own. Use fixed charges.")
    if len(found := barostats(system)) > 1:
        raise InputError(f"The System has {len(found)} barostats. Keep one.")
    if found and abs((kelvin := found[0].getDefaultTemperature().value_in_unit(unit.kelvin)) - temperature) > 1e-6:
        raise InputError(
            f"The System's barostat is set to {kelvin:g} K but the state's temperature is {temperature:g} K, and "
            f"the two together sample no ensemble. Give the temperature {kelvin:g}, or change the barostat's."
        )


def _skeleton(system: openmm.System) -> openmm.app.Topology:
    """Nameless particles, joined wherever the System has a harmonic bond or a constraint."""
    topology = openmm.app.Topology()
    residue = topology.addResidue("SYS", topology.addChain())
    atoms = [topology.addAtom("X", None, residue) for _ in range(system.getNumParticles())]
    for i, j in stiffest_springs(system):
        topology.addBond(atoms[i], atoms[j])
    return topology


def _parameters(system: openmm.System, xyz: np.ndarray, box: np.ndarray, given: Mapping[str, Any]) -> dict[str, float]:
    """The System's global parameters with `given` applied, once OpenMM has found a finite energy at those values."""
    if not isinstance(given, Mapping):
        raise InputError(f"global_parameters must map names to numbers, such as {{lambda: 0.0}}, not {given!r}.")
    try:
        platform = openmm.Platform.getPlatformByName("CPU")
        context = openmm.Context(system, openmm.VerletIntegrator(1e-3), platform, {"Threads": "1"})
        # A barostat keeps its pressure and temperature here too, but changing those does work that no energy shows.
        own = ("MonteCarlo", "MembraneMonteCarlo") if barostats(system) else ()
        values = {key: value for key, value in context.getParameters().items() if not key.startswith(own)}
        for key, value in given.items():
            if key not in values:
                known = f"It has {', '.join(values)}." if values else "It has none: add one to a force."
                raise InputError(f"The System's energy has no global parameter {key!r}. {known}")
            values[key] = _number(key, value)
            context.setParameter(key, values[key])
        context.setPeriodicBoxVectors(*box)
        context.setPositions(xyz)
        context.computeVirtualSites()
        energy = context.getState(getEnergy=True).getPotentialEnergy()._value
    except openmm.OpenMMException as error:
        raise InputError(f"OpenMM cannot evaluate the System: {str(error).rstrip('.')}. Correct that first.") from error
    if not math.isfinite(energy):
        raise InputError(
            f"The structure's energy is {energy} at the global parameters {values}. Look for atoms on top of each "
            "other, and for an expression that has no value there."
        )
    return values


def _number(key: str, value: Any) -> float:
    plain = value.value_in_unit_system(unit.md_unit_system) if isinstance(value, unit.Quantity) else value
    if isinstance(plain, bool) or not isinstance(plain, Real) or not math.isfinite(plain):
        raise InputError(f"The global parameter {key} must be a finite number, not {value!r}.")
    return float(plain)


def _timestep(given: Any, system: openmm.System) -> float:
    """In fs. The default is 2 if every hydrogen is constrained, and otherwise 1."""
    if given is None:
        held = {atom for k in range(system.getNumConstraints()) for atom in system.getConstraintParameters(k)[:2]}
        return 1.0 if any(0 < m < HEAVIEST_HYDROGEN and k not in held for k, m in enumerate(masses(system))) else 2.0
    is_time = isinstance(given, unit.Quantity) and given.unit.is_compatible(unit.femtosecond)
    step = given.value_in_unit(unit.femtosecond) if is_time else given
    if isinstance(step, bool) or not isinstance(step, Real) or not 0.05 <= float(step) <= MAX_TIMESTEP:
        raise InputError(f"timestep must be in femtoseconds, from 0.05 to {MAX_TIMESTEP:g}, not {given}. 2 is usual.")
    return float(step)
