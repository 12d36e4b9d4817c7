"""Many run folders, sorted into jobs and their repeats. Only JSON is read: no config, model or checkpoint."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from feat.errors import InputError
from feat.estimators.repeats import combine_repeats
from feat.estimators.result import Result
from feat.runs.folder import RECORD, RESULT, SWEEP, read_json, read_record, read_result

_MARKS = (RECORD, SWEEP, RESULT)


@dataclass(frozen=True)
class Skipped:
    folder: Path
    status: str
    reason: str


@dataclass(frozen=True)
class Run:
    folder: Path
    record: dict[str, Any]
    result: Result

    @property
    def seed(self) -> int:
        return int(self.record["job"]["seed"])

    @property
    def job(self) -> str:
        """The same for all repeats of one job."""
        return json.dumps(self.record["job"] | {"seed": None}, sort_keys=True)


@dataclass(frozen=True)
class Repeats:
    """The runs of one job, by seed, and their combined result."""

    name: str
    runs: list[Run]
    result: Result


@dataclass
class Gathered:
    jobs: list[Repeats] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def _run_folders(path: Path) -> Iterator[Path]:
    """`path` and the folders below it that hold a run; a run's own files stand for their folder."""
    if path.is_file():
        yield from [path.parent] if path.name in _MARKS else []
        return
    seen = set()
    for folder, below, names in os.walk(path, followlinks=True):
        fresh = os.path.realpath(folder) not in seen
        seen.add(os.path.realpath(folder))
        below[:] = sorted(name for name in below if fresh and not name.startswith("."))
        if fresh and any(mark in names for mark in _MARKS):
            yield Path(folder)


def _read(folder: Path) -> Run | Skipped:
    if not (folder / RECORD).exists():
        if not (folder / SWEEP).exists():
            return Skipped(folder, "unknown", f"It has no {RECORD}, so its job and seed are not known.")
        if message := read_json(folder / SWEEP).get("message"):
            return Skipped(folder, "failed", str(message))
        return Skipped(folder, "unfinished", "It has not started.")
    record = read_record(folder)
    extended = (folder / RESULT).exists()  # a result stands while its run is extended
    if record["status"] == "failed" and not extended:
        return Skipped(folder, "failed", str(record.get("message")))
    if record["status"] != "finished" and not extended:
        state = "was interrupted" if record["status"] == "interrupted" else "is running, or was killed"
        return Skipped(folder, "unfinished", f"It {state}. The command that started it resumes it.")
    if not isinstance(record["job"].get("seed"), int):
        raise InputError(f"{folder / RECORD} is damaged (it has no seed).")
    return Run(folder, record, read_result(folder))


def _independent(runs: list[Run], skipped: list[Skipped]) -> list[Run]:
    """One run for each seed: the one that was asked for most. Its outcome plays no part, which would bias the mean."""
    kept: dict[int, Run] = {}
    for run in sorted(runs, key=lambda run: (run.seed, run.record["target_error"], -run.record["max_minutes"])):
        if (first := kept.setdefault(run.seed, run)) is not run:
            skipped.append(Skipped(run.folder, "duplicate", f"It has the job and seed {run.seed} of {first.folder}."))
    return list(kept.values())


def _name(runs: list[Run], taken: list[str]) -> str:
    folder = runs[0].folder
    name = re.sub(r"_seed=-?\d+", "", folder.resolve().name)
    return str(folder) if name in taken else name


def gather(paths: Iterable[Path]) -> Gathered:
    """Combine the finished repeats of each job found in or below `paths`, and say why any other run is left out."""
    gathered, folders = Gathered(), dict[Path, Path]()
    for path in paths:
        if not path.exists():
            raise InputError(f"There is no folder {path}. Give run folders, or folders that hold them.")
        if not (found := list(_run_folders(path))):
            gathered.skipped.append(Skipped(path, "empty", "It holds no run."))
        for folder in found:
            folders.setdefault(folder.resolve(), folder)
    by_job: dict[str, list[Run]] = {}
    for folder in folders.values():
        try:
            read = _read(folder)
        except InputError as error:
            read = Skipped(folder, "damaged", str(error))
        if isinstance(read, Run):
            by_job.setdefault(read.job, []).append(read)
        else:
            gathered.skipped.append(read)
    for candidates in by_job.values():
        runs = _independent(candidates, gathered.skipped)
        try:
            result = combine_repeats([run.result for run in runs])
        except InputError as error:
            gathered.skipped += [Skipped(run.folder, "inconsistent", str(error)) for run in runs]
        else:
            gathered.jobs.append(Repeats(_name(runs, [job.name for job in gathered.jobs]), runs, result))
    return gathered
