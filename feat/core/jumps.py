"""The path ratio of two jump processes on the states 0 … S − 1."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from feat.errors import InputError

Rates = Callable[[Tensor, Tensor], Tensor]
"""States (m,) and times (m,) to the rates (m, S) of jumps to every state. A state's rate to itself is ignored."""

_NODES = 16  # of the Gauss-Legendre rule between jumps, which is exact for rates that are polynomials up to degree 31


def jump_ratio(states: Any, times: Any, rates: Rates, other: Rates, *, backward: bool = False) -> Tensor:
    """ln dP/dP′ = Σ_jumps ln(q/q′) − ∫ (λ − λ′) dt of each path in float64, λ being the total rate of leaving.

    It leaves out the densities of the starting states. With `backward`, P′ runs from the last time to the first, so
    q′ is its rate for the reversed jump.

    Args:
        states: (n, J + 1) whole numbers, in the order visited. A path with fewer jumps repeats its last state.
        times: (n, J + 2): the start, each jump's time and the end. A path with fewer jumps repeats the end.
    """
    states = torch.as_tensor(states)
    times = torch.as_tensor(times, dtype=torch.float64, device=states.device)
    if states.ndim != 2 or states.is_floating_point() or times.shape != (len(states), states.shape[1] + 1):
        raise InputError("states must be whole numbers of shape (n, jumps + 1), and times of shape (n, jumps + 2).")
    if bool((states < 0).any()) or not bool((times.diff() >= 0).all()):
        raise InputError("States are numbered from 0, and times must not fall along a path.")
    states = states.long()

    def table(function: Rates, at: Tensor, when: Tensor) -> Tensor:
        found = function(at.flatten(), when.flatten())
        if found.ndim != 2 or len(found) != at.numel() or found.shape[1] <= states.max():
            raise InputError("Rates must have a row for each state given, and a column for every state.")
        found = found.double().scatter(1, at.reshape(-1, 1), 0.0)
        if not bool((found >= 0).all()):
            raise InputError("A rate is negative or NaN.")
        return found.view(*at.shape, found.shape[1])

    before, after, when = states[:, :-1], states[:, 1:], times[:, 1:-1]

    def log_rate(function: Rates, start: Tensor, end: Tensor) -> Tensor:
        return torch.where(start != end, table(function, start, when).gather(2, end[..., None])[..., 0], 1.0).log()

    ratio = (log_rate(rates, before, after) - log_rate(other, *(before, after)[:: -1 if backward else 1])).sum(1)
    for node, weight in zip(*np.polynomial.legendre.leggauss(_NODES), strict=True):
        now = times[:, :-1] + times.diff() * (node + 1) / 2
        leaving = table(rates, states, now).sum(2) - table(other, states, now).sum(2)
        ratio = ratio - (weight / 2 * times.diff() * leaving).sum(1)
    return ratio
