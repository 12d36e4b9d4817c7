"""The noise levels of a model, and the analytic Gaussian process that its kernels are made exact for.

Every model is held in one form: y_τ = y_0 + τ z, with z standard normal. A periodic coordinate diffuses on the line
that covers its circle, and its score repeats every 2π.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

_LEVELS = 24  # at which the score's size is measured
TOP = 10.0  # the largest noise, over the data's largest standard deviation
TOP_ANGLE = 4.0  # radians of noise, which leave any angle uniform to one part in a thousand


@dataclass(frozen=True)
class NoiseSchedule:
    """Noise from `smallest` to `largest`, evenly spaced in ln(width² + τ²), where `width` is the finest feature's.

    A `fixed` schedule belongs to a model that is not valid outside it.
    """

    smallest: float
    largest: float
    width: float
    fixed: bool = False

    def level(self, t: Tensor) -> Tensor:
        """τ at the times t, from 0 to 1."""
        low, high = self.width**2 + self.smallest**2, self.width**2 + self.largest**2
        return (self.smallest**2 + low * (t * math.log(high / low)).expm1()).sqrt()

    def time(self, tau: Tensor) -> Tensor:
        low, high = self.width**2 + self.smallest**2, self.width**2 + self.largest**2
        return ((self.width**2 + tau**2) / low).log() / math.log(high / low)

    def levels(self, steps: int, device: torch.device) -> Tensor:
        """τ_0 < … < τ_N, in float64."""
        return self.level(torch.linspace(0, 1, steps + 1, dtype=torch.float64, device=device))


@dataclass(frozen=True)
class GaussianReference:
    """N(mean, variance + τ²), uniform in the periodic coordinates, and how much steeper the model is at each level.

    By Stein's identity, a coordinate's mean curvature of −ln p_τ is the Gaussian's, plus the mean square of the
    difference between the two scores. That `excess` (levels, d) is measured at the noise `levels`.
    """

    mean: Tensor
    variance: Tensor
    periodic: Tensor
    low: Tensor  # the box in which the model has seen data
    high: Tensor
    levels: Tensor
    excess: Tensor

    @classmethod
    def gaussian(cls, y: Tensor, periodic: Tensor) -> "GaussianReference":
        """Fitted to the samples y, with no excess."""
        y = y.double()
        mean, variance = torch.where(periodic, 0, y.mean(0)), torch.where(periodic, 1, y.var(0))
        low, high = torch.where(periodic, -math.inf, y.amin(0)), torch.where(periodic, math.inf, y.amax(0))
        return cls(mean, variance, periodic, low, high, y.new_tensor([0.0, 1.0]), y.new_zeros(2, y.shape[1]))

    def precision(self, tau: Tensor | float) -> Tensor:
        """The Gaussian's, which is zero in a periodic coordinate."""
        return ~self.periodic / (self.variance + tau**2)

    def curvature(self, tau: Tensor) -> Tensor:
        """The model's mean curvature (m, d) at the noise levels τ (m,)."""
        above = torch.searchsorted(self.levels, tau.contiguous()).clamp(1, len(self.levels) - 1)
        low, high = self.levels[above - 1] ** 2, self.levels[above] ** 2
        share = ((tau**2 - low) / (high - low)).clamp(0, 1)[:, None]
        excess = 1 / torch.lerp(1 / (self.excess[above - 1] + 1e-300), 1 / (self.excess[above] + 1e-300), share)
        return self.precision(tau[:, None]) + excess * (tau <= self.levels[-1] * 1.001)[:, None]

    def measured(
        self, score: Callable[[Tensor, Tensor], Tensor], y: Tensor, schedule: NoiseSchedule, generator: torch.Generator
    ) -> tuple["GaussianReference", float]:
        """With the excess of `score` on the samples y; and the width of the model's finest feature."""
        levels, excess, width = schedule.levels(_LEVELS, y.device), [], math.inf
        for tau in levels:
            noisy = y + float(tau) * torch.randn(y.shape, generator=generator, device=y.device, dtype=y.dtype)
            own = score(noisy, tau.float()[None]).double()
            excess.append((own + (noisy - self.mean) * self.precision(tau)).square().mean(0))
            if tau == levels[0]:
                width = 0.7 / max(widest(own), 1e-30)
        fields = self.mean, self.variance, self.periodic, self.low, self.high
        return GaussianReference(*fields, levels, torch.stack(excess)), min(width, schedule.largest / TOP)


def widest(rows: Tensor) -> float:
    """The largest root mean square of the rows (n, d) along any direction."""
    if not bool(rows.isfinite().all()):
        return math.nan
    return float(torch.linalg.eigvalsh(rows.T @ rows / len(rows))[-1].sqrt()) if rows.shape[1] else 0.0


def log_normal(y: Tensor, mean: Tensor, precision: Tensor) -> Tensor:
    """ln density of independent Gaussians, in float64. Zero precision stands for a uniform angle."""
    constants = torch.where(precision > 0, (precision / (2 * math.pi)).log() / 2, -math.log(2 * math.pi))
    return constants.sum() - ((y - mean).square() * precision).sum(1) / 2


def draw_normal(n: int, mean: Tensor, precision: Tensor, generator: torch.Generator) -> Tensor:
    """n points from the density of `log_normal`, in float32."""
    z = torch.randn(n, len(mean), generator=generator, device=mean.device, dtype=torch.float32)
    return torch.where(precision > 0, mean + z * precision.rsqrt(), 2 * math.pi * torch.special.ndtr(z)).float()
