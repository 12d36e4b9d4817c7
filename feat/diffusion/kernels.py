"""The Gaussian kernels that add noise and take it away. Every estimator and corrector is a choice among them.

Step n joins x at the level τ_n to y at τ_{n+1}, and Δ = τ_{n+1}² − τ_n². With the true score, Nelson's relation turns
the kernels into a density ratio: ln p_n(x) − ln p_{n+1}(y) ≈ ln Q(x | y) − ln P(y | x).
"""

from typing import NamedTuple

import torch
from torch import Tensor

from feat.core.paths import GaussianKernels


class Pair(NamedTuple):
    """The kernels P from low noise upward, and Q from high noise downward. Their one field is a score."""

    noising: GaussianKernels
    denoising: GaussianKernels

    def denoise(self, n: int, y: Tensor, score: Tensor, generator: torch.Generator) -> Tensor:
        """Draw x at level n, from y and its score at level n + 1."""
        down = len(self.noising.times) - 1 - n
        noise = torch.randn(y.shape, generator=generator, device=y.device, dtype=y.dtype)
        return torch.addcmul(self.denoising.mean(down, y, score[:, None]), self.denoising.noise[down], noise)

    def log_ratio(self, n: int, x: Tensor, y: Tensor, score_y: Tensor, score_x: Tensor | None = None) -> Tensor:
        """ln Q(x | y) − ln P(y | x) in float64. `score_x` is needed if P has a drift."""
        down = len(self.noising.times) - 1 - n
        back = self.denoising.log_density(down, x, self.denoising.mean(down, y, score_y[:, None]))
        return back - self.noising.log_density(
            n, y, x if score_x is None else self.noising.mean(n, x, score_x[:, None])
        )


def _pair(levels: Tensor, gain_up: Tensor, variance_up: Tensor, gain_down: Tensor, variance_down: Tensor) -> Pair:
    """From values (N, 1) or (N, d) for each step, in the order of rising noise."""
    ones = torch.ones_like(levels[1:])
    noising = GaussianKernels(levels[:-1], ones, gain_up[:, None], variance_up.sqrt())
    denoising = GaussianKernels(levels[1:].flip(0), ones, gain_down[:, None].flip(0), variance_down.sqrt().flip(0))
    return Pair(noising.to(levels.device), denoising.to(levels.device))


def euler(levels: Tensor, width: float) -> Pair:
    """Euler's kernels in the time σ = √(width² + τ²). Each reads the noise rate 2σ at its own start."""
    sigma = (width**2 + levels[:, None] ** 2).sqrt()
    up, down = 2 * sigma[:-1] * sigma.diff(dim=0), 2 * sigma[1:] * sigma.diff(dim=0)
    return _pair(levels, 0 * up, up, down, down)


def ito(levels: Tensor, c_a: float = 1.0, c_b: float = 0.0) -> Pair:
    """Both kernels have the variance Δ, so their log-ratio is Itô's increment, s · (x − y) − Δ |s|² / 2."""
    delta = levels.square().diff()[:, None]
    return _pair(levels, c_b * delta, delta, c_a * delta, delta)


def matched(levels: Tensor, curvature: Tensor, beta: float = 1.0, c_a: float = 1.0, c_b: float = 0.0) -> Pair:
    """The kernels with the analytic reference built in: for a Gaussian of this curvature they are exact at any step.

    `curvature` (N, d) is that of −ln p at each step's upper level, and ρ = 1 − Δ · curvature is the Gaussian's ratio
    of variances. The field is S = β s. For small steps the drifts tend to c_a Δ S downward and c_b Δ S upward, and both
    variances to Δ. With c_a + c_b = 1, the pair is in detailed balance with that Gaussian raised to the power β.
    """
    delta = levels.square().diff()[:, None]
    loss = (delta * curvature).clamp(1e-12, 0.95)
    log_rho, upper = (-loss).log1p(), delta / loss
    lower = upper - delta

    def share(exponent: float) -> Tensor:
        return -(beta * exponent * log_rho).expm1() / beta

    return _pair(levels, lower * share(c_b), upper * share(1), upper * share(c_a), lower * share(1))
