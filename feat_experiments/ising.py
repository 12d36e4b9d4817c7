"""The Ising model on a periodic square lattice, and its exact partition function."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp
from torch import Tensor


@dataclass(frozen=True)
class Ising:
    """u = −β Σ s_i s_j over the 2 · side² bonds, of spins (n, side²) that are ±1."""

    side: int
    beta: float

    def __call__(self, spins: Tensor) -> Tensor:
        grid = spins.view(len(spins), self.side, self.side)
        return -self.beta * grid.roll(1, 1).add_(grid.roll(1, 2)).mul_(grid).sum((1, 2))

    @property
    def log_z(self) -> float:
        """Kaufman's formula (Phys. Rev. 76, 1232), for β > 0."""
        side, twice = self.side, 2 * self.beta
        gamma = np.arccosh(
            np.maximum(math.cosh(twice) / math.tanh(twice) - np.cos(np.pi * np.arange(2 * side) / side), 1)
        )
        gamma[0] = twice + math.log(math.tanh(self.beta))  # it changes sign at the critical point
        factors = [2 * f(side * gamma[start::2] / 2) for start in (0, 1) for f in (np.cosh, np.sinh)]
        total = logsumexp([np.log(np.abs(f)).sum() for f in factors], b=[np.sign(f).prod() for f in factors])
        return float(total + side**2 / 2 * math.log(2 * math.sinh(twice)) - math.log(2))
