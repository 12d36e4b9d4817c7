"""`free_energy`: from states to a result."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from threading import Event
from typing import Any

import torch

from feat.core.device import default_dtype, resolve_device
from feat.core.task import derive_seed
from feat.core.threads import allocated_cores, side_by_side
from feat.errors import InputError
from feat.estimators.result import Result, from_legs
from feat.runs import folder as run_folder
from feat.runs.outcome import Outcome
from feat.runs.outputs import file_stem, write_outputs
from feat.runs.stages import Progress, Stages
from feat.runs.supply import supply_for
from feat.runs.transport import transport_leg
from feat.states.state import MolecularState, State
from feat.storage import write_atomic

METHODS = ("auto", "transport")
MAX_STATES = 200
MAX_ATOMS = 300


@dataclass(frozen=True)
class _Job:
    states: dict[str, State]
    method: str
    two_sided: bool
    target_error: float
    max_minutes: float
    seed: int
    device: torch.device

    def identity(self) -> dict[str, Any]:
        keys = {f"states.{name}: {k}": v for name, state in self.states.items() for k, v in state.identity().items()}
        return {
            "states": list(self.states),
            "method": self.method,
            "two_sided": self.two_sided,
            "seed": self.seed,
        } | keys


def free_energy(
    *states: State,
    method: str = "auto",
    target_error: float = 0.05,
    max_minutes: float = 30.0,
    seed: int = 0,
    device: str = "auto",
    two_sided: bool = False,
    output: str | Path | None = None,
    config: str | None = None,
    progress: Progress | None = None,
) -> Result:
    """f(last state) − f(first state) in kT, or with one state its f; `result.states` has those in between.

    Args:
        method: `transport`, or `auto`.
        target_error: in kT. The run goes on until every state's difference from the first has this standard error,
        max_minutes: or until this, counted over all sessions on one `output`.
        seed: the same seed gives the same result on the same machine, if the run ends by reaching its error.
        device: `auto`, `cpu` or `cuda`.
        two_sided: transport straight from the first state to each other one, rather than from a Gaussian to each.
        output: a folder for the result, report, works, samples and models. A run that was stopped resumes from it,
            and a finished one is returned as it is, unless a tighter error or more time now extends it.
        config: text to keep in that folder as config.yaml.
        progress: called with a leg's name, what it is doing, and the share of that which is done.
    """
    _check_limits(method, target_error, max_minutes, seed)
    job = _Job(_named(states), method, two_sided, target_error, max_minutes, int(seed), resolve_device(device))
    _check_states(job)
    if output is None:
        return _run(job, None, progress)
    with run_folder.held(Path(output), job.identity()) as folder:
        if stored := folder.stored_result(target_error, max_minutes):
            return stored
        with folder.running(target_error=target_error, max_minutes=max_minutes, device=job.device.type):
            if config is not None:
                write_atomic(folder.path / "config.yaml", config)
            return _run(job, folder, progress)


def _check_limits(method: str, target_error: float, max_minutes: float, seed: int) -> None:
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}.")
    for name, value in (("target_error", target_error), ("max_minutes", max_minutes)):
        if not (isinstance(value, Real) and 0 < value < math.inf):
            raise InputError(f"{name} must be a number above zero, not {value!r}.")
    if not isinstance(seed, Integral):
        raise InputError(f"seed must be a whole number, not {seed!r}.")


def _named(states: Sequence[State]) -> dict[str, State]:
    if not 0 < len(states) <= MAX_STATES or not all(isinstance(state, State) for state in states):
        raise InputError(f"Give 1 to {MAX_STATES} states, each as an argument of its own: free_energy(a, b).")
    names = [state.name or (chr(ord("A") + k) if k < 26 else f"state{k}") for k, state in enumerate(states)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two states are called {repeated[0]!r}. Give each a name of its own.")
    return dict(zip(names, states, strict=True))


def _dimension(state: Any) -> int:
    return 3 * len(state.molecule.positions) - 6 if isinstance(state, MolecularState) else int(state.samples.shape[1])


def _check_states(job: _Job) -> None:
    for name, state in job.states.items():
        if isinstance(state, MolecularState) and len(state.molecule.positions) > MAX_ATOMS:
            raise InputError(
                f"{name} has {len(state.molecule.positions)} atoms, and transport serves up to {MAX_ATOMS}. Use a "
                "fragment, or run switches in an MD program and give their works to `feat analyze`."
            )
    kinds = {(type(state), _dimension(state)) for state in job.states.values()}
    if job.two_sided and (len(job.states) < 2 or len(kinds) > 1):
        raise InputError("two_sided needs two or more states of one kind and size. Leave it out for any others.")


def _comparison(states: Sequence[State]) -> tuple[str | None, float | None]:
    """Whether it means something to call one state lower, and the kT in kJ/mol that the states share."""
    molecular = [state for state in states if isinstance(state, MolecularState)]
    kts = {state.kt for state in molecular}
    kt = next(iter(kts)) if len(kts) == 1 and len(molecular) == len(states) else None
    formulas = {tuple(sorted(str(atom.element) for atom in state.molecule.topology.atoms())) for state in molecular}
    if len(formulas) > 1 or len({(type(state), _dimension(state)) for state in states}) > 1:
        return "composition", kt
    return None if len(states) == 1 else "temperatures" if len(kts) > 1 else "stability", kt


def _run(job: _Job, folder: run_folder.RunFolder | None, progress: Progress | None) -> Result:
    began, earlier = time.monotonic(), folder.earlier_seconds if folder else 0.0
    deadline, stop, names = began + 60 * job.max_minutes - earlier, Event(), list(job.states)
    groups = [[names[0], name] for name in names[1:]] if job.two_sided else [[name] for name in names]
    target = job.target_error / (math.sqrt(2) if len(names) > 1 and not job.two_sided else 1)
    # A user's function need not be safe in threads, and one GPU gains nothing from them.
    shareable = all(isinstance(state, MolecularState) and not state.potential for state in job.states.values())
    workers = min(allocated_cores(), len(groups)) if shareable and job.device.type == "cpu" else 1
    seconds: Counter[str] = Counter()

    def leg(index: int, supplies: list[Any]) -> Outcome:
        name, waves = groups[index][-1], math.ceil((len(groups) - index) / workers)
        stem = file_stem(names.index(name), name)
        stages = Stages(
            name,
            derive_seed(job.seed, index),
            folder.path / "stages" / f"{stem}-{job.device.type}" if folder else None,
            time.monotonic() + (deadline - time.monotonic()) / waves,
            stop,
            progress or (lambda *_: None),
            folder.note if folder else lambda: None,
        )
        outcome = transport_leg(stages, supplies, groups[index], target)
        seconds.update(stages.seconds)
        return outcome

    with default_dtype(torch.float32):
        jobs: list[Callable[[], Outcome]] = [
            partial(leg, index, [supply_for(job.states[name], job.device) for name in group])
            for index, group in enumerate(groups)
        ]
        outcomes = side_by_side(jobs, workers, stop)
        result = _assemble(job, outcomes)
        if folder:
            write_outputs(folder.path, job.states, outcomes, result)
    result = replace(result, seconds={"total": earlier + time.monotonic() - began, **seconds})
    if folder:
        run_folder.write_json(folder.path / run_folder.RESULT, result.to_dict())
    return result


def _assemble(job: _Job, outcomes: Sequence[Outcome]) -> Result:
    comparison, kt = _comparison(list(job.states.values()))
    result = from_legs(
        list(job.states),
        [outcome.leg for outcome in outcomes],
        method="transport",
        absolute=not job.two_sided,
        target_error=job.target_error,
        kT_kj_mol=kt,
        comparison=comparison,
        doubts={name: [r for outcome in outcomes for r in outcome.doubts.get(name, [])] for name in job.states},
    )
    metrics: dict[str, dict[str, float | None]] = {}
    for outcome in outcomes:
        for key, value in outcome.metrics.items():
            metrics.setdefault(key, {})[outcome.leg.end] = value
    notes = [f"{outcome.leg.end}: {note}" for outcome in outcomes for note in outcome.notes]
    return replace(result, metrics=metrics, notes=result.notes + notes)
