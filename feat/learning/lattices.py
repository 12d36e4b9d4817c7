"""A convolutional network for a field on a periodic lattice."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from feat.coordinates.symmetry import Lattice
from feat.learning.layers import Linear, TimeFeatures


class LatticeNetwork(nn.Module):
    """Each block sees a site, its nearest neighbours and the mean over all sites. It commutes with every shift."""

    def __init__(self, lattice: Lattice, heads: int, width: int, depth: int, generator: torch.Generator) -> None:
        super().__init__()
        self.time, self.heads = TimeFeatures(), heads
        sites = torch.arange(lattice.size).view(lattice.shape)
        stencil = [sites, *(sites.roll(shift, axis) for axis in range(sites.ndim) for shift in (1, -1))]
        self.stencil = nn.Buffer(torch.stack(stencil, dim=-1).flatten(), persistent=False)
        self.first = Linear(2 * len(stencil), width, generator)
        self.blocks = nn.ModuleList(Linear(width * len(stencil), width, generator) for _ in range(depth))
        self.whole = nn.Sequential(
            Linear(self.time.size + 2, 4 * width, generator),
            nn.SiLU(),
            Linear(4 * width, 4 * width, generator),
            nn.SiLU(),
        )
        self.shifts, self.gains = Linear(4 * width, (depth + 1) * width, generator), Linear(4 * width, width, None)
        self.head, self.steady = Linear(width, 3 * heads, None), Linear(4 * width, 3 * heads, None)

    def _around(self, values: Tensor) -> Tensor:
        return values.index_select(1, self.stencil).view(*values.shape[:2], -1)

    def forward(self, x: Tensor, t: Tensor, features: Tensor, hint: Tensor | None = None) -> Tensor:
        """As `FieldNetwork`, which alone makes use of `features`."""
        inputs = torch.stack([x, torch.zeros_like(x) if hint is None else hint], dim=2)
        modes = inputs.sum(1) / x.shape[1] ** 0.5
        whole = self.whole(torch.cat([self.time(t).expand(len(x), -1), modes], dim=1))[:, None]
        first_shift, *shifts = self.shifts(whole).chunk(len(self.blocks) + 1, dim=2)
        hidden = self.first(self._around(inputs)) + first_shift
        for block, shift in zip(self.blocks, shifts, strict=True):
            hidden = hidden + block(self._around(silu(hidden))) + shift
        outputs = self.head(silu(hidden) * (1 + self.gains(whole))) + self.steady(whole)
        own, on_point, on_hint = outputs.transpose(1, 2).chunk(3, dim=1)
        return own + on_point * x[:, None] + on_hint * inputs[:, None, :, 1]
