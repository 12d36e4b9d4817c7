"""The tables and figures of docs/samplers.md, from the results file of samplers.py.

python workflows/benchmarks/samplers_report.py RESULTS.jsonl [--figures docs]
"""

import argparse
import json
import statistics
from collections import defaultdict
from pathlib import Path

import numpy as np
from commands import header, row

import feat
from feat.report.plot import BLUE, GREY, INK, ORANGE, Axis, Plot
from feat_experiments.targets import TARGETS

COLOURS = {"ais": INK, "cmcd": BLUE, "nets": ORANGE, "adjoint": "#009e73", "asbs": "#cc79a7"}


def span(runs: list[dict], key: str, form: str) -> str:
    values = [run[key] for run in runs if run.get(key) is not None]
    return " to ".join(dict.fromkeys(format(pick(values), form) for pick in (min, max))) if values else "-"


def answer(run: dict) -> str:
    if run["verdict"] == "unreliable":
        return "unreliable"
    return f"{run['off']:+z.3f} ± {run['error']:.3f}" + (" (marginal)" if run["verdict"] == "marginal" else "")


def tables(cells: dict[tuple[str, str], list[dict]]) -> None:
    header("target", "method", "ln Z − truth, by seed", "ESS", "steps", "million calls", "seconds")
    for (target, method), runs in cells.items():
        own = method == "plain"  # it shares no search
        calls = statistics.mean(run["energy_calls"] - (not own) * run.get("search_calls", 0) for run in runs)
        seconds = statistics.mean(run["seconds"] + own * run["search_seconds"] for run in runs)
        cut = " †" * (not own and any("max_minutes" in note for run in runs for note in run["notes"]))
        figures = span(runs, "ess", ".3f"), span(runs, "steps", ",d"), f"{calls / 1e6:.2g}", f"{seconds:.0f}{cut}"
        row(target, method, ", ".join(map(answer, runs)), *figures)
    header("target", "reference", "its own ESS", "length", "million calls", "seconds", "modes", "energy W2", "floor")
    for (target, method), runs in cells.items():
        if method in ("ais", "mdns"):
            calls, seconds = (statistics.mean(run[key] for run in runs) for key in ("search_calls", "search_seconds"))
            search = span(runs, "reference_ess", ".2f"), span(runs, "length", ".1f"), f"{calls / 1e6:.1f}"
            checks = span(runs, "modes", "d"), span(runs, "w2", ".2f"), span(runs, "w2_floor", ".2f")
            row(target, runs[0].get("reference", "-"), *search, f"{seconds:.0f}", *checks)


def costs(runs: list[dict]) -> Plot:
    runs = [run for run in runs if run["method"] in COLOURS and run["verdict"] != "unreliable"]
    x, y = (np.array([run[key] for run in runs]) for key in ("length", "seconds"))
    y = y * np.maximum(np.array([run["error"] for run in runs]) / 0.01, 1) ** 2
    axes = Axis.around("thermodynamic length", x, log=True), Axis.around("CPU seconds", y, log=True)
    plot = Plot("Time to an error of 0.01, after the search", *axes, width=400, height=300)
    for method, colour in COLOURS.items():
        own = np.array([run["method"] == method for run in runs])
        plot.error_bars(x[own], y[own], 0 * y[own], colour, method)
    return plot


def calibration(runs: list[dict]) -> Plot:
    """Only where ln Z is known exactly."""
    runs = [run for run in runs if run["verdict"] == "reliable" and run["target"][:2] not in ("dw", "lj", "al")]
    scores, edges = np.array([run["off"] / run["error"] for run in runs]), np.arange(-4.25, 4.5, 0.5)
    print(f"\n{len(runs)} reliable runs: {np.sum(abs(scores) < 2)} within 2 errors, the worst {abs(scores).max():.1f}")
    heights, x = np.histogram(scores.clip(-4, 4), edges, density=True)[0], np.linspace(-4, 4, 81)
    plot = Plot("Honest errors", Axis("(ln Z − truth) / error", -4.25, 4.25), Axis("density", 0, 1.1 * max(heights)))
    plot.histogram(edges, heights, BLUE, f"{len(runs)} runs")
    plot.line(x, np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi), GREY, "normal", dashed=True)
    return plot


def modes() -> Plot:
    mixture = TARGETS["gmm40"]().energy
    plot = Plot("GMM-40 from its energy alone", Axis("x", -48, 48), Axis("y", -48, 48), width=320, height=330)
    plot.cells(*(feat.sample(mixture, 2).resampled(1200).numpy() - 0.4).T, 0.8, 0.6, "samples")
    plot.error_bars(*mixture.means.numpy().T, np.zeros(40), ORANGE, "true means")
    return plot


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--figures", type=Path, help="a folder to draw them into")
    options = parser.parse_args()
    runs, cells = [json.loads(line) for line in options.results.read_text().splitlines()], defaultdict(list)
    for run in sorted(runs, key=lambda run: (run["target"], run["method"] != "ais", run["method"], run["seed"])):
        cells[run["target"], run["method"]].append(run)
    tables(cells)
    if options.figures:
        for name, plot in {"costs": costs(runs), "errors": calibration(runs), "gmm40": modes()}.items():
            plot.figure().save(options.figures / f"samplers-{name}.svg")


if __name__ == "__main__":
    main()
