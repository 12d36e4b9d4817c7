"""Hands one checked job to the library."""

import gc
import inspect
from typing import TYPE_CHECKING

import feat
from feat.cli import progress
from feat.cli.job_file import job_text
from feat.cli.schema import OPTIONS, Job, state_arguments
from feat.errors import InputError

if TYPE_CHECKING:
    from feat.estimators.result import Result


def _load_library() -> None:
    """Import torch and the rest, and keep the collector from walking their objects now, during the run and at exit."""
    if gc.get_freeze_count():
        return
    gc.disable()
    try:
        import feat.runs.free_energy  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()


def _config(job: Job) -> str:
    """The job with its defaults written out. It has no `output`, so that running it again starts a run of its own."""
    parameters = inspect.signature(feat.free_energy).parameters
    defaults = {key: parameters[key].default for key in OPTIONS if key in parameters and key not in job}
    resolved = job | {key: value for key, value in defaults.items() if isinstance(value, str | int | float)}
    return job_text({key: value for key, value in resolved.items() if key != "output"})


def execute(job: Job) -> "Result":
    with progress.shown() as report:
        _load_library()
        states = []
        for name, arguments in state_arguments(job).items():
            try:
                states.append(feat.State.from_files(name=name, **arguments))
            except InputError as error:
                raise InputError(f"State {name}: {error}") from error
        options = {key: job[key] for key in OPTIONS if key in job}
        if "switching" in options:
            options["switching"] = feat.Switching(**{k: v for k, v in options["switching"].items() if v is not None})
        result: Result = feat.free_energy(*states, **options, config=_config(job), progress=report)
    return result
