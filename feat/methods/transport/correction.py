"""The last step for an expensive potential: from the surrogate, which the transport has reached, to the potential."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from feat.core.batches import in_blocks, resampled
from feat.estimators.estimate import Estimate
from feat.estimators.leg import analyze_leg
from feat.estimators.reweighting import Reweighting
from feat.learning.one_sided import OneSidedTransport
from feat.mcmc.equilibrium.surrogate import SurrogateSampler
from feat.methods.base import Ending, LegPlan, Outcome
from feat.methods.collection import with_lost_paths
from feat.methods.screening import ScreenedCollection
from feat.methods.stopping import PATHS

SURROGATE_SHARE = 0.6  # of a leg's error
_PATHS, _FIRST, _GROWTH = 1024, 4, 1.12  # paths in a slice; slices before the first analysis; and growth between them
_PATHS_A_CALL = 10  # more paths make the calls more even in weight, and a path costs a fiftieth of a call


class CorrectionCollection(ScreenedCollection):
    """Calls the potential at the ends of forward paths, which are independent and reach every conformer."""

    def __init__(self, transport: OneSidedTransport, sampler: SurrogateSampler, f: float) -> None:
        super().__init__([], [], torch.Generator(sampler.device))
        self._transport, self._sampler, self._f = transport, sampler, f

    def work(self, index: int) -> None:
        works, x = self._transport.forward_paths(_PATHS, self.generator)
        self._screen(index, x, (self._f - with_lost_paths(works)).exp(), _PATHS_A_CALL)


def corrected(plan: LegPlan, key: str, transport: OneSidedTransport, outcome: Outcome) -> Outcome:
    """The `outcome` is for the surrogate of the plan's one state."""
    (sampler,), (name,), leg = plan.samplers, plan.names, outcome.leg
    assert isinstance(sampler, SurrogateSampler)
    collection = CorrectionCollection(transport, sampler, leg.estimate.delta_f)
    target = math.sqrt(max(plan.target**2 - leg.estimate.error**2, plan.target**2 / 2))

    def analyse(slices: int, late: bool) -> tuple[Reweighting, Tensor] | None:
        found, x = collection.reweighted(slices)
        return (found, x) if found.meets(target) or late else None

    found, x = plan.stages.run_until(f"{key}-correction{PATHS}", collection, _FIRST, _GROWTH, analyse)
    shift, doubt = found.estimate.delta_f, Estimate(0.0, found.estimate.error, found.estimate.verdict)
    works: dict[str, np.ndarray] = outcome.works | {
        "forward": outcome.works["forward"] + shift,
        "reverse": outcome.works["reverse"] - shift,
    }
    leg = analyze_leg(**works, start=leg.start, end=leg.end, escorted=True)  # type: ignore[arg-type]
    estimates = {kind: estimate + doubt for kind, estimate in leg.estimates.items()}
    return replace(
        outcome,
        leg=replace(leg, estimates=estimates, reasons=leg.reasons + [reason.text for reason in found.reasons]),
        works=works,
        samples={name: in_blocks(resampled(x, found.weights))},
        metrics=outcome.metrics | {"potential_calls": sampler.fitted + len(x)},
        notes=[*outcome.notes, found.note],
        ending=outcome.ending if found.meets(target) else Ending.OUT_OF_TIME,
    )
