"""The keys of a job and their types. Whether a value makes sense is for the library to say."""

import difflib
import math
import os
import reprlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from feat.errors import InputError

Job = dict[str, Any]
"""A job as plain data, with only the keys that the user set."""

Reader = Callable[[Any, str, Path], Any]
"""Takes a value, its dotted key and the folder that paths start from; returns the value in its proper type."""

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def _wrong(key: str, wanted: str, value: Any) -> InputError:
    return InputError(f"{key or 'A job'} must be {wanted}, not {reprlib.repr(value)}.")


def _text(value: Any, key: str, base: Path) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise _wrong(key, "one piece of text", value)
    text = str(value)
    if not text.strip() or any(character < " " for character in text):
        raise _wrong(key, "text on one line", value)
    if "${" in text:
        raise InputError(f"{key} is {text!r}, but a job holds plain values and expands no ${{...}}. Write it out.")
    return text


def _number(value: Any, key: str, base: Path) -> float:
    try:
        number = float(str(value).replace("−", "-")) if isinstance(value, str | int | float) else math.nan
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise _wrong(key, "a number, with a decimal point and no unit", value)
    return number


def _positive(value: Any, key: str, base: Path) -> float:
    if (number := _number(value, key, base)) <= 0:
        raise _wrong(key, "above zero", number)
    return number


def _whole(value: Any, key: str, base: Path) -> int:
    try:
        return int(str(value) if isinstance(value, str | int) else "")
    except ValueError:
        raise _wrong(key, "a whole number", value) from None


def _flag(value: Any, key: str, base: Path) -> bool:
    if not isinstance(value, str | bool) or str(value).lower() not in _FLAGS:
        raise _wrong(key, "true or false", value)
    return _FLAGS[str(value).lower()]


def _path(value: Any, key: str, base: Path) -> str:
    path = base / os.path.expanduser(_text(value, key, base))
    return os.path.join(os.path.realpath(path.parent), path.name)  # a link keeps its name: the suffix is the format


def _forcefield(value: Any, key: str, base: Path) -> str:
    """A file, if there is one; any other name is left for OpenMM to look up."""
    path = _path(value, key, base)
    return path if os.path.exists(path) else _text(value, key, base)


def _list_of(read: Reader) -> Reader:
    def read_list(value: Any, key: str, base: Path) -> list[Any]:
        items = value if isinstance(value, list) else [value]
        return [read(item, f"{key}.{index}", base) for index, item in enumerate(items)]

    return read_list


def _atom(value: Any, key: str, base: Path) -> int | str:
    text = _text(value, key, base)
    return _whole(text, key, base) if text.removeprefix("-").isdecimal() else text


def _torsion(value: Any, key: str, base: Path) -> Any:
    return _list_of(_atom)(value, key, base) if isinstance(value, list) else _text(value, key, base)


def _named(read: Reader) -> Reader:
    """A mapping whose keys the user chooses."""

    def read_named(value: Any, key: str, base: Path) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise _wrong(key, "a mapping of `name: ...` entries", value)
        return {_text(name, f"A name in {key}", base): read(v, f"{key}.{name}", base) for name, v in value.items()}

    return read_named


def unknown_key(key: str, known: Mapping[str, Any]) -> InputError:
    name = key.rpartition(".")[2]
    if close := difflib.get_close_matches(name.lower(), known, 1, 0.75):
        hint = f"Did you mean {close[0]}?"
    elif name in STATE:
        hint = f"It belongs to a state, or to all of them as molecule.{name}."
    elif name in JOB:
        hint = "It belongs at the top level of the job."
    else:
        hint = f"The keys there are {', '.join(known)}."
    return InputError(f"Unknown key {key!r}. {hint}")


def _section(keys: Mapping[str, Reader]) -> Reader:
    """A mapping of known keys. A null stays, so that a state can take back what `molecule` sets."""

    def read_section(value: Any, key: str, base: Path) -> dict[str, Any]:
        if value is not None and not isinstance(value, dict):
            raise _wrong(key, f"a mapping with keys such as {', '.join(list(keys)[:2])}", value)
        section = {}
        for name, item in (value or {}).items():
            dotted = f"{key}.{name}" if key else str(name)
            if name not in keys:
                raise unknown_key(dotted, keys)
            section[name] = None if item is None else keys[name](item, dotted, base)
        return section

    return read_section


STATE: dict[str, Reader] = {
    "topology": _path,
    "coordinates": _path,
    "temperature": _positive,
    "solvent": _text,
    "polar_solvation": _flag,
    "region": _list_of(_section({"torsion": _torsion, "degrees": _list_of(_number)})),
    "trajectory": _path,
    "forcefield": _list_of(_forcefield),
    "parameters": _list_of(_path),
    "include_dir": _path,
    "global_parameters": _named(_number),
    "timestep": _positive,
}
OPTIONS: dict[str, Reader] = {
    "method": _text,
    "two_sided": _flag,
    "switching": _section(
        {"kernel": _text, "steps": _whole, "resample": _flag, "after_transport": _flag}
        | {"escort": _text, "noise": _number, "form": _text}
    ),
    "cross_check": _flag,
    "reuse": _list_of(_path),
    "target_error": _positive,
    "max_minutes": _positive,
    "seed": _whole,
    "device": _text,
    "output": _path,
}
JOB: dict[str, Reader] = {"molecule": _section(STATE), "states": _named(_section(STATE)), **OPTIONS}


def typed(job: Any, base: Path) -> Job:
    """A copy with every value in its type and every path absolute. Reading it again changes nothing."""
    return {key: value for key, value in _section(JOB)(job, "", base).items() if value is not None}


def state_arguments(job: Job) -> dict[str, dict[str, Any]]:
    """Each state's keywords for `State.from_files`."""
    if not job.get("states"):
        raise InputError("The job has no states. Add at least one, as in `states: {vacuum: {solvent: vacuum}}`.")
    states = {}
    for name, own in job["states"].items():
        states[name] = {key: value for key, value in (job.get("molecule", {}) | own).items() if value is not None}
        if "topology" not in states[name]:
            raise InputError(f"The state {name} has no topology. Give one under `molecule`, or in the state.")
    return states
