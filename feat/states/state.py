"""`State`: what the user describes, checked, and independent of any device."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import openmm
import openmm.app
import torch
from torch import Tensor

from feat.core.device import default_dtype
from feat.errors import InputError
from feat.estimators.copies import copies
from feat.molecules import checks
from feat.molecules.context import ContextEnergy
from feat.molecules.files import load_molecule
from feat.molecules.graph import Window
from feat.molecules.molecule import Molecule
from feat.molecules.solvent import solvents_of
from feat.molecules.trajectory import read_frames
from feat.readers.units import GAS_CONSTANT
from feat.states.contract import check_energy, check_symmetry
from feat.states.region import read_region
from feat.states.slips import check_distances
from feat.states.space import Energy
from feat.states.symmetry import Particles, Symmetry

MAX_TEMPERATURE = 5000.0
MIN_SAMPLES = 100
MAX_DIMENSION = 2000

Region = Sequence[Mapping[str, Any]]


class State(ABC):
    """A distribution exp(−u(x)) whose free energy f = −ln ∫ exp(−u) dx is wanted. Build one with a `from_` method."""

    name: str | None

    @abstractmethod
    def identity(self) -> dict[str, str]:
        """What defines the state, key by key, so that a stored run can say what has changed."""

    @abstractmethod
    def settings(self) -> dict[str, str]:
        """The same for people to read, in the report."""

    def function(self) -> Energy | None:
        """The user's own code that enters the energy, if any, as an energy in kT."""
        return None

    @staticmethod
    def from_openmm(
        system: openmm.System,
        positions: Any,
        temperature: Any = 300.0,
        topology: openmm.app.Topology | None = None,
        *,
        region: Region = (),
        trajectory: str | Path | None = None,
        potential: Energy | None = None,
        global_parameters: Mapping[str, float] | None = None,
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
            region: windows that all hold, such as `[{"torsion": "phi", "degrees": [0, 120]}]`.
            trajectory: a file of the user's own samples, in any format that mdtraj reads.
            potential: a better energy than the System's: a torch function from positions (n, atoms, 3) in nm to
                energies (n,) in kJ/mol. The System then only guides the search, and `potential` is called sparingly.
                It is given CPU tensors. It stands for the molecule in the gas: a solvent's term is added to it.
            global_parameters: values for some of the System's global parameters. OpenMM then runs the System as it
                is, solvent, constraints and barostat included, and switches them from state to state.
            timestep: for those runs, a Quantity or in fs.
            name: what results call this state.
        """
        if _simulated(global_parameters, timestep, region=region, trajectory=trajectory, potential=potential):
            from feat.states.simulated import SimulatedState  # which builds on this module

            return SimulatedState.build(
                system, positions, _kelvin(temperature), topology, global_parameters, timestep, name
            )
        molecule = checks.from_openmm(system, positions, topology)
        return MolecularState.build(molecule, temperature, region, trajectory, potential, name)

    @staticmethod
    def from_files(
        topology: str | Path,
        coordinates: str | Path | None = None,
        *,
        temperature: Any = 300.0,
        region: Region = (),
        trajectory: str | Path | None = None,
        potential: Energy | None = None,
        global_parameters: Mapping[str, float] | None = None,
        timestep: Any = None,
        name: str | None = None,
        **options: Any,
    ) -> "State":
        """A molecule from AMBER, PDB, GROMACS, CHARMM or OpenMM files. The rest is as in `from_openmm`.

        `options` are `solvent`, `forcefield`, `parameters`, `include_dir` and `polar_solvation`, as in a job file.
        """
        if _simulated(
            global_parameters, timestep, region=region, trajectory=trajectory, potential=potential, **options
        ):
            from feat.states.simulated import SimulatedState

            return SimulatedState.load(topology, coordinates, _kelvin(temperature), global_parameters, timestep, name)
        molecule = load_molecule(topology, coordinates, **options)
        return MolecularState.build(molecule, temperature, region, trajectory, potential, name)

    @staticmethod
    def from_model(model: str, settings: Mapping[str, float] | None = None, *, name: str | None = None) -> "State":
        """An analytic system that draws its own samples: a `mixture`, a `cluster` or `phi4`."""
        from feat.states.models import ModelState

        return ModelState.build(model, settings or {}, name)

    @staticmethod
    def from_energy(
        u: Energy, samples: Any, *, symmetry: Symmetry | None = None, name: str | None = None
    ) -> "FunctionState":
        """A torch function u from (n, d) to (n,), in kT, and equilibrium samples (m, d) in order of time.

        A `symmetry` of u, `Particles` or `Lattice`, is checked and then built into the map and the network.
        """
        try:
            x = torch.as_tensor(samples).detach()
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"The samples must be an array of numbers of shape (m, d): {error}") from error
        if x.ndim != 2 or not x.is_floating_point() or not 0 < x.shape[1] <= MAX_DIMENSION:
            raise InputError(
                f"The samples must be floating-point numbers of shape (m, d), with d up to {MAX_DIMENSION}; "
                f"these are {x.dtype} of shape {tuple(x.shape)}."
            )
        if bool(x.isfinite().all()):
            labels = (x.double().cpu().numpy() * np.random.default_rng(0).normal(size=x.shape[1])).sum(1)
            x = x[~torch.as_tensor(copies(labels))]  # samples that were pasted in again add no evidence
        if len(x) < (needed := max(MIN_SAMPLES, 0 if symmetry else 4 * x.shape[1])):
            raise InputError(
                f"{len(x)} samples are too few to train on some and test on the rest. Give {needed} or more."
            )
        if not bool(x.isfinite().all()):
            raise InputError(f"Sample {int((~x.isfinite()).nonzero()[0, 0])} is not finite.")
        check_energy(u, x[:: len(x) // 32])
        if symmetry is not None:
            check_symmetry(u, x[:: len(x) // 32], symmetry)
        return FunctionState.of(_as_written(u), x.clone(), name, symmetry)


def _simulated(global_parameters: object, timestep: object, **others: object) -> bool:
    """Whether OpenMM is to run the state itself, in which case the other settings have no meaning."""
    if global_parameters is None and timestep is not None:
        raise InputError("A timestep applies only with global_parameters. Other states are sampled without one.")
    if global_parameters is not None and (given := [key for key, value in others.items() if value]):
        raise InputError(f"A state with global_parameters is its System as it stands, and takes no {given[0]}.")
    return global_parameters is not None


def _as_written(function: Energy) -> Energy:
    """A user's function, always called under the default dtype that is in force now."""
    return default_dtype(torch.get_default_dtype())(function)


def _in_own_precision(function: Energy) -> Energy:
    """The same, and given positions of that dtype."""
    dtype, written = torch.get_default_dtype(), _as_written(function)
    return lambda x: written(x.to(dtype))


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _shaken(molecule: Molecule, count: int) -> Tensor:
    return torch.as_tensor(
        molecule.positions + np.random.default_rng(0).normal(0, 0.002, (count, *molecule.positions.shape))
    )


def _probed(values: Tensor) -> str:
    """A function is known by a few of its values, rounded so that another machine's arithmetic gives the same."""
    return " ".join(f"{value:.3f}" for value in values.detach().tolist())


@dataclass(frozen=True, eq=False)
class FunctionState(State):
    """For `Particles`, the energy and the samples are in their free coordinates."""

    energy: Energy
    samples: Tensor
    name: str | None = None
    symmetry: Symmetry | None = None

    @staticmethod
    def of(energy: Energy, x: Tensor, name: str | None, symmetry: Symmetry | None) -> "FunctionState":
        if isinstance(symmetry, Particles):
            return FunctionState(lambda q: energy(symmetry.full(q)), symmetry.free(x), name, symmetry)
        return FunctionState(energy, x, name, symmetry)

    def function(self) -> Energy | None:
        return lambda x: self.energy(x.to(self.samples))

    def identity(self) -> dict[str, str]:
        samples = digest(self.samples.double().cpu().numpy().tobytes())
        found = {"samples": samples, "energy": _probed(self.energy(self.samples[:: len(self.samples) // 4]))}
        return found | ({"symmetry": repr(self.symmetry)} if self.symmetry else {})

    def settings(self) -> dict[str, str]:
        count, dim = self.samples.shape
        return {"dimensions": str(dim), "samples": f"{count:,}", "symmetry": str(self.symmetry or "")}


@dataclass(frozen=True, eq=False)
class MolecularState(State):
    molecule: Molecule
    temperature: float
    region: tuple[Window, ...] = ()
    frames: np.ndarray | None = None
    potential: Energy | None = None
    name: str | None = None

    @classmethod
    def build(
        cls,
        molecule: Molecule,
        temperature: Any,
        region: Region,
        trajectory: str | Path | None,
        potential: Energy | None,
        name: str | None,
    ) -> "MolecularState":
        kelvin, windows = _kelvin(temperature), read_region(region, molecule.topology)
        check_distances(molecule, windows)
        if potential is not None:
            check_energy(potential, _shaken(molecule, 8).to(torch.get_default_dtype()), step=0.1)
            potential = _in_own_precision(potential)
        frames = None if trajectory is None else read_frames(trajectory, molecule)
        return cls(molecule, kelvin, windows, frames, potential, name)

    @property
    def kt(self) -> float:
        """In kJ/mol."""
        return GAS_CONSTANT * self.temperature

    @property
    def solvated(self) -> bool:
        return bool(solvents_of(self.molecule.system))

    @cached_property
    def _forces(self) -> str:
        return digest(openmm.XmlSerializer.serialize(self.molecule.system).split("<Forces>")[-1].encode())

    def same_forces(self, other: "MolecularState") -> bool:
        return self._forces == other._forces

    def function(self) -> Energy | None:
        if potential := self.potential:
            return lambda x: potential(x.cpu()).double() / self.kt
        if any(type(force).__name__ == "PythonForce" for force in self.molecule.system.getForces()):
            energy = ContextEnergy(self.molecule.system)
            return lambda x: energy(x.double())[0] / self.kt
        return None

    def identity(self) -> dict[str, str]:
        molecule, potential = self.molecule, ""
        if self.potential is not None:
            potential = _probed(self.potential(_shaken(molecule, 4))) + " plus the solvent" * self.solvated
        return {
            "topology": digest(repr([(a.name, a.residue.name) for a in molecule.topology.atoms()]).encode()),
            "force field or solvent": self._forces,
            "coordinates": digest(molecule.positions.round(6).tobytes()),
            "temperature": f"{self.temperature:g}",
            "region": "; ".join(str(window) for window in self.region),
            "trajectory": "" if self.frames is None else digest(self.frames.tobytes()),
            "potential": potential,
        }

    def settings(self) -> dict[str, str]:
        return {
            "atoms": str(len(self.molecule.positions)),
            "temperature (K)": f"{self.temperature:g}",
            "solvent": ", ".join(solvents_of(self.molecule.system)) or "vacuum",
            "windows of its region": str(len(self.region) or ""),
            "trajectory frames": "" if self.frames is None else f"{len(self.frames):,}",
            "energy": "" if self.potential is None else "a function, guided by the force field",
        }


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
