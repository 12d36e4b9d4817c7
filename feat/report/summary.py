"""A result as plain text for a terminal."""

import textwrap

from feat.estimators.result import Result
from feat.report import wording
from feat.tables import aligned


def summary(result: Result, *, estimators: bool = False) -> str:
    """The answer, what it means, the verdict and its reasons, then the tables; with `estimators`, the cross-checks."""
    label = wording.quantity(result)
    values = wording.values(result)
    lines = [f"{' ' * len(label) if k else label} = {value}" for k, value in enumerate(values)]
    lines = (lines or [f"{label}: no trustworthy estimate"]) + wording.meaning(result)
    lines.append(f"Verdict: {result.verdict}")
    lines += [wrapped(reason, "  - ") for reason in result.reasons]
    lines += [wrapped(note, "Note: ") for note in result.notes]
    tables = [wording.state_table(result)] if len(result.states) > 2 else []
    if result.legs:
        tables.append(wording.leg_table(result))
    if estimators and result.delta_f is not None and len(result.estimates) > 1:
        tables.append(wording.estimate_table(result))
    return "\n\n".join(["\n".join(lines), *map(aligned, tables)])


def wrapped(text: str, lead: str) -> str:
    indent = " " * len(lead)
    return textwrap.fill(
        text, 110, initial_indent=lead, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
