"""The run folder: who owns it, which job it holds, and whether that job is finished. See docs/run-folder.md."""

import json
import platform
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock

from feat import __version__
from feat.errors import InputError
from feat.estimators.result import Result
from feat.storage import write_atomic

FORMAT = 1
RECORD, RESULT = "run.json", "result.json"
_OURS = (RESULT, "report.html", "config.yaml", "works", "samples", "models", "stages")


def read_json(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}.") from error
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise InputError(f"{path} is not in format {FORMAT}, the one that feat {__version__} reads. Upgrade feat.")
    return record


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
        if (path / RECORD).exists():
            self._record = read_json(path / RECORD)
            stored = self._record.get("job", {})
            if changed := [key for key in {**stored, **job} if stored.get(key) != job.get(key)]:
                raise InputError(
                    f"{path} holds another job: {changed[0]} was {stored.get(changed[0])!r} and is now "
                    f"{job.get(changed[0])!r}. Only target_error and max_minutes may change. Give a new output folder."
                )
        elif taken := [name for name in _OURS if (path / name).exists()]:
            raise InputError(f"{path} already has a {taken[0]} that is not from a run of this job. Give a new folder.")
        else:
            self._record = {"format": FORMAT, "job": job, "status": "new", "seconds": 0.0}
        self.earlier_seconds = float(self._record["seconds"])

    def stored_result(self, target_error: float, max_minutes: float) -> Result | None:
        """The result, if the job is finished and these limits ask for nothing more."""
        record = self._record
        if record["status"] != "finished" or not (self.path / RESULT).exists():
            return None
        result = Result.from_dict(read_json(self.path / RESULT))
        settled = result.target_reached and result.verdict == "reliable"
        if target_error < record["target_error"] or (max_minutes > record["max_minutes"] and not settled):
            return None
        return result

    def note(self, **fields: Any) -> None:
        """Update the record, and with it the time spent."""
        with self._writing:
            self._record |= fields | {"seconds": self.earlier_seconds + time.monotonic() - self._began}
            write_json(self.path / RECORD, self._record)

    @contextmanager
    def running(self, **settings: Any) -> Iterator[None]:
        """Mark the job as under way, and then as finished, interrupted or failed."""
        self.note(status="running", message=None, versions=_versions(), **settings)
        try:
            yield
        except BaseException as error:
            status = "failed" if isinstance(error, Exception) else "interrupted"
            try:
                self.note(status=status, message=str(error) or None)
            finally:
                raise error from error.__cause__
        self.note(status="finished")


@contextmanager
def held(path: Path, job: dict[str, Any]) -> Iterator[RunFolder]:
    """Own the folder for the length of the block. The lock goes with the process, however that ends."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(path / ".lock").acquire(timeout=0)
    except filelock.Timeout as error:
        raise InputError(f"Another process is running in {path}. Wait for it, or give a new output folder.") from error
    except OSError as error:
        raise InputError(f"Cannot use {path} as the output folder: {error.strerror or error}.") from error
    with lock:
        yield RunFolder(path, job)
