"""The run folder: who owns it, which job it holds, and whether that job is finished. See docs/run-folder.md."""

import json
import logging
import platform
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib import metadata
from numbers import Real
from pathlib import Path
from typing import Any

import filelock

from feat import __version__
from feat.errors import InputError
from feat.estimators.extension import kept_over
from feat.estimators.result import Result
from feat.storage import write_atomic

log = logging.getLogger(__name__)

FORMAT = 1
RECORD, RESULT, SWEEP, PROBES = "run.json", "result.json", "sweep.json", "probes"
_FIELDS: dict[str, type] = {"job": dict, "status": str, "seconds": Real, "target_error": Real, "max_minutes": Real}
_OURS = (RESULT, "report.html", "config.yaml", "works", "samples", "models", "stages", "figures", PROBES)


class ForeignResult(InputError):
    """A run's result.json was put there by something else."""


def file_stem(index: int, name: str) -> str:
    """A state's name as part of a file name, whatever it contains."""
    return f"{index}-{re.sub(r'[^A-Za-z0-9_-]+', '_', name)[:60]}"


def read_json(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}).") from error
    if not isinstance(record, dict) or "format" not in record:
        raise InputError(f"{path} was not written by feat.")
    if record["format"] != FORMAT:
        raise InputError(f"{path} has format {record['format']!r}, and feat {__version__} reads format {FORMAT}.")
    return record


def read_record(folder: Path) -> dict[str, Any]:
    record = read_json(folder / RECORD)
    if wrong := [key for key, kind in _FIELDS.items() if not isinstance(record.get(key), kind)]:
        raise InputError(f"{folder / RECORD} is damaged (its {wrong[0]!r} is missing or wrong).")
    return record


def read_result(folder: Path) -> Result:
    """The result of the run in this folder."""
    result = Result.from_dict(read_json(folder / RESULT))
    analysed = result.legs and result.target_error is None
    if analysed or list(result.states) not in ([], read_record(folder)["job"].get("states")):
        raise ForeignResult(f"{folder / RESULT} is not the result of the run in that folder. Move it away.")
    return result


def write_json(path: Path, record: dict[str, Any]) -> None:
    write_atomic(path, json.dumps(record, indent=2, allow_nan=False, ensure_ascii=False) + "\n")


def _versions() -> dict[str, str]:
    installed = {}
    for package in ("torch", "numba", "numpy", "openmm"):
        installed[package] = next((found.version for found in metadata.distributions(name=package)), "unknown")
    return {"feat": __version__, "python": platform.python_version()} | installed


class RunFolder:
    """A folder held by this process. `job` is everything that must stay the same when the run is resumed."""

    def __init__(self, path: Path, job: dict[str, Any]) -> None:
        self.path, self._began, self._writing = path, time.monotonic(), threading.Lock()
        self._noted = self._began
        job = json.loads(json.dumps(job))  # as it will read back
        self._record = self._earlier_record(job) or {"format": FORMAT, "job": job, "status": "new", "seconds": 0.0}
        self.earlier_seconds = float(self._record["seconds"])

    def _earlier_record(self, job: dict[str, Any]) -> dict[str, Any] | None:
        """The record to go on from, or None if the folder is free."""
        path = self.path
        taken = [name for name in _OURS if (path / name).exists()]
        if not (path / RECORD).exists():
            if taken:
                raise InputError(
                    f"{path} already has a {taken[0]} that is not from a run of this job. Give a new output folder."
                )
            return None
        try:
            record = read_record(path)
        except InputError as error:
            raise InputError(f"{error} Without it the folder's job is unknown. Give a new output folder.") from error
        if record["status"] == "failed" and set(taken) <= {"config.yaml"}:
            return None  # nothing was computed, so the corrected job may have the folder
        stored = record["job"]
        if changed := [key for key in stored | job if stored.get(key) != job.get(key)]:
            raise InputError(
                f"{path} holds another job: {changed[0]} was {stored.get(changed[0])!r} and is now "
                f"{job.get(changed[0])!r}. Only target_error and max_minutes may change. Give a new output folder."
            )
        return record

    @cached_property
    def _earlier_result(self) -> Result | None:
        if not (self.path / RESULT).exists():
            return None
        try:
            return read_result(self.path)
        except ForeignResult:
            raise
        except InputError as error:
            log.warning("%s The result is made again from the saved stages.", error)
            return None

    def stored_result(self, target_error: float, max_minutes: float) -> Result | None:
        """The result, if the job is finished and these limits ask for nothing more."""
        record, result = self._record, self._earlier_result
        if result is None or record["status"] != "finished":
            return None
        settled = result.target_reached and result.verdict == "reliable"
        if target_error < record["target_error"] or (max_minutes > record["max_minutes"] and not settled):
            return None
        if (version := record.get("versions", {}).get("feat")) != __version__:
            log.warning("This result was computed by feat %s. For today's, give a new output folder.", version)
        return result

    def result_to_keep(self, extension: Result) -> Result | None:
        """The earlier result, if extending the run has given a worse one."""
        return self._earlier_result and kept_over(self._earlier_result, extension)

    def note(self, **fields: Any) -> None:
        """Update the record, and with it the time spent."""
        with self._writing:
            self._record |= fields | {"seconds": self.earlier_seconds + time.monotonic() - self._began}
            write_json(self.path / RECORD, self._record)
            self._noted = time.monotonic()

    def note_time(self) -> None:
        """Every few seconds, so that the time counts even if the process is killed."""
        if time.monotonic() - self._noted > 5:
            self.note()

    @contextmanager
    def running(self, config: str | None, **settings: Any) -> Iterator[None]:
        """Keep the job's `config`, if any. Mark the job as under way, and then as finished, interrupted or failed."""
        self._check_resumable(settings.get("device"))
        for name in _OURS:
            for partial in (self.path / name).glob("**/.writing-*"):  # left by a process that was killed
                partial.unlink(missing_ok=True)
        self.note(status="running", message=None, versions=_versions(), **settings)
        try:
            if config is not None:
                write_atomic(self.path / "config.yaml", config)
            yield
        except BaseException as error:
            with suppress(InputError):  # on a full disk, the first error is the one to show
                self.note(
                    status="failed" if isinstance(error, Exception) else "interrupted", message=str(error) or None
                )
            raise
        self.note(status="finished")

    def _check_resumable(self, device: str | None) -> None:
        if self._record["status"] == "new":
            return
        if (version := self._record.get("versions", {}).get("feat")) != __version__:
            raise InputError(
                f"{self.path} was begun by feat {version}, whose checkpoints feat {__version__} cannot go on from. "
                "Use that version, or give a new output folder."
            )
        if (before := self._record.get("device")) != device:
            log.warning(
                "%s last ran on %s. Stages saved there are kept, but not used on %s.", self.path, before, device
            )
        else:
            log.info("Resuming %s after %.0f s of work.", self.path, self.earlier_seconds)


@contextmanager
def held(path: Path, job: dict[str, Any]) -> Iterator[RunFolder]:
    with locked(path):
        yield RunFolder(path, job)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Own the folder for the length of the block. The lock goes with the process, however that ends."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(path / ".lock").acquire(timeout=0)
    except filelock.Timeout as error:
        raise InputError(f"Another process is running in {path}. Wait for it, or give a new output folder.") from error
    except NotImplementedError as error:
        raise InputError(f"The file system of {path} has no file locks. Give an output folder on another.") from error
    except OSError as error:
        raise InputError(f"Cannot use {path} as the output folder: {error.strerror or error}.") from error
    with lock:
        yield
