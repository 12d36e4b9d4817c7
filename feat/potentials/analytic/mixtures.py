"""Mixtures of isotropic Gaussians."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor


class Mixture:
    """Means (k, d), standard deviations (k,) or one for all, and weights (k,). It is normalised, so f = 0."""

    def __init__(
        self, means: Tensor, widths: Tensor | Sequence[float] | float, weights: Tensor | Sequence[float] | None = None
    ) -> None:
        self.means = torch.as_tensor(means).double()
        self.widths = torch.as_tensor(widths, dtype=torch.float64).expand(len(self.means))
        odds = torch.ones_like(self.widths) if weights is None else torch.as_tensor(weights).double()
        self.weights, self.dim = odds / odds.sum(), self.means.shape[1]

    def components(self, x: Tensor) -> Tensor:
        """ln(weight · density) of each component at x: (n, k), in float64."""
        means, widths, weights = (t.to(x.device) for t in (self.means, self.widths, self.weights))
        x = x.double()
        squares = torch.addmm(x.square().sum(1, keepdim=True) + means.square().sum(1), x, means.T, alpha=-2)
        return weights.log() - self.dim * (math.sqrt(2 * math.pi) * widths).log() - squares / (2 * widths**2)

    def __call__(self, x: Tensor) -> Tensor:
        return -self.components(x).logsumexp(1).to(x.dtype)

    def sample(self, n: int, generator: torch.Generator) -> Tensor:
        means, widths, weights = (
            t.to(generator.device, torch.float32) for t in (self.means, self.widths, self.weights)
        )
        which = torch.multinomial(weights, n, replacement=True, generator=generator)
        return means[which] + widths[which, None] * torch.randn(n, self.dim, generator=generator, device=means.device)


def random_mixture(components: int, dim: int, width: float, span: float, seed: int) -> Mixture:
    """Equal components, with means drawn evenly from a cube of side `span`."""
    uniform = torch.rand(components, dim, generator=torch.Generator().manual_seed(seed), dtype=torch.float32)
    return Mixture(span * (uniform - 0.5), width)
