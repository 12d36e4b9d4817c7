"""Finds values that stand in a series more than once because they were pasted in again. Copies add no evidence."""

import math

import numpy as np
from numpy.typing import NDArray

from feat.estimators.estimate import Array

_FALSE_MATCH = 1e-4  # the chance that some stretch of a sound series recurs
_DISCRETE = 0.2  # the chance that two values are equal, above which a recurring stretch shows nothing
_ENOUGH_DISTINCT = 20  # values, whose counts would not share a factor by chance
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def copies(series: Array) -> NDArray[np.bool_]:
    """Which values repeat an earlier stretch of the series, or belong to whole copies of it in any order.

    Rounded values may be equal by chance, and a Markov chain repeats its last value. Neither counts.
    """
    copied = _repeated_stretches(series)
    rest = np.flatnonzero(~copied) if copied.any() else slice(None)
    counts = _counts(series[rest])
    if len(counts) >= _ENOUGH_DISTINCT and (factor := int(np.gcd.reduce(counts))) > 1:
        order = np.arange(len(series))[rest][np.argsort(series[rest], kind="stable")]
        copied[order] = np.arange(len(order)) - (np.cumsum(counts) - counts).repeat(counts) >= (
            counts // factor
        ).repeat(counts)
    return copied


def _counts(values: NDArray[np.floating]) -> NDArray[np.intp]:
    return np.unique(values, return_counts=True)[1]


def _repeated_stretches(series: Array) -> NDArray[np.bool_]:
    copied, start = np.zeros(len(series), bool), np.clip(series[:100_000], -1e30, 1e30)
    if len(series) < 8:
        return copied
    steps = np.diff(start).astype(np.float32)  # in a correlated series, steps are more alike than values
    chance = max(float(np.square(_counts(each) / len(each)).sum()) for each in (start, steps))
    if chance > _DISCRETE:
        return copied
    length = math.ceil(math.log(_FALSE_MATCH / len(series) ** 2) / math.log(chance)) + 1
    count, bits = len(series) - length + 1, np.ascontiguousarray(series).view(np.uint64)
    hashes = np.zeros(max(count, 0), np.uint64)
    for offset in range(length if count > 0 else 0):
        hashes ^= hashes >> np.uint64(29)
        hashes += bits[offset : offset + count]
        hashes *= _MIXER
    ordered = np.sort(hashes)
    if (ordered[1:] == ordered[:-1]).any():
        again = series[:count] != series[1 : count + 1]  # a constant stretch matches itself
        again[np.unique(hashes, return_index=True)[1]] = False
        for offset in range(length):
            copied[offset : offset + count] |= again
    return copied
