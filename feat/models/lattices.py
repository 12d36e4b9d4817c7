"""A scalar field on a square lattice."""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

Values = TypeVar("Values", Tensor, np.ndarray)


class Phi4:
    """u = Σ_x [−2 Σ_μ φ_x φ_{x+μ} + (4 + m²) φ_x² + λ φ_x⁴] on a periodic grid, plus an umbrella on the mean of φ."""

    def __init__(self, size: int, mass_squared: float, coupling: float, umbrella: float, centre: float) -> None:
        self.size, self.dim = size, size * size
        self._mass_squared, self._coupling, self._umbrella, self._centre = mass_squared, coupling, umbrella, centre

    @property
    def unbiased(self) -> tuple[int, float, float]:
        """All that defines the field apart from its umbrella."""
        return self.size, self._mass_squared, self._coupling

    def bias(self, magnetisation: Values) -> Values:
        return self._umbrella * (magnetisation - self._centre) ** 2

    def __call__(self, x: Tensor) -> Tensor:
        phi = x.view(-1, self.size, self.size)
        local = phi.square()
        sites = local * (4 + self._mass_squared + self._coupling * local)
        sites = torch.addcmul(sites, phi, phi.roll(1, 1) + phi.roll(1, 2), value=-2)
        return sites.sum((1, 2)) + self.bias(x.mean(1))
