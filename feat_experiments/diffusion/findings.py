"""The findings of a diffusion job: as a record, as text and as a page, with their figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from feat.estimators.estimate import Verdict, worst
from feat.estimators.result import Result, unique
from feat.report import page, summary
from feat.report.plot import BLUE, GREY, INK, ORANGE, Axis, Figure, Plot

_COLOURS = (BLUE, ORANGE, "#009e73", "#cc79a7", GREY)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3f}" if abs(value) >= 0.01 else f"{value:.4f}"
    return "" if value is None else str(value)


@dataclass
class Findings:
    """`tables` holds, by title, rows by name, each with its figures by name. They are the result's `metrics`."""

    task: str
    tables: dict[str, dict[str, dict[str, Any]]] = field(default_factory=dict)
    figures: dict[str, Figure] = field(default_factory=dict)
    verdict: Verdict = "reliable"
    reasons: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)

    def add(self, table: str, row: str, **figures: Any) -> None:
        self.tables.setdefault(table, {})[row] = figures

    def doubt(self, verdict: Verdict, reasons: Sequence[str]) -> None:
        self.verdict, self.reasons = worst([self.verdict, verdict]), unique([*self.reasons, *reasons])

    def result(self) -> Result:
        metrics = {"task": self.task} | self.tables
        return Result("diffusion", None, None, self.verdict, self.reasons, metrics=metrics, seconds=self.seconds)

    def to_dict(self) -> dict[str, Any]:
        return self.result().to_dict()

    def _grids(self) -> list[list[list[str]]]:
        grids = []
        for title, rows in self.tables.items():
            columns = unique([name for figures in rows.values() for name in figures])
            body = [[row, *(_cell(figures.get(name)) for name in columns)] for row, figures in rows.items()]
            grids.append([[name.replace("_", " ") for name in (title, *columns)], *body])
        return grids

    def summary(self) -> str:
        head = [
            f"Diffusion: {self.task}",
            f"Verdict: {self.verdict}",
            *(summary.wrapped(r, "  - ") for r in self.reasons),
        ]
        return "\n\n".join(["\n".join(head), *map(summary.aligned, self._grids())])

    def page(self) -> str:
        title, reasons = f"Diffusion: {self.task}", "".join(f"<li>{escape(reason)}</li>" for reason in self.reasons)
        head = f'<header class="{self.verdict}">{page.tag("span", self.verdict, "verdict")}<ul>{reasons}</ul></header>'
        body = [
            page.tag("h1", title),
            head,
            *map(page.html_table, self._grids()),
            page.figure_row(self.figures.values()),
        ]
        return page.document(title, body)


def error_against_cost(curves: Mapping[str, Sequence[tuple[float, float]]]) -> Figure:
    """For each estimator, its (cost, error) at several efforts."""
    costs, errors = np.concatenate(list(curves.values())).T
    axes = Axis.around("network passes per point", costs, log=True), Axis.around("RMS error of ln p", errors, log=True)
    plot = Plot("Log density: error against cost", *axes, 440, 300)
    for (name, curve), colour in zip(curves.items(), _COLOURS, strict=False):
        cost, error = np.array(curve).T
        plot.line(cost, error, colour, name)
    return plot.figure()


def against_truth(title: str, pairs: Mapping[str, tuple[ArrayLike, ArrayLike]]) -> Figure:
    """For each method, the true weights and those that it found."""
    top = 1.08 * float(max(np.asarray(values).max() for pair in pairs.values() for values in pair))
    plot = Plot(title, Axis("true weight", 0, top), Axis("weight found", 0, top), 440, 300)
    plot.line([0, top], [0, top], GREY, dashed=True)
    for (name, pair), colour in zip(pairs.items(), _COLOURS, strict=False):
        true, found = (np.asarray(values, dtype=np.float64) for values in pair)
        plot.error_bars(true, found, 0 * found, colour, name)
    return plot.figure()


def histograms(title: str, label: str, reference: ArrayLike, others: Mapping[str, ArrayLike]) -> Figure:
    """Several samples of one quantity, over the range of the reference and a little beyond."""
    low, high = np.quantile(np.asarray(reference), [0.001, 0.999])
    edges = np.linspace(low - 0.15 * (high - low), high + 0.15 * (high - low), 51)
    shares = [100 * np.histogram(v, edges)[0] / v.size for v in map(np.asarray, (reference, *others.values()))]
    plot = Plot(title, Axis(label, edges[0], edges[-1]), Axis("% of samples", 0, 1.08 * np.max(shares)), 440, 300)
    plot.histogram(edges, shares[0], GREY, "reference")
    for name, share, colour in zip(others, shares[1:], _COLOURS, strict=False):
        plot.line((edges[1:] + edges[:-1]) / 2, share, colour, name)
    return plot.figure()


def scatter(title: str, clouds: Mapping[str, ArrayLike]) -> Figure:
    """The first and last coordinates of a few hundred points from each cloud."""
    points = [np.asarray(cloud, dtype=np.float64)[:300] for cloud in clouds.values()]
    every = np.concatenate(points)
    plot = Plot(
        title, Axis.around("first coordinate", every[:, 0]), Axis.around("last coordinate", every[:, -1]), 440, 300
    )
    for name, cloud, colour in zip(clouds, points, (BLUE, ORANGE, INK), strict=False):
        plot.error_bars(cloud[:, 0], cloud[:, -1], 0 * cloud[:, 0], colour, name)
    return plot.figure()
