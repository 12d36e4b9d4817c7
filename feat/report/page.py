"""`report.html`: one page with nothing to fetch. Every piece of text passes through `escape`."""

import base64
import hashlib
from collections.abc import Iterable, Mapping
from html import escape

from numpy.typing import ArrayLike

from feat import __version__
from feat.estimators.result import Result
from feat.report import figures, wording
from feat.report.plot import Figure
from feat.tables import html_table, tag

MAX_LEGS = 40  # that get figures; the tables list them all
MAX_TORSIONS = 60  # that get a histogram, for each state

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 1110px; margin: 0 auto;
  padding: 20px; overflow-wrap: anywhere }
h1 { font-size: 16px; font-weight: 500; color: #566170; margin: 0 0 10px }
h2 { font-size: 18px; margin: 26px 0 8px }
header { border-left: 6px solid var(--tone); background: #f6f8fa; padding: 14px 20px; border-radius: 4px }
header p, header ul { margin: 6px 0 }
.reliable { --tone: #13733a } .marginal { --tone: #9a5b00 } .unreliable { --tone: #b3261e }
.answer { font-size: 28px; font-weight: 600 }
.verdict { color: #fff; background: var(--tone); padding: 2px 12px; border-radius: 14px; font-size: 15px;
  vertical-align: middle; white-space: nowrap }
.note, footer { color: #566170 } footer { margin-top: 28px; font-size: 13px }
.table { overflow-x: auto; margin: 10px 0 }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { text-align: left; padding: 3px 26px 3px 0; border-bottom: 1px solid #e2e6eb }
.figures { display: flex; flex-wrap: wrap; gap: 12px; align-items: flex-start; margin: 12px 0 }
svg { max-width: 100%; height: auto }
figure { margin: 0 0 8px } figcaption { color: #566170 }
.library { white-space: normal; width: 100% } .library svg { max-width: 260px; max-height: 130px }
.library th { cursor: pointer; position: sticky; top: 0; background: #fff; white-space: nowrap }
.library td { min-width: 5em; padding: 6px 20px 6px 0 } .library td:first-child { width: 260px; font-size: 12px }
.library td:nth-child(2) { min-width: 7em } .library td.note:not(:empty) { min-width: 17em; font-size: 12px }
.library .value { white-space: nowrap; font-weight: 600 } .library .verdict { font-size: 13px }
th[aria-sort=ascending]::after { content: " ▲" } th[aria-sort=descending]::after { content: " ▼" }
"""


def render(
    result: Result,
    *,
    title: str,
    pictures: Mapping[str, str] | None = None,
    settings: Mapping[str, Mapping[str, str]] | None = None,
    training: Mapping[str, ArrayLike] | None = None,
    torsions: Mapping[str, Mapping[str, ArrayLike]] | None = None,
) -> str:
    """The page as HTML. `pictures` are SVG, by caption. `training` holds each leg's losses, and `torsions` each
    state's angles in degrees by label."""
    body = [tag("h1", title), picture_row(pictures or {}), _answer(result)]
    tables = [wording.settings_table(settings)] if settings else []
    if result.states and (len(result.states) > 2 or any(state.f is not None for state in result.states.values())):
        tables.append(wording.state_table(result))
    if tables:
        body += [tag("h2", "States"), *map(html_table, tables)]
    if result.legs:
        body.append(html_table(wording.leg_table(result)))
    for name, leg in zip(wording.leg_names(result), result.legs[:MAX_LEGS], strict=False):
        drawn = (
            figures.leg_figures(leg, result.states.get(leg.end, result).verdict)
            if leg.forward.works is not None
            else []
        )
        body += [tag("h2", name), figure_row(drawn), html_table(wording.direction_table(leg))]
    body.append(_left_out(len(result.legs) - MAX_LEGS, "legs"))
    if result.estimates:
        body += [tag("h2", "Estimators"), html_table(wording.estimate_table(result))]
    for state, matrix in result.metrics.get("overlap_matrix", {}).items():
        along = result.metrics.get("profiles", {}).get(state, {})
        profiles = [figures.torsion_profile(**profile, label=label) for label, profile in along.items()]
        body += [tag("h2", f"MBAR: {state}"), figure_row([figures.overlap_matrix(matrix, state), *profiles])]
    if histogram := result.metrics.get("magnetisation"):
        body.append(figure_row([figures.magnetisation(**histogram)]))
    if training:
        body += [
            tag("h2", "Training"),
            figure_row(figures.training_curve(loss, name) for name, loss in training.items()),
        ]
    for state, angles in (torsions or {}).items():
        if angles:
            histograms = (figures.torsion_histogram(angles[label], label) for label in list(angles)[:MAX_TORSIONS])
            body += [tag("h2", f"Torsions: {state}"), figure_row([*figures.ramachandran_figures(angles), *histograms])]
            body.append(_left_out(len(angles) - MAX_TORSIONS, "torsions"))
    body.append(tag("footer", f"feat {__version__}, method: {result.method}. Each ± is one standard error."))
    return document(title, body)


def document(title: str, body: Iterable[str], script: str = "") -> str:
    """A whole page around these pieces of HTML. The browser is told to run no script but this one."""
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    if script:
        policy += f"; script-src 'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
        body = [*body, f"<script>{script}</script>"]
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        f"{tag('title', title)}<style>{_STYLE}</style></head>\n<body>\n" + "\n".join(body) + "\n</body></html>\n"
    )


def _answer(result: Result) -> str:
    label, values = wording.quantity(result), wording.values(result)
    headline = f"{label} = {values[0]}" if values else f"{label}: no trustworthy estimate"
    return header(result, headline, [" = ".join(values[1:]), " ".join(wording.meaning(result))])


def header(result: Result, headline: str, texts: Iterable[str]) -> str:
    parts = [f'<div class="answer">{escape(headline)} {tag("span", result.verdict, "verdict")}</div>']
    parts += [tag("p", text) for text in texts if text]
    if result.reasons:
        parts.append(f"<ul>{''.join(tag('li', reason) for reason in result.reasons)}</ul>")
    parts += [tag("p", note, "note") for note in result.notes]
    return f'<header class="{escape(result.verdict)}">{"".join(parts)}</header>'


def picture_row(pictures: Mapping[str, str]) -> str:
    shown = (f"<figure>{svg}{tag('figcaption', caption)}</figure>" for caption, svg in pictures.items())
    return f'<div class="figures">{"".join(shown)}</div>'


def figure_row(drawn: Iterable[Figure | None]) -> str:
    return f'<div class="figures">{"".join(figure.svg for figure in drawn if figure)}</div>'


def _left_out(count: int, what: str) -> str:
    return tag("p", f"{count} more {what} are not drawn.", "note") if count > 0 else ""
