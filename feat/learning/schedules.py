"""Fits the one-sided interpolant's scales, kernels and time grid to a state.

In white coordinates a state has unit spread, but its wells may be far narrower: σ² = 1/E[score²]. Within a well,
x_t = a z + b y has the variance v = a² + b²σ², and most of what happens takes place while v shrinks towards σ².
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from feat.core.paths import Fields, GaussianKernels
from feat.core.schedules import even_steps
from feat.learning.interpolants import OneSided

_PROBES = 20  # times at which the trained field is examined


class Widths(nn.Module):
    """σ² for each coordinate (d,), or one for all (1,)."""

    def __init__(self, squares: Tensor) -> None:
        super().__init__()
        self.squares = nn.Buffer(squares.float().clamp(1e-8, 1))

    @property
    def _sharpness(self) -> Tensor:
        return (self.squares.reciprocal().mean().sqrt() - 1).clamp(min=1e-3)

    def variance(self, t: Tensor) -> Tensor:
        """v at times (n,): (n, d) or (n, 1)"""
        a, b = OneSided.weights(t[:, None])
        return a**2 + b**2 * self.squares

    def clock(self, t: Tensor) -> Tensor:
        """A time from 0 to 1 that runs with ln v while the wells narrow."""
        k = self._sharpness.to(t)
        return 1 - (k * (1 - t)).asinh() / k.asinh()

    def time(self, clock: Tensor) -> Tensor:
        k = self._sharpness.to(clock)
        return 1 - ((1 - clock) * k.asinh()).sinh() / k


class FieldFit(NamedTuple):
    """A trained field at K times. Its mean slopes give the σ² that each step's kernels assume. What is left of its
    Jacobian adds noise to the work: `rates` is its size, and N steps that share it evenly add 2 · length² / N."""

    widths: Widths
    squares: Tensor  # (K, d) or (K, 1)
    rates: Tensor  # (K,), per unit of the clock

    @staticmethod
    @torch.no_grad()
    def of(field: Fields, y: Tensor, widths: Widths, pooled: bool, generator: torch.Generator) -> "FieldFit":
        """`y`: samples (n, d). If all coordinates are alike by symmetry, their slopes are `pooled`."""
        edges = widths.time(torch.linspace(0, 1, 2 * _PROBES + 1, device=y.device))
        squares, rates = [], []
        for t, span in zip(edges[1::2, None], _PROBES * edges[::2].diff(), strict=True):
            (a, b), variance = OneSided.weights(t), widths.variance(t)
            z, signs = torch.randn(2, *y.shape, generator=generator, device=y.device)
            x, signs, shake = a * z + b * y, signs.sign(), 0.15 * variance.sqrt()
            response = ((field(x + shake * signs, t)[:, 0] - field(x, t)[:, 0]) / shake).nan_to_num(0.0, 0.0, 0.0)
            slopes = (response * signs).mean(0)
            slopes = slopes.mean(0, keepdim=True) if pooled else slopes
            rates.append(span * math.pi / 2 * a[0] * (response - slopes * signs).square().sum(1).mean().sqrt())
            variance = 1 / (1 - b * slopes).clamp(min=0.5)
            squares.append(((variance - a**2) / b**2).clamp(max=1.5).maximum(widths.squares / 4))
        return FieldFit(widths, torch.stack(squares).double().cpu(), torch.stack(rates).double().cpu())

    @property
    def length(self) -> float:
        return float(self.rates.mean())

    def kernels(self, steps: int, mixing: float) -> tuple[GaussianKernels, GaussianKernels]:
        """Forward and backward, on a grid whose steps all add the same noise."""
        clock = even_steps(self.rates, np.linspace(0, 1, steps + 1), floor=0.15)
        place = torch.as_tensor((clock[1:] + clock[:-1]) / 2 * _PROBES - 0.5).clamp(0, _PROBES - 1)
        low = place.long().clamp(max=_PROBES - 2)
        squares = torch.lerp(self.squares[low], self.squares[low + 1], (place - low)[:, None])
        times = self.widths.time(torch.as_tensor(clock))
        return OneSided.kernels(times, mixing, squares), OneSided.kernels(times.flip(0), mixing, squares.flip(0))
