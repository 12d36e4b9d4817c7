"""MBAR on a ladder whose replicas trade windows, with errors and checks that follow each replica through time."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from feat.estimators.correlation import chain_inefficiency, statistical_inefficiency
from feat.estimators.estimate import Array
from feat.estimators.mbar import ENTRIES, shares_of, solve_mbar

_RIGID = 0.05  # added to the variance of a cosine, so that a torsion that only vibrates cannot matter


class Analysis(NamedTuple):
    f: Array  # of each window, less the first's
    delta_f: float  # from the first window to the last, both within the region
    error: float
    inefficiency: float
    overlaps: Array
    influence: Array  # (sweeps, ladders, windows): by how much each frame lowers Δf

    @property
    def least_overlap(self) -> float:
        """Of neighbours, relative to their overlap with themselves, so that it does not fall as windows crowd."""
        own = self.overlaps.diagonal()
        return float(min((self.overlaps.diagonal(1) / np.sqrt(own[1:] * own[:-1])).min(), 1.0))


@dataclass(frozen=True)
class Replicas:
    """Each array is (sweeps, ladders, windows, ...), by the window in which a frame was sampled."""

    energies: Array  # in every window
    replicas: np.ndarray
    inside: np.ndarray

    def analyse(self, start: Array | None = None) -> Analysis:
        sweeps, ladders, windows = self.replicas.shape
        size, counts = max(1, ENTRIES // (ladders * windows**2)), np.full(windows, sweeps * ladders)
        pieces = [slice(first, first + size) for first in range(0, sweeps, size)]
        if start is None:
            gaps = np.median(self.energies[-size:], axis=(0, 1))
            start = np.cumsum([0.0, *(gaps.diagonal(1) - gaps.diagonal(-1)) / 2])
        found = solve_mbar(lambda: (self.energies[own].reshape(-1, 1, windows) for own in pieces), counts, start, 0.02)
        pull = found.pull(counts)
        columns = np.column_stack([pull, np.eye(windows)[:, [0, -1]]])
        weights = np.concatenate([shares_of(self.energies[own], found.f)[0] @ columns for own in pieces])
        influence, ends = weights[..., 0] - pull, weights[..., 1:] / weights[..., 1:].sum((0, 1, 2))
        within = (ends * self.inside[..., None]).sum((0, 1, 2)).clip(min=1e-9)
        influence += (ends * (self.inside[..., None] / within - 1)) @ [-1, 1]
        variance, plain = self._variance(influence), found.variances[-1] + 1e-12
        delta_f = float(found.f[-1] + np.log(within[0] / within[1]))
        return Analysis(
            found.f, delta_f, max(variance, plain) ** 0.5, max(variance / plain, 1.0), found.overlaps, influence
        )

    def _variance(self, influence: Array) -> float:
        """The larger of two measures: from the whole ladder's correlation in time, and from the spread of replicas."""
        centred = influence - influence.mean((0, 1))
        in_time = sum(len(own) * own.var() * statistical_inefficiency(own) for own in centred.sum(2).T)
        return max(
            float(in_time), float((centred**2).sum()) * chain_inefficiency(centred.ravel(), self.replicas.ravel())
        )

    def crossings(self) -> int:
        """How often a replica has gone from one end of its ladder to the other."""
        last, count = dict[int, int](), 0
        for ends in self.replicas[:, :, [0, -1]].reshape(-1, 2).tolist():
            for end, replica in enumerate(ends):
                count += last.get(replica, end) != end
                last[replica] = end
        return count


def unsettled_shifts(features: Array, influence: Array) -> Array:
    """By about how much Δf is off in kT, for each feature of the solute's shape that has not reached equilibrium.

    `features` is (sweeps, ladders, windows, k). The energies predict how a feature's mean changes from the first window
    to the last. Whatever the replicas have not yet carried up the ladder is the sum of its influence.
    """
    centred = features - features.mean((0, 1, 2))
    missing = np.einsum("slw,slwk->k", influence, centred)
    predicted = missing + centred[:, :, -1].mean((0, 1)) - centred[:, :, 0].mean((0, 1))
    return np.abs(missing * predicted) / (2 * ((centred**2).mean((0, 1, 2)) + _RIGID))  # type: ignore[no-any-return]
