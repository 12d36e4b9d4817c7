"""The block bootstrap: an error that does not rest on a formula."""

import math

import numpy as np

from feat.estimators.bar import solve_bar
from feat.estimators.correlation import Labels
from feat.estimators.estimate import Array
from feat.estimators.exponential import exponential_average


def resample(works: Array, inefficiency: float, chains: Labels | None, rng: np.random.Generator) -> Array:
    """Draw whole chains with replacement or, where there is one chain, circular blocks three inefficiencies long."""
    if chains is not None and chains.any():
        count = int(chains.max()) + 1
        return np.repeat(works, np.bincount(rng.integers(count, size=count), minlength=count)[chains])
    n = len(works)
    length = 1 if inefficiency == 1 else max(min(math.ceil(3 * inefficiency), n // 4), 1)
    starts = rng.integers(n, size=math.ceil(n / length))
    return np.asarray(works[(starts[:, None] + np.arange(length)).ravel()[:n] % n])


def bootstrap_error(directions: list[tuple[Array, float, Labels | None]], draws: int, seed: int) -> float:
    """The standard deviation of Δf in kT over `draws` resamplings: BAR for two directions, Jarzynski for one.

    Each direction is its works, its statistical inefficiency and its chain labels, forward first.
    """
    rng = np.random.default_rng(seed)
    values = []
    for _ in range(draws):
        drawn = [resample(*direction, rng) for direction in directions]
        if any(works.min() == math.inf for works in drawn):
            return math.inf
        values.append((solve_bar(drawn[0], drawn[1]) if drawn[1:] else exponential_average(drawn[0])).delta_f)
    return float(np.std(values, ddof=1))
