"""Δf from a surrogate to the potential that it stands in for, by Zwanzig's average over the surrogate's frames."""

from typing import NamedTuple

import numpy as np

from feat.estimators import verdict as policy
from feat.estimators.estimate import Array, Estimate
from feat.estimators.leg import analyze_leg

# How far below the usual gap a hole begins, in kT and in median deviations: far beyond any tail of real structures.
_HOLE, _DEVIATIONS = 25.0, 20.0


class Reweighting(NamedTuple):
    estimate: Estimate
    reasons: list[policy.Reason]
    note: str
    settled: bool  # whether more frames would leave the verdict as it is
    weights: Array  # of the frames in the potential's own ensemble; they sum to one


def bounded(gaps: Array) -> tuple[Array, int]:
    """The gaps, with those in a hole of the potential, or where it failed, so high as to have no weight; and how many
    those are."""
    usual = np.median(finite := gaps[np.isfinite(gaps)] if np.isfinite(gaps).any() else np.zeros(1))
    depth = max(_HOLE, _DEVIATIONS * np.median(np.abs(finite - usual)))
    holes = ~(gaps > usual - depth)
    return np.where(holes, usual + depth, gaps.clip(max=usual + depth)), int(holes.sum())


def spread_of(gaps: Array) -> float:
    """Their standard deviation, if it were not for outliers."""
    return float(np.subtract(*np.quantile(gaps, [0.84, 0.16]))) / 2


def reweighting(gaps: Array, weights: Array, chains: np.ndarray | None = None) -> Reweighting:
    """`gaps` are the potential less the surrogate in kT, on frames that have these `weights` under the surrogate."""
    gaps, holes = bounded(gaps)
    works = gaps - np.log(weights / weights.mean())
    leg, shares = analyze_leg(works, forward_chains=chains, escorted=True), np.exp(works.min() - works)
    effective = shares.sum() ** 2 / (shares**2).sum() / leg.forward.inefficiency
    spread = spread_of(gaps)
    hopeless, too_few = policy.misfit_reasons(spread), policy.surrogate_reasons(effective, len(gaps))
    reasons = (hopeless or too_few) + policy.hole_reasons(holes, len(gaps))
    note = f"The potential differs from its surrogate by ±{spread:.1f} kT."
    note += f" It had a hole or no value at {holes:,} of {len(gaps):,} frames, which got no weight." * bool(holes)
    estimate = Estimate(leg.estimate.delta_f, leg.estimate.error, policy.judge(reasons))
    return Reweighting(estimate, reasons, note, bool(hopeless) or not too_few, shares / shares.sum())
