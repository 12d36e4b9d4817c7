"""From the words after `feat run` to checked jobs, each with its folder."""

import hashlib
import math
import re
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from feat.cli import overrides
from feat.cli.job_file import JobFile, experiments, read_experiment, read_job_file
from feat.cli.overrides import MAX_JOBS, Override
from feat.cli.values import Job
from feat.errors import InputError

RUNS = Path("runs")
_MAY_CHANGE = ("target_error", "max_minutes", "device", "output")  # without making it another job
_LONGEST_NAME = 100


@dataclass(frozen=True)
class Request:
    files: list[JobFile]
    choices: list[list[Override]]
    """For each override, its alternatives."""
    hydra: list[str]
    """The overrides that are about Hydra itself."""


def read_request(words: Sequence[str]) -> Request:
    files: list[JobFile] = []
    choices, hydra = [], []
    for word in words:
        if re.match(r"[+~]*hydra[./].*=", word):
            hydra.append(word)
        elif Path(word).is_file() or not ("=" in word or re.fullmatch(r"~[^/]+", word)):
            if word in experiments() and not Path(word).is_file():
                raise InputError(f"There is no job file {word}. For the packaged experiment, write experiment={word}.")
            files.append(read_job_file(Path(word)))
        elif (alternatives := overrides.parse(word))[0].key == "experiment":
            files += [read_experiment(str(choice.value)) for choice in alternatives]
        else:
            choices.append(alternatives)
    if not files:
        raise InputError("Give a job file, or experiment=NAME. `feat list` shows the packaged experiments.")
    return Request(files, choices, hydra)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def _folder_name(text: str) -> str:
    """`text` if it is safe as a name in a shell and on any disk; if not, what is safe of it and a digest."""
    safe = re.sub(r"[^A-Za-z0-9_.=-]+", "_", text).strip(".-")[:_LONGEST_NAME]
    return text if safe == text else f"{safe}-{digest(text)}"


def single_job(request: Request) -> Job:
    if request.hydra:
        raise InputError(
            f"{request.hydra[0]} only acts on a sweep, and this job would run here and now. Add -m to launch it; "
            "to choose the folder, write output=FOLDER."
        )
    if len(request.files) > 1:
        raise InputError("These are several jobs. Give one job file or experiment, or add -m to run them all.")
    if swept := [alternatives[0].key for alternatives in request.choices if len(alternatives) > 1]:
        raise InputError(f"{swept[0]} has several values. Add -m to run them all; a list is written [a,b].")
    (file,) = request.files
    job = overrides.applied(file.job, [override for (override,) in request.choices])
    unique = f"{_folder_name(file.name)}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"
    return job | {"output": job.get("output", str(Path.cwd() / RUNS / unique))}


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
        job = overrides.applied(file.job, chosen)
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
