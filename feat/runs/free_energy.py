"""`free_energy`: checks states and settings against one another, and runs them as a job."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from feat import arguments
from feat.core.device import resolve_device
from feat.core.stages import Progress
from feat.errors import InputError
from feat.estimators.result import Result
from feat.methods.base import Method, Outcome
from feat.methods.openmm_switching import OpenMMSwitching
from feat.methods.registry import METHODS
from feat.methods.switching import Switching
from feat.methods.transport.method import Transport
from feat.potentials.base import Energy
from feat.potentials.kernel.launch import cuda_problem
from feat.runs.legs import Legs
from feat.runs.outputs import write_outputs
from feat.runs.reuse import state_keys, stored_models
from feat.runs.runner import Attempt, Job, run
from feat.runs.solutions import DEFAULT_ERROR, run_solutions, stand_ins
from feat.states.openmm_systems import OpenMMSystem
from feat.states.state import State

log = logging.getLogger(__name__)

MAX_STATES = 200


def free_energy(
    *states: State,
    method: str = "auto",
    target_error: float | None = None,
    max_minutes: float = 30.0,
    seed: int = 0,
    device: str = "auto",
    two_sided: bool = False,
    switching: Switching | None = None,
    cross_check: bool = False,
    reuse: Sequence[str | Path] = (),
    output: str | Path | None = None,
    config: str | None = None,
    progress: Progress | None = None,
) -> Result:
    """f(last state) − f(first state) in kT, or with one state its f; `result.states` has those in between.

    Args:
        method: `transport`, `switching`, `mbar`, or `auto` for the one that should reach the error soonest.
        target_error: in kT; by default 0.05, or the equal of 0.1 kcal/mol if a solvent is explicit. The run goes on
            until every state's difference from the first has this standard error,
        max_minutes: or until this, counted over all attempts on one `output`.
        seed: the same seed gives the same result on the same machine, if the run ends by reaching its error.
        device: `auto`, `cpu` or `cuda`.
        two_sided: transport straight from the first state to each other one, rather than from a Gaussian to each.
        switching: how to switch.
        cross_check: run a second, independent method as well, and doubt the result if the two disagree.
        reuse: folders of earlier runs, whose trained models and samples serve any state that they share with this job.
        output: a folder for the result, report, works, samples and models. A run that was stopped resumes from it,
            and a finished one is returned as it is, unless a tighter error or more time now extends it.
        config: text to keep in that folder as config.yaml.
        progress: called with a leg's name, what it is doing, and the share of that which is done.
    """
    by_name = _named(states)
    models = stored_models([reuse] if isinstance(reuse, str | Path) else reuse, by_name)
    simulated = any(isinstance(state.components, OpenMMSystem) for state in states)
    implied = {"two_sided": two_sided, "reuse": models, "switching": switching, "global_parameters": simulated}
    method = _implied_method(arguments.choice(method, "method", ("auto", *METHODS)), implied)
    methods = METHODS | {"transport": Transport(two_sided, models), "switching": switching or METHODS["switching"]}
    if simulated:
        methods["switching"] = OpenMMSwitching()
    others = stand_ins(by_name)
    if cross_check and any(state.in_explicit_solvent for state in states):
        raise InputError("cross_check needs two methods, and an explicit solvent has one. Compare two seeds instead.")
    settings = {"method": method, "two_sided": two_sided, "cross_check": cross_check}
    settings["switching"] = switching and switching.identity()
    settings["reuse"] = {name: f"{float(model['samples'].double().sum()):.9g}" for name, model in models.items()}
    job = FreeEnergyJob(
        states=by_name,
        methods=_supported(methods if method == "auto" else {method: methods[method]}, others),
        checks=_cross_checks(methods, by_name, simulated) if cross_check else (),
        settings=settings,
        target_error=default_error(states) if target_error is None else target_error,
        max_minutes=max_minutes,
        seed=seed,
        device=usable_device(device, any(state.is_molecule for state in others.values())),
    )
    return run(job, output, config, progress)[0]


def default_error(states: Sequence[State]) -> float:
    """In kT. An explicit solvent costs far more, and its own approximations are worth about that much."""
    errors = [round(DEFAULT_ERROR / state.kt, 3) for state in states if state.in_explicit_solvent]
    return min(errors, default=0.05)


@dataclass(frozen=True, kw_only=True)
class FreeEnergyJob(Job[list[Outcome]]):
    states: dict[str, State]
    methods: dict[str, Method]  # the one that was asked for, or all that `auto` may choose from
    checks: Sequence[Method]  # for `cross_check`: the first of these that is not the method that ran
    settings: dict[str, Any]  # as the user gave them

    def identity(self) -> dict[str, Any]:
        own = {key: value for name, state in self.states.items() for key, value in state_keys(name, state).items()}
        return {"states": list(self.states), "seed": int(self.seed)} | self.settings | own

    def own_code(self) -> dict[str, Energy | None]:
        return {name: state.own_code() for name, state in self.states.items()}

    def compute(self, attempt: Attempt) -> tuple[Result, list[Outcome]]:
        if attempt.folder is None:  # a leg that gets more time goes on from its checkpoints
            with TemporaryDirectory(prefix="feat-") as scratch:
                return self.compute(replace(attempt, folder=Path(scratch)))
        choose = self.settings["method"] == "auto"
        if any(state.in_explicit_solvent for state in self.states.values()):
            return run_solutions(self, self.states, attempt, self.methods, choose)
        return Legs(self, self.states, attempt).run(self.methods, choose, self.checks)

    def save(self, folder: Path, result: Result, data: list[Outcome]) -> None:
        write_outputs(folder, self.states, stand_ins(self.states), data, result)

    def load(self, folder: Path) -> list[Outcome]:
        return []


def usable_device(name: str, needs_kernel: bool) -> torch.device:
    """`auto` falls back on the CPU if the kernel cannot be compiled for the GPU."""
    device = resolve_device(name)
    if device.type == "cuda" and needs_kernel and (problem := cuda_problem()):
        if str(name).lower() != "auto":
            raise InputError(problem)
        log.warning("%s Running on the CPU.", problem)
        return torch.device("cpu")
    return device


def _named(states: Sequence[State]) -> dict[str, State]:
    if not 0 < len(states) <= MAX_STATES or not all(isinstance(state, State) for state in states):
        raise InputError(f"Give 1 to {MAX_STATES} states, each as an argument of its own: free_energy(a, b).")
    names = [str(state.name or (chr(ord("A") + k) if k < 26 else f"state{k}")) for k, state in enumerate(states)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two states are called {repeated[0]!r}. Give each a name of its own.")
    return dict(zip(names, states, strict=True))


def _implied_method(method: str, given: Mapping[str, object]) -> str:
    """Some settings go with one method only, and so narrow `auto` down to it."""
    for key in (key for key, value in given.items() if value):
        needed = "transport" if key in ("two_sided", "reuse") else "switching"
        if method not in ("auto", needed):
            raise InputError(f"{key} goes with method={needed}, not method={method}.")
        method = needed
    if given["two_sided"] and given["reuse"]:
        raise InputError("Only one-sided transports can be reused. Leave out two_sided or reuse.")
    if given["switching"] and given["global_parameters"]:
        raise InputError("States with global_parameters are switched by OpenMM, which takes no `switching` settings.")
    return method


def _supported(methods: dict[str, Method], states: Mapping[str, State]) -> dict[str, Method]:
    reasons = {name: method.unsupported(states) for name, method in methods.items()}
    if all(reasons.values()):
        raise InputError(next(iter(reasons.values())))
    return {name: method for name, method in methods.items() if not reasons[name]}


def _cross_checks(methods: dict[str, Method], states: Mapping[str, State], simulated: bool) -> list[Method]:
    """Transport checks any other method, and MBAR or switching checks transport."""
    checks = [methods["transport"], methods["mbar" if any(s.is_molecule for s in states.values()) else "switching"]]
    reasons = (
        ["Only switching serves states with global_parameters."]
        if simulated
        else [m.unsupported(states) for m in checks]
    )
    if reason := next(filter(None, reasons), None):
        raise InputError(f"cross_check needs two methods. {reason}")
    return checks
