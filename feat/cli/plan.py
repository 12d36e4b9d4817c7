"""From the words after `feat run` to checked jobs, each with its folder."""

import hashlib
import math
import re
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any

from feat.cli import keys, overrides
from feat.cli.job_file import anchored, experiments, packaged_configs, read_config
from feat.cli.keys import Job
from feat.cli.overrides import MAX_JOBS, Override
from feat.errors import InputError

RUNS = Path("runs")
_MAY_CHANGE = ("target_error", "max_minutes", "device", "output")  # without making it another job
_LONGEST_NAME = 100
_COMPOSITION = "feat.cli.composition"  # loaded only where needed, as Hydra takes a quarter of a second


@dataclass(frozen=True)
class JobFile:
    path: Path
    content: dict[str, Any]
    config_dirs: Sequence[Path] = ()
    _composed: dict[tuple[str, ...], Job] = field(default_factory=dict, compare=False)

    @property
    def name(self) -> str:
        """What to call its runs. `feat prepare` writes ethanol/job.yaml, which is called ethanol."""
        return (self.path.stem in ("job", "config") and self.path.absolute().parent.name) or self.path.stem

    @property
    def folders(self) -> list[Path]:
        """Where config groups are sought, in order."""
        return [self.path.parent, *self.config_dirs, packaged_configs()]

    def chooses_group(self, override: Override) -> bool:
        group = override.key.partition("@")[0]
        if override.deletes:
            return group in str(self.content.get("defaults")) and "." not in group
        plain = group in keys.OPTIONS and group != "switching"  # such as output, though a folder may have that name
        return isinstance(override.value, str) and not plain and any((own / group).is_dir() for own in self.folders)

    def job(self, chosen: Sequence[Override] = ()) -> Job:
        """Composed, overridden, resolved and checked."""
        groups, values = (
            tuple(o.argument for o in chosen if self.chooses_group(o)),
            [o for o in chosen if not self.chooses_group(o)],
        )
        if groups not in self._composed and (groups or "defaults" in self.content):
            self._composed[groups] = import_module(_COMPOSITION).composed(self.content, groups, self.folders)
        job = overrides.applied(self._composed.get(groups, self.content), values)
        if "${" in (text := str(job)) or "???" in text:
            job = anchored(import_module(_COMPOSITION).resolved(job), self.path.absolute().parent)
        try:
            job = keys.checked({key: value for key, value in job.items() if key != "vars"})
        except InputError as error:
            if any(f"key {choice.lstrip('+').partition('=')[0]!r}." in str(error) for choice in groups):
                raise InputError(f"{error} A group of top-level keys starts with `# @package _global_`.") from None
            overridden = groups or any(o.key.partition(".")[0] in str(error) for o in values)
            raise error if overridden else InputError(f"{self.path}: {error}") from None
        for section, _, key in (override.key.partition(".") for override in values):
            if section == "molecule" and job.get("states") and all(key in state for state in job["states"].values()):
                raise InputError(f"molecule.{key} would do nothing: every state sets its own. Use states.NAME.{key}.")
        return job


def read_job_file(path: Path, *config_dirs: Path) -> JobFile:
    return JobFile(path, read_config(path), config_dirs)


def read_experiment(name: str, *config_dirs: Path) -> JobFile:
    if name not in (known := experiments(*config_dirs)):
        raise InputError(f"There is no experiment {name!r}. Choose one of {', '.join(known)}, or give a job file.")
    return read_job_file(known[name], *config_dirs)


@dataclass(frozen=True)
class Request:
    files: list[JobFile]
    choices: list[list[Override]]
    """For each override, its alternatives."""
    hydra: list[str]
    """The overrides that are about Hydra itself."""


def is_for_hydra(word: str) -> bool:
    return bool(re.match(r"[+~]*hydra[./].*=", word))


def read_request(words: Sequence[str], *config_dirs: Path) -> Request:
    files, choices, hydra = list[JobFile](), [], []
    for word in words:
        if is_for_hydra(word):
            hydra.append(word)
        elif Path(word).is_file() or not ("=" in word or re.fullmatch(r"~[^/]+", word)):
            if word in experiments() and not Path(word).is_file():
                raise InputError(f"There is no job file {word}. For the packaged experiment, write experiment={word}.")
            files.append(read_job_file(Path(word), *config_dirs))
        else:
            choices.append(overrides.parse(word))
    # An experiment is a job of its own, unless a job file lists that group or it is added to one with a plus.
    listed = any("experiment" in str(file.content.get("defaults")) for file in files)
    for own in [each for each in choices if each[0].key == "experiment" and not (listed or (files and each[0].adds))]:
        files += [read_experiment(str(choice.value), *config_dirs) for choice in own]
        choices.remove(own)
    empty = JobFile(Path("job.yaml"), {}, config_dirs)
    if not files and not any(empty.chooses_group(each[0]) for each in choices):
        raise InputError("Give a job file, or experiment=NAME. `feat list` shows the packaged experiments.")
    return Request(files or [empty], choices, hydra)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def _folder_name(text: str) -> str:
    """`text` if it is safe as a name in a shell and on any disk; if not, what is safe of it and a digest."""
    safe = re.sub(r"[^A-Za-z0-9_.=-]+", "_", text).strip(".-")[:_LONGEST_NAME]
    return text if safe == text else f"{safe}-{digest(text)}"


def unique_name(name: str) -> str:
    return f"{_folder_name(name)}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"


def single_job(request: Request) -> Job:
    if request.hydra:
        raise InputError(
            f"{request.hydra[0]} only acts on a sweep, and this job would run here and now. Add -m to launch it; "
            "to choose the folder, write output=FOLDER."
        )
    if len(request.files) > 1:
        raise InputError(
            "These are several jobs. Give one job file or experiment, add one to the other with +experiment=NAME, "
            "or add -m to run them all."
        )
    if swept := [alternatives[0].key for alternatives in request.choices if len(alternatives) > 1]:
        raise InputError(f"{swept[0]} has several values. Add -m to run them all; a list is written [a,b].")
    (file,) = request.files
    job = file.job([override for (override,) in request.choices])
    keys.state_arguments(job)
    return job | {"output": job.get("output", str(Path.cwd() / RUNS / unique_name(file.name)))}


def sweep_jobs(request: Request) -> list[Job]:
    """Every combination, in a subfolder of `output` that is named after its overrides and so is the same each time."""
    files = request.files
    if (count := len(files) * math.prod(map(len, request.choices))) > MAX_JOBS:
        raise InputError(f"This sweep has {count:,} jobs, and the limit is {MAX_JOBS:,}. Split it.")
    names, paths = [file.name for file in files], sorted(str(file.path.resolve()) for file in files)
    default = Path.cwd() / RUNS / f"{_folder_name(min(names))}-sweep-{digest(repr(paths))}"
    swept = {alternatives[0].key for alternatives in request.choices if len(alternatives) > 1} - {"output"}
    jobs: dict[Path, Job] = {}
    for file, chosen in product(files, product(*request.choices)):
        keys.state_arguments(job := file.job(chosen))
        name = file.name if names.count(file.name) == 1 else f"{file.name}-{digest(str(file.path.resolve()))}"
        named = [o for o in chosen if o.key in swept or o.key not in _MAY_CHANGE]
        parts = sorted(f"no-{o.key}" if o.deletes else f"{o.key}={o.text}" for o in named)
        folder = Path(job.get("output", default), _folder_name("_".join([name, *parts])))
        if folder in jobs:
            raise InputError(f"The sweep has the job {folder.name} twice. Give each value and each job file once.")
        jobs[folder] = job | {"output": str(folder)}
    return list(jobs.values())


def folder_of(job: Job) -> Path:
    """The job's output folder, from the working directory if it lies below that."""
    folder = Path(job["output"])
    return folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
