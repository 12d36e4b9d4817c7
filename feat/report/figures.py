"""The report's figures. Each is binned, so its size does not grow with the number of samples."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from feat.errors import InputError
from feat.estimators.estimate import Array, Verdict, worst
from feat.estimators.exponential import exponential_average
from feat.estimators.leg import Leg, analyze_leg
from feat.report.plot import BLUE, GREY, INK, ORANGE, Axis, Figure, Plot

_DEGREES = (-180, -90, 0, 90, 180)


def _works(leg: Leg) -> list[Array]:
    """W_F and, if there is a reverse direction, −W_R."""
    if leg.forward.works is None:
        raise InputError("This leg was read from a record, which holds no works. Analyze the works again to draw them.")
    return [leg.forward.works] + ([-leg.reverse.works] if leg.reverse and leg.reverse.works is not None else [])


def _core(values: Array) -> tuple[float, float]:
    """A range that shows the bulk of `values`, which a heavy tail would otherwise squeeze into one bin."""
    finite = values[np.isfinite(values)]
    lowest, low, middle, high, highest = np.quantile(finite, [0, 0.25, 0.5, 0.75, 1])
    reach = 5 * min(high - low, 4 * max(min(middle - low, high - middle), 0.01))
    return float(max(lowest, middle - reach)), float(min(highest, middle + reach))


def work_histograms(leg: Leg) -> Figure:
    """The densities of W_F and −W_R in kT. Under Crooks' relation they cross at Δf."""
    sets = _works(leg)
    x = Axis.around("work (kT)", [end for y in sets if np.isfinite(y).any() for end in _core(y)] or [0.0])
    edges = np.linspace(x.low, x.high, int(np.clip(2 * math.sqrt(min(map(len, sets))), 12, 60)) + 1)
    counts = [np.histogram(y, edges)[0] for y in sets]
    densities = [count / len(y) / (edges[1] - edges[0]) for count, y in zip(counts, sets, strict=True)]
    top = 1.08 * max(float(density.max()) for density in densities) or 1.0
    plot = Plot("Work distributions", x, Axis("density", 0, top))
    styles = (("forward", BLUE), ("−reverse", ORANGE))
    for y, count, density, (name, colour) in zip(sets, counts, densities, styles, strict=False):
        beyond = len(y) - int(count.sum())
        plot.histogram(
            edges, density, colour, name + (f" ({math.ceil(100 * beyond / len(y))}% off scale)" if beyond else "")
        )
    if leg.delta_f is not None:
        plot.line([leg.delta_f] * 2, [0, top], INK, "Δf", dashed=True)
    return plot.figure()


def crooks_plot(leg: Leg) -> Figure | None:
    """ln ρ_F(W)/ρ_R(−W) against W, which should be the line W − Δf. None where the directions barely meet."""
    sets = _works(leg)
    if len(sets) < 2 or not math.isfinite(leg.estimate.delta_f):
        return None
    low, high = max(float(y.min()) for y in sets), min(float(y.max()) for y in sets)
    shared = np.concatenate([y[(y >= low) & (y <= high)] for y in sets])
    if len(shared) < 12 or high - low < 1e-6:
        return None
    edges = np.linspace(*_core(shared), int(np.clip(math.sqrt(len(shared)) / 1.5, 3, 20)) + 1)
    forward, reverse = (np.histogram(y, edges)[0] for y in sets)
    filled = (forward >= 2) & (reverse >= 2)
    if filled.sum() < 2:
        return None
    # A bin's ratio belongs at ln mean(exp(y)) of its reverse works; its centre is off where the density is steep.
    inside = [sets[1][(sets[1] >= edges[k]) & (sets[1] <= edges[k + 1])] for k in np.flatnonzero(filled)]
    forward, reverse, x = forward[filled], reverse[filled], np.array([-exponential_average(-y).delta_f for y in inside])
    ratio, error = np.log(forward / len(sets[0]) / (reverse / len(sets[1]))), np.sqrt(1 / forward + 1 / reverse)
    ends = edges[[0, -1]]
    line = ends - leg.estimate.delta_f
    y = Axis.around("ln (forward / reverse density)", np.concatenate([ratio - error, ratio + error, line]))
    plot = Plot("Crooks plot", Axis.around("work (kT)", ends), y)
    plot.error_bars(x, ratio, error, BLUE, "measured")
    plot.line(ends, line, INK, "Crooks' relation: slope 1", dashed=True)
    return plot.figure()


def convergence(leg: Leg, verdict: Verdict = "reliable") -> Figure | None:
    """Δf with its error from the first half of the works, the first quarter and so on. None with no estimate.

    `verdict` is that of the whole result, which may doubt the leg for more than its works show.
    """
    forward, *negated = _works(leg)
    if (verdict := worst([verdict, leg.verdict])) == "unreliable" or leg.delta_f is None:
        return None
    parts = [leg]
    for halvings in range(1, min(8, (min(map(len, [forward, *negated])) // 5).bit_length())):
        reverse = -negated[0][: len(negated[0]) >> halvings] if negated else None
        parts.append(analyze_leg(forward[: len(forward) >> halvings], reverse, escorted=True))
    parts = [part for part in parts if part.delta_f is not None]
    verdicts = [worst([part.verdict, verdict]) for part in parts]  # a part of the works is no better than the whole
    counts = np.array([part.forward.count + (part.reverse.count if part.reverse else 0) for part in parts], dtype=float)
    values, errors = np.array([(part.delta_f, part.error) for part in parts]).T
    x = Axis.around("works used", counts, log=True)
    plot = Plot("Convergence", x, Axis.around("Δf (kT)", [values - errors, values + errors]))
    plot.line([x.low, x.high], [leg.delta_f] * 2, INK, dashed=True)
    for shown, colour in (("reliable", BLUE), ("marginal", GREY)):
        if (own := np.array(verdicts) == shown).any():
            plot.error_bars(counts[own], values[own], errors[own], colour, f"{shown}, ± 1 error")
    return plot.figure()


def training_curve(losses: ArrayLike, name: str = "") -> Figure | None:
    """The loss against the training step, averaged over 150 stretches. None if no loss is finite."""
    loss = np.asarray(losses, dtype=np.float64)
    steps = np.flatnonzero(np.isfinite(loss))
    if not len(steps):
        return None
    x, y = np.array([(s.mean() + 1, loss[s].mean()) for s in np.array_split(steps, min(len(steps), 150))]).T
    axis = Axis.around("loss", y, log=bool(0 < 10 * y.min() < y.max()))
    plot = Plot(f"Training: {name}" if name else "Training", Axis("step", 0, len(loss)), axis)
    plot.line(x, y, BLUE)
    return plot.figure()


def _wrapped(degrees: ArrayLike) -> Array:
    return (np.asarray(degrees, dtype=np.float64) + 180) % 360 - 180


def torsion_histogram(degrees: ArrayLike, label: str) -> Figure:
    """One torsion's distribution, in bins of 6°."""
    counts, edges = np.histogram(_wrapped(degrees), 60, (-180, 180))
    shares = 100 * counts / max(counts.sum(), 1)
    y = Axis("% of frames", 0, 1.08 * shares.max() or 1.0)
    plot = Plot(label, Axis("degrees", -180, 180, ticks=_DEGREES), y, 268, 190)
    plot.histogram(edges, shares, BLUE)
    return plot.figure()


def ramachandran(phi: ArrayLike, psi: ArrayLike, residue: str = "") -> Figure:
    """The joint distribution of φ and ψ in degrees; each shade lighter is 1 kT higher."""
    counts, edges, _ = np.histogram2d(_wrapped(phi), _wrapped(psi), 45, [(-180, 180)] * 2)
    x, y = (Axis(f"{name} (degrees)", -180, 180, ticks=_DEGREES) for name in "φψ")
    plot = Plot(f"Ramachandran: {residue}" if residue else "Ramachandran", x, y, 268, 282)
    across, up = np.nonzero(counts)
    levels = np.minimum(np.log(counts.max() / counts[across, up]).astype(int), 7)
    for level in np.unique(levels):
        plot.cells(
            edges[across[levels == level]],
            edges[up[levels == level]],
            8,
            0.72**level,
            "" if level else "each shade is 1 kT",
        )
    return plot.figure()


def overlap_matrix(matrix: ArrayLike, name: str = "") -> Figure:
    """MBAR's overlap matrix: the chance that a frame of one replica is taken for another's."""
    shades = np.ceil(8 * np.sqrt(np.where(np.asarray(matrix) < 0.005, 0, matrix)))
    replicas = Axis("replica", -0.5, len(shades) - 0.5)
    plot = Plot(f"Overlap: {name}" if name else "Overlap", replicas, replicas, 300, 300)
    for shade in np.unique(shades[shades > 0]):
        across, up = np.argwhere(shades == shade).astype(np.float64).T
        plot.cells(across - 0.5, up - 0.5, 1, shade / 8, "darker is more" if shade == shades.max() else "")
    return plot.figure()


def torsion_profile(degrees: ArrayLike, f: ArrayLike, error: ArrayLike, label: str) -> Figure | None:
    """The free energy along a torsion, in the bins where it is known. None if there are none."""
    x, y, spread = (np.asarray(values, dtype=np.float64) for values in (degrees, f, error))
    if not (known := np.isfinite(y)).any():
        return None
    plot = Plot(f"Profile: {label}", Axis("degrees", -180, 180, ticks=_DEGREES), Axis.around("f (kT)", y[known]))
    plot.error_bars(x[known], y[known], spread[known], BLUE)
    return plot.figure()


def magnetisation(values: ArrayLike, density: ArrayLike, error: ArrayLike) -> Figure:
    """With its mirror image, which a field without an umbrella must match."""
    m, p, spread = (np.asarray(each, dtype=np.float64) for each in (values, density, error))
    plot = Plot("Magnetisation, without umbrellas", Axis.around("mean φ", m), Axis("density", 0, 1.1 * max(p + spread)))
    plot.line(-m, p, GREY, "mirrored", dashed=True)
    plot.error_bars(m, p, spread, BLUE, "measured")
    return plot.figure()


def leg_figures(leg: Leg, verdict: Verdict = "reliable") -> list[Figure]:
    """Every figure that a leg's works allow."""
    return [figure for figure in (work_histograms(leg), crooks_plot(leg), convergence(leg, verdict)) if figure]


def ramachandran_figures(torsions: Mapping[str, ArrayLike]) -> list[Figure]:
    """A Ramachandran plot for each residue that has both `phi:RESIDUE` and `psi:RESIDUE`."""
    residues = [label[4:] for label in torsions if label.startswith("phi:") and f"psi:{label[4:]}" in torsions]
    return [ramachandran(torsions[f"phi:{residue}"], torsions[f"psi:{residue}"], residue) for residue in residues]
