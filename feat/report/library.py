"""The answers for a list of molecules: as text for a terminal, and as one page whose table sorts."""

import re
from collections.abc import Callable, Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

from feat import __version__
from feat.report.page import document, picture_row
from feat.report.summary import wrapped
from feat.report.wording import plus_minus
from feat.tables import aligned, tag

MAX_PICTURES = 1000
_PRINTED = 20  # conformers of one molecule
Row = Mapping[str, Any]

_SORTING = """
for (const head of document.querySelectorAll("th")) head.onclick = () => {
  const body = document.querySelector("tbody"), sign = head.ariaSort === "ascending" ? -1 : 1;
  const key = row => { const cell = row.cells[head.cellIndex]; return cell.dataset.key ?? cell.textContent; };
  const rows = [...body.rows].map(row => [key(row), row]).sort(([a], [b]) =>
    !a || !b ? !a - !b : sign * (isNaN(a - b) ? a.localeCompare(b, undefined, {numeric: true}) : a - b));
  for (const other of head.parentNode.cells) other.ariaSort = null;
  head.ariaSort = sign > 0 ? "ascending" : "descending";
  for (const [, row] of rows) body.append(row);
};
"""


class Quantity(NamedTuple):
    """What a table answers."""

    title: str
    heading: str
    keys: Sequence[str]  # of its rows: the answer's, and then its error's
    remarks: Sequence[str]
    details: Mapping[str, Callable[[Row], str]] = {}  # further cells of a row that has an answer, by their heading


def summary(quantity: Quantity, rows: Sequence[Row]) -> str:
    printed = [row for row in rows if _rank(quantity, row) <= _PRINTED]
    table = [["name", quantity.heading, *quantity.details, "verdict", "smiles"]]
    for row in printed:
        name, smiles = (_line(row[key] or "") * (_rank(quantity, row) == 1) for key in ("name", "smiles"))
        table.append([name, _answer(quantity, row), *_details(quantity, row), row["verdict"], smiles])
    several = len({row["name"] for row in rows}) > 1
    texts = (f"{_line(row['name'])}: " * several + text for row in printed for text in row["reasons"] + row["notes"])
    said = [wrapped(text, "  - ") for text in dict.fromkeys(texts)]
    said += [f"  - {len(rows) - len(printed):,} higher conformers are in results.csv."] * (len(printed) < len(rows))
    parts = [quantity.title, aligned(table), "\n".join(said), "\n".join(wrapped(text, "") for text in quantity.remarks)]
    return "\n\n".join(filter(None, parts))


def page(
    quantity: Quantity,
    rows: Sequence[Row],
    columns: Sequence[str],
    pictures: Sequence[str],
    portrait: Mapping[str, str],
) -> str:
    """`columns` are the user's own, and `pictures` has one for each row. A row's `folder` has its own report."""
    heads = ["structure", "name", quantity.heading, *quantity.details, "verdict", *columns, "remarks"]
    lines = [f"<thead><tr>{''.join(tag('th', head) for head in heads)}</tr></thead><tbody>"]
    for row, picture in zip(rows, pictures, strict=True):
        name, smiles, value = escape(row["name"]), row["smiles"] or "", row[quantity.keys[0]]
        name = f'<a href="{escape(row["folder"])}/report.html">{name}</a>' if row["folder"] else name
        cells = [
            f'<td data-key="{escape(smiles)}">{picture}{tag("div", smiles * (_rank(quantity, row) == 1), "note")}</td>',
            f"<td>{name}</td>",
            f'<td class="value" data-key="{"" if value is None else value}">{_answer(quantity, row)}</td>',
            *(
                f'<td data-key="{escape(cell.partition(" ")[0])}">{escape(cell)}</td>'
                for cell in _details(quantity, row)
            ),
            f"<td>{tag('span', row['verdict'], 'verdict')}</td>",
            *(tag("td", row[column] or "") for column in columns),
            tag("td", " ".join(row["reasons"] + row["notes"]), "note"),
        ]
        lines.append(f'<tr class="{row["verdict"]}">{"".join(cells)}</tr>')
    body = [tag("h2", quantity.title), picture_row(portrait), *(tag("p", text, "note") for text in quantity.remarks)]
    body += ['<table class="library">', *lines, "</tbody></table>"]
    body.append(tag("footer", f"feat {__version__}. Each ± is one standard error. Click a heading to sort by it."))
    return document(quantity.title, body, _SORTING)


def _answer(quantity: Quantity, row: Row) -> str:
    value, error = (row[key] for key in quantity.keys[:2])
    return plus_minus(value, error, most_decimals=2 + (0 < (error or 0) < 0.01))


def _details(quantity: Quantity, row: Row) -> list[str]:
    return ["" if row[quantity.keys[0]] is None else cell(row) for cell in quantity.details.values()]


def _rank(quantity: Quantity, row: Row) -> int:
    """Among its molecule's conformers."""
    return ("conformer" in quantity.keys and row["conformer"]) or 1


def _line(text: str) -> str:
    return re.sub(r"[\s\x00-\x1f]+", " ", text)
