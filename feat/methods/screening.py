"""Spends the calls of an expensive potential on those of a surrogate's frames that are likely to carry weight."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from feat.core.batches import spread
from feat.estimators.reweighting import Reweighting, reweighting
from feat.mcmc.equilibrium.molecules import MolecularSampler
from feat.mcmc.equilibrium.surrogate import SurrogateSampler
from feat.methods.collection import Collection

_LESSONS = (500, 1500, 4000)  # calls, after each of which the forecast learns from all so far
_TYPICAL = 4096  # frames of the pilot
_BLIND = 0.1  # the share of calls that ignore the forecast, which bounds what a poor one can cost


def promise(gaps: Tensor, typical: Tensor) -> Tensor:
    """How much frames with these forecast gaps deserve a call. It is one on average over the `typical` gaps."""
    level = (-typical).logsumexp(0) - math.log(len(typical))
    return _BLIND + (1 - _BLIND) * (-gaps - level).nan_to_num(0).clamp(max=30).exp()


class ScreenedCollection(Collection):
    """Each frame is called with a chance in proportion to its forecast weight, and then counts one over that chance."""

    _sampler: MolecularSampler
    _learned: tuple[int, Callable[[Tensor], Tensor]] | None = None

    @property
    def surrogate(self) -> SurrogateSampler:
        assert isinstance(self._sampler, SurrogateSampler)
        return self._sampler

    def _screen(self, index: int, x: Tensor, weights: Tensor, frames_a_call: float) -> None:
        """Offer this slice's frames, whose `weights` under the surrogate are one on average."""
        x, weights, calls = x.float().cpu(), weights.float().cpu(), sum(self._lengths.get("gaps", []))
        lesson = max([0, *(count for count in _LESSONS if count <= calls)])
        if not self._learned or self._learned[0] != lesson:
            seen = (
                (self._first(name, index)[:lesson] for name in ("called", "gaps")) if lesson else (x[:0], weights[:0])
            )
            forecast = self.surrogate.forecast(*seen)
            typical = forecast(spread(self.surrogate.pilot.frames, _TYPICAL).cpu())
            self._learned = lesson, lambda x: promise(forecast(x), typical)
        chances = (weights * self._learned[1](x) / frames_a_call).clamp(max=1)
        chances[chances.argmax()] = 1
        called = torch.rand(len(x), generator=self.generator, device=self.generator.device).cpu() < chances
        kept = {"offered": weights, "chances": chances * called, "called": x[called]}
        for name, rows in (kept | {"gaps": self.surrogate.correction(x[called])}).items():
            self._keep(name, rows)

    def reweighted(self, slices: int, skipped: int = 0, chains: np.ndarray | None = None) -> tuple[Reweighting, Tensor]:
        """The step to the potential, without the first `skipped` frames; and all frames that were called."""
        gaps, offered, chances = (self._first(name, slices).numpy() for name in ("gaps", "offered", "chances"))
        found = reweighting(gaps, offered * (np.arange(len(offered)) >= skipped), chances, chains)
        calls = f" It was called on {self.surrogate.fitted + len(gaps):,} structures."
        return found._replace(note=found.note + calls), self._first("called", slices)
