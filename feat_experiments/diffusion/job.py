"""Runs one diffusion job in its folder."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from feat import arguments
from feat.core.budget import Budget
from feat.core.device import resolve_device
from feat.core.stages import Progress
from feat.errors import InputError
from feat.estimators.result import Result
from feat.runs.reuse import state_keys
from feat.runs.runner import Attempt, Job, run
from feat.states.state import State
from feat.storage import write_atomic
from feat_experiments.diffusion import on_mixtures, on_molecules
from feat_experiments.diffusion.findings import Findings
from feat_experiments.diffusion.trial import Trial

_DEFAULTS: dict[str, Any] = {"seed": 0, "device": "auto", "max_minutes": 30.0}
_TRAINING = ("task", "samples", "training_steps", "width", "depth", "regulariser")
_MIXTURE, _MOLECULE = ("mixtures", "kind"), ("forces", "reference", "particles", "steps")
_AFTER_TRAINING = ("particles", "steps", "reference", "correctors", "sweeps", "weights", "beta", "guidance")
"""These may change from one run in a folder to the next, which then reuses the training."""

TASKS: dict[str, tuple[Callable[[Trial], None], tuple[str, ...]]] = {
    "training": (on_molecules.training, (*_MOLECULE, "kind")),
    "annealing": (on_molecules.annealing, (*_MOLECULE, "kind", "correctors")),
    "energy": (on_molecules.learned_energy, (*_MOLECULE, "sweeps")),
    "density": (on_mixtures.density, _MIXTURE),
    "superposition": (on_mixtures.superposition, (*_MIXTURE, "particles", "steps", "weights")),
    "steering": (on_mixtures.steering, (*_MIXTURE, "particles", "steps", "tilt", "beta", "guidance")),
    "finetuning": (on_mixtures.fine_tuning, (*_MIXTURE, "particles", "steps", "tilt", "tuning_steps")),
}
"""Each task, and the keys that it takes beside those of the training."""


@dataclass(frozen=True)
class DiffusionJob(Job[Findings]):
    options: dict[str, Any]
    states: list[State]

    def identity(self) -> dict[str, Any]:
        own = {f"diffusion.{key}": value for key, value in self.options.items() if key not in _AFTER_TRAINING}
        own |= {key: value for state in self.states for key, value in state_keys(str(state.name), state).items()}
        return {"states": [state.name for state in self.states], "method": "diffusion", "seed": self.seed} | own

    def compute(self, attempt: Attempt) -> tuple[Result, Findings]:
        """`max_minutes` limits the sampling of data and the training, in each attempt afresh."""
        findings, attempt = Findings(self.options["task"]), replace(attempt, budget=Budget.of(self.max_minutes))
        assert attempt.folder is not None
        stages = attempt.stages(0, findings.task, self.seed, self.device.type)
        TASKS[findings.task][0](Trial(self.options, self.states, stages, self.device, attempt.folder, findings))
        return findings.result(), findings

    def save(self, folder: Path, result: Result, data: Findings) -> None:
        data.seconds = result.seconds
        for stem, figure in data.figures.items():
            figure.save(folder / "figures" / f"{stem}.svg")
        write_atomic(folder / "report.html", data.page())

    def load(self, folder: Path) -> None:
        """The keys that follow the training may have changed."""


def execute(job: dict[str, Any], states: list[State], config: str, progress: Progress) -> Findings:
    """Run a job file that has a `diffusion` section."""
    if unused := [key for key in job if key not in ("diffusion", "molecule", "states", "output", *_DEFAULTS)]:
        raise InputError(f"{unused[0]} has no meaning for a diffusion job.")
    options, job = {key: value for key, value in job["diffusion"].items() if value is not None}, _DEFAULTS | job
    keys = TASKS[name := arguments.choice(options.get("task"), "diffusion.task", TASKS)][1]
    unused = [f"diffusion.{key}" for key in options if key not in (*_TRAINING, *keys)]
    if unused := unused + ["states"] * bool(states and "mixtures" in keys):
        raise InputError(f"{unused[0]} has no meaning for a job with diffusion.task={name}.")
    limits = {"target_error": 1.0, "max_minutes": job["max_minutes"]}  # it has no error to reach
    own = DiffusionJob(options, states, **limits, seed=job["seed"], device=resolve_device(job["device"]))
    return run(own, job["output"], config, progress)[1]
