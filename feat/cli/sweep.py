"""`feat run -m`: many jobs, one after another here or through a Hydra launcher, and then their report."""

import shlex
import signal
import sys
import traceback
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from feat.cli import plan, report
from feat.cli.execute import execute
from feat.cli.keys import Job
from feat.cli.signals import Interrupted, stopping_on
from feat.errors import InputError
from feat.runs.folder import FORMAT, SWEEP, read_json, write_json
from feat.runs.gather import Skipped, gather


@dataclass(frozen=True)
class Failure:
    message: str
    status: int


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _mark(job: Job, message: str | None) -> None:
    """Leave a trace for `feat report`, even of a job that never starts or fails before it has a run.json."""
    if (path := Path(job["output"], SWEEP)).exists():
        read_json(path)  # which refuses a file of the user's
    write_json(path, {"format": FORMAT, "message": message})


def _attempt(job: Job, *signals: signal.Signals) -> Failure | None:
    """Run one job of the sweep. Only an interrupt gets out, so that one failure does not stop the rest."""
    try:
        with stopping_on(*signals):
            execute(job)
    except InputError as error:
        failure = Failure(str(error), 2)
    except Exception as error:
        traceback.print_exc()
        failure = Failure(f"{type(error).__name__}: {error}", 1)
    else:
        return None
    _say(f"{plan.folder_of(job)} failed: {failure.message}")
    with suppress(InputError):
        _mark(job, failure.message)
    return failure


def _attempt_launched(job: Job) -> Failure | None:
    """The same, in a launcher's worker."""
    from feat.cli.launcher import saving_first

    with saving_first(plan.folder_of(job)) as warning:
        return _attempt(job, warning)


def _one_by_one(jobs: list[Job]) -> list[Failure | None]:
    failures = []
    for number, job in enumerate(jobs, 1):
        _say(f"Job {number} of {len(jobs)}: {plan.folder_of(job)}")
        failures.append(_attempt(job))
    return failures


def run_sweep(jobs: list[Job], hydra: list[str], config_dir: Path | None, as_json: bool) -> int:
    root, launch = plan.folder_of(jobs[0]).parent, None
    if hydra:
        from feat.cli.launcher import launcher

        launch = launcher(hydra, config_dir, root.absolute(), _attempt_launched)
    for job in jobs:
        _mark(job, None)
    gathering = shlex.join(["feat", "report", *dict.fromkeys(str(plan.folder_of(job).parent) for job in jobs)])
    _say(f"Starting {len(jobs)} job{'s' * (len(jobs) > 1)}. To see them at any time: {gathering}")
    try:
        with stopping_on():
            failures = launch(jobs) if launch else _one_by_one(jobs)
    except Interrupted as stop:
        fate = "jobs that were submitted to a scheduler go on" if launch else "its work is saved"
        _say(f"feat run: {stop}; {fate}. The same command resumes the sweep.")
        return stop.status

    # A job that failed may have a finished run of another job in its folder, which is not this sweep's result.
    outcomes = [(plan.folder_of(job), failure) for job, failure in zip(jobs, failures, strict=True)]
    gathered = gather(folder for folder, failure in outcomes if not failure)
    gathered.skipped += [Skipped(folder, "failed", failure.message) for folder, failure in outcomes if failure]
    status = report.show(gathered, as_json)
    return min((failure.status for failure in failures if failure), default=status)
