"""Whether two sets of works fit Crooks' relation, with no assumption about their shapes.

Pool y = W_F and y = −W_R. Crooks' relation says that a pooled work came from the forward set with probability
p = 1/(1 + exp(Δf − M − y)), whatever the distribution of y. So the residuals (came forward) − p have no trend in y.
The test is Neyman's smooth test on them: three polynomials in the rank of y, each work ranked by its information
p(1 − p). A heavy tail carries no information and so no leverage.
"""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from feat.estimators.bar import Bar
from feat.estimators.correlation import Labels, inefficiency
from feat.estimators.estimate import Array

RESOLUTION = 0.002  # kT. Works closer than this are ties, so that rounding in an exact map is not read as a trend.
_REACH = 16.0  # kT from Δf, beyond which works share the last bin
_BINS = round(2 * _REACH / RESOLUTION) + 1
_CHUNK = 1 << 16  # works
_ORDERS = 3


def chi_squared_tail(statistic: float, freedom: int) -> float:
    """P(χ² > statistic), by the finite series for whole degrees of freedom."""
    half = statistic / 2
    if half <= 0 or math.isinf(half):
        return float(half <= 0)
    powers = (freedom / 2 - k for k in range(1, freedom // 2 + 1))
    series = sum(math.exp(a * math.log(half) - half - math.lgamma(a + 1)) for a in powers)
    return min(series + (math.erfc(math.sqrt(half)) if freedom % 2 else 0.0), 1.0)


def crooks_p_value(
    forward: Array, reverse: Array, bar: Bar, chains: tuple[Labels | None, Labels | None], inflation: float
) -> float:
    """The chance of a misfit as large as this one, if the works (in kT) obey Crooks' relation.

    `inflation` is the factor by which correlation widens the variance of Δf; the test allows for at least as much.
    """
    sides = (forward, bar.forward, 1), (reverse, bar.reverse, -1)
    information, excess = np.zeros((2, _BINS))
    for works, fermi, sign in sides:
        for chunk in (slice(start, start + _CHUNK) for start in range(0, len(works), _CHUNK)):
            bins, weights = _bins(sign * works[chunk] - bar.delta_f), fermi.weights(chunk)
            information += np.bincount(bins, weights - weights * weights, _BINS)
            excess += sign * np.bincount(bins, weights, _BINS)
    trends = _trends(information)
    if not trends:
        return 1.0
    squares = np.array([float(trend @ excess) ** 2 for trend in trends])
    factors = np.full(len(trends), inflation)
    if _p_value(squares / factors) < 0.01:  # only now is it worth measuring each trend's own correlation
        for k, trend in enumerate(trends):
            scores = (trend[_bins(sign * works - bar.delta_f)] * fermi.weights() for works, fermi, sign in sides)
            factors[k] = max(inflation, _pooled_inefficiency(scores, chains))
    return _p_value(squares / factors)


def _pooled_inefficiency(series: Iterable[Array], chains: tuple[Labels | None, Labels | None]) -> float:
    """The factor on the variance of the two directions' summed `series`."""
    found = [(inefficiency(s, c), float(s.var()) * len(s) + 1e-300) for s, c in zip(series, chains, strict=True)]
    factors, shares = zip(*found, strict=True)
    return float(np.average(factors, weights=shares))


def _bins(gaps: Array) -> NDArray[np.int16]:
    """The bin of each y − Δf, which this overwrites."""
    np.clip(gaps, -_REACH, _REACH, out=gaps)
    gaps /= RESOLUTION
    gaps += _REACH / RESOLUTION + 0.5
    return gaps.astype(np.int16)


def _trends(information: Array) -> list[Array]:
    """Polynomials in the rank, one value per bin, orthonormal under `information` and orthogonal to a constant."""
    total = float(information.sum())
    if total < 1e-9:
        return []
    rank = 2 * (np.cumsum(information) - information / 2) / total - 1
    basis = [np.full_like(rank, total**-0.5)]
    for order in range(1, _ORDERS + 1):
        trend = rank**order
        for earlier in basis:
            trend = trend - earlier * float((trend * earlier) @ information)
        norm = float((trend * trend) @ information)
        if norm < 0.003 * total or (order > 1 and norm < 0.2):  # ties, or too few works for a normal limit
            break
        basis.append(trend / math.sqrt(norm))
    return basis[1:]


def _p_value(squares: Array) -> float:
    """The better of the slope alone and all trends together, doubled for having looked twice."""
    return min(2 * chi_squared_tail(squares[0], 1), 2 * chi_squared_tail(float(squares.sum()), len(squares)), 1.0)


def undershoot_p_value(shortfall: float) -> float:
    """A bound on the chance that Jarzynski's estimate falls `shortfall` kT below the truth.

    mean(exp(Δf − W)) has expectation at most 1, so by Markov's inequality it is exp(−shortfall), for works of any
    shape and any correlation.
    """
    return math.exp(-max(shortfall, 0.0))
