"""Reads the YAML of job files and config groups, which is only ever data."""

import os
import re
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from feat.errors import InputError

MAX_BYTES = 1_000_000
_IMPLICIT = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")
_PATHS = (
    "topology",
    "coordinates",
    "trajectory",
    "weights",
    "parameters",
    "include_dir",
    "forcefield",
    "reuse",
    "output",
)
_FREE_NAMES = ("global_parameters", "settings", "vars", "defaults")  # sections in which no key is a path
_PLAIN_REFERENCE = re.compile(r"\$\{[\w.\[\]-]+\}")
_LATER = "\0"  # joins a folder to a path that cannot be read until its references are resolved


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
    if "${" in "".join((mark.buffer or "").splitlines()[mark.line : mark.line + 1]):
        return f"line {mark.line + 1}: within {{...}} or [...], a reference needs quotes, as in '${{a.b}}'"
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


def read_config(path: Path) -> dict[str, Any]:
    """A job file or one choice of a config group, with its paths made absolute."""
    content = _parse(path)
    try:
        if not isinstance(content, dict | None):
            raise InputError("A job must be a mapping with keys such as molecule and states.")
        if "hydra" in (content or {}):
            raise InputError("Unknown key 'hydra'. Hydra's own settings go on the command line.")
        return dict(anchored(content or {}, path.absolute().parent))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def anchored(value: Any, base: Path, key: str = "") -> Any:
    """A copy whose paths start from `base`. Raises InputError for any `${...}` but a plain reference to another key,
    since OmegaConf's resolvers could read the environment or run code."""
    if isinstance(value, dict):
        return {anchored(k, base): anchored(own, base, key if key in _FREE_NAMES else k) for k, own in value.items()}
    if isinstance(value, list):
        return [anchored(own, base, "" if key == "weights" else key) for own in value]  # a mixture's are no file
    if isinstance(value, str) and "${" in _PLAIN_REFERENCE.sub("?", value):
        raise InputError(
            f"{key or 'A name'} is {value!r}, but a job holds only plain values and references such as ${{a.b}}."
        )
    if (
        key not in _PATHS
        or isinstance(value, bool)
        or not isinstance(value, str | int | float)
        or not str(value).strip()
    ):
        return value
    if "${" in (text := str(value)):
        return text if _PLAIN_REFERENCE.fullmatch(text) else f"{base}{_LATER}{text}"  # the first may be no text
    *_, folder, text = (str(base), *text.split(_LATER))
    given = Path(folder, os.path.expanduser(text))
    path = os.path.join(os.path.realpath(given.parent), given.name)  # a link keeps its name: the suffix is the format
    return text if key == "forcefield" and not os.path.exists(path) else path  # OpenMM looks up its own by name


def job_text(job: dict[str, Any]) -> str:
    """A job file that reads back as `job`."""
    return yaml.safe_dump(job, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)


def packaged_configs() -> Path:
    package = Path(str(files("feat")))
    return (package if (package / "configs").is_dir() else package.parent) / "configs"  # a checkout may lack the link


def experiments(*config_dirs: Path) -> dict[str, Path]:
    """The job files of the group `experiment`, by name. A packaged one's first line says what it computes."""
    folders = (packaged_configs(), *config_dirs)
    return {path.stem: path for folder in folders for path in sorted((folder / "experiment").glob("*.yaml"))}
