"""Runs a job that has states in explicit solvent. Their stand-ins are compared first, and each is then dissolved."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from feat.constants import KJ_PER_KCAL
from feat.core.budget import OutOfTime
from feat.estimators.result import Result, out_of_time, with_further_legs
from feat.methods.base import Method, Outcome
from feat.methods.solvation import solvate
from feat.runs.legs import Legs
from feat.runs.runner import Attempt, Job
from feat.states.solutions import Solution
from feat.states.state import State

DEFAULT_ERROR = 0.1 * KJ_PER_KCAL  # kJ/mol
_ERROR_SHARE, _TIME_SHARE = 0.3, 0.5  # for the stand-ins, which are cheap


def stand_ins(states: Mapping[str, State]) -> dict[str, State]:
    """The states in their order, with each solution replaced by its stand-in under a name of its own."""
    found: dict[str, State] = {}
    for name, state in states.items():
        other = state.stand_in
        while state.in_explicit_solvent and (name in states or name in found):
            name += " (implicit)" if other.solvated else " (decoupled)"
        found[name] = other
    return found


def run_solutions(
    job: Job, states: Mapping[str, State], attempt: Attempt, methods: Mapping[str, Method], choose: bool
) -> tuple[Result, list[Outcome]]:
    others = stand_ins(states)
    names = dict(zip(others, states, strict=True))
    first_part = replace(job, target_error=_ERROR_SHARE * job.target_error)
    legs = Legs(first_part, others, replace(attempt, budget=attempt.budget.portion(_TIME_SHARE)))
    result, outcomes = legs.run(methods, choose, ())
    solutions = {
        other: own
        for other, name in names.items()
        if isinstance(own := states[name].components, Solution) and result.states[other].verdict != "unreliable"
    }
    errors = [state.f_error if len(states) == 1 else state.error for state in result.states.values()]
    left = max(job.target_error**2 - max(error or 0.0 for error in errors) ** 2, job.target_error**2 / 2)
    target = math.sqrt(left / (2 if len(solutions) > 1 and next(iter(others)) in solutions else 1))
    work = {other: (names[other], partial(solvate, solution=own)) for other, own in solutions.items()}
    try:
        further: Sequence[Outcome] = legs.further(work, "-solvent", target, attempt.budget) if work else []
    except OutOfTime:
        return out_of_time(result.method, list(states), job.target_error), []
    result = with_further_legs(result, names, [outcome.leg for outcome in further], job.target_error)
    metrics = {key: dict(value) if isinstance(value, dict) else value for key, value in result.metrics.items()}
    for outcome in further:
        for key, value in (outcome.metrics | {"chains": outcome.samples[outcome.leg.end].shape[1]}).items():
            metrics.setdefault(key, {})[outcome.leg.end] = value
    notes = [f"{outcome.leg.end}: {note}" for outcome in further for note in outcome.notes]
    return replace(result, metrics=metrics, notes=notes + result.notes, seconds=legs.seconds), [*outcomes, *further]
