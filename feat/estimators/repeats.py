"""Independent repeats of one calculation, combined with an error that covers their scatter."""

import math
from collections.abc import Sequence

import numpy as np

from feat.errors import InputError
from feat.estimators import verdict as policy
from feat.estimators.consistency import chi_squared_tail
from feat.estimators.estimate import Estimate, worst
from feat.estimators.result import Result, StateResult, common_kt, reached, unique


def average(estimates: Sequence[Estimate]) -> tuple[Estimate, list[str]]:
    """The plain mean, and a reason if the estimates scatter more than their errors allow (Cochran's χ² test).

    The error is the larger of the propagated one and the standard error of the mean. The mean is not weighted,
    because a repeat that missed a rare event has both the wrong value and the smallest error.
    """
    count, verdict = len(estimates), worst(e.verdict for e in estimates)
    values, errors = np.array([(e.delta_f, e.error) for e in estimates]).T
    if not (np.isfinite(values).all() and np.isfinite(errors).all()):
        return Estimate(math.nan, math.inf, "unreliable"), []
    spread, typical = float(values.std(ddof=1)), math.hypot(*errors) / math.sqrt(count)
    precisions = np.maximum(errors, 1e-9) ** -2.0
    chi_squared = float(precisions @ (values - np.average(values, weights=precisions)) ** 2)
    p_value = chi_squared_tail(chi_squared, count - 1)
    reasons = policy.scatter_reasons(p_value, spread / typical if typical else math.inf, count)
    mean = Estimate(float(values.mean()), max(spread, typical) / math.sqrt(count), verdict)
    return mean.at_best(policy.judge(reasons)), [reason.text for reason in reasons]


def _numbered(texts: Sequence[Sequence[str]]) -> list[str]:
    """Each repeat's texts under its number; a text that all share appears once, with none."""
    shared = set.intersection(*map(set, texts))
    return unique([t if t in shared else f"Repeat {k}: {t}" for k, own in enumerate(texts, 1) for t in own])


def _combine_state(name: str, states: Sequence[StateResult]) -> StateResult:
    relative, scatter = average([state.estimate for state in states])
    absolute, _ = average([Estimate.from_shown(state.f, state.f_error, "reliable") for state in states])
    reasons = _numbered([state.reasons for state in states]) + [f"{name}: {text}" for text in scatter]
    return StateResult(*relative.shown, relative.verdict, reasons, *absolute.shown)


def _check_comparable(results: Sequence[Result]) -> None:
    seen: dict[tuple[float | None, float | None], int] = {}
    for number, result in enumerate(results, 1):
        if list(result.states) != list(results[0].states):
            raise InputError(
                f"Repeat {number} has the states {list(result.states)} and repeat 1 has {list(results[0].states)}; "
                "only repeats of one calculation can be combined."
            )
        if result.error and (earlier := seen.setdefault((result.delta_f, result.error), number)) != number:
            raise InputError(
                f"Repeats {earlier} and {number} are identical, so they are not independent. "
                "Give each its own works or its own seed."
            )


def combine_repeats(results: Sequence[Result]) -> Result:
    """Combine independent repeats, in kT. None is left out: one `unreliable` repeat makes the whole `unreliable`."""
    if not results:
        raise InputError("There are no results to combine.")
    first = results[0]
    if len(results) == 1:
        return first
    _check_comparable(results)
    headline, scatter = average([result.estimate for result in results])
    states = {name: _combine_state(name, [result.states[name] for result in results]) for name in first.states}
    reasons = _numbered([result.reasons for result in results]) + scatter
    for name in list(states)[1:-1]:
        if found := average([result.states[name].estimate for result in results])[1]:
            doubts = [policy.aside(policy.Reason(states[name].verdict, f"{name}: {text}")) for text in found]
            headline = headline.at_best(policy.judge(doubts))
            reasons += [doubt.text for doubt in doubts]
    shared = [key for key in first.estimates if all(key in result.estimates for result in results)]
    target = min((result.target_error for result in results if result.target_error is not None), default=None)
    repeats = [{"delta_f": result.delta_f, "error": result.error, "verdict": result.verdict} for result in results]
    stages = unique([stage for result in results for stage in result.seconds])
    return Result(
        first.method if all(result.method == first.method for result in results) else "mixed",
        *headline.shown,
        headline.verdict,
        reasons=reasons,
        notes=_numbered([result.notes for result in results]),
        kT_kj_mol=common_kt(results),
        comparison=first.comparison,
        target_error=target,
        target_reached=reached(target, [headline.shown[1], *(state.error for state in states.values())]),
        states=states,
        estimates={k: average([r.estimates[k] for r in results])[0].at_best(headline.verdict) for k in shared},
        legs=[leg for result in results for leg in result.legs],
        metrics={"repeats": repeats},
        seconds={stage: sum(result.seconds.get(stage, 0.0) for result in results) for stage in stages},
    )
