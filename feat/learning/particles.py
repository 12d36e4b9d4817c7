"""A network for identical particles that commutes with every rotation and relabelling."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from feat.learning.layers import Linear, TimeFeatures
from feat.states.symmetry import Particles

NEIGHBOURS = 14
EDGE = 16
_RANGES = (0.3, 0.9, 2.5)  # of the Gaussians that sum over all pairs, as 1/length² in units of the spacing


def _dot(a: Tensor, b: Tensor) -> Tensor:
    """Vectors have their components on the first axis."""
    return (a * b).sum(0)


class _Round(nn.Module):
    """Each particle hears from its neighbours, and is pushed along the lines to them."""

    def __init__(self, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.ends = Linear(width, 3 * EDGE + 2, generator)
        self.geometry = Linear(3, EDGE, generator)
        self.update, self.block = Linear(EDGE + 3, width, generator), Linear(width, width, generator)
        self.gains = Linear(width, 3, generator)
        with torch.no_grad():
            self.geometry.weight.mul_(3)
            self.gains.weight.mul_(0.2)

    def forward(
        self, hidden: Tensor, push: Tensor, others: Tensor, units: Tensor, gaps: Tensor, window: Tensor
    ) -> tuple[Tensor, Tensor]:
        """hidden: (m, width); push: (D, m); others: (k · m,); units: (D, k, m); gaps and window: (k, m)"""
        k, m = gaps.shape
        own, theirs, readout, stretch = self.ends(silu(hidden)).split([EDGE, EDGE, EDGE, 2], dim=1)
        along = _dot(units, push.index_select(1, others).view(-1, k, m))
        own_along = _dot(units, push[:, None])
        geometry = torch.stack([gaps * (1 + stretch[:, 0]), own_along, along]).view(3, -1).T
        edges = torch.addmm(theirs.contiguous().index_select(0, others), geometry, self.geometry.weight.T)
        edges = silu(edges.view(k, m, EDGE) + own)
        strength = (edges * readout).sum(2)
        pull = (units * (strength * window)).sum(1) / 4
        heard = (edges * window[:, :, None]).sum(0) / 4
        sizes = torch.stack([_dot(pull, pull), _dot(push, push), _dot(pull, push)], dim=1).asinh()
        hidden = hidden + self.update(torch.cat([heard, sizes], dim=1))
        hidden = hidden + self.block(silu(hidden))
        gains = self.gains(silu(hidden)).T
        return hidden, (1 + gains[0]) * push + (1 + gains[1]) * pull


class ParticleNetwork(nn.Module):
    def __init__(self, particles: Particles, heads: int, width: int, depth: int, generator: torch.Generator) -> None:
        super().__init__()
        self.particles, self.time, self.heads = particles, TimeFeatures(), heads
        self.spacing = (2.0 * (50 / particles.count) ** (1 / particles.dimensions)) / 2
        vectors = 2 + len(_RANGES)
        self.first = Linear(self.time.size + len(_RANGES) + 2 * vectors, width, generator)
        self.second = Linear(width, width, generator)
        self.opening = Linear(width, vectors, generator)
        self.blocks = nn.ModuleList(_Round(width, generator) for _ in range(depth))
        self.head = Linear(width, heads * (vectors + depth), None)

    def forward(self, q: Tensor, t: Tensor, features: Tensor, hint: Tensor | None = None) -> Tensor:
        n, count, dims = len(q), self.particles.count, self.particles.dimensions
        x = self.particles.full(q).view(n, count, dims)
        hint = torch.zeros_like(x) if hint is None else self.particles.full(hint).view(x.shape)
        y = x / self.spacing
        norms = y.square().sum(2, keepdim=True)
        squares = torch.baddbmm(norms + norms.mT, y, y.mT, alpha=-2)
        padded = nn.functional.pad(y, (0, 1), value=1.0)
        sums = torch.stack([padded.mT @ (-rate * squares).exp() for rate in _RANGES]).permute(0, 2, 1, 3).flatten(2)
        y, x, hint = (v.view(-1, dims).T.contiguous() for v in (y, x, hint))
        scales = torch.tensor(_RANGES)[:, None] ** (dims / 2) / 5
        crowds, drifts = sums[:, -1] * scales, (y * sums[:, -1:] - sums[:, :-1]) * 3 * scales[:, None]
        hint = hint * (1 + _dot(hint, hint) / 4).rsqrt()
        vectors = torch.cat([x[None], hint[None], drifts])

        k = min(NEIGHBOURS, count - 1)
        others = squares.topk(min(k + 2, count), largest=False)[1][:, :, 1:]
        others = (others + count * torch.arange(n, device=q.device)[:, None, None]).view(n * count, -1).T
        offsets = y[:, None] - y.index_select(1, others.flatten()).view(dims, *others.shape)
        distances = (_dot(offsets, offsets) + 1e-4).sqrt()
        window = (4 * (distances[k] - distances[:k])).clamp(max=1) if len(distances) > k else torch.ones_like(distances)
        edges = others[:k].flatten(), offsets[:, :k] / distances[:k], 3 * (distances[:k] - 1), window

        time = self.time(t).expand(n, -1).repeat_interleave(count, 0)
        invariants = torch.cat([crowds, vectors.square().sum(1).asinh(), (vectors * x).sum(1).asinh()]).T
        hidden = self.first(torch.cat([time, invariants], dim=1))
        hidden = hidden + self.second(silu(hidden))
        push = (self.opening(silu(hidden)).T[:, None] * vectors).sum(0)
        pushes = []
        for each in self.blocks:
            hidden, push = each(hidden, push, *edges)
            pushes.append(push)
        weights = self.head(silu(hidden)).T.view(self.heads, -1, 1, n * count)
        fields = (weights * torch.cat([vectors, torch.stack(pushes)])).sum(1)
        fields = fields.view(self.heads, dims, n, count).permute(2, 0, 3, 1)
        return self.particles.free(fields).view(n, self.heads, -1)
