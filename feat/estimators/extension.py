"""Chooses between a run's result and that of its extension."""

import math
from dataclasses import replace

from feat.estimators import verdict as policy
from feat.estimators.estimate import VERDICTS, Verdict, worst
from feat.estimators.result import Result, reached, unique


def _rank(result: Result) -> tuple[int, float]:
    """Lower is better."""
    errors = [result.error, *(state.error for state in result.states.values())]
    return VERDICTS.index(result.verdict), max(math.inf if error is None else error for error in errors)


def _paths(result: Result) -> int:
    return sum(leg.forward.count for leg in result.legs)


def kept_over(earlier: Result, extension: Result) -> Result | None:
    """The earlier result if the extension's is worse, and otherwise None.

    An extension may be worse only because its time ran out. But if it disagrees, or finds a fault in more paths than
    the earlier result had, that result becomes `marginal`.
    """
    if earlier.delta_f is None or _rank(extension) <= _rank(earlier):
        return None
    runs = "the first run", "its extension"
    doubts = [reason.text for reason in policy.agreement_reasons(runs, earlier.estimate, extension.estimate)]
    if _paths(extension) > _paths(earlier):
        doubts += extension.reasons
    cap: Verdict = "marginal" if doubts else "reliable"
    note = "Extending the run gave no better result, so the earlier one stands. Raise max_minutes to go on."
    return replace(
        earlier,
        verdict=worst([earlier.verdict, cap]),
        states={name: replace(state, verdict=worst([state.verdict, cap])) for name, state in earlier.states.items()},
        reasons=unique(earlier.reasons + doubts),
        notes=unique([*earlier.notes, note]),
        target_error=extension.target_error,
        target_reached=reached(extension.target_error, [_rank(earlier)[1]]),
    )
