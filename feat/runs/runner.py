"""Runs a job of any kind: owns its folder, serves a stored result, sets the budget, and stores what it computes."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch

from feat import arguments
from feat.core import probes
from feat.core.budget import Budget
from feat.core.device import default_dtype
from feat.core.stages import Progress, Stages
from feat.estimators.result import Result
from feat.potentials.base import Energy
from feat.report.notebook import default_progress
from feat.runs import folder as run_folder

Data = TypeVar("Data")


@dataclass(frozen=True)
class Attempt:
    """One go at a job. Without a `folder`, nothing is kept."""

    folder: Path | None
    budget: Budget
    progress: Progress

    def stages(self, index: int, name: str, seed: int, subfolder: str) -> Stages:
        """For work on the job's state with this index and name."""
        kept = (
            (self.folder / "stages" / subfolder, _probes_path(self.folder, index, name))
            if self.folder
            else (None, None)
        )
        return Stages(name, seed, self.budget, self.progress, *kept)


def _probes_path(folder: Path, index: int, name: str) -> Path:
    return folder / run_folder.PROBES / f"{run_folder.file_stem(index, name)}.safetensors"


@dataclass(frozen=True, kw_only=True)
class Job(ABC, Generic[Data]):
    """A job computes a `Result` and some `Data`, such as works or samples."""

    target_error: float
    max_minutes: float
    seed: int
    device: torch.device

    def __post_init__(self) -> None:
        arguments.positive(self.target_error, "target_error")
        arguments.positive(self.max_minutes, "max_minutes")
        arguments.whole(self.seed, "seed")

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """All that must stay the same when the job is resumed."""

    def own_code(self) -> dict[str, Energy | None]:
        """For each state in order, any function of the user's, which `identity` cannot pin down."""
        return {}

    @abstractmethod
    def compute(self, attempt: Attempt) -> tuple[Result, Data]: ...

    @abstractmethod
    def save(self, folder: Path, result: Result, data: Data) -> None:
        """Write every file but result.json."""

    @abstractmethod
    def load(self, folder: Path) -> Data | None:
        """The data that go with a stored result, or None to compute both again from the checkpoints."""


def run(
    job: Job[Data], output: str | Path | None, config: str | None, progress: Progress | None
) -> tuple[Result, Data]:
    progress = progress or default_progress()
    if output is None:
        return _attempted(job, None, 0.0, progress)
    with run_folder.held(Path(output), job.identity()) as folder:
        for index, (name, energy) in enumerate(job.own_code().items()):
            if energy:
                probes.check(_probes_path(folder.path, index, name), energy, name)
        result = folder.stored_result(job.target_error, job.max_minutes)
        if result and (data := job.load(folder.path)) is not None:
            return result, data

        def noted(name: str, label: str, share: float) -> None:
            folder.note_time()
            progress(name, label, share)

        limits = {"target_error": float(job.target_error), "max_minutes": float(job.max_minutes)}
        with folder.running(config, **limits, device=job.device.type):
            result, data = _attempted(job, folder.path, folder.earlier_seconds, noted)
            if (kept := folder.result_to_keep(result)) and (earlier := job.load(folder.path)) is not None:
                result, data = replace(kept, seconds=result.seconds), earlier
            job.save(folder.path, result, data)
            run_folder.write_json(folder.path / run_folder.RESULT, result.to_dict())
            return result, data


@default_dtype(torch.float32)
def _attempted(job: Job[Data], folder: Path | None, spent: float, progress: Progress) -> tuple[Result, Data]:
    began = time.monotonic()
    result, data = job.compute(Attempt(folder, Budget.of(job.max_minutes, spent), progress))
    return replace(result, seconds={"total": spent + time.monotonic() - began, **result.seconds}), data
