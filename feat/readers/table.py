"""One column of numbers from a text table: a number per line, or columns split by the usual separators."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from feat.errors import InputError
from feat.readers.cells import number, separator_of, split, values_of
from feat.readers.summaries import LONGEST_TAIL, computed_tail, named_summaries
from feat.readers.text import decoded_lines, read_bytes, refuse_cut_number
from feat.readers.units import is_unit, mentioned_units

_SPREADSHEET_ERROR = r"#(?:N/A|NUM!|DIV/0!|VALUE!|REF!|NAME\?|NULL!)"
_IGNORED = re.compile(rf"""[\s,;|]*$|\s*"?(?!{_SPREADSHEET_ERROR})[#@]|(?:""[,;\t]?)+$""")  # empty rows, comments
_DAMAGED = re.compile(
    rf"(?:[-+−]?[.,]?\d\S*|{_SPREADSHEET_ERROR}|n/?a|null|none|failed|error|[-?*.]+)$", re.I
)  # not a heading
_QUALIFIED = re.compile(r"(?:[a-z]+\.? |[~≈<>] ?)[-+−]?\d+[.,]\d+$", re.I)  # as in "about 7.25": no heading either
_NUMBERED = re.compile(r"""\s*"?#(\d+)"?[\s,;|]+"?[-+−]?\d""")  # a row named #12, or row 12 commented out
_REMARK = re.compile(r" #(?!\d+[,;\t|]).*")
_INDEX_HEADINGS = ("", "Unnamed: 0")  # of the row numbers that pandas and R write
_SAMPLE = 200  # rows from which the layout is read


@dataclass(frozen=True)
class Column:
    values: NDArray[np.float64]
    lines: Sequence[int]
    """The line of each value, counted from 1."""
    name: str = ""
    """The column's heading, if the table has one."""
    label: str = ""
    """The cells of the first row that are not numbers."""
    prose: str = ""
    """The title and the comments."""
    units: list[str] = field(default_factory=list)
    """Those that the heading names, or else the rest of the text."""
    notes: list[str] = field(default_factory=list)


def read_column(path: Path, column: str | None = None) -> Column:
    """Read the column with this heading or this number (from 1; −1 is the last), or else the only numeric one."""
    data = read_bytes(path)
    if column is None and (bare := _bare_numbers(data)):
        return _without_computed_tail(bare, data[-2000:].decode().split())
    lines, terminated = decoded_lines(path, data)
    del data
    numbers = _row_numbers(lines)
    comments = [lines[k - 1] for k in np.setdiff1d(range(1, len(lines) + 1), numbers, assume_unique=True)[:_SAMPLE]]
    rows = [(_REMARK.sub("", row) if " #" in row else row).strip(" ") for row in (lines[k - 1] for k in numbers)]
    terminated, notes = terminated or (bool(numbers) and numbers[-1] < len(lines)), []
    if summaries := named_summaries(rows):
        notes.append(_summary_note([numbers[k] for k in sorted(summaries)]))
        comments += [rows[k] for k in summaries]
        _refuse_unknown_summaries(path, rows, numbers, summaries)
        terminated |= len(rows) - 1 in summaries
        numbers = [line for k, line in enumerate(numbers) if k not in summaries]
        rows = [row for k, row in enumerate(rows) if k not in summaries]
    try:
        found = _read(path, rows, numbers, comments, column, terminated)
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table: {error}.") from error
    return replace(found, notes=found.notes + notes)


def _bare_numbers(data: bytes) -> Column | None:
    """One number on every line and nothing else, as the longest files are. They need no text to be kept."""
    plain = data.endswith(b"\n") and data.strip() and not data.translate(None, b"0123456789+-.eE \r\n")
    if plain and not re.match(rb"0\r?\n", data):  # which may be a heading
        with suppress(ValueError):
            values = np.loadtxt(io.BytesIO(data), ndmin=2)
            if values.shape == (data.count(b"\n"), 1):
                return Column(values[:, 0], range(1, len(values) + 1))
    return None


def _row_numbers(lines: list[str]) -> list[int]:
    """The lines that are neither empty nor comments. #12 is a row's name, unless other rows start with a number."""
    numbers = [k for k, line in enumerate(lines, 1) if not _IGNORED.match(line)]
    if any(re.match(r'\s*"?[-+−]?\d', lines[k - 1]) for k in numbers[:_SAMPLE]):
        return numbers
    return sorted(numbers + [k for k, line in enumerate(lines, 1) if "#" in line and _NUMBERED.match(line)])


def _summary_note(lines: Sequence[int]) -> str:
    return f"left out as summaries, not works: line {', '.join(map(str, lines))}."


def _refuse_unknown_summaries(path: Path, rows: list[str], numbers: list[int], summaries: set[int]) -> None:
    """A row among the closing summaries may be one more of them."""
    closing = [k for k in summaries if k >= max(len(rows) - LONGEST_TAIL, len(rows) // 2)]
    for k in range(min(closing, default=len(rows)), len(rows)):
        if k not in summaries and _shape(rows[k]) not in map(_shape, rows[: min(closing)][-_SAMPLE:]):
            raise InputError(
                f"{path}, line {numbers[k]}: {rows[k][:40]!r} follows a summary row, and may be one too. Remove them."
            )


def _shape(row: str) -> str:
    return re.sub(r"[-+−]?[\d.]+", "0", row)


def _without_computed_tail(found: Column, cells: list[str]) -> Column:
    if not (length := computed_tail(found.values, cells[-LONGEST_TAIL:])):
        return found
    notes = [*found.notes, _summary_note(found.lines[-length:])]
    return replace(found, values=found.values[:-length], lines=found.lines[:-length], notes=notes)


def _read(
    path: Path, rows: list[str], numbers: list[int], comments: list[str], column: str | None, terminated: bool
) -> Column:
    separator = separator_of(rows[:_SAMPLE])
    if separator and (broken := next((k for k, row in enumerate(rows) if row.count('"') % 2), None)) is not None:
        raise InputError(f"{path}, line {numbers[broken]}: a quotation mark is not closed. Keep each row on one line.")
    sample = [[cell.strip() for cell in cells] for cells in split(rows[:_SAMPLE], separator)]
    shapes = Counter(
        (len(cells), numeric)
        for cells in reversed(sample)  # so that data outvote a title in a tie
        if (numeric := tuple(k for k, cell in enumerate(cells) if number(cell) is not None))
    )
    if not shapes:
        last = f"; line {numbers[-1]} reads {rows[-1][:60]!r}" if rows else " outside its comments" * bool(comments)
        raise InputError(f"{path} holds no numbers{last}. Give one work per line, or a table of them.")
    width, numeric = shapes.most_common(1)[0][0]

    start = _first_data_row(sample, width, numeric)
    heading, title = _heading(sample[:start], comments, separator, width)
    indexed = heading and heading[0] in _INDEX_HEADINGS and all(cells[0].isdigit() for cells in sample[start:] if cells)
    named = numeric[1:] if indexed else numeric
    index = _choose(path, column, heading, width, named or numeric)
    pairs = [cells[index : index + 2] for cells in sample[start:] if cells[index + 1 :]] if separator == "," else []
    if any(re.fullmatch(r"0\d+", after) for _, after in pairs) and not any("." in "".join(pair) for pair in pairs):
        raise InputError(f"{path} seems to use commas both between columns and as decimal marks. Write points.")

    chosen = []
    for line, cells in zip(numbers[start:], split(rows[start:], separator), strict=False):
        if len(cells) != width:
            raise InputError(f"{path}, line {line}: found {len(cells)} fields where other rows have {width}.")
        chosen.append(cells[index])
    if len(chosen) != len(rows) - start:
        raise InputError(f"{path} has quotation marks that join rows. Keep each row on one line.")
    if not terminated and index == width - 1:
        refuse_cut_number(path, chosen, numbers[-1])

    name, prose = heading[index] if heading else "", "\n".join([*comments, *rows[:title]])
    words = [cell for cell in sample[start] if number(cell) is None]
    units = mentioned_units(name) or mentioned_units(" ".join([prose, *filter(is_unit, [*words, *heading])]))
    notes = [f"read from line {numbers[start]}; the text above was taken for a title."] * bool(title)
    if title < start and number(name) is not None:
        notes.append(f"line {numbers[title]} was taken for the heading that pandas writes, not for a work.")
    found = Column(
        values_of(path, chosen, numbers[start:]), numbers[start:], name, " ".join(words), prose, units, notes
    )
    return _without_computed_tail(found, chosen)


def _first_data_row(sample: list[list[str]], width: int, numeric: tuple[int, ...]) -> int:
    def is_data(cells: list[str]) -> bool:
        held = [cells[k] for k in numeric if k < len(cells)]
        if len(cells) == width and any(number(cell) is not None or _DAMAGED.match(cell) for cell in held):
            return True
        return bool(cells) and all(number(cell) is not None for cell in cells)  # with the wrong length

    start = next(k for k, cells in enumerate(sample) if is_data(cells))
    # pandas calls unnamed columns 0, 1, 2. Those are no works if the rows below have decimals.
    counted, below = [cell for cell in sample[start] if cell], sample[start + 1 :]
    decimals = all(re.search(r"[.,]|inf|nan", cells[-1], re.I) for cells in below if cells)
    if below and decimals and counted == list(map(str, range(len(counted)))):
        return start + 1
    while start and len(sample[start - 1]) == width and not any(sample[start - 1][k] for k in numeric):
        start -= 1  # data, with no work
    below_heading = start > 1 and width > 1 and len(sample[start - 2]) == len(sample[start - 1]) == width
    if below_heading and any(_QUALIFIED.match(sample[start - 1][k]) for k in numeric):
        start -= 1
    return start


def _heading(above: list[list[str]], comments: list[str], separator: str | None, width: int) -> tuple[list[str], int]:
    """The columns' names, if a line above the data fits them; and how many lines come before it."""
    if width == 1:
        return ([" ".join(above[-1])], len(above) - 1) if above else ([], 0)
    if not above:  # NumPy writes its heading as a comment
        cells = next(split([comments[-1].lstrip("# ")], separator)) if comments else []
        named = len(cells) == width and all(number(cell) is None for cell in cells)
        return [cell.strip() for cell in cells] if named else [], 0
    cells = above[-1]
    if len(cells) == width and above[1:] and len(above[-2]) == width and any(map(is_unit, cells)):
        return [f"{name} ({unit})" if unit else name for name, unit in zip(above[-2], cells, strict=True)], len(
            above
        ) - 2
    if len(cells) == width - 1 and separator in (None, " ", "\t"):  # R and pandas leave the row names without one
        cells = ["", *cells]
    return (cells, len(above) - 1) if len(cells) == width else ([], len(above))


def _choose(path: Path, column: str | None, heading: list[str], width: int, numeric: tuple[int, ...]) -> int:
    choices = ", ".join(f"{k + 1} ({heading[k]})" if heading else str(k + 1) for k in numeric[:20])
    if column is None:
        if len(numeric) > 1:
            hint = " If its commas are decimal marks, write them as points instead." if width == 2 else ""
            raise InputError(f"{path} has several columns of numbers. Choose one with --column: {choices}.{hint}")
        return numeric[0]
    by_number = re.fullmatch(r"-?[1-9]\d{0,5}", column) and abs(int(column)) <= width
    named = [k for k, name in enumerate(heading) if _plain(name) == _plain(column)]
    named = named or [k for k, name in enumerate(heading) if _plain(re.split(r"[(\[]", name)[0]) == _plain(column)]
    if by_number and named and named != [int(column) - 1] and int(column) > 0:
        raise InputError(f"In {path}, {column} is one column's heading and another's number. Give the columns names.")
    if by_number:
        return int(column) - 1 if int(column) > 0 else width + int(column)
    if len(named) == 1:
        return named[0]
    problem = "more than one column" if named else "no column"
    raise InputError(f"{path} has {problem} {column!r}. Its columns of numbers, counted from 1, are: {choices}.")


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()
