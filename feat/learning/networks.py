"""The network behind a transport's vector fields."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from feat.coordinates.symmetry import Lattice, Particles, Symmetry
from feat.learning.lattices import LatticeNetwork
from feat.learning.layers import Linear, TimeFeatures
from feat.learning.particles import ParticleNetwork


class FieldNetwork(nn.Module):
    """A residual MLP from a point (n, d), a time and any `features` to `heads` vector fields (n, heads, d).

    It starts at zero. Beside the MLP's own output, each coordinate gets a learned multiple of itself and of `hint`,
    a guess of the field, so that the width need not grow with the dimension.
    """

    def __init__(self, dim: int, features: int, heads: int, width: int, depth: int, generator: torch.Generator) -> None:
        super().__init__()
        self.time, self.heads = TimeFeatures(), heads
        times = self.time.size
        self.first = Linear(dim + times + features, width, generator)
        self.blocks = nn.ModuleList(Linear(width, width, generator) for _ in range(depth))
        self.head, self.gain = Linear(width, heads * dim, None), Linear(width, heads * dim, None)
        self.steady_gains, self.gate = Linear(times, 2 * heads * dim, None), Linear(width, 1, None)

    def forward(self, x: Tensor, t: Tensor, features: Tensor, hint: Tensor | None = None) -> Tensor:
        """t: (n,) or (1,); features: (n, features); hint: (n, d)"""
        time = self.time(t)
        hidden = self.first(torch.cat([x, time.expand(len(x), -1), features], dim=1))
        for block in self.blocks:
            hidden = hidden + block(silu(hidden))
        hidden = silu(hidden)
        shape = (-1, self.heads, x.shape[1])
        on_point, on_hint = (gain.reshape(shape) for gain in self.steady_gains(time).chunk(2, dim=1))
        fields = torch.addcmul(self.head(hidden).view(shape), on_point + self.gain(hidden).view(shape), x[:, None])
        return fields if hint is None else torch.addcmul(fields, on_hint + self.gate(hidden)[:, None], hint[:, None])


def network_for(
    symmetry: Symmetry | None, dim: int, features: int, heads: int, width: int, depth: int, generator: torch.Generator
) -> nn.Module:
    """A network with this symmetry, called like `FieldNetwork`. For particles, x is their free coordinates.

    With a symmetry, `width` counts the channels of one particle or site, and `features` are not used.
    """
    if isinstance(symmetry, Particles):
        return ParticleNetwork(symmetry, heads, width, depth, generator)
    if isinstance(symmetry, Lattice):
        return LatticeNetwork(symmetry, heads, width, depth, generator)
    return FieldNetwork(dim, features, heads, width, depth, generator)
