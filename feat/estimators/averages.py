"""Weighted averages and torsion profiles over independent chains."""

from dataclasses import dataclass

import numpy as np

from feat.estimators import verdict as policy
from feat.estimators.estimate import Array, Verdict, worst


@dataclass(frozen=True)
class Average:
    """`value` and `error` are None when too few frames carry the weight, and the verdict is `unreliable`."""

    value: float | None
    error: float | None
    verdict: Verdict
    effective_frames: float


@dataclass(frozen=True)
class Profile:
    """The free energy along a torsion, in kT above its lowest bin. It is NaN in a bin that too few chains reach."""

    degrees: Array
    f: Array
    error: Array


@dataclass(frozen=True)
class Histogram:
    """A probability density at the middles of even bins."""

    values: Array
    density: Array
    error: Array


def ratio(totals: Array, weights: Array) -> tuple[Array, Array]:
    """Σ totals / Σ weights over chains, the first axis, and its standard error."""
    mean = totals.sum(axis=0) / weights.sum()
    residuals = (totals - np.multiply.outer(weights, mean)) / weights.sum()
    return mean, np.sqrt((residuals**2).sum(axis=0) * len(weights) / (len(weights) - 1))


def average(values: Array, log_weights: Array, at_best: Verdict = "reliable") -> Average:
    """Both are (frames, chains). The error comes from the spread of chains, so enough of them must share the weight."""
    weights = np.exp(log_weights - log_weights.max())
    effective, chains = (float(w.sum() ** 2 / (w**2).sum()) for w in (weights, weights.sum(axis=0)))
    verdict = worst([at_best, policy.EFFECTIVE_WORKS.grade(effective), policy.EFFECTIVE_CHAINS.grade(chains)])
    if verdict == "unreliable":
        return Average(None, None, verdict, effective)
    value, error = ratio((weights * values).sum(axis=0), weights.sum(axis=0))
    return Average(float(value), float(error), verdict, effective)


def _shares(index: np.ndarray, log_weights: Array, bins: int) -> tuple[Array, Array]:
    """Each bin's share of the weight, and its error."""
    weights, chains = np.exp(log_weights - log_weights.max()), index.shape[1]
    totals = np.bincount((index + bins * np.arange(chains)).ravel(), weights.ravel(), bins * chains)
    return ratio(totals.reshape(chains, bins).astype(np.float64), weights.sum(axis=0))


def histogram(values: Array, log_weights: Array, edges: Array) -> Histogram:
    """Both are (frames, chains), and the even `edges` span all values."""
    share, error = _shares(np.searchsorted(edges[1:-1], values), log_weights, len(edges) - 1)
    return Histogram((edges[1:] + edges[:-1]) / 2, share / np.diff(edges), error / np.diff(edges))


def bin_of(radians: Array, bins: int) -> np.ndarray:
    """Even bins of the circle, from −π."""
    return np.floor((radians / (2 * np.pi) + 0.5) * bins).astype(int) % bins  # type: ignore[no-any-return]


def profile(radians: Array, log_weights: Array, bins: int = 36) -> Profile:
    """Both are (frames, chains)."""
    share, error = _shares(bin_of(radians, bins), log_weights, bins)
    share = np.where(error < policy.PROFILE_ERROR * share, share, np.nan)
    degrees = (np.arange(bins) + 0.5) * 360 / bins - 180
    return Profile(degrees, np.log(np.fmax.reduce(share) / share), error / share)
