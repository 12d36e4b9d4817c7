"""A network for identical particles that commutes with every rotation and relabelling.

Sums over all pairs tell each particle how crowded it is. Rounds of messages between nearest neighbours then refine
one vector for each particle, its push. Inside, vectors have their components on the first axis, and all particles of
the batch share the last.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import hardswish, pad, silu

from feat.coordinates.symmetry import Particles
from feat.learning.layers import Linear, TimeFeatures

_NEIGHBOURS = 14
_EDGE = 16  # channels of a message
_RANGES = (0.3, 0.9, 2.5)  # γ of the sums of exp(−γ r²), with r in typical spacings
_AT_ONCE = 1536  # particles, so that a CPU's cache holds their messages


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(0)


def _squashed(values: Tensor) -> Tensor:
    return values * (1 + values.abs()).rsqrt()


def _capped(vectors: Tensor, length: float) -> Tensor:
    return vectors * (1 + _dot(vectors, vectors) / length**2).rsqrt()


class _Edges(NamedTuple):
    """From each of m particles to its k neighbours."""

    others: Tensor  # (k · m,)
    units: Tensor  # (D, k, m)
    distances: Tensor  # (k, m)
    window: Tensor  # (k, m): falls to zero at the farthest, so that nothing jumps when the neighbours change


class _Round(nn.Module):
    def __init__(self, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.own, self.theirs = Linear(width, 2 * _EDGE + 1, generator), Linear(width, _EDGE, generator)
        self.geometry = nn.Parameter(torch.randn(3, _EDGE, generator=generator))
        self.update, self.block = Linear(_EDGE + 3, width, generator), Linear(width, width, generator)
        self.gains = Linear(width, 2, None)

    def forward(self, hidden: Tensor, push: Tensor, edges: _Edges) -> tuple[Tensor, Tensor]:
        (k, m), active = edges.distances.shape, silu(hidden)
        own, readout, stretch = self.own(active).split([_EDGE, _EDGE, 1], dim=1)
        gaps = 3 * (edges.distances - 1) * (1 + stretch[:, 0].tanh())
        pushes = push[:, None], push.index_select(1, edges.others).view(-1, k, m)
        geometry = torch.stack([gaps, *(_dot(edges.units, each) for each in pushes)]).view(3, -1).T
        messages = self.theirs(active).index_select(0, edges.others).addmm_(geometry, self.geometry).view(k, m, _EDGE)
        messages = hardswish(messages.add_(own), inplace=not messages.requires_grad).mul_(edges.window[:, :, None])
        pull = _capped((edges.units * (messages * readout).sum(2)).sum(1) / 8, 5.0)
        sizes = _squashed(torch.stack([_dot(pull, pull), _dot(push, push), _dot(pull, push)], dim=1))
        hidden = hidden + self.update(torch.cat([messages.sum(0) / _NEIGHBOURS, sizes], dim=1))
        hidden = hidden + self.block(silu(hidden))
        on_push, on_pull = 1 + self.gains(hidden).T.tanh()
        return hidden, on_push * push + on_pull * pull


class ParticleNetwork(nn.Module):
    """Called like `FieldNetwork`, on free coordinates of unit spread. It makes no use of `features`."""

    def __init__(self, particles: Particles, heads: int, width: int, depth: int, generator: torch.Generator) -> None:
        super().__init__()
        self.particles, self.time, self.heads = particles, TimeFeatures(), heads
        self._spacing = (50 / particles.count) ** (1 / particles.dimensions) if particles.dimensions > 2 else 1.0
        self.ranges = nn.Buffer(torch.tensor(_RANGES), persistent=False)
        vectors = 2 + len(_RANGES)
        self.first = Linear(self.time.size + len(_RANGES) + 2 * vectors, width, generator)
        self.second, self.opening = Linear(width, width, generator), Linear(width, vectors, generator)
        self.blocks = nn.ModuleList(_Round(width, generator) for _ in range(depth))
        self.head = Linear(width, heads * (vectors + depth), None)

    def forward(self, q: Tensor, t: Tensor, features: Tensor, hint: Tensor | None = None) -> Tensor:
        rows = len(q) if q.is_cuda else max(1, _AT_ONCE // self.particles.count)
        tables = q, self.time(t).expand(len(q), -1), torch.zeros_like(q) if hint is None else hint
        return torch.cat([self._fields(*chunk) for chunk in zip(*(each.split(rows) for each in tables), strict=True)])

    def _edges(self, y: Tensor, squares: Tensor) -> _Edges:
        n, count, _ = squares.shape
        k = min(_NEIGHBOURS + 1, count - 1)
        apart = squares.detach().clone()
        apart.diagonal(dim1=1, dim2=2).fill_(torch.inf)
        others = apart.topk(k, largest=False, sorted=False)[1] + count * torch.arange(n, device=y.device).view(n, 1, 1)
        others = others.view(-1, k).T.flatten()
        offsets = y[:, None] - y.index_select(1, others).view(len(y), k, -1)
        distances = (_dot(offsets, offsets) + 1e-4).sqrt()
        window = (4 * (distances.amax(0) - distances)).clamp(max=1) if k < count - 1 else torch.ones_like(distances)
        return _Edges(others, offsets / distances, distances, window)

    def _fields(self, q: Tensor, time: Tensor, hint: Tensor) -> Tensor:
        n, count, dims = len(q), self.particles.count, self.particles.dimensions
        y = self.particles.full(q).view(n, count, dims) / self._spacing
        norms = y.square().sum(2, keepdim=True)
        squares = torch.baddbmm(norms + norms.mT, y, y.mT, alpha=-2)
        padded = pad(y, (0, 1), value=1.0).mT
        sums = torch.stack([padded @ (-rate * squares).clamp_(min=-30).exp_() for rate in _RANGES])
        sums = sums.transpose(1, 2).flatten(2) * self.ranges[:, None, None] ** (dims / 2) / 5
        y, hint = (v.reshape(-1, dims).T.contiguous() for v in (y, self.particles.full(hint)))
        x, crowds = self._spacing * y, sums[:, -1]
        vectors = torch.cat([x[None], _capped(hint, 2.0)[None], 3 * (y * crowds[:, None] - sums[:, :-1])])

        invariants = torch.cat([crowds, _squashed(vectors.square().sum(1)), _squashed((vectors * x).sum(1))]).T
        hidden = self.first(torch.cat([time.repeat_interleave(count, 0), invariants], dim=1))
        hidden = hidden + self.second(silu(hidden))
        push, pushes = (self.opening(silu(hidden)).T[:, None] * vectors).sum(0), []
        edges = self._edges(y, squares)
        for block in self.blocks:
            hidden, push = block(hidden, push, edges)
            pushes.append(push[None])
        weights = self.head(silu(hidden)).T.view(self.heads, -1, 1, n * count)
        fields = (weights * torch.cat([vectors, *pushes])).sum(1).view(self.heads, dims, n, count)
        return self.particles.free(fields.permute(2, 0, 3, 1)).view(n, self.heads, -1)
