"""How a table's rows are split into cells, and its cells read as numbers."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from feat.errors import InputError
from feat.readers.units import is_unit

_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}$")
_DECIMAL_COMMA = re.compile(r"([-+−]?\d+),(\d+)(?:[eEdD][-+]?\d+)?")
_RESPELLED = str.maketrans({"−": "-", ",": ".", "D": "e", "d": "e"})  # a typeset minus, and Fortran's exponent


def number(cell: str) -> float | None:
    try:
        return None if "_" in cell else float(cell.translate(_RESPELLED))
    except ValueError:
        return None


def split(lines: Iterable[str], separator: str | None) -> Iterator[list[str]]:
    """A `separator` of None is any white space."""
    return map(str.split, lines) if separator is None else csv.reader(lines, delimiter=separator, skipinitialspace=True)


def separator_of(rows: list[str]) -> str | None:
    """The separator that most rows with a number hold. A comma comes last, as it may be a decimal mark."""
    data = [row for row in rows if re.search(r"\d|inf|nan", row, re.I)]
    for separator in "\t;|" if _has_decimal_commas(rows) else "\t;|,":
        if 2 * sum(len(row) > 1 for row in split(data, separator)) > len(data):
            return separator
    return " " if 2 * sum(line.startswith('"') for line in data) > len(data) else None


def _has_decimal_commas(rows: list[str]) -> bool:
    """Whether 7,25 is one number, and not the row number 7 beside 25."""
    last = [_DECIMAL_COMMA.fullmatch(row.split()[-1]) for row in rows if row.split()]
    found = [match for match in last if match]
    if 2 * len(found) <= len(last):
        return False
    if any(re.match(r"0\d", match[2]) or re.fullmatch(r"[-−]0", match[1]) for match in found):
        return True  # no whole number is written so
    heading = rows[last.index(found[0]) - 1].split(",") if last[0] is None else []
    counting = (np.diff([number(match[1]) or 0.0 for match in found]) > 0).all()
    return not counting and (len(heading) != 2 or is_unit(heading[1]))


def values_of(path: Path, cells: list[str], lines: Sequence[int]) -> NDArray[np.float64]:
    try:
        return np.array(cells, dtype=np.float64)
    except ValueError:
        values = [number(cell) for cell in cells]
    if None in values:
        k = values.index(None)
        what = f"{cells[k][:40]!r} is not a number" if cells[k].strip() else "the work is missing"
        raise InputError(f"{path}, line {lines[k]}: {what}. Correct it, or write nan for a switch that failed.")
    commas = [k for k, cell in enumerate(cells) if "," in cell]
    if commas and (any("." in cell for cell in cells) or all(_THOUSANDS.match(cells[k].strip()) for k in commas)):
        raise InputError(
            f"{path}, line {lines[commas[0]]}: the comma in {cells[commas[0]]!r} may mark decimals or thousands. "
            "Write numbers with a decimal point and no grouping."
        )
    return np.array(values, dtype=np.float64)
