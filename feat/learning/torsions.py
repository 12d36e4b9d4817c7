"""An exact density for the soft torsions, whose many coupled basins a smooth transport crosses badly."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from feat.coordinates.circles import KNOTS, SPACING, harmonics, marginals
from feat.learning.layers import Linear

_INPUT_ORDERS, _OUTPUT_ORDERS = 3, 6


class TorsionModel(nn.Module):
    """p(θ) = Π p(θ_i | θ_<i). Each factor is the angle's marginal times exp(a Fourier series from a masked network).

    Untrained, the series is zero and the angles are independent. The hidden units are sorted by the last angle that
    they see, so drawing a sample computes each of them once.
    """

    def __init__(self, angles: Tensor, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.count = k = angles.shape[1]
        self._units = max(1, width // max(k - 1, 1))
        seen = torch.arange(k).repeat_interleave(2 * _INPUT_ORDERS)
        hidden = torch.arange(max(k - 1, 0)).repeat_interleave(self._units)
        drawn = torch.arange(k).repeat_interleave(2 * _OUTPUT_ORDERS)

        def layer(before: Tensor, after: Tensor, start: torch.Generator | None) -> Linear:
            return Linear(len(before), len(after), start, after[:, None] >= before)

        self.first, self.second = layer(seen, hidden, generator), layer(hidden, hidden, generator)
        self.head = layer(torch.cat([hidden, seen]), drawn - 1, None)
        orders = torch.arange(1, _OUTPUT_ORDERS + 1).repeat(2)
        basis = harmonics(torch.arange(KNOTS)[:, None] * SPACING, _OUTPUT_ORDERS) * 2 / orders.sqrt()
        self.basis = nn.Buffer(basis.T.contiguous(), persistent=False)
        self.base = nn.Buffer(marginals(angles, floor=0.003).log().float())

    @staticmethod
    def _inputs(angles: Tensor) -> Tensor:
        return harmonics(angles.reshape(-1, 1).float(), _INPUT_ORDERS).view(len(angles), -1)

    def log_density(self, angles: Tensor) -> Tensor:
        """(n, k) to (n,)"""
        inputs = self._inputs(angles)
        hidden = self.first(inputs)
        hidden = silu(hidden + self.second(silu(hidden)))
        series = self.head(torch.cat([hidden, inputs], dim=1)).view(len(angles), self.count, len(self.basis))
        return _interpolated((series @ self.basis + self.base).softmax(-1), angles).sum(1)

    @torch.no_grad()
    def sample(self, n: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Angles (n, k) and their log density, in float64."""
        uniform = torch.rand(3, self.count, n, 1, generator=generator, device=generator.device)
        first, second, head = self.first.acting(), self.second.acting(), self.head.acting()
        inputs, middle = first.new_zeros(n, first.shape[1]), first.new_zeros(n, len(first))
        hidden, angles = torch.zeros_like(middle), first.new_zeros(n, self.count, dtype=torch.float64)
        log_density = angles.new_zeros(n)
        for i in range(self.count):
            known, units = 2 * _INPUT_ORDERS * i, self._units * i
            rows = slice(len(self.basis) * i, len(self.basis) * (i + 1))
            series = torch.addmm(self.head.bias[rows], hidden[:, :units], head[rows, :units].T)
            series.addmm_(inputs[:, :known], head[rows, len(first) : len(first) + known].T)
            weights = torch.addmm(self.base[i], series, self.basis).softmax(-1)
            # A piecewise linear density is a mixture of triangles, one on each knot.
            knot = torch.searchsorted(weights.cumsum(1), uniform[0, i]).clamp(max=KNOTS - 1)
            angles[:, i : i + 1] = (knot.double() + uniform[1, i] - uniform[2, i]) * SPACING
            log_density += _interpolated(weights, angles[:, i])
            inputs[:, known : known + 2 * _INPUT_ORDERS] = self._inputs(angles[:, i])
            new = slice(units, units + self._units)
            before = torch.addmm(self.first.bias[new], inputs, first[new].T)
            middle[:, new] = silu(before)
            hidden[:, new] = silu(before + torch.addmm(self.second.bias[new], middle, second[new].T))
        return angles, log_density


def _interpolated(weights: Tensor, angles: Tensor) -> Tensor:
    """ln density at `angles` (...), where `weights` (..., KNOTS) sum to one over the knots."""
    position = angles[..., None] / SPACING
    below = position.floor()
    left, right = (weights.gather(-1, (below.long() + shift) % KNOTS) for shift in (0, 1))
    return (left + (right - left) * (position - below) + 1e-30).log()[..., 0] - math.log(SPACING)
