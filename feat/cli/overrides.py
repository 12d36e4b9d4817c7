"""Overrides of a job's values, in Hydra's grammar.

They are applied after composition. A key needs no `+` if the job file lacks it, since every job has the same keys.
"""

import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from feat.cli.job_file import anchored
from feat.cli.keys import Job
from feat.errors import InputError

MAX_JOBS = 10_000
# A value with none of the grammar's punctuation is its own text. So output=007 and output=données/seed=1 work
# without quotes, and the usual command does not wait for Hydra to load.
_PLAIN = re.compile(r"(\+{0,2})([^=~+@]+)=([^,\[\]{}()'\"\\]+)")


@dataclass(frozen=True)
class Override:
    key: str
    value: Any
    text: str
    """The value as Hydra writes it."""
    adds: bool = False
    deletes: bool = False

    @property
    def argument(self) -> str:
        return f"~{self.key}" if self.deletes else f"{'+' * self.adds}{self.key}={self.text}"


def parse(argument: str) -> list[Override]:
    """One override, or the alternatives of a sweep."""
    if plain := _PLAIN.fullmatch(argument):
        prefix, key, text = plain.groups()
        return [Override(key, None if text.lower() == "null" else text, text, adds=bool(prefix))]

    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    parser = OverridesParser.create()
    try:
        (parsed,) = parser.parse_overrides([argument])
        choices = [parsed]
        if "glob(" in argument:
            raise ValueError("name the choices, in place of glob")
        if parsed.is_sweep_override():
            texts = list(islice(parsed.sweep_string_iterator(), MAX_JOBS + 1))
            if not 0 < len(texts) <= MAX_JOBS:
                raise InputError(f"{argument} must give from 1 to {MAX_JOBS:,} values.")
            choices = parser.parse_overrides([f"{parsed.get_key_element()}={text}" for text in texts])
    except (HydraException, ValueError) as error:
        raise InputError(
            f"Cannot read the override {argument!r} ({str(error).splitlines()[0]}). Write key=value, key=[a,b] or, "
            "for a sweep, key=a,b. Text with commas, brackets or quotes goes in quotes: \"key='text'\"."
        ) from error
    adds, deletes = parsed.is_add() or parsed.is_force_add(), parsed.is_delete()
    return [
        Override(c.get_key_element().lstrip("+~"), c.value(), c.get_value_element_as_str(), adds, deletes)
        for c in choices
    ]


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return copy.deepcopy(new)


def _slot(node: Any, part: str, key: str) -> Any:
    if isinstance(node, dict):
        return part
    if isinstance(node, list) and part.isdecimal() and int(part) < len(node):
        return int(part)
    raise InputError(f"Unknown key {key!r}: the job has nothing called {part} there.")


def _apply(job: Job, override: Override) -> None:
    *parents, last = override.key.split(".")
    node: Any = job
    for part in parents:
        slot = _slot(node, part, override.key)
        if isinstance(node, dict) and node.get(slot) is None:
            node[slot] = {}
        node = node[slot]
    slot = _slot(node, last, override.key)
    if not override.deletes:
        names = [part for part in override.key.split(".") if not part.isdecimal()]
        value = anchored(override.value, Path.cwd(), names[0] if names[0] == "vars" else names[-1])
        node[slot] = _merged(node.get(slot) if isinstance(node, dict) else node[slot], value)
    elif isinstance(node, dict) and slot not in node:
        raise InputError(f"Cannot delete {override.key}: the job does not set it.")
    else:
        del node[slot]


def applied(job: Job, overrides: Sequence[Override]) -> Job:
    """The job with the overrides in. Their paths start from the working directory."""
    job = copy.deepcopy(job)
    for override in overrides:
        before = list(job.get("states") or {})
        _apply(job, override)
        after = job["states"] if isinstance(job.get("states"), dict) else {}
        if not override.adds and (new := [name for name in after if name not in before]):
            raise InputError(
                f"The job has no state {new[0]!r}; it has {', '.join(map(str, before)) or 'none'}. "
                f"To add one, write +{override.key}={override.text}."
            )
    return job


def written(key: str, text: str) -> str:
    """The override that sets `key` to exactly this text."""
    return f"{key}={text if _PLAIN.fullmatch(f'{key}={text}') else quoted(text)}"


def quoted(text: str) -> str:
    from hydra.core.override_parser.types import Quote, QuotedString

    return QuotedString(text, Quote.single).with_quotes()
