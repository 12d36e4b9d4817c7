"""Hands one checked job to the library."""

import gc
import inspect
from importlib import import_module
from typing import TYPE_CHECKING, Any

import feat
from feat.cli import keys, progress
from feat.cli.job_file import job_text
from feat.cli.keys import Job
from feat.errors import InputError

if TYPE_CHECKING:
    from feat.states.state import State


def load_library() -> None:
    """Import torch and the rest, and keep the collector from walking their objects now, during the run and at exit."""
    if gc.get_freeze_count():
        return
    gc.disable()
    try:
        import feat.runs.free_energy  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()


def _config(job: Job, states: list["State"]) -> str:
    """The job with its defaults written out. It has no `output`, so that running it again starts a run of its own."""
    from feat.runs.free_energy import default_error

    parameters = inspect.signature(feat.free_energy).parameters
    defaults = {key: parameters[key].default for key in keys.OPTIONS if key in parameters and key not in job}
    defaults |= {"target_error": job.get("target_error", default_error(states))}
    resolved = job | {key: value for key, value in defaults.items() if isinstance(value, str | int | float)}
    return job_text({key: value for key, value in resolved.items() if key != "output"})


def states_of(job: Job) -> list["State"]:
    states = []
    for name, arguments in keys.state_arguments(job).items():
        try:
            source = next((key for key in ("model", "smiles") if key in arguments), "files")
            states.append(getattr(feat.State, f"from_{source}")(name=name, **arguments))
        except InputError as error:
            raise InputError(f"State {name}: {error}") from error
    return states


def execute(job: Job) -> Any:
    """A `Result`; or from a job of another kind, a record with a `verdict`, `to_dict()` and `summary()`."""
    with progress.shown() as report:
        load_library()
        if kind := keys.kind(job):
            config = job_text({key: value for key, value in job.items() if key != "output"})
            return import_module(keys.KINDS[kind]).execute(job, states_of(job), config, report)
        options = {key: job[key] for key in keys.OPTIONS if key in job}
        if "switching" in options:
            options["switching"] = feat.Switching(**{k: v for k, v in options["switching"].items() if v is not None})
        states = states_of(job)
        return feat.free_energy(*states, **options, config=_config(job, states), progress=report)
