"""Rows of results, which print as a table in a terminal or a notebook and convert to pandas."""

from collections.abc import Sequence
from html import escape
from typing import Any

Cells = Sequence[Sequence[str]]  # the first row is the heading
_SHOWN = 60  # rows


def aligned(cells: Cells) -> str:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def tag(name: str, text: str, kind: str = "") -> str:
    opening = f'{name} class="{kind}"' if kind else name
    return f"<{opening}>{escape(text)}</{name}>"


def html_table(cells: Cells) -> str:
    rows = ("".join(tag("td" if k else "th", cell) for cell in row) for k, row in enumerate(cells))
    return f'<div class="table"><table>{"".join(f"<tr>{row}</tr>" for row in rows)}</table></div>'


class Table(list[dict[str, Any]]):
    """A list of rows, each a dict with the same keys."""

    def to_pandas(self) -> Any:
        """A DataFrame. This needs pandas."""
        import pandas

        return pandas.DataFrame(self)

    def _cells(self) -> Cells:
        keys = [key for key in (self[0] if self else ()) if any(row[key] not in (None, "", []) for row in self)]
        shown = [[_cell(row[key]) for key in keys] for row in self[:_SHOWN]]
        return [keys, *shown, *[["…"] * len(keys)] * (len(self) > _SHOWN)]

    def __repr__(self) -> str:
        return aligned(self._cells())

    def _repr_html_(self) -> str:
        return html_table(self._cells())


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(value)
    return "" if value is None else f"{value:z.3f}" if isinstance(value, float) else str(value)


class Tabular:
    """Prints as its `table`."""

    def table(self) -> Table:
        raise NotImplementedError

    def to_pandas(self) -> Any:
        """The table that this prints, as a DataFrame. This needs pandas."""
        return self.table().to_pandas()

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()
