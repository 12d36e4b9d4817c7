"""The works of one repeat, from files of any supported kind, as physical works in kT."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from feat.errors import InputError
from feat.readers.npy import read_array
from feat.readers.switch import Switch, check_durations, integrated
from feat.readers.table import read_column
from feat.readers.text import kind, natural_order
from feat.readers.units import Conditions, mentioned_temperature
from feat.readers.xvg import read_xvgs

FORMATS = ("table", "pmx", "xvg")
NAN_CHOICES = ("stop", "drop", "inf")
WORK_HEADING = "physical work (kT)"  # of the tables that `feat analyze --output` writes


@dataclass(frozen=True)
class Options:
    format: str | None = None
    """None goes by the file's name. `pmx` means that listed reverse works have the opposite sign."""
    column: str | None = None
    nan: str = "stop"


@dataclass
class Works:
    """One direction's works in kT, file by file."""

    files: dict[Path, NDArray[np.float64]] = field(default_factory=dict)
    dropped: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def values(self) -> NDArray[np.float64]:
        parts = list(self.files.values())
        return np.concatenate(parts) if parts[1:] else parts[0]

    def add(self, path: Path, values: NDArray[np.float64], place: Callable[[int], str], nan: str) -> None:
        """Take a file's works; `place` names the line or index of each."""
        if len(low := np.flatnonzero(values < -1e30)):
            raise InputError(f"{path}, {place(low[0])}: the work is {values[low[0]]}, which no switch can give.")
        if len(bad := np.flatnonzero(np.isnan(values))):
            where = f"{path}, {place(bad[0])}" + (f" and {len(bad) - 1:,} more" if len(bad) > 1 else "")
            if nan == "stop":
                raise InputError(
                    f"{where}: the work is NaN. Find out why that switch failed; "
                    "then --nan inf counts it with zero weight, and --nan drop leaves it out."
                )
            action = "left out" if nan == "drop" else "counted as +inf"
            self.notes.append(f"{where}: NaN works {action} on request: {len(bad):,}.")
            self.dropped += len(bad) * (nan == "drop")
            values = np.delete(values, bad) if nan == "drop" else np.where(np.isnan(values), np.inf, values)
        self.files[path] = values


def read_repeat(
    forward: Sequence[Path], reverse: Sequence[Path], conditions: Conditions, options: Options
) -> tuple[Works, Works | None]:
    """Read both directions; `reverse` may be empty. Switching traces go in the natural order of their names."""
    switches: list[Switch] = []
    directions = Works(), Works()
    for works, paths, backward in zip(directions, (forward, reverse), (False, True), strict=True):
        traces = [p for p in paths if options.format == "xvg" or (options.format != "table" and kind(p) == ".xvg")]
        if traces and len(traces) < len(paths):
            other = next(path for path in paths if path not in traces)
            raise InputError(f"{traces[0]} is a switching trace but {other} lists works, perhaps the same ones twice.")
        for xvg in read_xvgs(sorted(traces, key=natural_order), conditions):
            switches.append(integrated(xvg, reverse=backward))
            _add_switch(works, switches[-1], options)
        for path in () if traces else paths:
            _add_list(works, path, conditions, options, -1 if backward and options.format == "pmx" else 1)
        if paths and not len(works.values):
            raise InputError(f"{paths[0]}: every work is NaN, so none is left.")
    check_durations(switches)
    return directions[0], directions[1] if reverse else None


def _add_switch(works: Works, switch: Switch, options: Options) -> None:
    works.notes += switch.notes
    works.add(switch.path, np.array([switch.work]), lambda _: f"line {switch.line}", options.nan)


def _add_list(works: Works, path: Path, conditions: Conditions, options: Options, sign: int) -> None:
    if kind(path) == ".npy":
        works.add(path, sign * read_array(path) * conditions.to_kt(str(path)), "index {}".format, options.nan)
        return
    column = read_column(path, options.column or ("-1" if options.format == "pmx" else None))
    named_by_pmx = re.fullmatch(r"(?:.*[\W_])?integ_?[AB01]\..*", path.name, re.I)
    if options.format is None and (named_by_pmx or (".xvg" in column.label.lower() and column.name != WORK_HEADING)):
        raise InputError(
            f"{path} looks like pmx's integrated works, whose reverse file has the opposite sign. Give --format pmx if "
            "so, or --format table if the reverse works are those done on the system going B → A."
        )
    works.notes += [f"{path}: {note}" for note in column.notes]
    if temperature := mentioned_temperature(column.prose):
        conditions.agree_on_temperature(temperature, str(path), rounding=0.5)
    column.values[:] *= sign * conditions.to_kt(str(path), column.units)
    works.add(path, column.values, lambda k: f"line {column.lines[k]}", options.nan)
