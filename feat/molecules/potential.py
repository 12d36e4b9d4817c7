"""A molecule's energy together with the moves that sample it: on the batched kernel, or on any slower function."""

import logging
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from feat.core.potential import Jumps, Point, Potential
from feat.molecules.context import ContextEnergy
from feat.molecules.graph import Window
from feat.molecules.kernel.forces import read_system
from feat.molecules.kernel.launch import Kernel
from feat.molecules.kernel.layout import ENERGIES_ONLY, JUMPS, KEPT, PARTS
from feat.molecules.kernel.moves import SOFT_STRIDE
from feat.molecules.kernel.tables import Tables, UnsupportedForce
from feat.molecules.molecule import Molecule

log = logging.getLogger(__name__)

EnergyAndForces = Callable[[Tensor], tuple[Tensor, Tensor]]


class KernelPotential(Potential):
    """A force field on the batched kernel, in kJ/mol. Its parts: bonds, impropers and most angles; the angles that
    bend when a ring flaps or a pyramid inverts; the rest in vacuum; and the solvent."""

    exponents: tuple[float, ...] = (0.0, 2.0, 1.0, 1.0)  # leaving the vibrations alone saves rungs

    def __init__(self, tables: Tables, windows: Sequence[Window], jumps: Jumps, device: torch.device) -> None:
        for window in windows:
            tables.add_window(window.atoms, window.middle, window.half_width)
        self.tables, self.jumps, self.device = tables, jumps, device
        self._kernel = Kernel(tables, jumps, device)

    def evaluate(self, x: Tensor, weights: Tensor | None = None) -> tuple[Point, Tensor]:
        weights = torch.ones(len(x), PARTS, device=x.device) if weights is None else weights
        return self._kernel.run(x.float(), pad(weights, (0, 1)), 0)

    def point(self, x: Tensor) -> Point:
        return self._kernel.run(x.float(), torch.zeros(len(x), KEPT, device=x.device), ENERGIES_ONLY)[0]

    def forces(self, x: Tensor, weights: Tensor) -> Tensor:
        return self._kernel.run(x.float(), pad(weights, (0, 1), value=1.0), 0)[1]

    def moved(self, x: Tensor, jump: Tensor, directions: Tensor) -> Tensor:
        knobs = pad(pad(directions, (JUMPS, 0)), (0, 1), value=math.inf)
        return self._kernel.run(x, knobs, ENERGIES_ONLY, jumps=jump[None])[0].x

    def jump(self, point: Point, weights: Tensor, jumps: Tensor, draws: Tensor) -> None:
        """All of them in one call."""
        outside = point.outside[:, None]  # which also fills the unused step size
        knobs = torch.cat([weights, outside, point.parts, outside, draws.flatten(1)], dim=1)
        point.take(self._kernel.run(point.x, knobs, ENERGIES_ONLY, jumps=jumps)[0])

    def leapfrog(self, x: Tensor, v: Tensor, weights: Tensor, size: Tensor, steps: int) -> tuple[Point, Tensor]:
        """The whole trajectory in one call, with the soft forces and the solvent taken only at some of the steps."""
        if steps % SOFT_STRIDE:
            return super().leapfrog(x, v, weights, size, steps)
        return self._kernel.run(x, torch.cat([weights, size[:, None]], dim=1), steps, v)


class FunctionPotential(Potential):
    """Any function that gives energies and forces, as one part. The kernel still turns bonds and checks windows."""

    exponents = (0.8,)
    capturable = False

    def __init__(self, function: EnergyAndForces, geometry: KernelPotential) -> None:
        self.jumps, self.device, self._function, self._geometry = geometry.jumps, geometry.device, function, geometry

    def evaluate(self, x: Tensor, weights: Tensor | None = None) -> tuple[Point, Tensor]:
        point = self._geometry.point(x)
        energy, forces = self._function(point.x)
        return point._replace(parts=energy[:, None]), forces if weights is None else weights[:, :, None] * forces

    def moved(self, x: Tensor, jump: Tensor, directions: Tensor) -> Tensor:
        return self._geometry.moved(x, jump, directions)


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


def make_potential(molecule: Molecule, windows: Sequence[Window], jumps: Jumps, device: torch.device) -> Potential:
    """The kernel if it reproduces OpenMM on this System, and otherwise OpenMM itself."""
    truth = ContextEnergy(molecule.system)
    try:
        potential = KernelPotential(read_system(molecule.system), windows, jumps, device)
        _check(potential, truth, molecule.positions)
    except UnsupportedForce as reason:
        log.warning("The fast kernel cannot run this System, which has %s. OpenMM runs it, far more slowly.", reason)
        return FunctionPotential(truth, KernelPotential(Tables(len(molecule.positions)), windows, jumps, device))
    return potential
