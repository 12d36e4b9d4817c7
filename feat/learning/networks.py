"""The network behind a transport's vector fields."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from feat.learning.layers import Linear

_FREQUENCIES = (1.0, 2.0, 3.0, 5.0, 9.0)


class FieldNetwork(nn.Module):
    """A residual MLP from a point (n, d), a time and any `features` to `heads` vector fields (n, heads, d).

    It starts at zero. Beside the MLP's own output, each coordinate gets a learned multiple of itself and of `hint`,
    a guess of the field, so that the width need not grow with the dimension.
    """

    def __init__(self, dim: int, features: int, heads: int, width: int, depth: int, generator: torch.Generator) -> None:
        super().__init__()
        times = 2 * len(_FREQUENCIES)
        self.heads = heads
        self.first = Linear(dim + times + features, width, generator)
        self.blocks = nn.ModuleList(Linear(width, width, generator) for _ in range(depth))
        self.head, self.gain = Linear(width, heads * dim, None), Linear(width, heads * dim, None)
        self.steady_gains, self.gate = Linear(times, 2 * heads * dim, None), Linear(width, 1, None)
        self.frequencies = nn.Buffer(torch.tensor(_FREQUENCIES) * math.pi / 2, persistent=False)

    def forward(self, x: Tensor, t: Tensor, features: Tensor, hint: Tensor | None = None) -> Tensor:
        """t: (n,) or (1,); features: (n, features); hint: (n, d)"""
        phases = t[:, None] * self.frequencies
        time = torch.cat([phases.cos(), phases.sin()], dim=1)
        hidden = self.first(torch.cat([x, time.expand(len(x), -1), features], dim=1))
        for block in self.blocks:
            hidden = hidden + block(silu(hidden))
        hidden = silu(hidden)
        shape = (-1, self.heads, x.shape[1])
        on_point, on_hint = (gain.reshape(shape) for gain in self.steady_gains(time).chunk(2, dim=1))
        fields = torch.addcmul(self.head(hidden).view(shape), on_point + self.gain(hidden).view(shape), x[:, None])
        return fields if hint is None else torch.addcmul(fields, on_hint + self.gate(hidden)[:, None], hint[:, None])
