"""Equilibrium λ windows, by MBAR or BAR. Each pair of neighbours is judged as a leg of instantaneous switches."""

import math
from collections.abc import Sequence
from itertools import pairwise, takewhile

import numpy as np

from feat.estimators import verdict as policy
from feat.estimators.correlation import statistical_inefficiency
from feat.estimators.estimate import Array, Estimate, worst
from feat.estimators.leg import Leg, analyze_leg
from feat.estimators.mbar import ENTRIES, shares_of, solve_mbar
from feat.estimators.result import Result, StateResult
from feat.estimators.verdict import Reason


def analyze_windows(
    names: Sequence[str],
    energies: Sequence[Array],
    *,
    kT_kj_mol: float | None = None,
    doubts: Sequence[Reason] = (),
    clocks: Sequence[np.ndarray] | None = None,
) -> Result:
    """Δf from the first window to each other, in kT, from every frame.

    `energies[k]` has shape (frames of window k in time order, windows), and holds u_l(x) − u_k(x) in kT. The error is
    MBAR's, widened for correlation in time. If some energies are not known (NaN), the neighbours' BAR estimates are
    added up instead. Windows beyond an `unreliable` pair of neighbours get no estimate.

    If replicas moved between the windows, `clocks` has each frame's step, and correlation between windows counts too.
    """
    complete = not any(np.isnan(u).any() for u in energies)
    legs = [
        analyze_leg(_known(energies[k][:, k + 1]), _known(energies[k + 1][:, k]), start=start, end=end)
        for k, (start, end) in enumerate(pairwise(names))
    ]
    joined = list(takewhile(lambda leg: leg.verdict != "unreliable", legs))
    reached = [u[:, : len(joined) + 1] for u in energies[: len(joined) + 1]]
    values, errors = _mbar(reached, joined, clocks) if complete else _summed_bar(reached, joined)
    states = {names[0]: StateResult(0.0, 0.0, "reliable")}
    for k, name in enumerate(names[1:], 1):
        verdict = worst(leg.verdict for leg in legs[:k])
        estimate = Estimate(math.nan, math.inf, verdict)
        if k <= len(joined):
            estimate = Estimate(float(values[k]), float(errors[k]), verdict)
        reasons = [f"{leg.start} → {leg.end}: {text}" for leg in legs[:k] for text in leg.reasons]
        states[name] = StateResult(*estimate.shown, verdict, reasons)

    last = states[names[-1]]
    headline = last.estimate.at_best(policy.judge(doubts))
    summed = sum((leg.estimate for leg in legs[1:]), legs[0].estimate)
    # Neighbouring pairs share frames, so their errors in quadrature are too small.
    pairs = Estimate(summed.delta_f, max(summed.error, headline.error), headline.verdict)
    return Result(
        "mbar" if complete else "bar",
        *headline.shown,
        headline.verdict,
        reasons=last.reasons + [doubt.text for doubt in doubts],
        notes=[f"{leg.start} → {leg.end}: {note}" for leg in legs for note in leg.notes],
        kT_kj_mol=kT_kj_mol,
        states=states,
        estimates={"mbar": headline, "crooks": pairs} if complete else {"crooks": headline},
        legs=legs,
    )


def _inflation(legs: Sequence[Leg]) -> float:
    """The legs' larger statistical inefficiency, averaged by their shares of the variance."""
    larger = [max(d.inefficiency for d in (leg.forward, leg.reverse) if d) for leg in legs]
    shares = [leg.estimate.error**2 / g + 1e-300 for leg, g in zip(legs, larger, strict=True)]
    return float(np.average(larger, weights=shares))


def _mbar(energies: Sequence[Array], legs: Sequence[Leg], clocks: Sequence[np.ndarray] | None) -> tuple[Array, Array]:
    """Each window's f less the first's, and its error."""
    if not legs:
        return np.zeros(1), np.zeros(1)
    start = np.cumsum([0.0, *(leg.estimate.delta_f for leg in legs)])
    chunks = [chunk[:, None] for u in energies for chunk in np.array_split(u, 1 + u.size // ENTRIES)]
    found = solve_mbar(lambda: chunks, counts := np.array([len(u) for u in energies]), start, tolerance=1e-6)
    inflations = np.array([1.0, *(_inflation(legs[:k]) for k in range(1, len(legs) + 1))])
    if clocks:
        pull = found.pull(counts)
        influence = np.concatenate([shares_of(chunk[:, 0], found.f + np.log(counts))[0] @ pull for chunk in chunks])
        centred = np.concatenate([own - own.mean() for own in np.split(influence, counts.cumsum()[:-1])])
        in_time = np.bincount(np.concatenate(clocks[: len(counts)]), centred).astype(np.float64)
        variance = float(in_time @ in_time) * statistical_inefficiency(in_time)
        inflations = inflations.clip(min=variance / (found.variances[-1] + 1e-300))
    return found.f, np.sqrt(found.variances * inflations)


def _known(works: Array) -> Array:
    return works[~np.isnan(works)]


def _summed_bar(energies: Sequence[Array], legs: Sequence[Leg]) -> tuple[Array, Array]:
    """The same from the neighbours alone. Two pairs share the frames between them, so their errors are correlated."""

    def influence(works: Array, delta_f: float, counts: tuple[int, int]) -> Array:
        """Each frame's centred Fermi weight, of the pair's BAR equation."""
        with np.errstate(invalid="ignore"):  # where a frame lacks this energy
            fermi = np.exp(-np.logaddexp(0, works - delta_f + math.log(counts[0] / counts[1])))
        return np.nan_to_num(fermi - np.nanmean(fermi))

    pulls = []  # on each pair's Δf, of the frames at its start and at its end
    for k, leg in enumerate(legs):
        counts, delta_f = (leg.forward.count, leg.reverse.count if leg.reverse else 0), leg.estimate.delta_f
        ahead = -influence(energies[k][:, k + 1], delta_f, counts)
        behind = influence(energies[k + 1][:, k], -delta_f, counts[::-1])
        scale = leg.estimate.error / math.sqrt(ahead @ ahead + behind @ behind + 1e-300)
        pulls.append((scale * ahead, scale * behind))
    shared = [0.0, *(2 * float(before[1] @ after[0]) for before, after in pairwise(pulls))][: len(legs)]
    variances = np.array([leg.estimate.error**2 for leg in legs]) + np.maximum(shared, 0)
    return np.cumsum([0.0, *(leg.estimate.delta_f for leg in legs)]), np.sqrt(np.cumsum([0.0, *variances]))
