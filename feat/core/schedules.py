"""How many steps a path takes, and where. Every pilot hands its measurements to these rules.

A stretch of a path that is crossed in m steps adds ℓ²/m to the variance of the work, where ℓ is its thermodynamic
length (Crooks, 2007). The sum is least when the steps are shared in proportion to ℓ, and then it is (Σ ℓ)²/Σ m.
"""

import math
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

Trial = TypeVar("Trial")


def even_steps(lengths: ArrayLike, shares: ArrayLike, floor: float = 0.0) -> np.ndarray:
    """Where, from 0 to 1, a path has covered these `shares` of its length. Its equal stretches have the `lengths`.

    `floor` times their mean is added to each, so that a stretch that the pilot underrated still gets some steps.
    """
    padded = np.asarray(lengths, dtype=np.float64) + floor * np.mean(np.asarray(lengths)) + 1e-9 * (floor > 0)
    covered = np.cumsum([0.0, *padded])
    return np.interp(np.asarray(shares) * covered[-1], covered, np.linspace(0, 1, len(covered)))


def steps_per_stretch(lengths: np.ndarray, variance: float) -> np.ndarray:
    """The fewest steps for each stretch that leave the work this variance."""
    return np.asarray(lengths * lengths.sum() / variance)


def steps_for(squared_length: float, variance: float, least: int = 1, most: float = math.inf) -> int:
    """The steps that leave the work this variance. A trial's own variance times its steps is the squared length."""
    return max(math.ceil(min(squared_length / variance, most)), least)


def best_length(
    candidates: Iterable[int],
    trial: Callable[[int], Trial],
    repays: Callable[[Trial, Trial], bool],
    enough: Callable[[Trial], bool],
) -> tuple[int, Trial]:
    """Try longer and longer paths until a trial is good `enough`, or no longer `repays` its steps over the last."""
    steps = next(remaining := iter(candidates))
    best = trial(steps)
    while not enough(best) and (longer := next(remaining, None)) and repays(best, found := trial(longer)):
        steps, best = longer, found
    return steps, best
