"""Runs a job's legs by one route or two, side by side where that helps, and puts them together as a result."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, TypeVar

import torch

from feat.core import clock
from feat.core.forking import relayed
from feat.core.task import derive_seed
from feat.core.threads import allocated_cores, side_by_side
from feat.estimators import verdict as policy
from feat.estimators.result import Result, from_legs, out_of_time
from feat.estimators.verdict import Reason
from feat.report.wording import plus_minus
from feat.runs import auto
from feat.runs.job import Job
from feat.runs.magnetisation import with_magnetisation
from feat.runs.options import Switching
from feat.runs.outcome import Ending, Outcome
from feat.runs.outputs import file_stem, probes_path
from feat.runs.simulation import simulation_leg
from feat.runs.stages import Progress, Stages
from feat.runs.stopping import PATHS
from feat.runs.supplies.base import Supply
from feat.runs.supplies.functions import FunctionSupply, ModelSupply
from feat.runs.supplies.guided import GuidedSupply
from feat.runs.supplies.molecules import MolecularSupply
from feat.runs.switching import appended_leg, mbar_leg, switching_leg
from feat.runs.transport import transport_leg
from feat.states.comparison import compared
from feat.states.models import ModelState
from feat.states.state import FunctionState, MolecularState, State

Output = TypeVar("Output")


def _supply(state: State, device: torch.device) -> Supply:
    if isinstance(state, MolecularState):
        return (GuidedSupply if state.potential else MolecularSupply)(state, device)
    if isinstance(state, ModelState):
        return ModelSupply(state, device)
    assert isinstance(state, FunctionState)
    return FunctionSupply(state, device)


class Routes:
    def __init__(self, job: Job, folder: Path, on_save: Callable[[], None], progress: Progress) -> None:
        self.job, self.names, self.seconds = job, list(job.states), Counter[str]()
        self._folder, self._stop = folder, Event()
        self._on_save, self._progress = relayed(on_save), relayed(progress)
        self._hurried, self._last_call, self._comparison = False, math.inf, compared(job.states)
        self._supplies = {} if job.simulated else {k: _supply(state, job.device) for k, state in job.states.items()}
        # A user's function need not be safe side by side, and OpenMM uses every core as it is.
        self._shareable = not job.simulated and all(supply.on_kernel for supply in self._supplies.values())

    def run(self, deadline: float) -> tuple[Result, list[Outcome]]:
        self._last_call = max(deadline, time.monotonic())
        try:
            return self._run(deadline)
        except clock.OutOfTime:
            method = "transport" if self.job.method == "auto" else self.job.method
            return out_of_time(method, self.names, self.job.target_error), []

    def _run(self, deadline: float) -> tuple[Result, list[Outcome]]:
        job, notes, outcomes = self.job, [], None
        method, first_deadline = job.method, (time.monotonic() + deadline) / 2 if job.cross_check else deadline
        if method == "auto":
            method, why, patience = self._choose(first_deadline)
            if patience < math.inf:
                outcomes = self._legs(method, first_deadline, patience)
                if any(outcome.ending is Ending.ESCALATE for outcome in outcomes):
                    method, why, outcomes = "transport", f"{method} was tried first and was too slow", None
            notes.append(f"method=auto chose {method}: {why}.")
        outcomes = outcomes or self._legs(method, first_deadline)
        result, self._last_call = self._result(method, outcomes, {}), math.inf
        if job.cross_check:
            other = job.classical if method == "transport" else "transport"
            result = self._compared(result, outcomes, self._result(other, self._legs(other, deadline), {}))
        if self._hurried:
            notes.append("Some stages were shortened to fit max_minutes, so this seed may not repeat exactly.")
        return with_magnetisation(replace(result, notes=notes + result.notes), job.states, outcomes), outcomes

    def _each(
        self, names: Sequence[str], label: str, deadline: float, work: Callable[[Stages], Output], learns: bool
    ) -> list[Output]:
        """Do some work for each of these states, with stages of its own and a fair share of the time."""
        job = self.job
        workers = min(allocated_cores(), len(names)) if self._shareable and job.device.type == "cpu" else 1

        def one(place: int, name: str) -> tuple[Output, Counter[str], bool, dict[str, Any]]:
            index, now = self.names.index(name), time.monotonic()
            stages = Stages(
                name,
                derive_seed(int(job.seed), index, label),
                self._folder / "stages" / f"{file_stem(index, name)}{label}-{job.device.type}",
                now + (deadline - now) / math.ceil((len(names) - place) / workers),
                self._stop,
                self._progress,
                self._on_save,
                probes_path(self._folder, index, name),
            )
            with clock.ending_soon_after(math.inf if stages.begun(PATHS) else self._last_call):
                output, supply = work(stages), self._supplies.get(name)
            return output, stages.seconds, stages.hurried, supply.findings() if supply else {}

        jobs = [partial(one, place, name) for place, name in enumerate(names)]
        done = side_by_side(jobs, workers, self._stop, kernel_only=self._shareable and not learns)
        for name, (_, seconds, hurried, findings) in zip(names, done, strict=True):
            self.seconds.update(seconds)
            self._hurried |= hurried
            for key, value in findings.items():
                setattr(self._supplies[name], key, value)
        return [output for output, *_ in done]

    def _pilot(self, deadline: float) -> None:
        """Sample each state. These are the first stages of its one-sided transport, and every route builds on them."""

        def sample(stages: Stages) -> None:
            self._supplies[stages.name].training_frames(stages, "level0-frames0", 0, torch.Generator(self.job.device))

        if missing := [name for name in self.names if not len(self._supplies[name].pilot)]:
            self._each(missing, "", deadline, sample, learns=False)

    def _choose(self, deadline: float) -> auto.Choice:
        job = self.job
        if job.obstacle("switching"):
            return auto.Choice("transport", "no other route serves these states")
        if job.obstacle("transport"):
            return auto.Choice("switching", "the molecule is too large for transport")
        if len({state.region for state in job.molecules.values()}) > 1:
            return auto.Choice("transport", "the other routes would have to drag the molecule from region to region")
        if any(supply.confined for supply in self._supplies.values()):
            return auto.Choice("transport", "switches of a large molecule are slow to relax")
        self._pilot(deadline)
        return auto.choose(list(self._supplies.values()), job.target_error)

    def _absolute(self, method: str) -> bool:
        appended = method == "switching" and self.job.switching is not None and self.job.switching.after_transport
        return appended or (method == "transport" and not self.job.two_sided)

    def _legs(self, method: str, deadline: float, patience: float = math.inf) -> list[Outcome]:
        job, first, options = self.job, self.names[0], self.job.switching or Switching()
        absolute, one_sided = self._absolute(method), method == "transport" and not job.two_sided
        shared = absolute and len(self.names) > 1  # whether each difference has the errors of two legs
        first_error = job.target_error / math.sqrt(2) if shared else 0.0

        def leg(stages: Stages) -> Outcome:
            """Legs that run in turn may use up what the first one left of the error."""
            nonlocal first_error
            is_first = shared and stages.name == first
            target = job.target_error / math.sqrt(2) if is_first else math.sqrt(job.target_error**2 - first_error**2)
            outcome = route(stages, target)
            if is_first and not self._shareable and outcome.ending is Ending.DONE:
                first_error = min(first_error, outcome.leg.estimate.error)
            return outcome

        def route(stages: Stages, target: float) -> Outcome:
            names = [stages.name] if one_sided or stages.name == first else [first, stages.name]
            if job.simulated:
                return simulation_leg(stages, job.states[first], job.states[names[1]], names, target, job.device)  # type: ignore[arg-type]
            supplies = [self._supplies[name] for name in names]
            if method == "transport" or len(names) == 1:
                return transport_leg(stages, supplies, names, target, job.models.get(stages.name))
            if method == "mbar":
                return mbar_leg(stages, supplies, names, target, patience)
            if options.escort == "learned":
                return options.judged(transport_leg(stages, supplies, names, target, escorted=options))
            if options.after_transport:
                return appended_leg(stages, supplies, names, target, options)
            return switching_leg(stages, supplies, names, target, options, patience)

        if not (one_sided or job.simulated):
            self._pilot(deadline)
        learns = method == "transport" or options.learns
        began, ends, label = time.monotonic(), self.names[0 if absolute else 1 :], "" if one_sided else f"-{method}"
        outcomes = dict(zip(ends, self._each(ends, label, deadline, leg, learns), strict=True))
        # Legs that ran out of their share get what the others left over.
        short = [name for name, outcome in outcomes.items() if outcome.ending is Ending.OUT_OF_TIME]
        if short and deadline - time.monotonic() > 0.1 * (deadline - began) > 0:
            self._last_call = math.inf  # there is a result to lose
            for name, again in zip(short, self._each(short, label, deadline, leg, learns), strict=True):
                outcomes[name] = min(again, outcomes[name], key=lambda outcome: outcome.rank)
        return list(outcomes.values())

    def _result(self, method: str, outcomes: Sequence[Outcome], doubts: dict[str, list[Reason]]) -> Result:
        comparison = self._comparison
        sources = [doubts, {name: supply.doubts for name, supply in self._supplies.items()}]
        sources += [outcome.doubts for outcome in outcomes]
        result = from_legs(
            self.names,
            [outcome.leg for outcome in outcomes],
            method=method,
            absolute=self._absolute(method),
            target_error=self.job.target_error,
            kT_kj_mol=comparison.kt,
            comparison=comparison.kind,
            doubts={name: [reason for each in sources for reason in each.get(name, [])] for name in self.names},
            offsets={name: math.log(number) for name, number in comparison.symmetry_numbers.items()},
        )
        metrics: dict[str, dict[str, Any]] = {}
        if comparison.symmetry_numbers:
            metrics["symmetry_numbers"] = dict(comparison.symmetry_numbers)
        for outcome in outcomes:
            for key, value in outcome.metrics.items():
                metrics.setdefault(key, {})[outcome.leg.end] = value
            for name in outcome.samples.keys() & self.job.molecules.keys():
                metrics.setdefault("chains", {})[name] = outcome.samples[name].shape[1]
        notes = [f"{outcome.leg.end}: {note}" for outcome in outcomes for note in outcome.notes]
        notes += [f"{name}: {note}" for name, supply in self._supplies.items() for note in supply.remarks()]
        return replace(result, metrics=metrics, notes=comparison.notes + result.notes + notes)

    def _compared(self, result: Result, outcomes: Sequence[Outcome], check: Result) -> Result:
        routes = result.method, check.method
        doubts = {
            k: policy.route_reasons(routes, result.states[k].estimate, check.states[k].estimate) for k in self.names
        }
        result = self._result(result.method, outcomes, doubts)
        complete = all(state.delta_f is not None for state in check.states.values())
        agree = False if any(doubts.values()) else True if complete and result.delta_f is not None else None
        ending = {True: "The two routes agree.", False: "The two routes disagree.", None: "That decides nothing."}[
            agree
        ]
        given = f"{plus_minus(check.delta_f, check.error)} kT ({check.verdict})" if complete else "no full estimate"
        shown = ("method", "delta_f", "error", "verdict", "reasons", "states")
        record = {key: value for key, value in check.to_dict().items() if key in shown}
        return replace(
            result,
            metrics=result.metrics | {"cross_check": record | {"agree": agree}},
            notes=[f"The cross-check by {check.method} gave {given}. {ending}", *result.notes],
        )
