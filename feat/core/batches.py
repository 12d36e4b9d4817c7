"""Small helpers for training data."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from feat.core.smc import systematic

_CHUNK, _BLOCKS = 8192, 16


def draw(batch: int, generator: torch.Generator, *tables: Tensor) -> list[Tensor]:
    """The same random rows of each table."""
    rows = torch.randint(len(tables[0]), (batch,), generator=generator, device=generator.device)
    return [table.index_select(0, rows) for table in tables]


def spread(table: Tensor, count: int) -> Tensor:
    """At most `count` rows, evenly spaced."""
    return table[torch.linspace(0, len(table) - 1, min(count, len(table)), dtype=torch.float64).long()]


def resampled(table: Tensor, weights: np.ndarray) -> Tensor:
    """As many rows, in the same order and of equal weight, from rows whose weights sum to one."""
    return table[systematic(torch.as_tensor(weights)[None], None)[0]]


def in_blocks(series: Tensor) -> Tensor:
    """A series as (time, blocks, ...), so that the blocks can stand for independent chains."""
    length = len(series) // _BLOCKS
    return series[len(series) - length * _BLOCKS :].unflatten(0, (_BLOCKS, length)).transpose(0, 1)


def in_batches(function: Callable[..., Tensor], *tables: Tensor) -> Tensor:
    """`function` over the tables' rows, a few thousand at a time."""
    return torch.cat([function(*chunks) for chunks in zip(*(table.split(_CHUNK) for table in tables), strict=True)])


def tamed(score: Tensor) -> Tensor:
    """A score with its singularities cut off. Scores only steer paths, so this can cost variance but never bias."""
    return score.nan_to_num(0.0).clamp(-1e4, 1e4)
