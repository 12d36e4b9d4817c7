"""A molecule's potential: its force field on the compiled kernel, or any slower function of its positions."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from feat.core.costs import COSTS
from feat.molecules.graph import Restraint
from feat.molecules.molecule import Molecule
from feat.molecules.parameters.forces import read_system
from feat.molecules.parameters.layout import ENERGIES_ONLY, KEPT, PARTS, SOLVENT
from feat.molecules.parameters.tables import Tables, UnsupportedForce
from feat.molecules.solvent import solvent_alone, solvents_of
from feat.potentials.base import Part, Point, Potential
from feat.potentials.context import ContextEnergy
from feat.potentials.kernel.launch import Kernel

log = logging.getLogger(__name__)


class MolecularEnergy(Protocol):
    """An energy of one molecule that is not on the kernel."""

    @property
    def cost(self) -> float:
        """Microseconds on one core, for one structure."""

    def __call__(self, x: Tensor, forces: bool = True) -> tuple[Tensor, Tensor]:
        """At positions (n, atoms, 3) in nm: energies in kJ/mol and, if asked for, forces in kJ/(mol nm)."""


class KernelPotential(Potential):
    """A force field on the batched kernel, in kJ/mol.

    Tempering leaves the stiff vibrations alone, which saves replicas. It softens most the angles that must bend for a
    pyramid to invert or a ring to pucker: those among `ring_atoms`.
    """

    capturable = translation_invariant = True

    def __init__(
        self,
        tables: Tables,
        restraints: Sequence[Restraint],
        device: torch.device,
        ring_atoms: frozenset[int] = frozenset(),
    ) -> None:
        for restraint in restraints:
            tables.add_restraint(restraint.atoms, restraint.middle, restraint.half_width)
        self.tables, self.packed, self.device = tables, tables.pack(ring_atoms), device
        self.kernel, starts = Kernel(self.packed, device), self.packed[0]
        self.parts = (
            Part("bonds and angles", 0.0),
            Part("ring and pyramid angles", 2.0),
            Part("torsions and nonbonded", 1.0, COSTS.force + COSTS.pair * tables.n**2),
            Part("solvent", 1.0, COSTS.solvent_pair * tables.n**2 * int(starts[SOLVENT + 1] - starts[SOLVENT])),
        )

    def evaluate(self, x: Tensor, weights: Tensor | None = None) -> tuple[Point, Tensor]:
        weights = torch.ones(len(x), PARTS, device=x.device) if weights is None else weights
        return self.kernel.run(x.float(), pad(weights, (0, 1)), 0)

    def point(self, x: Tensor) -> Point:
        return self.kernel.run(x.float(), torch.zeros(len(x), KEPT, device=x.device), ENERGIES_ONLY)[0]

    def forces(self, x: Tensor, weights: Tensor) -> Tensor:
        return self.kernel.run(x.float(), pad(weights, (0, 1), value=1.0), 0)[1]


class FunctionPotential(Potential):
    """A `MolecularEnergy` and perhaps a solvent's term, as one part. The kernel still checks the restraints."""

    translation_invariant = True

    def __init__(self, energy: MolecularEnergy, restraints: KernelPotential, solvent: Potential | None = None) -> None:
        self._energy, self._restraints, self._solvent = energy, restraints, solvent
        self.device, self.parts = restraints.device, (Part("energy", 0.8, energy.cost),)

    def point(self, x: Tensor) -> Point:
        return self._evaluated(x, forces=False)[0]

    def evaluate(self, x: Tensor, weights: Tensor | None = None) -> tuple[Point, Tensor]:
        point, forces = self._evaluated(x, forces=True)
        return point, forces if weights is None else weights[:, :, None] * forces

    def _evaluated(self, x: Tensor, forces: bool) -> tuple[Point, Tensor]:
        point, (energy, pull) = self._restraints.point(x), self._energy(x.float(), forces)
        if self._solvent:
            solvent, solvent_pull = self._solvent.evaluate(x)
            energy, pull = energy + solvent.parts.to(energy).sum(1), pull + solvent_pull
        return point._replace(parts=energy[:, None]), pull


def _check(potential: Potential, truth: ContextEnergy, positions: np.ndarray) -> None:
    """Compare energies and forces with OpenMM's on shaken frames, allowing for single precision."""
    shaken = positions - positions.mean(axis=0) + np.random.default_rng(0).normal(0, 0.004, (3, *positions.shape))
    x = torch.as_tensor(shaken, dtype=torch.float32, device=potential.device)
    (point, forces), (energy, true_forces) = potential.evaluate(x), truth(x.double())
    energy_gap = (point.parts.sum(1) - energy).abs()
    force_gap = (forces - true_forces).flatten(1).norm(dim=1) / true_forces.flatten(1).norm(dim=1)
    allowed = 2e-4 * len(positions) + 1e-5 * point.parts.abs().sum(1)
    if not bool(((energy_gap < allowed) & (force_gap < 1e-3)).all()):
        raise UnsupportedForce(f"terms that it does not reproduce (off by {float(energy_gap.max()):.2g} kJ/mol)")


def make_potential(
    molecule: Molecule,
    restraints: Sequence[Restraint],
    device: torch.device,
    ring_atoms: frozenset[int] = frozenset(),
    gas_phase: MolecularEnergy | None = None,
) -> Potential:
    """The molecule's force field: on the kernel if that reproduces OpenMM, and otherwise through OpenMM itself.

    A `gas_phase` energy replaces all of the force field but its solvent.
    """
    energy, solvent = gas_phase or ContextEnergy(molecule.system), None
    if gas_phase and solvents_of(molecule.system):
        solvent = make_potential(replace(molecule, system=solvent_alone(molecule.system)), (), device)
    if not gas_phase:
        try:
            potential = KernelPotential(read_system(molecule.system), restraints, device, ring_atoms)
            _check(potential, ContextEnergy(molecule.system), molecule.positions)
            return potential
        except UnsupportedForce as cause:
            log.warning("The fast kernel cannot run this System, which has %s. OpenMM runs it, far more slowly.", cause)
    return FunctionPotential(energy, KernelPotential(Tables(len(molecule.positions)), restraints, device), solvent)
