"""Finds the start of a series that still remembers where its simulation began."""

import math
from collections.abc import Sequence

import numpy as np

from feat.estimators.correlation import statistical_inefficiency
from feat.estimators.estimate import Array

_LEAST = 50  # frames, in fewer than which no drift can be told from noise
_SIGNIFICANT = 4.0  # standard errors; the cut is chosen to look its worst, so chance alone often gives two or three
_OUTLIER = 10.0  # spreads, at which values are clipped: an energy gap has a long tail of clashes


def settled(
    names: Sequence[str], energies: Sequence[Array], runs: Sequence[Sequence[int]], share: float | None = None
) -> tuple[list[np.ndarray], str]:
    """Whether each frame of each window counts, and a note on that.

    Each of a window's `runs` loses this `share` of its start, or else what its energy gaps to the neighbours show to
    be unequilibrated.
    """
    kept = []
    for k, (u, lengths) in enumerate(zip(energies, runs, strict=True)):
        parts = np.split(u[:, max(k - 1, 0) : k + 2], np.cumsum(lengths)[:-1])
        cuts = (max(map(unequilibrated, run.T)) if share is None else int(share * len(run)) for run in parts)
        kept.append(np.concatenate([np.arange(length) >= cut for length, cut in zip(lengths, cuts, strict=True)]))
    if share is not None:
        return kept, f"The first {100 * share:g}% of each run was left out."
    pairs = zip(names, kept, strict=True)
    if lost := [f"{np.count_nonzero(~own):,} of {len(own):,} at {name}" for name, own in pairs if not own.all()]:
        return kept, f"These first frames had not equilibrated, and were left out: {'; '.join(lost)}."
    return kept, "No window has an unequilibrated start, so every frame counts."


def unequilibrated(series: Array) -> int:
    """How many first frames to leave out, which is at most half.

    White's rule finds the cut that leaves the smallest standard error. It is taken only if what comes before differs
    from the rest beyond chance, so an equilibrated series stays whole. Then it is doubled, for the drift's tail. A
    drift that never ends is not found here: it shows as correlation.
    """
    if (n := len(series)) < _LEAST:
        return 0
    series = np.nan_to_num(series).clip(-1e30, 1e30)
    low, middle, high = np.quantile(series[n // 2 :], [0.16, 0.5, 0.84])
    x = (series - middle).clip(_OUTLIER * (low - high) / 2, _OUTLIER * (high - low) / 2)
    counts = np.arange(n, n // 2, -1)
    sums, squares = (np.cumsum(each[::-1])[::-1][: len(counts)] for each in (x, x**2))
    if not (cut := int(((squares - sums**2 / counts) / counts**2).argmin())):
        return 0
    rest = x[cut:]
    memory = statistical_inefficiency(rest)
    error = rest.std() * math.sqrt(min(memory / cut, 1) + memory / len(rest))
    return min(2 * cut, n // 2) if abs(x[:cut].mean() - rest.mean()) > _SIGNIFICANT * error else 0
