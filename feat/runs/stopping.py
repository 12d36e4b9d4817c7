"""When to stop running paths."""

import math
from collections.abc import Sequence

from feat.core import clock
from feat.estimators import verdict as policy
from feat.runs import effort
from feat.runs.outcome import Ending, Outcome
from feat.runs.stages import Stages
from feat.sampling.collection import Collection

PATHS = "-paths"  # how the name of every stage of paths ends
_MAX_WORKS = 20_000_000


def collect(
    stages: Stages,
    key: str,
    collection: Collection,
    names: Sequence[str],
    target: float,
    patience: float,
    growth: float = 1.25,
    first_look: int = effort.FIRST_LOOK,
) -> tuple[Outcome, int]:
    """Run paths until the leg names[0] → names[1] has the error `target`; also return the slices that this took.

    The estimate is looked at on a fixed schedule, whatever the target, and the decision rests on its error and its
    diagnostics but never on its value. A resumed or extended run thus makes the same choices as an unbroken one.
    """
    key += PATHS
    stages.load(key, collection)
    slices, history = first_look, []
    while True:
        collection.slices = slices
        stages.run(key, "paths", collection, share=1.0)
        clock.lift()
        slices = min(slices, collection.done)
        outcome = _look(collection, slices, names)
        leg, error = outcome.leg, outcome.leg.estimate.error
        history.append(error)
        needed = slices * (error / target) ** 2
        sound = outcome.converged and leg.verdict == "reliable"
        contradictory = leg.crooks_p_value is not None and leg.crooks_p_value < policy.FIT_P_VALUE.floor
        stalled = collection.spent(slices) or (len(history) > 6 and not error < 0.9 * history[-7])
        latest = slices == collection.done  # a resumed run may have saved more, which giving up here would waste
        if sound and error <= target:
            ending = Ending.DONE
        elif latest and stages.remaining <= 0:
            ending = Ending.OUT_OF_TIME
        elif latest and needed > patience and (leg.overlap or 0.0) < effort.POOR_OVERLAP:
            ending = Ending.ESCALATE
        elif collection.exhausted(slices) and (contradictory or error <= target or stalled):
            if error > target and not contradictory:
                outcome.notes.append("More paths no longer lower the error. Give more equilibrium samples.")
            ending = Ending.DONE
        elif latest and not sound and slices > patience * (1.5 if _settling(collection, slices, patience) else 0.5):
            ending = Ending.ESCALATE
        elif leg.forward.count > _MAX_WORKS:
            outcome.notes.append(f"The run stopped at its limit of {_MAX_WORKS:,} paths. Combine repeats to go on.")
            ending = Ending.DONE
        else:
            slices = math.ceil(slices * growth)
            continue
        stages.save(key, collection)
        outcome.ending = ending
        return outcome, slices


def _settling(collection: Collection, slices: int, patience: float) -> bool:
    """Whether the chains still disagree, but should stop doing so in about `patience`. That falls as one over time."""
    apart = max(collection.disagreement(side, slices)[0] for side in range(len(collection.supplies)))
    return 1 < apart * policy.SAMPLES_PER_CHAIN.trust < 1.5 * patience / slices


def _doubts(collection: Collection, side: int, slices: int, overlap: float | None) -> list[policy.Reason]:
    rushed = [policy.rushed_reason()] if collection.supplies[side].rushed else []
    return policy.sampling_reasons(*collection.disagreement(side, slices), overlap) + rushed


def _look(collection: Collection, slices: int, names: Sequence[str]) -> Outcome:
    sampled, leg = list(enumerate(collection.sampled(names))), collection.leg(slices, *names)
    return Outcome(
        leg,
        {name: _doubts(collection, side, slices, leg.overlap) for side, name in sampled},
        collection.works(slices),
        {name: collection.frames(side, slices) for side, name in sampled},
    )
