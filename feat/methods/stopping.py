"""When a leg stops running paths."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from feat.core.budget import lift_cutoff
from feat.estimators import verdict as policy
from feat.methods.base import Ending, LegPlan, Outcome
from feat.methods.collection import Collection

PATHS = "-paths"  # how the name of every stage of paths ends


@dataclass(frozen=True)
class StoppingSettings:
    first: int = 8  # slices before the first interim analysis: fewer end an easy job sooner, on thinner diagnostics
    growth: float = 1.25  # between analyses: less overshoots the target less, and spends longer on analysing
    poor_overlap: float = 0.4  # below which a better model is taken to be cheaper than many more paths
    most_works: int = 20_000_000  # which bounds the memory


STOPPING = StoppingSettings()


def collect(
    plan: LegPlan, key: str, collection: Collection, ends: Sequence[str], settings: StoppingSettings = STOPPING
) -> Outcome:
    """Run paths until the leg between these two `ends` has the plan's error.

    The decision rests on the estimate's error and diagnostics and never on its value, so stopping adds no bias.
    """
    errors, disagreements = list[float](), list[float]()

    def analyse(slices: int, late: bool) -> Outcome | None:
        lift_cutoff()
        outcome = _analysed(collection, slices, ends)
        leg, error, patience = outcome.leg, outcome.leg.estimate.error, plan.patience
        errors.append(error)
        disagreements.append(
            max((collection.disagreement(k, slices)[0] for k in range(len(collection.starts))), default=0.0)
        )
        # More paths cannot mend a search that was cut short, so that doubt does not keep the leg going.
        doubts = [doubt for own in outcome.doubts.values() for doubt in own if doubt != policy.short_search_reason()]
        lasting = {reason.text for reason in collection.lasting}
        sound = not doubts and (leg.verdict == "reliable" or (bool(lasting) and lasting == {*leg.reasons}))
        latest = slices == collection.done  # a resumed run may have saved more, which giving up here would waste
        if (sound and error <= plan.target) or policy.judge(collection.lasting) == "unreliable":
            return outcome
        if late:
            return replace(outcome, ending=Ending.OUT_OF_TIME)
        if latest and slices * (error / plan.target) ** 2 > patience and (leg.overlap or 0.0) < settings.poor_overlap:
            return replace(outcome, ending=Ending.ESCALATE)
        if collection.exhausted(slices):
            if error <= plan.target or (
                leg.crooks_p_value is not None and leg.crooks_p_value < policy.FIT_P_VALUE.floor
            ):
                return outcome
            if collection.spent(slices) or stalled(errors, 0.9):
                return replace(outcome, notes=["More paths no longer lower the error. Give more equilibrium samples."])
        if latest and not sound and _hopeless(disagreements[-1], slices, patience, stalled(disagreements, 0.6)):
            return replace(outcome, ending=Ending.ESCALATE)
        if leg.forward.count > settings.most_works:
            note = f"The run stopped at its limit of {settings.most_works:,} paths. Combine repeats to go on."
            return replace(outcome, notes=[note])
        return None

    def stalled(history: list[float], share: float) -> bool:
        """Whether a figure has not fallen to this share while the paths grew about fourfold."""
        back = round(math.log(3.8, settings.growth)) + 1
        return len(history) >= back and not history[-1] < share * history[-back]

    return plan.stages.run_until(key + PATHS, collection, settings.first, settings.growth, analyse)


def _hopeless(disagreement: float, slices: int, patience: float, stalled: bool) -> bool:
    """Whether to give up on a leg that is not yet sound, which may take about `patience` slices in all.

    It usually gets half of that. Chains that mix disagree as one over time, so they get longer if that law says that
    they will soon pass the test. Chains whose disagreement has `stalled` never will.
    """
    over_limit = disagreement * policy.SAMPLES_PER_CHAIN.trust
    if over_limit > 1 and stalled:
        return patience < math.inf
    return slices > patience * (1.5 if 1 < over_limit < 1.5 * patience / slices else 0.5)


def _analysed(collection: Collection, slices: int, ends: Sequence[str]) -> Outcome:
    leg, doubts, samples = collection.leg(slices, *ends), {}, {}
    for side, name in enumerate(collection.sampled(ends)):
        doubts[name] = policy.sampling_reasons(*collection.disagreement(side, slices), leg.overlap)
        doubts[name] += [policy.short_search_reason()] * collection.starts[side].shortened
        samples[name] = collection.frames(side, slices)
    return Outcome(leg, collection.works(slices), doubts, samples)
