"""`free_energy`: from states to a result."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from feat.core.device import default_dtype, resolve_device
from feat.estimators.result import Result
from feat.runs import folder as run_folder
from feat.runs import probes
from feat.runs.job import Job, named
from feat.runs.options import Switching
from feat.runs.outputs import probes_path, write_outputs, write_report
from feat.runs.reuse import stored_models
from feat.runs.routes import Routes
from feat.runs.stages import Progress
from feat.states.state import State


def free_energy(
    *states: State,
    method: str = "auto",
    target_error: float = 0.05,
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
        target_error: in kT. The run goes on until every state's difference from the first has this standard error,
        max_minutes: or until this, counted over all attempts on one `output`.
        seed: the same seed gives the same result on the same machine, if the run ends by reaching its error.
        device: `auto`, `cpu` or `cuda`.
        two_sided: transport straight from the first state to each other one, rather than from a Gaussian to each.
        switching: how to switch.
        cross_check: run a second, independent route as well, and doubt the result if the two disagree.
        reuse: folders of earlier runs, whose trained models and samples serve any state that they share with this job.
        output: a folder for the result, report, works, samples and models. A run that was stopped resumes from it,
            and a finished one is returned as it is, unless a tighter error or more time now extends it.
        config: text to keep in that folder as config.yaml.
        progress: called with a leg's name, what it is doing, and the share of that which is done.
    """
    by_name = named(states)
    models = stored_models([reuse] if isinstance(reuse, str | Path) else reuse, by_name)
    settings = target_error, max_minutes, seed, resolve_device(device), two_sided, cross_check, switching, models
    job = Job(by_name, method, *settings).checked(gpu_optional=str(device).lower() == "auto")
    if output is None:
        return _run(job, None, progress)
    with run_folder.held(Path(output), job.identity()) as folder:
        for index, (name, state) in enumerate(by_name.items()):
            if function := state.function():
                probes.check(probes_path(folder.path, index, name), function, name)
        if stored := folder.stored_result(target_error, max_minutes):
            return stored
        limits = {"target_error": float(target_error), "max_minutes": float(max_minutes)}
        with folder.running(config, **limits, device=job.device.type):
            return _run(job, folder, progress)


def _run(job: Job, folder: run_folder.RunFolder | None, progress: Progress | None) -> Result:
    began = time.monotonic() - (folder.earlier_seconds if folder else 0.0)
    with default_dtype(torch.float32), ExitStack() as stack:
        root = folder.path if folder else Path(stack.enter_context(TemporaryDirectory(prefix="feat-")))
        routes = Routes(job, root, folder.note if folder else lambda: None, progress or (lambda *_: None))
        result, outcomes = routes.run(deadline=began + 60 * job.max_minutes)
        if folder and (kept := folder.result_to_keep(result)):
            result = kept
            write_report(folder.path, job.states, result)
        elif folder:
            write_outputs(folder.path, job.states, outcomes, result)
    result = replace(result, seconds={"total": time.monotonic() - began, **routes.seconds})
    if folder:
        run_folder.write_json(folder.path / run_folder.RESULT, result.to_dict())
    return result
