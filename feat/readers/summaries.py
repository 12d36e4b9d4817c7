"""Rows such as a mean or a count, which people add to a list of works and which are no works."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_WORDS = (
    "total|subtotal|sum|mean|average|avg|median|std|stdev|stddev|stderr|deviation|variance|minimum|maximum|count|"
    r"standard error|number of|jarzynski|crooks|free energy|[25]0%|[27]5%"
)
_LETTERS = r"n|sd|s\.d\.|se|sem|var|min|max|error|bar|[dΔ][fg]"  # which may also be the names of runs
_NAMED = re.compile(rf"""["\s,;|]*(?:[a-z]+[ .-]+){{0,2}}(?:{_WORDS})(?!\w)[^\d]*\d""", re.I)
_ABBREVIATED = re.compile(rf"""["\s,;|]*(?:{_LETTERS})(?: \(?[a-z/]+\)?)?["\s,;|:=]+[-+−]?\d""", re.I)
LONGEST_TAIL = 12
_LONGEST_SHEET = 2**20  # rows of a spreadsheet


def named_summaries(rows: list[str]) -> set[int]:
    """The rows that say that they are summaries. Works are the majority, whatever their names."""
    named = {k for k, row in enumerate(rows) if _NAMED.match(row)}
    short = {k for k in range(max(len(rows) - LONGEST_TAIL, 0), len(rows)) if _ABBREVIATED.match(rows[k])}
    if named or len(rows) > 26:  # more rows than there are letters to name them by
        named |= short
    return named if 2 * len(named) <= len(rows) or len(rows) - len(named) > LONGEST_TAIL else set()


def computed_tail(values: NDArray[np.float64], last_cells: Sequence[str]) -> int:
    """How many of the last values are the mean, the spread or the count of those before, to their last digit."""
    if len(values) > _LONGEST_SHEET or not np.abs(values).max() < 1e100:
        return 0
    for length in range(min(len(last_cells), len(values) - 10), 0, -1):
        body = values[:-length]
        mean, spread, count = body.mean(), body.std(), len(body)
        spreads = spread * np.sqrt([1, count / (count - 1)])
        statistics = np.array([mean, mean * count, *spreads, *spreads**2, *spreads / np.sqrt(count)])
        for value, cell in zip(values[-length:], last_cells[-length:], strict=True):
            rounding = 0.51 * 10.0 ** -len(re.sub(r"^[^.,]*.?|[eE].*", "", cell.strip()))
            telling = rounding < 1e-3 * spread  # or else a work could match by chance
            counted = value == count and abs(value - mean) > 6 * spread
            if not (counted or (telling and np.abs(statistics - value).min() <= rounding)):
                break
        else:
            return length
    return 0
