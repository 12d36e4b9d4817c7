"""Takes conformers that were counted under a surrogate to the expensive potential that it stands in for."""

import numpy as np
import torch

from feat.estimators import verdict as policy
from feat.estimators.reweighting import bounded, spread_of
from feat.mcmc.equilibrium.surrogate import SurrogateSampler
from feat.methods.collection import Collection

CALLS = 128  # in a slice


class Reranking(Collection):
    """Calls the potential on each class's frames in turn, so that a rare conformer gets as many calls as a common one.

    The classes from `count` on are taken as one.
    """

    def __init__(self, sampler: SurrogateSampler, frames: torch.Tensor, classes: np.ndarray, count: int) -> None:
        super().__init__([], [], torch.Generator())
        self._sampler, self._frames, self._classes = sampler, frames, classes.clip(max=count)
        shuffled = np.random.default_rng(0).permutation(len(classes))
        grouped, self._sizes = shuffled[self._classes[shuffled].argsort(kind="stable")], np.bincount(self._classes)
        turns = np.arange(len(classes)) - (self._sizes.cumsum() - self._sizes)[self._classes[grouped]]
        self._order = grouped[turns.argsort(kind="stable")]

    def work(self, index: int) -> None:
        chosen = self._order[index * CALLS : (index + 1) * CALLS]
        self._keep("gaps", list(self._sampler.correction(self._frames[chosen])) if len(chosen) else [])

    def exhausted(self, slices: int) -> bool:
        return slices * CALLS >= len(self._order)

    def weighted(self, slices: int) -> tuple[np.ndarray, np.ndarray, list[policy.Reason]]:
        """The frames that were called, their weights under the potential, and any doubts about those."""
        gaps, holes = bounded(self._first("gaps", slices).numpy())
        classes = self._classes[chosen := self._order[: len(gaps)]]
        weights = np.exp(gaps.min() - gaps) * self._sizes[classes] / np.bincount(classes)[classes]
        return (
            chosen,
            weights,
            policy.misfit_reasons(spread_of(gaps[classes == 0])) + policy.hole_reasons(holes, len(gaps)),
        )
