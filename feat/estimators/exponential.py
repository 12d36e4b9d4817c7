"""Jarzynski's equality: Δf = −ln mean(exp(−W)) from the works of one direction."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from feat.estimators.estimate import Array


@dataclass(frozen=True)
class Exponential:
    delta_f: float
    """f(end of the paths) − f(their start), in kT. It is biased high in a finite sample."""
    ess: float
    """The effective sample size (Σw)² / Σw²."""
    works: Array

    @property
    def weights(self) -> Array:
        """w = exp(−W), scaled so that the largest is 1."""
        return _weights(self.works) if self.ess else np.zeros_like(self.works)

    @property
    def error(self) -> float:
        """√(1/ESS − 1/n), for independent works."""
        return math.sqrt(max(1 / self.ess - 1 / len(self.works), 0.0)) if self.ess else math.inf


def _weights(works: Array) -> Array:
    gaps = works.min() - works
    return np.asarray(np.exp(gaps, out=gaps))


def exponential_average(works: Array) -> Exponential:
    """Average works in kT. A work of +inf has weight zero and counts in n."""
    lowest = float(works.min())
    if lowest == math.inf:
        return Exponential(math.inf, 0.0, works)
    weights = _weights(works)
    total = float(weights.sum())
    ess = total**2 / float(np.einsum("i,i", weights, weights))
    return Exponential(lowest - math.log(total / len(works)), ess, works)


def by_family(log_weights: Array, family: NDArray[np.int64]) -> Exponential:
    """The mean weight, with each first particle's descendants counted as one. `delta_f` is −ln of it.

    Families are nearly independent, where particles that share an ancestor are not. So the effective number of
    families gives the error, and shows a collapse that resampling hides from the weights (Chan and Lai, 2013).
    """
    largest = log_weights.max()
    sums = np.bincount(family, np.exp(log_weights - largest), len(log_weights))
    with np.errstate(divide="ignore"):
        return exponential_average(-np.log(sums) - largest)
