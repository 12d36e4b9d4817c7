"""Sends jobs through one of Hydra's launchers."""

import json
import logging
import os
import re
import shutil
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from submitit.core.utils import FailedJobError, UncompletedJobError

from feat.cli.composition import explained
from feat.cli.keys import Job
from feat.cli.overrides import quoted
from feat.cli.signals import Interrupted
from feat.errors import InputError

REQUEUES = 20  # after time-outs; submitit's own default of 0 would give up on a run that can resume
# Each job writes its own folder and log, so Hydra writes none.
_QUIET = ("hydra.job.name=feat", "hydra.output_subdir=null", "hydra.sweep.subdir=''", "hydra/job_logging=none")


@contextmanager
def saving_first(folder: object) -> Iterator[signal.Signals]:
    """Around a task in a worker, which must stop on the signal that this yields.

    submitit ignores SIGTERM, and at its warning signal requeues the job at once, which starts the countdown to
    SIGKILL. So both are held back until the run has saved.
    """
    warning = signal.Signals[f"SIG{os.environ.get('SUBMITIT_PREEMPT_SIGNAL', 'USR2')}"]
    try:
        yield warning
    except Interrupted as stop:
        print(f"{folder}: {stop}; its work is saved.", file=sys.stderr, flush=True)
        if warning in stop.received:
            signal.raise_signal(warning)
        # Leaving with no result keeps the launcher waiting for the job, should the scheduler run it again.
        sys.exit(stop.status)


def _work(task: Callable[[Job], Any], config: DictConfig) -> Any:
    return task(json.loads(bytes.fromhex(config.job)))


def _as_override(job: Job) -> str:
    """In hexadecimal, so that nothing in a job means anything to Hydra's grammar or to OmegaConf's."""
    return f"+job='{json.dumps(job).encode().hex()}'"


def _check_config_dir(config_dir: Path) -> None:
    own = list(config_dir.glob("hydra/launcher/*.yaml"))
    Plugins.instance()  # the plugins register their launchers as they load
    if clash := [path for path in own if path.name in ConfigStore.instance().list("hydra/launcher")]:
        raise InputError(f"{clash[0]} has the name of one of Hydra's own launchers. Rename it.")


def _compose(overrides: list[str], folder: Path) -> DictConfig:
    if taken := [word for word in overrides if re.match(r"[+~]*hydra[./](run|sweep|sweeper|mode)\b", word)]:
        raise InputError(f"{taken[0]} has no effect here. Choose the folder with output=FOLDER, and sweep with a,b.")
    settings = [*overrides, *_QUIET, f"hydra.sweep.dir={quoted(str(folder))}"]
    try:
        config = hydra.compose(overrides=settings, return_hydra_config=True)
        if OmegaConf.select(config, "hydra.launcher.max_num_timeout") == 0 and "max_num_timeout" not in str(overrides):
            config.hydra.launcher.max_num_timeout = REQUEUES
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise InputError(f"Cannot set up the launcher: {explained(error)}") from error
    return config


def _check_slurm(settings: DictConfig, folder: Path) -> None:
    """What goes into the lines of a batch script must stay text there. `setup` is shell code by design."""
    if found := re.search(r"[%\\'\"\x00-\x1f]|\$\{", str(folder)):
        raise InputError(
            f"Slurm cannot keep logs in {str(folder)!r}, because of the {found[0]!r}. Give another output."
        )
    for key, value in {**settings, **settings.additional_parameters}.items():
        if isinstance(value, str) and re.search(r"[\r\n]", f"{key!s}{value}"):
            raise InputError(f"hydra.launcher.{key!s} must be on one line. Shell commands go under `setup`.")
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise InputError("Slurm's sbatch and srun are not on the PATH. Submit from a login node, or drop the launcher.")


def _launch(instance: Any, folder: Path, jobs: list[Job]) -> list[Any]:
    # submitit's own handlers write its warnings to standard output too, which is kept for the report.
    logging.getLogger("submitit").handlers = [logging.StreamHandler()]
    try:
        return [run.return_value for run in instance.launch([[_as_override(job)] for job in jobs], initial_job_idx=0)]
    except (FailedJobError, UncompletedJobError) as error:
        cause = " ".join(str(error).strip().splitlines()[:2])
        raise InputError(
            f"The scheduler refused or ended a job: {cause} Any others go on; logs are in {folder / '.submitit'}. "
            "Once they have ended, the same command resumes what is unfinished."
        ) from error


def launcher(
    overrides: list[str], config_dir: Path | None, folder: Path, task: Callable[[Job], Any]
) -> Callable[[list[Job]], list[Any]] | None:
    """A function that runs `task` on each job and waits for them all, with logs in `folder`.

    None if the overrides choose Hydra's basic launcher, which runs jobs in this process.
    """
    if config_dir:
        _check_config_dir(config_dir)
        session: Any = hydra.initialize_config_dir(str(config_dir.absolute()), version_base="1.3")
    else:
        session = hydra.initialize(config_path=None, version_base="1.3")
    with session:
        config = _compose(overrides, folder)
        kind = config.hydra.launcher._target_.rpartition(".")[2]
        if kind == "BasicLauncher":
            return None
        if kind == "SlurmLauncher":
            _check_slurm(config.hydra.launcher, folder)
        context = HydraContext(GlobalHydra.instance().config_loader(), Callback())  # type: ignore[arg-type]
        instance = Plugins.instance().instantiate_launcher(context, partial(_work, task), config)
    return partial(_launch, instance, folder)
