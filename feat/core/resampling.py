"""The one resampler."""

import torch
from torch import Tensor


def systematic(weights: Tensor, generator: torch.Generator) -> Tensor:
    """For each row of normalised weights (populations, size), the parent of each new member."""
    size = weights.shape[1]
    offsets = torch.rand(len(weights), 1, generator=generator, device=weights.device, dtype=weights.dtype)
    positions = (offsets + torch.arange(size, device=weights.device)) / size
    return torch.searchsorted(weights.cumsum(1), positions).clamp(max=size - 1)
