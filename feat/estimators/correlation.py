"""How much correlation between samples widens the error of their mean."""

import math

import numpy as np
from numpy.typing import NDArray

from feat.estimators.estimate import Array

Labels = NDArray[np.intp]
_CLIPPED = 0.02  # the share of values at each end that is pulled in before correlating
_SIGNIFICANT = 2.5  # standard errors by which summed autocorrelations must exceed zero
_DIRECT_LAGS = 16


def statistical_inefficiency(series: Array) -> float:
    """g = 1 + 2 Σ_t ρ(t) ≥ 1: the number of consecutive samples that are worth one independent sample.

    The extremes are clipped first, so that one outlier cannot hide the correlation of the rest. The sum stops at the
    first pair of lags that is not positive (Geyer's initial positive sequence). A constant series, and one whose
    correlation cannot be told from noise, has g = 1.
    """
    n = len(series)
    if n < 6:
        return 1.0
    ordered = np.sort(series[:: max(n // 5000, 1)])
    cut = math.ceil(_CLIPPED * len(ordered))
    low, high = ordered[cut], ordered[-1 - cut]
    if high - low <= 1e-9 * max(abs(low), abs(high)):  # nearly all equal: any correlation is in the exceptions
        x = (np.abs(series - low) > 1e-9 * abs(low)).astype(np.float64)
    else:
        x = np.clip(series, low, high)
        x -= low
        x /= high - low
    x -= x.mean()
    if not x.any():
        return 1.0
    sums = np.cumsum(_initial_autocorrelations(x)[1:] + 1 / n)  # taking out the mean biases each lag by −1/n
    if not (sums > _SIGNIFICANT * np.sqrt(np.arange(1, len(sums) + 1) / n)).any():
        return 1.0
    # The mean of a correlated series absorbs part of every lag in the window; put that part back.
    window = min(2 * len(sums) + 1, n / 2)
    return float(np.clip((1 + 2 * (sums[-1] - len(sums) / n)) / (1 - window / n), 1, n))


def _initial_autocorrelations(x: Array) -> Array:
    """ρ(0), ρ(1), ... of a centred series, for as long as the sums of successive pairs stay positive."""
    n = len(x)
    covariances: list[float] = []
    for lag in range(0, min(_DIRECT_LAGS, n - 1), 2):  # most series end here, without a Fourier transform
        pair = [float(np.einsum("i,i", x[: n - t], x[t:])) for t in (lag, lag + 1)]
        if lag and sum(pair) <= 0:
            return np.array(covariances) / covariances[0]
        covariances += pair
    size = 1 << (2 * n - 1).bit_length()
    every = np.fft.irfft(np.abs(np.fft.rfft(x, size)) ** 2, size)[: n - n % 2]
    ended = np.flatnonzero(every[2::2] + every[3::2] <= 0)
    return np.asarray(every[: 2 + 2 * ended[0] if len(ended) else None] / every[0])


def chain_inefficiency(series: Array, chains: Labels) -> float:
    """The cluster-robust variance of the mean of `series` over its variance for independent samples, at least 1.

    `chains` numbers each sample's independent chain, from 0 without gaps. Few chains measure their own spread poorly,
    so the excess over 1 is widened by the square of Student's 97.5% quantile over the normal one.
    """
    x = series - series.mean()
    totals = np.bincount(chains, weights=x)
    squares, freedom = float(np.einsum("i,i", x, x)), len(totals) - 1
    if freedom < 1 or squares <= 1e-18 * len(x) * float(series.mean()) ** 2:
        return 1.0
    unexplained = 1 - float(((np.bincount(chains) / len(x)) ** 2).sum())  # (K − 1)/K for K equal chains
    ratio = float(totals @ totals) / unexplained / squares
    student = 1 + 1.21 / freedom + 1.44 / freedom**2 + 1.3 / freedom**3
    return 1 + max(ratio - 1, 0.0) * student**2


def inefficiency(series: Array, chains: Labels | None) -> float:
    """The factor on the variance of a mean: from correlation in time and, where known, from the spread of chains."""
    if chains is None:
        return statistical_inefficiency(series)
    by_chain = series[np.argsort(chains, kind="stable")]
    return max(statistical_inefficiency(by_chain), chain_inefficiency(series, chains))
