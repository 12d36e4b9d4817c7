"""Works that obey Crooks' relation exactly, for tests, calibration and trying the estimators out.

Each family is a mixture whose members are closed under the tilt ρ_R(−W) = ρ_F(W) exp(Δf − W), so both directions
are drawn exactly and the true Δf is known. Everything is in kT, and reverse works are physical (done going B → A).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import signal, special

from feat.estimators.estimate import Array


class Mode(Protocol):
    """One member of a mixture."""

    @property
    def log_mean_weight(self) -> float:
        """ln E[exp(−W)] over the forward works."""

    def works(self, quantiles: Array, reverse: bool) -> Array:
        """W_F, or −W_R, at some quantiles."""


@dataclass(frozen=True)
class Normal:
    """Gaussian works of width `sd`, whose two directions cross at `crossing`."""

    crossing: float
    sd: float

    @property
    def log_mean_weight(self) -> float:
        return -self.crossing

    def works(self, quantiles: Array, reverse: bool) -> Array:
        return np.asarray(self.crossing + (-1 if reverse else 1) * self.sd**2 / 2 + self.sd * special.ndtri(quantiles))


@dataclass(frozen=True)
class Gamma:
    """Gamma-distributed works, as from a sudden stiffening of 2·`shape` springs by the factor 1 + `scale`."""

    shape: float
    scale: float

    @property
    def log_mean_weight(self) -> float:
        return -self.shape * math.log1p(self.scale)

    def works(self, quantiles: Array, reverse: bool) -> Array:
        return np.asarray(special.gammaincinv(self.shape, quantiles) * self.scale / (1 + self.scale * reverse))


@dataclass(frozen=True)
class Family:
    """A mixture of `modes` with the forward probabilities `shares`.

    `lost` is the chance, in each direction, that a path blows up to 50 kT or far more, and so has no weight.
    """

    modes: Sequence[Mode]
    shares: Sequence[float] = (1.0,)
    lost: tuple[float, float] = (0.0, 0.0)

    @property
    def _log_tilted(self) -> Array:
        return np.asarray(np.log(self.shares) + [mode.log_mean_weight for mode in self.modes])

    @property
    def _offset(self) -> float:
        """Where the two directions' densities would cross if no path were lost."""
        return -float(special.logsumexp(self._log_tilted))

    @property
    def delta_f(self) -> float:
        return self._offset - math.log1p(-self.lost[0]) + math.log1p(-self.lost[1])

    def draw(self, count: int, rng: np.random.Generator, *, reverse: bool = False, memory: float = 0.0) -> Array:
        """Draw one direction. With `memory`, every random choice follows an AR(1) series of that coefficient."""
        which, within, blown = (special.ndtr(autoregressive(count, memory, rng)) for _ in range(3))
        shares = special.softmax(self._log_tilted) if reverse else self.shares
        chosen = np.searchsorted(np.cumsum(shares)[:-1], which)
        works = np.empty(count)
        for k, mode in enumerate(self.modes):
            works[chosen == k] = mode.works(within[chosen == k], reverse)
        works *= -1 if reverse else 1
        lost = blown < self.lost[reverse]
        works[lost] = np.where(within[lost] < 0.8, 50 * 10 ** (10 * within[lost]), math.inf)
        return works


def autoregressive(count: int, memory: float, rng: np.random.Generator) -> Array:
    """A stationary standard normal series with lag-one correlation `memory`: its inefficiency is (1 + m)/(1 − m)."""
    noise = rng.standard_normal(count)
    noise[1:] *= math.sqrt(1 - memory**2)
    return np.asarray(signal.lfilter([1.0], [1.0, -memory], noise))


def gaussian(sd: float, delta_f: float = 5.0) -> Family:
    return Family([Normal(delta_f, sd)])


def gamma(shape: float, scale: float) -> Family:
    return Family([Gamma(shape, scale)])


def heavy_tailed(sd: float, lost: tuple[float, float] = (0.03, 0.01)) -> Family:
    """A core of width `sd`, wider shoulders, and a few per cent of lost paths: what learned transport gives."""
    return Family([Normal(5.0, sd), Normal(5.0, sd + 1.5), Normal(5.0, sd + 5)], (0.85, 0.1, 0.05), lost)


def two_mode(gap: float, share: float, sd: float = 1.0) -> Family:
    """Two basins; a `share` of the forward paths takes the one whose works are `gap` lower."""
    return Family([Normal(5.0, sd), Normal(5.0 - gap, sd)], (1 - share, share))
