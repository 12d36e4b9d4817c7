"""Job files, the user's and the packaged experiments: YAML that is only ever data."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from feat.cli.schema import typed
from feat.cli.values import Job
from feat.errors import InputError

MAX_BYTES = 1_000_000
_IMPLICIT = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")


@dataclass(frozen=True)
class JobFile:
    path: Path
    job: Job

    @property
    def name(self) -> str:
        """What to call its runs. `feat prepare` writes ethanol/job.yaml, which is called ethanol."""
        return (self.path.stem in ("job", "config") and self.path.parent.name) or self.path.stem


class _Loader(yaml.SafeLoader):
    """Refuses repeated keys, and leaves scalars as text for the schema: YAML 1.1 reads 010 as 8 and `no` as False."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag in _IMPLICIT]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, lines = super().compose_mapping_node(anchor), dict[str, int]()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in lines:
                    problem = f"{key.value!r} is already on line {lines[key.value]}; remove or rename one"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                lines[key.value] = key.start_mark.line + 1
        return node


def _located(error: yaml.MarkedYAMLError) -> str:
    """The line and the fault. Tabs and pasted no-break spaces cannot be seen, so they are named."""
    mark, began = error.problem_mark, error.context_mark
    if mark is None:
        return str(error.problem)
    for number, line in enumerate((mark.buffer or "").splitlines()[: mark.line + 1], 1):
        if "\N{NO-BREAK SPACE}" in line.partition("#")[0]:
            return f"line {number}: this has a no-break space, which YAML takes for a letter; type a plain one"
    if "'\\t'" in str(error.problem):
        return f"line {mark.line + 1}: YAML allows no tabs here; use spaces"
    return f"line {mark.line + 1}: {error.problem}" + (f" ({error.context} on line {began.line + 1})" if began else "")


def _parse(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"{path} is too large to be a job file. Give the YAML file that names your molecule.")
        return yaml.load(content, _Loader)
    except OSError as error:
        raise InputError(f"Cannot read the job file {path}: {error.strerror or error}.") from error
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{path}, {_located(error)}.") from error
    except (yaml.YAMLError, ValueError, KeyError, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is not plain YAML text ({cause}). Save it as UTF-8.") from error


def read_job_file(path: Path) -> JobFile:
    content = _parse(path)
    try:
        return JobFile(path.absolute(), typed(content, path.absolute().parent))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def job_text(job: Job) -> str:
    """A job file that reads back as `job`."""
    return yaml.safe_dump(job, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)


def experiments() -> dict[str, Path]:
    """The packaged job files by name. The first line of each is a comment that says what it computes."""
    package = Path(str(files("feat")))
    root = package if (package / "configs").is_dir() else package.parent  # a checkout may lack the symbolic link
    return {path.stem: path for path in sorted((root / "configs" / "experiment").glob("*.yaml"))}


def read_experiment(name: str) -> JobFile:
    known = experiments()
    if name not in known:
        raise InputError(f"There is no experiment {name!r}. Choose one of {', '.join(known)}, or give a job file.")
    return read_job_file(known[name])
