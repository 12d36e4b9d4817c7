"""A molecule's energy together with the moves that sample it: on the batched kernel, or on any slower function."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from feat.molecules.context import ContextEnergy
from feat.molecules.graph import Window
from feat.molecules.kernel.forces import read_system
from feat.molecules.kernel.launch import Kernel
from feat.molecules.kernel.layout import OUTSIDE, PARTS
from feat.molecules.kernel.moves import INNER_STEPS
from feat.molecules.kernel.tables import Tables, UnsupportedForce
from feat.molecules.molecule import Molecule

log = logging.getLogger(__name__)

EnergyAndForces = Callable[[Tensor], tuple[Tensor, Tensor]]


class Point(NamedTuple):
    """Replicas after a move. `x`: (n, atoms, 3) in nm; `parts`: (n, parts) in kJ/mol; `outside`: (n,) in radians."""

    x: Tensor
    parts: Tensor
    outside: Tensor


class Potential:
    """A force field on the batched kernel. Its energy has three parts: bonds, angles, and all the rest."""

    # A ladder that scales the soft part by λ scales each part by λ to this power. Leaving bonds alone saves rungs.
    exponents: tuple[float, ...] = (0.0, 0.5, 1.0)
    capturable = True  # whether its moves can be recorded in a CUDA graph

    def __init__(self, tables: Tables, windows: Sequence[Window], rotors: np.ndarray, device: torch.device) -> None:
        for window in windows:
            tables.add_window(window.atoms, window.middle, window.half_width)
        self.rotors = rotors
        self.device = device
        self._kernel = Kernel(tables, rotors, device)

    def evaluate(self, x: Tensor) -> tuple[Point, Tensor]:
        """The replicas as they are, and their forces in kJ/(mol nm)."""
        x, forces, parts = self._kernel.run(x.float(), torch.ones(len(x), PARTS + 1, device=x.device))
        return Point(x, parts[:, :OUTSIDE], parts[:, OUTSIDE]), forces

    def turn(self, x: Tensor, rotors: Tensor, directions: Tensor) -> Point:
        """Turn the numbered rotors in each replica. `directions`: (n, 2 × rotors), each angle's cosine and sine."""
        controls = torch.nn.functional.pad(directions, (PARTS + 1, 0))
        x, _, parts = self._kernel.run(x, controls, turns=rotors)
        return Point(x, parts[:, :OUTSIDE], parts[:, OUTSIDE])

    def leapfrog(self, x: Tensor, v: Tensor, weights: Tensor, size: Tensor, steps: int) -> tuple[Point, Tensor]:
        """A reversible, volume-preserving trajectory under Σ weights · parts, with unit masses; and its last v."""
        x, v, parts = self._kernel.run(x, torch.cat([weights, size[:, None]], dim=1), v, steps)
        return Point(x, parts[:, :OUTSIDE], parts[:, OUTSIDE]), v


class FunctionPotential(Potential):
    """Any function that gives energies and forces, as one part. The kernel still turns bonds and checks windows."""

    exponents = (0.8,)
    capturable = False

    def __init__(
        self, function: EnergyAndForces, windows: Sequence[Window], rotors: np.ndarray, device: torch.device
    ) -> None:
        super().__init__(Tables(rotors.shape[1] - 2), windows, rotors, device)
        self._function = function

    def evaluate(self, x: Tensor) -> tuple[Point, Tensor]:
        point, _ = super().evaluate(x)
        energy, forces = self._function(point.x)
        return point._replace(parts=energy[:, None]), forces

    def turn(self, x: Tensor, rotors: Tensor, directions: Tensor) -> Point:
        return self.evaluate(super().turn(x, rotors, directions).x)[0]

    def leapfrog(self, x: Tensor, v: Tensor, weights: Tensor, size: Tensor, steps: int) -> tuple[Point, Tensor]:
        size, weights = size[:, None, None], weights[:, :, None]
        point, forces = self.evaluate(x)
        for _ in range(steps * INNER_STEPS):
            v = v + size / 2 * weights * forces
            point, forces = self.evaluate(point.x + size * v)
            v = v + size / 2 * weights * forces
        return point, v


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
    molecule: Molecule, windows: Sequence[Window], rotors: np.ndarray, device: torch.device
) -> Potential:
    """The kernel if it reproduces OpenMM on this System, and otherwise OpenMM itself."""
    truth = ContextEnergy(molecule.system)
    try:
        potential = Potential(read_system(molecule.system), windows, rotors, device)
        _check(potential, truth, molecule.positions)
    except UnsupportedForce as reason:
        log.warning("The fast kernel cannot run this System, which has %s. OpenMM runs it, far more slowly.", reason)
        return FunctionPotential(truth, windows, rotors, device)
    return potential
