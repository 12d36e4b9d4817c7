"""Layers that the networks share. Random numbers come from a generator, so that no global seed is involved."""

import math

import torch
from torch import Tensor, nn


class Linear(nn.Module):
    """x W^T + b. Without a generator it starts at zero; with a `mask` (outputs, inputs), only those weights act."""

    def __init__(
        self, inputs: int, outputs: int, generator: torch.Generator | None, mask: Tensor | None = None
    ) -> None:
        super().__init__()
        weight = torch.zeros(outputs, inputs)
        if generator is not None:
            weight.normal_(0, 0.6 / math.sqrt(max(inputs, 1)), generator=generator)
        self.weight, self.bias = nn.Parameter(weight), nn.Parameter(torch.zeros(outputs))
        self.mask = None if mask is None else nn.Buffer(mask.float(), persistent=False)

    def acting(self) -> Tensor:
        return self.weight if self.mask is None else self.weight * self.mask

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.acting(), self.bias)


class TimeFeatures(nn.Module):
    """Times (n,) from 0 to 1, as `size` sines and cosines."""

    def __init__(self) -> None:
        super().__init__()
        self.frequencies = nn.Buffer(torch.tensor([1.0, 2.0, 3.0, 5.0, 9.0]) * math.pi / 2, persistent=False)
        self.size = 2 * len(self.frequencies)

    def forward(self, t: Tensor) -> Tensor:
        phases = t[:, None] * self.frequencies
        return torch.cat([phases.cos(), phases.sin()], dim=1)
