"""Takes conformers that were counted under a surrogate to the expensive potential that it stands in for."""

import numpy as np
import torch

from feat.estimators import verdict as policy
from feat.estimators.reweighting import bounded, spread_of
from feat.mcmc.equilibrium.surrogate import SurrogateSampler
from feat.methods.collection import Collection
from feat.methods.screening import promise

CALLS = 128  # in a slice
_CANDIDATES = 3000  # frames of each class, among which the forecast chooses


class Reranking(Collection):
    """Calls the potential about as often on a rare conformer as on a common one, and mostly where it expects weight.

    This is priority sampling (Duffield, Lund and Thorup, 2007). The classes from `count` on are taken as one.
    """

    def __init__(self, sampler: SurrogateSampler, frames: torch.Tensor, classes: np.ndarray, count: int) -> None:
        super().__init__([], [], torch.Generator())
        self._sampler, self._frames, self._classes = sampler, frames, classes.clip(max=count)
        rng, forecast = np.random.default_rng(0), sampler.forecast(frames[:0], torch.zeros(0))
        self._rates, self._counts = np.zeros(len(classes)), np.zeros(len(classes))
        for own in (np.flatnonzero(self._classes == label) for label in np.unique(self._classes)):
            chosen = rng.permutation(own)[:_CANDIDATES]
            gaps = forecast(frames[chosen])
            self._rates[chosen], self._counts[chosen] = (
                promise(gaps, gaps).numpy() / len(chosen),
                len(own) / len(chosen),
            )
        (candidates,) = self._rates.nonzero()
        priorities = rng.random(len(candidates)) / self._rates[candidates]
        self._order, self._cuts = candidates[priorities.argsort()], np.append(np.sort(priorities), np.inf)

    def work(self, index: int) -> None:
        chosen = self._order[index * CALLS : (index + 1) * CALLS]
        self._keep("gaps", self._sampler.correction(self._frames[chosen]) if len(chosen) else [])

    def exhausted(self, slices: int) -> bool:
        return slices * CALLS >= len(self._order)

    def weighted(self, slices: int) -> tuple[np.ndarray, np.ndarray, list[policy.Reason]]:
        """The frames that were called, their weights under the potential, and any doubts about those."""
        gaps, holes = bounded(self._first("gaps", slices).numpy())
        chosen = self._order[: len(gaps)]
        counts = self._counts[chosen] / (self._rates[chosen] * self._cuts[len(gaps)]).clip(max=1)
        first = self._classes[chosen] == 0
        doubts = policy.misfit_reasons(spread_of(gaps[first], counts[first])) + policy.hole_reasons(holes, len(gaps))
        return chosen, counts * np.exp(gaps.min() - gaps), doubts
