"""Takes conformers that were counted under a surrogate to the expensive potential that it stands in for."""

import numpy as np
import torch

from feat.estimators import verdict as policy
from feat.estimators.reweighting import bounded, spread_of
from feat.mcmc.equilibrium.surrogate import SurrogateSampler
from feat.methods.collection import Collection
from feat.methods.screening import promise

CALLS = 128  # in a slice
_CANDIDATES, _USUAL_ERROR = 3000, 0.17  # frames of each class for the forecast to choose from, at this error in kT


class Reranking(Collection):
    """Calls the potential about as often on a rare conformer as on a common one, and mostly where it expects weight.

    This is priority sampling (Duffield, Lund and Thorup, 2007). The classes from `count` on are taken as one.
    """

    def __init__(
        self, sampler: SurrogateSampler, frames: torch.Tensor, classes: np.ndarray, count: int, target: float
    ) -> None:
        super().__init__([], [], torch.Generator())
        self._sampler, self._frames, self._classes = sampler, frames, classes.clip(max=count)
        rng, forecast = np.random.default_rng(0), sampler.forecast(frames[:0], torch.zeros(0))
        self._rates, self._counts, firsts = np.zeros(len(classes)), np.zeros(len(classes)), []
        for own in (np.flatnonzero(self._classes == label) for label in np.unique(self._classes)):
            chosen = rng.permutation(own)[: round(_CANDIDATES * max(1, (_USUAL_ERROR / target) ** 2))]
            gaps = forecast(frames[chosen])
            self._rates[chosen] = promise(gaps, gaps).numpy() / len(chosen)
            self._counts[chosen] = len(own) / len(chosen)
            firsts.append(chosen[gaps.argmin()])
        self._sure = len(firsts)  # each class's most promising frame comes before all others
        others = np.setdiff1d(self._rates.nonzero(), firsts)
        priorities = rng.random(len(others)) / self._rates[others]
        self._order = np.concatenate([firsts, others[priorities.argsort()]])
        self._cuts = np.append(np.sort(priorities), np.inf)

    def work(self, index: int) -> None:
        chosen = self._order[index * CALLS : (index + 1) * CALLS]
        self._keep("gaps", self._sampler.correction(self._frames[chosen]) if len(chosen) else [])

    def exhausted(self, slices: int) -> bool:
        return slices * CALLS >= len(self._order)

    def weighted(self, slices: int) -> tuple[np.ndarray, np.ndarray, list[policy.Reason]]:
        """The frames that were called, their weights under the potential, and any doubts about those."""
        gaps, holes = bounded(self._first("gaps", slices).numpy())
        chosen = self._order[: len(gaps)]
        counts, drawn = self._counts[chosen], chosen[self._sure :]
        counts[self._sure :] /= (self._rates[drawn] * self._cuts[len(drawn)]).clip(max=1)
        first = self._classes[chosen] == 0
        doubts = policy.misfit_reasons(spread_of(gaps[first], counts[first])) + policy.hole_reasons(holes, len(gaps))
        return chosen, counts * np.exp(gaps.min() - gaps), doubts
