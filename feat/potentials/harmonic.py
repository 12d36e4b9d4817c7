"""A molecule's nearest minimum, and what its vibrations there add to the free energy by being quantised."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from feat.constants import HBAR
from feat.core.descent import minimised
from feat.potentials.base import Potential

_ITERATIONS, _FORCE = 150, 3.0  # of the minimisation; kT/nm that it may leave
_SHIFT = 1e-3  # nm, for finite differences of forces that are only single precision


class Minimum(NamedTuple):
    x: Tensor  # (structures, atoms, 3)
    u: Tensor  # in kT


def relaxed(
    potential: Potential, x: Tensor, kt: float, iterations: int = _ITERATIONS, force: float = _FORCE
) -> Minimum:
    def energy(z: Tensor) -> tuple[Tensor, Tensor]:
        point, forces = potential.evaluate(z.unflatten(1, (-1, 3)))
        return point.parts.sum(1) / kt, forces.flatten(1) / kt

    z, u = minimised(energy, x.flatten(1), iterations, force, math.inf)
    return Minimum(z.view_as(x), u)


def quantum_correction(potential: Potential, x: Tensor, masses: np.ndarray, kt: float) -> float:
    """The harmonic free energy of the minimum x, quantum less classical, in kT. Most of it is zero-point energy."""
    shifts = _SHIFT * torch.eye(x.numel()).to(x).unflatten(1, (-1, 3))
    above, below = potential.evaluate(torch.cat([x + shifts, x - shifts]))[1].flatten(1).double().cpu().chunk(2)
    scale = np.repeat(masses, 3) ** -0.5
    hessian = (below - above).numpy() / (2 * _SHIFT) * np.outer(scale, scale)
    half = HBAR * np.sqrt(np.linalg.eigvalsh(hessian + hessian.T).clip(min=1e-6) / 2) / (2 * kt)
    return float(np.sum(half + np.log(-np.expm1(-2 * half) / (2 * half))))
