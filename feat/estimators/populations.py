"""The wells of a torsion, and the populations of classes into which frames from independent chains have been sorted."""

import math
from dataclasses import dataclass

import numpy as np

from feat.estimators.averages import bin_of, ratio
from feat.estimators.estimate import Array

BINS = 72  # of a torsion's circle
_SMOOTHING = 1.4  # bins
_BARRIER, _NOISE = 0.2, 6.0  # kT below which two wells are one; and more, over the root of the smaller one's height
_EMPTY = 1e-3  # of a frame, in each bin
_SURE_VISITS = 3.0  # that are expected, for a class to be seen 95 times in 100
_MEMORY = 4.0  # frames in a visit, where a single class leaves nothing to measure it by


def binned(radians: np.ndarray) -> np.ndarray:
    return bin_of(radians, BINS).astype(np.uint8)


def wells(counts: np.ndarray) -> np.ndarray:
    """The number of the well that each bin of a histogram belongs to. Wells end at the tops of barriers.

    Those are sought on the edges of bins, so that a symmetric histogram gives symmetric wells.
    """
    offsets = (np.arange(BINS) + 0.5 - np.arange(BINS)[:, None] + BINS / 2) % BINS - BINS / 2
    f = -np.log(np.exp(-0.5 * (offsets / _SMOOTHING) ** 2) @ counts + _EMPTY).round(6)
    cuts = np.zeros(BINS, dtype=int)
    for first in np.flatnonzero((f > np.roll(f, 1)) & (f >= np.roll(f, -1))):
        ahead = np.roll(f, -first)
        sides = (way[: np.append(way > f[first], True).argmax()] for way in (ahead, np.roll(ahead[::-1], 1)))
        floor = max(side.min() for side in sides)
        if f[first] - floor >= _BARRIER + _NOISE * math.exp(floor / 2):
            cuts[(first + ((ahead != f[first]).argmax() - 1) // 2) % BINS] = 1
    return cuts.cumsum() % max(cuts.sum(), 1)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Populations:
    """Of classes in order of their counts. `f` is in kT from the first, and errors are from the spread of chains."""

    f: Array
    errors: Array
    shares: Array
    share_errors: Array
    chains: Array  # that in effect share each class's frames
    depth: float  # kT above the first, up to which a class would have been seen

    @staticmethod
    def of(classes: np.ndarray, chains: np.ndarray, count: int, weights: Array | None = None) -> "Populations":
        """From each frame's class, chain and any weight, for the first `count` classes."""
        chains, rest = np.unique(chains, return_inverse=True)[1], count + 1
        cells = np.bincount(chains * rest + classes.clip(max=count), weights, (chains.max() + 1) * rest)
        table = cells.reshape(-1, rest).astype(np.float64)
        counts, totals = table[:, :count], table[:, :count].sum(0)
        (relative, spread), (shares, share_errors) = ratio(counts, counts[:, 0]), ratio(counts, table.sum(1))
        relative[0], spread[0] = 1.0, 0.0  # which rounding would miss
        frames = totals if weights is None else totals**2 / np.bincount(classes, weights**2)[:count]
        least = np.sqrt(1 / frames + 1 / frames[0]) * (np.arange(count) > 0)  # for independent frames
        errors = np.maximum(spread / relative, least)
        memory = np.mean((errors[1:] / least[1:]) ** 2) if count > 1 else _MEMORY
        share_errors = np.maximum(share_errors, np.sqrt(shares * (1 - shares) / len(classes)))
        depth = math.log(frames[0] / memory / _SURE_VISITS)
        return Populations(np.log(1 / relative), errors, shares, share_errors, totals**2 / (counts**2).sum(0), depth)
