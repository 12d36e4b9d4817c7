"""Bennett's acceptance ratio (BAR): the maximum-likelihood Δf under Crooks' relation.

With M = ln(n_F/n_R), it is the Δf at which the Fermi weights of the two directions have equal sums:

    Σ_i 1/(1 + exp(M + W_F,i − Δf)) = Σ_j 1/(1 + exp(−M + W_R,j + Δf))

W_R is the physical reverse work, done on the system going B → A. A work of +inf has weight zero and counts in n.
"""

import math
from dataclasses import dataclass

import numpy as np

from feat.estimators.estimate import Array


@dataclass(frozen=True)
class Fermi:
    """One direction's Fermi weights f = `scaled` · exp(−`shift`); the shift keeps them from underflowing."""

    scaled: Array
    shift: float

    @classmethod
    def at(cls, works: Array, offset: float) -> "Fermi":
        """f = 1/(1 + exp(works + offset)). At least one work must be finite."""
        x = works + offset
        shift = max(float(x.min()), 0.0)
        x -= shift
        with np.errstate(over="ignore"):
            np.exp(x, out=x)
        x += math.exp(-shift)
        return cls(np.reciprocal(x, out=x), shift)

    def weights(self, rows: slice = slice(None)) -> Array:
        return self.scaled[rows] * math.exp(-self.shift)

    def log_sum_and_slope(self) -> tuple[float, float]:
        """ln Σf, and the size of its derivative by Δf, Σf(1 − f) / Σf."""
        total = float(self.scaled.sum())
        squares = float(np.einsum("i,i", self.scaled, self.scaled))
        return math.log(total) - self.shift, max(1 - math.exp(-self.shift) * squares / total, 0.0)

    @property
    def relative_variance(self) -> float:
        """var(Σf) / (Σf)² for independent works: this direction's term in Bennett's error formula."""
        return float(self.scaled.var() / self.scaled.mean() ** 2) / len(self.scaled)


@dataclass(frozen=True)
class Bar:
    """The solved equation. Its errors assume independent works."""

    delta_f: float
    information: float
    """S = Σ f(1 − f) over both directions: in effect, the number of works that lie where the two overlap."""
    forward: Fermi
    reverse: Fermi

    @property
    def _inverse_counts(self) -> float:
        return 1 / len(self.forward.scaled) + 1 / len(self.reverse.scaled)

    @property
    def overlap(self) -> float:
        """S (1/n_F + 1/n_R): 0 for disjoint distributions, 1 for identical ones; pymbar's `bar_overlap`."""
        return min(self.information * self._inverse_counts, 1.0)

    @property
    def error(self) -> float:
        """√(1/S − 1/n_F − 1/n_R), which grows without bound as overlap goes; pymbar's "MBAR" uncertainty."""
        if self.information < 1e-300:
            return math.inf
        return 0.0 if self.overlap > 1 - 1e-13 else math.sqrt(1 / self.information - self._inverse_counts)

    @property
    def bennett_error(self) -> float:
        """Bennett's formula, pymbar's default. It stays near 1 kT when there is no overlap at all."""
        return math.sqrt(self.forward.relative_variance + self.reverse.relative_variance)


def solve_bar(forward: Array, reverse: Array) -> Bar:
    """Solve for Δf = f_B − f_A in kT by Newton's method on the log of both sides, inside a shrinking bracket.

    Each direction needs at least one finite work, and none may be NaN or −inf.
    """
    log_ratio = math.log(len(forward) / len(reverse))
    low, high, reach = -math.inf, math.inf, 2.0
    delta_f = (_typical(forward) - _typical(reverse)) / 2
    sides: list[Fermi] = []
    for _ in range(4000):  # enough to double out to any double-precision number and bisect back
        sides.clear()  # each is as large as its works
        sides += Fermi.at(forward, log_ratio - delta_f), Fermi.at(reverse, delta_f - log_ratio)
        (log_f, slope_f), (log_r, slope_r) = (side.log_sum_and_slope() for side in sides)
        excess = log_f - log_r  # rises with Δf
        low, high = (low, delta_f) if excess > 0 else (delta_f, high)
        step = -excess / max(slope_f + slope_r, 1e-300)
        if min(abs(step), high - low) <= 1e-11 + 1e-15 * abs(delta_f):
            break
        if abs(step) > reach:
            step = math.copysign(reach, step)
            reach *= 2
        reach = max(reach, 1e-14 * abs(delta_f))
        delta_f = delta_f + step if low < delta_f + step < high or math.isinf(high - low) else (low + high) / 2
    return Bar(delta_f, math.exp(log_f) * slope_f + math.exp(log_r) * slope_r, *sides)


def _typical(works: Array) -> float:
    """A starting point that a heavy high tail does not move: the lower quartile of a thinned set."""
    thinned = np.sort(works[:: max(len(works) // 1000, 1)])
    quartile, lowest = float(thinned[len(thinned) // 4]), float(works.min())
    return quartile if quartile < lowest + 100 else lowest
