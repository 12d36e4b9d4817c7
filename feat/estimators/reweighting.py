"""Δf from a surrogate to the potential that it stands in for, by Zwanzig's average over the surrogate's frames."""

from typing import NamedTuple

import numpy as np

from feat.estimators import verdict as policy
from feat.estimators.estimate import Array, Estimate
from feat.estimators.exponential import exponential_average
from feat.estimators.leg import analyze_leg

# How far below the usual gap a hole begins, in kT and in median deviations: far beyond any tail of real structures.
_HOLE, _DEVIATIONS = 25.0, 20.0


class Reweighting(NamedTuple):
    estimate: Estimate
    reasons: list[policy.Reason]
    lasting: list[policy.Reason]  # those that more frames cannot mend
    note: str
    weights: Array  # of the called frames in the potential's own ensemble; they sum to one

    def meets(self, target: float) -> bool:
        """Whether more frames would be of no use for this error."""
        hopeless = policy.judge(self.lasting) == "unreliable"
        return hopeless or (self.reasons == self.lasting and self.estimate.error <= target)


def bounded(gaps: Array) -> tuple[Array, int]:
    """The gaps, with those in a hole of the potential, or where it failed, so high as to have no weight; and how many
    those are."""
    usual = np.median(finite := gaps[np.isfinite(gaps)] if np.isfinite(gaps).any() else np.zeros(1))
    depth = max(_HOLE, _DEVIATIONS * np.median(np.abs(finite - usual)))
    holes = ~(gaps > usual - depth)
    return np.where(holes, usual + depth, gaps.clip(max=usual + depth)), int(holes.sum())


def spread_of(gaps: Array, weights: Array) -> float:
    """Their standard deviation, if it were not for outliers."""
    return float(np.subtract(*np.quantile(gaps, [0.84, 0.16], method="inverted_cdf", weights=weights))) / 2


def reweighting(gaps: Array, offered: Array, chances: Array, chains: np.ndarray | None = None) -> Reweighting:
    """Frames with the weights `offered` under the surrogate were called by these `chances`, which are zero for the
    others. `gaps` are the potential less the surrogate at those that were, in kT.

    If frames come from `chains`, each label is for an equal run of them, which counts as one frame in the verdict.
    Slower correlation widens the error, and must leave enough frames to be measured.
    """
    (gaps, holes), called = bounded(gaps), chances > 0
    weights, works = offered[called] / chances[called] / offered.mean(dtype=np.float64), np.full(len(offered), np.inf)
    with np.errstate(divide="ignore"):
        works[called] = gaps - np.log(weights)
    runs = works.reshape(len(works) if chains is None else len(chains), -1)
    leg = analyze_leg(np.log(runs.shape[1]) - np.logaddexp.reduce(-runs, 1), forward_chains=chains, escorted=True)
    shares, spread, effective = exponential_average(works[called]).weights, spread_of(gaps, weights), leg.forward.ess
    hopeless, too_few = policy.misfit_reasons(spread), policy.surrogate_reasons(effective, len(gaps))
    too_few = too_few or policy.slow_surrogate_reasons(effective / leg.forward.inefficiency)
    lasting = hopeless + policy.hole_reasons(holes, len(gaps))
    reasons = lasting + too_few * (not hopeless)
    note = f"The potential differs from its surrogate by ±{spread:.1f} kT."
    note += f" It had a hole or no value at {holes:,} of {len(gaps):,} frames, which got no weight." * bool(holes)
    estimate = Estimate(leg.estimate.delta_f, leg.estimate.error, policy.judge(reasons))
    return Reweighting(estimate, reasons, lasting, note, shares / shares.sum())
