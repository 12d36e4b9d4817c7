"""GROMACS dhdl.xvg files: what the header states, and the rows in time order."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from feat.errors import InputError
from feat.readers.series import Lambda
from feat.readers.text import decoded_lines, in_parallel, read_bytes, refuse_cut_number
from feat.readers.units import Conditions, mentioned_units

_NUMBER = r"[-+]?\d+(?:\.\d*)?(?:e[-+]?\d+)?"
_VECTOR = rf"\(?({_NUMBER}(?:,\s*{_NUMBER})*)\s*\)?\s*$"
_COMMENTS = ("#", "@", "&")
_DIFFERENCE = re.compile(r"\bto\b|^(?:\\xD\\f{}|Δ|Delta ?)H", re.I)
_ROUNDING = 0.05  # kT: the most that single precision leaves of a window's energy difference to itself


@dataclass(frozen=True)
class Xvg:
    path: Path
    rows: NDArray[np.float64]
    """Shape (times, columns), with time in column 0 and energies in kT."""
    lines: NDArray[np.intp]
    """The line of each row, counted from 1."""
    start: Lambda | None
    """The λ of the first row, if the header gives it."""
    fixed: bool
    """Whether λ stays there, as in an equilibrium window."""
    derivatives: list[int]
    """The columns of dH/dλ, one for each component of λ."""
    differences: dict[int, Lambda]
    """The columns of H(λ) − H(the row's own λ), each with its λ, in the order of the schedule."""
    notes: list[str]
    visited: NDArray[np.float64] | None = None
    """In an expanded ensemble, each row's place among the `differences`."""


def _lambda(text: str) -> Lambda | None:
    match = re.search(rf"(?:=|\bto|\\f{{}}|λ|lambda)\s*{_VECTOR}", text, re.I)
    return tuple(map(float, match[1].split(","))) if match else None


def read_xvgs(paths: Sequence[Path], conditions: Conditions) -> Iterator[Xvg]:
    """Read files in order, and hold their temperature and unit against `conditions`."""
    for path, table in zip(paths, in_parallel(_table, paths), strict=True):
        yield _interpreted(path, *table, conditions)


def _table(path: Path) -> tuple[str, NDArray[np.float64], NDArray[np.intp]]:
    """The header, the rows and their lines."""
    lines, terminated = decoded_lines(path, read_bytes(path))
    first = next((k for k, line in enumerate(lines) if _is_data(line)), len(lines))
    if first == len(lines):
        raise InputError(f"{path} has no rows of data; the run may have stopped before it wrote any.")
    if not any(line.lstrip().startswith("@") for line in lines[:first]) and _parse(lines[first : first + 1]) is None:
        raise InputError(f"{path} is not a GROMACS xvg file: it starts with {lines[first].strip()[:60]!r}.")
    if not terminated and _is_data(lines[-1]):
        refuse_cut_number(path, [line.split()[-1] for line in lines[-20:] if _is_data(line)], len(lines))
    return "\n".join(lines[:first]), *_rows(path, lines, first)


def _interpreted(
    path: Path, header: str, rows: NDArray[np.float64], numbers: NDArray[np.intp], conditions: Conditions
) -> Xvg:
    """After a restart the later rows count."""
    subtitle, axis = (_setting(header, name) for name in ("subtitle", r"yaxis\s+label"))
    if stated := re.search(rf"\bT\s*=\s*({_NUMBER})\s*(?:\(K\))?", subtitle, re.I):
        conditions.agree_on_temperature(float(stated[1]), str(path))
    legends = {int(k) + 1: text for k, text in re.findall(r'@\s*s(\d+)\s+legend\s+"(.*)"', header, re.I)}
    if legends and max(legends) != rows.shape[1] - 1:
        raise InputError(f"{path} names {max(legends)} columns after the time, but its rows have {rows.shape[1] - 1}.")
    moving = bool(re.match("thermodynamic state", legends.get(1, ""), re.I))
    if not legends and rows.shape[1] == 2:
        legends = {1: axis or "dH/d"}
    rows[:, 1 + moving :] *= conditions.to_kt(str(path), mentioned_units(axis))

    times, notes = rows[:, 0], []
    if len(bad := np.flatnonzero(~np.isfinite(times))):
        raise InputError(f"{path}, line {numbers[bad[0]]}: the time is {times[bad[0]]}.")
    if len(back := np.flatnonzero(np.diff(times) <= 0)):
        kept = np.append(times[:-1] < np.minimum.accumulate(times[::-1])[::-1][1:], True)
        notes.append(
            f"{path}, line {numbers[back[0] + 1]}: times repeat, as after a restart. "
            f"The later rows were kept, and {np.count_nonzero(~kept):,} earlier ones left out."
        )
        rows, numbers = rows[kept], numbers[kept]
    targets = {k: _lambda(text) for k, text in legends.items() if _DIFFERENCE.search(text)}
    derivatives = [k for k, text in legends.items() if re.match(r"d[HV]\w*/d", text, re.I)]
    own = _lambda(subtitle[stated.end() :] if stated else subtitle)
    labelled = tuple(value for k in derivatives for value in _lambda(legends[k]) or ())
    differences = {k: target for k, target in targets.items() if target is not None}
    fixed = own is not None and not _runs_downward(own, header, rows, differences)
    start = own or labelled or None
    if own is None and not moving:  # with replica exchange, older versions name a window's λ only in its legends
        still = [np.abs(rows[:, k]).max() <= _ROUNDING for k, target in differences.items() if target == start]
        fixed = any(still) and np.abs(rows[1:, list(differences)]).max(initial=0) > _ROUNDING
    return Xvg(path, rows, numbers, start, fixed, derivatives, differences, notes, rows[:, 1] if moving else None)


def _runs_downward(own: Lambda, header: str, rows: NDArray[np.float64], differences: dict[int, Lambda]) -> bool:
    """A λ in the subtitle marks a window, except that older versions also write it for a switch from 1 to 0."""
    version = re.search(r"GROMACS - gmx\w* mdrun, (?:version )?(\d{4})", header)
    if set(own) != {1.0} or (version and int(version[1]) >= 2026):
        return False
    moved = [np.abs(rows[:, k]).max() > _ROUNDING for k, target in differences.items() if target == own]
    return any(moved) or not differences


def _is_data(line: str) -> bool:
    return bool(line.strip()) and not line.lstrip().startswith(_COMMENTS)


def _setting(header: str, name: str) -> str:
    match = re.search(rf'@\s*{name}\s+"(.*)"', header, re.I)
    return match[1] if match else ""


def _rows(path: Path, lines: list[str], first: int) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    numbers = np.arange(first, len(lines))
    rows = _parse(lines[first:])
    if rows is None or len(rows) != len(numbers):  # comments or empty lines among the rows
        numbers = np.array([k for k in numbers if _is_data(lines[k])])
        rows = _parse([lines[k] for k in numbers])
    if rows is not None:
        return rows, numbers + 1
    good, bad = 0, len(numbers)  # bisect for the first row that does not fit the first
    while bad - good > 1:
        middle = (good + bad) // 2
        fits = _parse([lines[k] for k in (numbers[0], *numbers[good:middle])]) is not None
        good, bad = (middle, bad) if fits else (good, middle)
    raise InputError(
        f"{path}, line {numbers[good] + 1}: {lines[numbers[good]][:60]!r} is not a whole row of numbers. "
        "The file is damaged or truncated there."
    )


def _parse(lines: list[str]) -> NDArray[np.float64] | None:
    try:
        return np.loadtxt(lines, comments=None, ndmin=2)
    except ValueError:
        return None
