"""Gaussian mixtures as references.

The coordinates are cut into B independent blocks of b, each with a mixture of K components. One block gives an
ordinary mixture. Blocks of one coordinate give K^d modes, for a target that is nearly a product.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from feat.core.smc import systematic
from feat.samplers.references import Excess, Reference
from feat.samplers.target import Target

_FAINT = -60.0  # a log share below which the numbers would be subnormal, and slow


class Components(NamedTuple):
    """A mixture's parameters. `roots` and `inverses` are Cholesky factors (B, K, b, b), or diagonals (B, K, b)."""

    weights: Tensor  # (B, K)
    means: Tensor  # (B, K, b)
    roots: Tensor
    inverses: Tensor

    @property
    def full(self) -> bool:
        return self.roots.ndim == 4

    @property
    def parameters(self) -> int:
        b = self.means.shape[2]
        return int((self.weights > 0).sum()) * (1 + b + (b * (b + 1) // 2 if self.full else b))

    @property
    def heights(self) -> Tensor:
        """ln(weight · density) at each mean."""
        log_det = (self.roots.diagonal(dim1=2, dim2=3) if self.full else self.roots).log().sum(2)
        return self.weights.log() - log_det - self.means.shape[2] * math.log(2 * math.pi) / 2

    def whitened(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Points (B, b, n) as each component sees them (B, K, b, n), and ln(weight · density) (B, K, n)."""
        offsets = x[:, None] - self.means[..., None]
        white = self.inverses @ offsets if self.full else offsets.mul_(self.inverses[..., None])
        return white, self.heights[..., None].sub(white.square().sum(2), alpha=0.5)


def shares_of(logs: Tensor) -> tuple[Tensor, Tensor]:
    """Each component's share of each point (B, K, n), in place of `logs`; and the log density (n,) in float64."""
    top = logs.amax(1, keepdim=True)
    odds = logs.sub_(top).clamp_(min=_FAINT).exp_()
    total = odds.sum(1, keepdim=True)
    return odds.div_(total), (top.double() + total.log()).sum((0, 1))


def in_blocks(x: Tensor, count: int) -> Tensor:
    return x.T.reshape(count, -1, len(x)).contiguous()


class Mixture(Reference):
    """A Gaussian mixture as a reference. A point's label names its component in each block."""

    def __init__(self, target: Target, components: Components) -> None:
        self.target, self.dim = target, target.dim
        self.components = Components(*(t.float() for t in components))
        self.blocks, self.count = components.weights.shape
        self.ambiguous = self.count > 1
        self.features = self.blocks * self.count * self.ambiguous
        self._block = torch.arange(self.blocks, device=target.device)

    def __str__(self) -> str:
        if not self.ambiguous:
            return "a Gaussian"
        return f"a mixture of {self.count} Gaussians" + " in each coordinate" * (self.blocks > 1)

    def labels(self, n: int, generator: torch.Generator, even: bool = False) -> Tensor:
        weights = self.components.weights
        if even and self.blocks == 1 and n >= self.count:
            padded = torch.nn.functional.pad(weights.double(), (0, n - self.count))
            return systematic(padded, generator).clamp(max=self.count - 1).T.float()
        return torch.multinomial(weights, n, replacement=True, generator=generator).T.float()

    def describe(self, labels: Tensor) -> Tensor:
        return torch.nn.functional.one_hot(labels.long(), self.count).flatten(1)[:, : self.features].float()

    def _affine(self, labels: Tensor) -> tuple[Tensor, Tensor]:
        """x at z = 0, and dx/dz: diagonals (n, d), matrices (n, d, d), or one matrix for all (1, d, d)."""
        chosen, (_, means, roots, _) = labels.long(), self.components
        origin = means[self._block, chosen].flatten(1)
        if self.components.full:
            return origin, roots[0, chosen[:, 0]] if self.ambiguous else roots[0]
        return origin, roots[self._block, chosen].flatten(1)

    @staticmethod
    def _times(matrices: Tensor, v: Tensor) -> Tensor:
        if matrices.ndim == 2:
            return matrices * v
        return v @ matrices[0].T if len(matrices) == 1 else (matrices * v[:, None]).sum(2)

    def decode(self, z: Tensor, labels: Tensor) -> Tensor:
        origin, slopes = self._affine(labels)
        return origin + self._times(slopes, z)

    def encode(self, x: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        white, logs = self.components.whitened(in_blocks(x, self.blocks))
        below = shares_of(logs)[0].cumsum(1)
        uniform = 1 - torch.rand(self.blocks, 1, len(x), generator=generator, device=x.device)
        chosen = (below < uniform * below[:, -1:]).sum(1, keepdim=True)
        z = white.gather(1, chosen[:, :, None].expand(-1, -1, white.shape[2], -1))
        return z.view(self.dim, -1).T.contiguous(), chosen[:, 0].T.float()

    def log_density(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """ln q and its gradient."""
        white, logs = self.components.whitened(in_blocks(x, self.blocks))
        (shares, log_density), inverses = shares_of(logs), self.components.inverses
        white.mul_(shares[:, :, None])
        if self.components.full:
            return log_density, -white.view(-1, len(x)).T @ inverses.reshape(-1, self.dim)
        return log_density, -white.mul_(inverses[..., None]).sum(1).view(self.dim, -1).T

    def excess(self, labels: Tensor) -> Excess:
        origin, slopes = self._affine(labels)
        transposed = slopes.mT.contiguous() if slopes.ndim == 3 else slopes

        def excess(z: Tensor) -> tuple[Tensor, Tensor]:
            x = origin + self._times(slopes, z)
            (u, score), (log_density, own) = self.target(x), self.log_density(x)
            phi = (u + log_density).nan_to_num(math.inf, math.inf, math.inf)
            return phi, self._times(transposed, score - own).nan_to_num(0.0, 0.0, 0.0)

        return excess
