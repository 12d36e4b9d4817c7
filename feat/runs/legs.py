"""Runs the pilots and legs of a free-energy job, side by side where that helps, and joins them into a result."""

import math
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from feat.core.budget import Budget, OutOfTime
from feat.core.stages import Progress, Stages
from feat.core.task import derive_seed
from feat.core.threads import allocated_cores
from feat.estimators import verdict as policy
from feat.estimators.result import Result, from_legs, out_of_time
from feat.estimators.verdict import Reason
from feat.mcmc.equilibrium.base import Ensemble
from feat.mcmc.equilibrium.choice import sampler_for
from feat.methods import auto
from feat.methods.base import Ending, LegPlan, Method, Outcome
from feat.methods.stopping import PATHS
from feat.report.wording import plus_minus
from feat.runs.folder import file_stem
from feat.runs.runner import Attempt, Job
from feat.runs.workers import side_by_side
from feat.states.comparison import compared
from feat.states.state import State

Output = TypeVar("Output")


class Legs:
    def __init__(self, job: Job, states: Mapping[str, State], attempt: Attempt) -> None:
        self._job, self._states, self._names, self._attempt = job, states, list(states), attempt
        self._seconds, self._shortened, self._comparison = Counter[str](), False, compared(states)
        self._samplers = {name: own for name, state in states.items() if (own := sampler_for(state, job.device))}
        self._inputs = dict.fromkeys(states, 0)  # the hash of each state's pilot
        # A user's function need not be safe side by side, and neither a GPU nor OpenMM gains anything from that.
        self._on_kernel = sum(sampler.on_kernel for sampler in self._samplers.values()) == len(states)

    def run(
        self, methods: Mapping[str, Method], choose: bool, checks: Sequence[Method]
    ) -> tuple[Result, list[Outcome]]:
        """Run the first of `methods`, or with `choose` the one that `auto` picks. One of `checks` then repeats it."""
        method, patience, notes, whole = next(iter(methods.values())), math.inf, [], self._attempt.budget
        budget = whole.portion(0.5) if checks else whole
        try:
            self._run_pilots(budget, skipped=() if checks else getattr(method, "models", ()))
            if choose:
                name, why, patience = auto.choose(methods, list(self._samplers.values()), self._job.target_error)
                method = methods[name]
            outcomes = self._legs(method, budget, patience)
        except OutOfTime:
            return out_of_time(method.name, self._names, self._job.target_error), []
        if any(outcome.ending is Ending.ESCALATE for outcome in outcomes):
            with suppress(OutOfTime):  # and then the first method's estimate stands
                outcomes = self._legs(methods["transport"], budget)
                method, why = methods["transport"], f"{method.name} was tried first and was too slow"
        result = self._result(method, outcomes, {})
        if checks:
            other = next(check for check in checks if check.name != method.name)
            check = out_of_time(other.name, self._names, self._job.target_error)
            with suppress(OutOfTime):
                check = self._result(other, self._legs(other, whole), {})
            result = self._compared(method, outcomes, check)
        if choose:
            notes.append(f"method=auto chose {method.name}: {why}.")
        if self._shortened:
            notes.append("Some stages were shortened to fit max_minutes, so this seed may not repeat exactly.")
        return replace(result, notes=notes + result.notes, seconds=self.seconds), outcomes

    @property
    def seconds(self) -> dict[str, float]:
        return dict(self._seconds)

    def further(
        self, work: Mapping[str, tuple[str, Callable[[LegPlan], Outcome]]], label: str, target: float, budget: Budget
    ) -> list[Outcome]:
        """After `run`, one more leg from each of some states: `work` holds the name of its end, and what runs it."""

        def leg(stages: Stages) -> Outcome:
            name, stages.inputs = stages.name, self._inputs[stages.name]
            stages.name, run = work[name]
            states, samplers = [self._states[name]], [self._samplers[name]]
            return run(LegPlan([name, stages.name], states, samplers, target, stages, self._job.device))

        return self._each(list(work), label, budget, leg, learns=False)

    def _each(
        self, names: Sequence[str], label: str, budget: Budget, work: Callable[[Stages], Output], learns: bool
    ) -> list[Output]:
        """Do some work for each of these states, with stages of its own and a fair share of the time."""
        job = self._job
        workers = min(allocated_cores(), len(names)) if self._on_kernel and job.device.type == "cpu" else 1

        def one(place: int, name: str, progress: Progress) -> tuple[Output, Counter[str], bool]:
            index, share = self._names.index(name), budget.portion(1 / math.ceil((len(names) - place) / workers))
            attempt, seed = (
                replace(self._attempt, budget=share, progress=progress),
                derive_seed(int(job.seed), index, label),
            )
            stages = attempt.stages(index, name, seed, f"{file_stem(index, name)}{label}-{job.device.type}")
            with (share.without_cutoff() if stages.begun(PATHS) else share).enforced():
                return work(stages), stages.seconds, stages.shortened

        parts = [partial(one, place, name) for place, name in enumerate(names)]
        done = side_by_side(parts, workers, budget.stop, self._attempt.progress, learns or not self._on_kernel)
        for _, seconds, shortened in done:
            self._seconds.update(seconds)
            self._shortened |= shortened
        return [output for output, *_ in done]

    def _run_pilots(self, budget: Budget, skipped: Sequence[str]) -> None:
        """Sample each state, for every method to build on. A `skipped` one has stored samples, and is only prepared."""

        def pilot(stages: Stages) -> tuple[Ensemble, int]:
            sampler = self._samplers[stages.name].prepared(stages)
            return sampler.pilot if stages.name in skipped else sampler.sample(
                stages, "level0-frames0", 0
            ), stages.inputs

        if names := list(self._samplers):
            for name, (ensemble, inputs) in zip(names, self._each(names, "", budget, pilot, learns=False), strict=True):
                self._samplers[name], self._inputs[name] = self._samplers[name].given(ensemble), inputs

    def _legs(self, method: Method, budget: Budget, patience: float = math.inf) -> list[Outcome]:
        first, target = self._names[0], self._job.target_error
        shared = method.absolute and len(self._names) > 1  # whether each difference has the errors of two legs
        first_error = target / math.sqrt(2) if shared else 0.0

        def leg(stages: Stages) -> Outcome:
            names = list(dict.fromkeys([first, stages.name]))
            stages.inputs = derive_seed(*(self._inputs[name] for name in names))
            error = first_error if shared and stages.name == first else math.sqrt(target**2 - first_error**2)
            states, samplers = [self._states[k] for k in names], [self._samplers[k] for k in names if self._samplers]
            return method.run(LegPlan(names, states, samplers, error, stages, self._job.device, patience))

        def each(names: Sequence[str], budget: Budget) -> dict[str, Outcome]:
            return dict(zip(names, self._each(names, method.label, budget, leg, method.learns), strict=True))

        began, ends, outcomes = time.monotonic(), self._names[0 if method.absolute else 1 :], {}
        if shared and not self._on_kernel:  # legs that run in turn may use up what the first one left of the error
            outcomes = each([first], budget.portion(1 / len(ends)))
            if outcomes[first].ending is Ending.DONE:
                first_error = min(first_error, outcomes[first].leg.estimate.error)
        outcomes |= each([name for name in ends if name not in outcomes], budget)
        # Legs that ran out of their share get what the others left over.
        short = [name for name, outcome in outcomes.items() if outcome.ending is Ending.OUT_OF_TIME]
        if short and budget.remaining > 0.1 * (budget.deadline - began) > 0:
            for name, again in each(short, budget.without_cutoff()).items():
                outcomes[name] = min(again, outcomes[name], key=lambda outcome: outcome.rank)
        return list(outcomes.values())

    def _result(self, method: Method, outcomes: Sequence[Outcome], doubts: Mapping[str, Sequence[Reason]]) -> Result:
        comparison, sources = self._comparison, [doubts, *(outcome.doubts for outcome in outcomes)]
        sources.append({name: sampler.pilot.doubts for name, sampler in self._samplers.items()})
        result = from_legs(
            self._names,
            [outcome.leg for outcome in outcomes],
            method=method.name,
            absolute=method.absolute,
            target_error=self._job.target_error,
            kT_kj_mol=comparison.kt,
            comparison=comparison.kind,
            doubts={name: [reason for each in sources for reason in each.get(name, [])] for name in self._names},
            offsets={name: math.log(number) for name, number in comparison.symmetry_numbers.items()},
        )
        notes = [f"{outcome.leg.end}: {note}" for outcome in outcomes for note in outcome.notes]
        notes += [f"{name}: {note}" for name, sampler in self._samplers.items() for note in sampler.notes()]
        return replace(result, metrics=self._metrics(result, outcomes), notes=comparison.notes + result.notes + notes)

    def _metrics(self, result: Result, outcomes: Sequence[Outcome]) -> dict[str, Any]:
        numbers, samples = (
            self._comparison.symmetry_numbers,
            {k: x for each in outcomes for k, x in each.samples.items()},
        )
        chains = {name: x.shape[1] for name, x in samples.items() if self._states[name].is_molecule}
        metrics: dict[str, Any] = {key: own for key, own in (("symmetry_numbers", numbers), ("chains", chains)) if own}
        for outcome in outcomes:
            for key, value in outcome.metrics.items():
                metrics.setdefault(key, {})[outcome.leg.end] = value
        # An analytic model may pool its states' samples into figures of its own.
        energies = [getattr(state.components, "energy", None) for state in self._states.values()]
        shifts = [state.delta_f for state in result.states.values()]
        if (pooled := getattr(energies[0], "pooled", None)) and None not in shifts and len(samples) == len(shifts):
            metrics |= pooled(energies, [samples[name] for name in self._names], shifts)
        return metrics

    def _compared(self, method: Method, outcomes: Sequence[Outcome], check: Result) -> Result:
        own, methods = self._result(method, outcomes, {}).states, (method.name, check.method)
        doubts = {k: policy.agreement_reasons(methods, own[k].estimate, check.states[k].estimate) for k in self._names}
        result, complete = (
            self._result(method, outcomes, doubts),
            None not in [s.delta_f for s in check.states.values()],
        )
        agree = False if any(doubts.values()) else True if complete and result.delta_f is not None else None
        endings = {True: "The two methods agree.", False: "The two methods disagree.", None: "That decides nothing."}
        given = f"{plus_minus(check.delta_f, check.error)} kT ({check.verdict})" if complete else "no full estimate"
        shown = ("method", "delta_f", "error", "verdict", "reasons", "states")
        record = {key: value for key, value in check.to_dict().items() if key in shown}
        return replace(
            result,
            metrics=result.metrics | {"cross_check": record | {"agree": agree}},
            notes=[f"The cross-check by {check.method} gave {given}. {endings[agree]}", *result.notes],
        )
