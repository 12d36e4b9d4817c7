"""A scalar field on a square lattice."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from feat.estimators.averages import histogram

_BINS = 30
Values = TypeVar("Values", Tensor, np.ndarray)


class Phi4:
    """u = Σ_x [−2 Σ_μ φ_x φ_{x+μ} + (4 + m²) φ_x² + λ φ_x⁴] on a periodic grid, plus an umbrella on the mean of φ."""

    def __init__(self, size: int, mass_squared: float, coupling: float, umbrella: float, centre: float) -> None:
        self.size, self.dim = size, size * size
        self._mass_squared, self._coupling, self._umbrella, self._centre = mass_squared, coupling, umbrella, centre

    @staticmethod
    def pooled(fields: Sequence[object], samples: Sequence[Tensor], delta_f: Sequence[float]) -> dict[str, dict]:
        """If all are one field under different umbrellas b_k, the histogram of its magnetisation without them.

        A sample has the weight 1 / Σ_k n_k exp(Δf_k − b_k). The errors are between chains, and leave out that of Δf.
        """
        own = [field for field in fields if isinstance(field, Phi4)]
        if len(own) < len(fields) or len({(field.size, field._mass_squared, field._coupling) for field in own}) > 1:
            return {}
        series = [x.double().mean(2) for x in samples]
        pooled = np.concatenate(series)
        terms = [np.log(m.numel()) + f - field.bias(pooled) for m, f, field in zip(series, delta_f, own, strict=True)]
        edges = np.abs(pooled).max() * np.linspace(-1, 1, _BINS + 1)
        return {"magnetisation": asdict(histogram(pooled, -np.logaddexp.reduce(terms, axis=0), edges))}

    def bias(self, magnetisation: Values) -> Values:
        return self._umbrella * (magnetisation - self._centre) ** 2

    def __call__(self, x: Tensor) -> Tensor:
        phi = x.view(-1, self.size, self.size)
        local = phi.square()
        sites = local * (4 + self._mass_squared + self._coupling * local)
        sites = torch.addcmul(sites, phi, phi.roll(1, 1) + phi.roll(1, 2), value=-2)
        return sites.sum((1, 2)) + self.bias(x.mean(1))
