"""When to stop running paths."""

import math
from collections.abc import Sequence
from enum import Enum

from feat.estimators import verdict as policy
from feat.runs import effort
from feat.runs.outcome import Outcome
from feat.runs.stages import Stages
from feat.sampling.collection import Collection

_FIRST_LOOK = 8  # slices
_MAX_WORKS = 20_000_000


class Ending(Enum):
    DONE = "the error is reached, or nothing more can be gained"
    OUT_OF_TIME = "max_minutes is reached"
    ESCALATE = "more sampling and training would be cheaper than more paths"


def collect(
    stages: Stages,
    key: str,
    collection: Collection,
    names: Sequence[str],
    target: float,
    patience: float,
    growth: float = 1.25,
) -> tuple[Outcome, Ending, int]:
    """Run paths until the leg names[0] → names[1] has the error `target`; also return the slices that this took.

    The estimate is looked at on a fixed schedule, whatever the target, and the decision rests on its error and its
    diagnostics but never on its value. A resumed or extended run thus makes the same choices as an unbroken one.
    """
    stages.load(key, collection)
    slices, history = _FIRST_LOOK, []
    while True:
        collection.slices = slices
        stages.run(key, "paths", collection, share=1.0)
        slices = min(slices, collection.done)
        outcome = _look(collection, slices, names)
        leg, error = outcome.leg, outcome.leg.estimate.error
        history.append(error)
        needed = slices * (error / target) ** 2
        sound = outcome.converged and leg.verdict == "reliable"
        contradictory = leg.crooks_p_value is not None and leg.crooks_p_value < policy.FIT_P_VALUE.floor
        stalled = collection.spent(slices) or (len(history) > 6 and not error < 0.9 * history[-7])
        if sound and error <= target:
            ending = Ending.DONE
        elif stages.remaining <= 0 and slices == collection.done:
            ending = Ending.OUT_OF_TIME
        elif needed > patience and (leg.overlap or 0.0) < effort.POOR_OVERLAP:
            ending = Ending.ESCALATE
        elif collection.exhausted(slices) and (contradictory or error <= target or stalled):
            if error > target and not contradictory:
                outcome.notes.append("More paths no longer lower the error. Give more equilibrium samples.")
            ending = Ending.DONE
        elif not sound and slices > patience / 2:
            ending = Ending.ESCALATE
        elif leg.forward.count > _MAX_WORKS:
            outcome.notes.append(f"The run stopped at its limit of {_MAX_WORKS:,} paths. Combine repeats to go on.")
            ending = Ending.DONE
        else:
            slices = math.ceil(slices * growth)
            continue
        stages.save(key, collection)
        outcome.gave_up = ending is Ending.ESCALATE
        return outcome, ending, slices


def _look(collection: Collection, slices: int, names: Sequence[str]) -> Outcome:
    sampled = list(enumerate(collection.sampled(names)))
    return Outcome(
        collection.leg(slices, *names),
        {name: policy.sampling_reasons(collection.disagreement(side, slices)) for side, name in sampled},
        collection.works(slices),
        {name: collection.frames(side, slices) for side, name in sampled},
    )
