"""The verdict policy: every threshold, and what each failure tells the user to do next.

The thresholds are set by the coverage that `workflows/benchmarks/calibration.py` measures; see docs/verdicts.md.
"""

import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from feat.estimators.estimate import Array, Estimate, Verdict, worst

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reason:
    """One ground for doubt: the best verdict that it allows, and its cause and remedy in plain words."""

    verdict: Verdict
    text: str


@dataclass(frozen=True)
class Threshold:
    """A figure is `reliable` from `trust` upward, `marginal` from `floor`, and `unreliable` below that."""

    floor: float
    trust: float

    def grade(self, figure: float) -> Verdict:
        figure *= 1 + 1e-9
        return "reliable" if figure >= self.trust else "marginal" if figure >= self.floor else "unreliable"


OVERLAPPING_WORKS = Threshold(3, 10)  # BAR's information S, over the inefficiency
EFFECTIVE_WORKS = Threshold(100, 300)  # Jarzynski's effective sample size, over the inefficiency
INDEPENDENT_WORKS = Threshold(0, 50)  # in each direction: in fewer, correlation is missed or underestimated
FIT_P_VALUE = Threshold(1e-6, 1e-3)  # Crooks' relation
SCATTER_P_VALUE = Threshold(0, 1e-2)  # repeats against their own errors
EFFECTIVE_CHAINS = Threshold(5, 15)  # that share the weight of an average
SAMPLES_PER_CHAIN = Threshold(3, 10)  # one over the share of a torsion's variance that lies between chains
CROSSINGS = Threshold(1, 8)  # of a solvent's ladder by its replicas, from end to end
WINDOW_OVERLAP = Threshold(0.02, 0.1)  # of its poorest neighbours
SETTLED_CONFORMERS = Threshold(1 / 4, 1 / 1.5)  # one over the errors by which unsettled conformers may shift Δf
CENSUS_DEPTH = Threshold(1, 2)  # kT above the lowest conformer, up to which any other would have been seen
SOUND_FRAMES = Threshold(0.9, 0.99)  # the share at which an expensive potential has a sound value
MISFIT = 4.5  # kT between a potential and its surrogate, from which over 10⁸ frames are worth one
METHOD_AGREEMENT = Threshold(1 / 5, 1 / 3)  # one over the errors by which two methods differ
THIN_OVERLAP = 0.05  # below which chains that have not converged leave no estimate
AGREEMENT = 4.0  # errors by which a cross-check may differ from BAR
CLOSURE = 3.0  # errors by which a cycle may miss zero
LOST_WORK = 30.0  # kT above Δf, from which a path counts as having blown up
NOTABLE_INEFFICIENCY = 2.0
EFFECTIVE_POPULATIONS = Threshold(10, 25)  # of a sampler that resamples
MISSED_MASS = Threshold(1 / 6, 1 / 2)  # one over the errors by which a sampler's missed share of the target moves ln Z
MISSED_SHARE = 0.02, 0.08  # below the first it is never `unreliable`, and from the second always
BEYOND = 0.5  # kT past the lowest forward work, from which a reverse path counts as one that no forward path resembles
DIVERGED = 1.0  # kT that training has added to the mean work, from which it counts as having diverged
UNSEEN = 0.001  # the share of a target that an error allows for even when no reverse path shows any to be missed
PROFILE_ERROR = 0.4  # kT, from which a bin of a profile is left out
WEIGHT_ON_DATA = Threshold(0.5, 0.9)  # the share of a target that lies where its model has seen data
CHAIN_SPREAD = Threshold(1 / 0.5, 1 / 0.1)  # one over the share of a coordinate's variance that lies between chains
DENSITY_ERROR = 0.5  # of a log density, from which a few paths carry all the weight
TUNING_DIVERGENCE = Threshold(1 / 2.0, 1 / 0.5)  # one over the divergence from a fine-tuned model's target, in nats
MODEL_ACCURACY = Threshold(1 / 1.0, 1 / 0.2)  # one over the root-mean-square error of a model's log density
VISITED_SHARE = Threshold(0.98, 0.998)  # of a function's weight, in the basins that its samples visit
DENSITY_GAP = 0.05  # between two log densities that should be equal

_SIGN_ADVICE = (
    "Reverse works must be the work done on the system going B → A. pmx stores the negative of that: "
    "use --format pmx, or negate them."
)


def judge(reasons: Iterable[Reason]) -> Verdict:
    """The verdict that some reasons leave: the lowest that any of them allows."""
    return worst(reason.verdict for reason in reasons)


def warned(reasons: list[Reason]) -> tuple[Reason, ...]:
    """The reasons, once they are logged: for results that a script may use without reading their verdict."""
    for reason in reasons:
        log.warning(reason.text)
    return tuple(reasons)


def aside(reason: Reason) -> Reason:
    """A doubt about a state that the headline number does not involve: it lowers that number to `marginal` at most."""
    return Reason("marginal", reason.text) if reason.verdict == "unreliable" else reason


def _more(count: float, have: float, want: float) -> str:
    """How many works to add, so that a figure proportional to their count reaches `want` with some room."""
    return f"{float(f'{max(count * (1.2 * want / have - 1), 1):.2g}'):,.0f}"


def overlap_reasons(
    overlapping: float, meet: bool, counts: tuple[int, int], bracket: tuple[float, float]
) -> list[Reason]:
    """Judge BAR by the effective number of works in the overlap, and by whether the two sets `meet` at all."""
    verdict = OVERLAPPING_WORKS.grade(overlapping) if meet else "unreliable"
    if verdict == "reliable":
        return []
    if overlapping > 0.01 and (meet or overlapping < OVERLAPPING_WORKS.floor):
        forward, reverse = (_more(count, overlapping, OVERLAPPING_WORKS.trust) for count in counts)
        text = (
            f"Too few independent works lie where the two directions overlap: in effect {overlapping:.2g}, and "
            f"{OVERLAPPING_WORKS.trust:g} are needed. Add roughly {forward} forward and {reverse} reverse works, "
            "switch more slowly, or add intermediate states."
        )
    else:
        text = (
            "The forward and reverse works do not overlap. Switch more slowly or add intermediate states: "
            f"more works alone would take at least {10 * sum(counts):,}, and perhaps far more."
        )
    if verdict == "unreliable" and bracket[0] < bracket[1]:
        text += f" The two Jarzynski estimates bracket Δf only roughly, from {bracket[0]:.2f} to {bracket[1]:.2f} kT."
    return [Reason(verdict, text)]


def one_sided_reasons(effective: float, count: int, ceiling: float) -> list[Reason]:
    """Judge Jarzynski's average by its effective sample size; `ceiling` is the average itself, biased high."""
    verdict = EFFECTIVE_WORKS.grade(effective)
    if verdict == "reliable":
        return []
    text = (
        f"The exponential average rests on in effect {effective:.3g} independent works of {count:,}, and "
        f"{EFFECTIVE_WORKS.trust:g} are needed. Add reverse works, which is far cheaper, or at least "
        f"{_more(count, effective, EFFECTIVE_WORKS.trust)} more forward ones."
    )
    return [Reason(verdict, text + (f" Δf is likely below {ceiling:.2f} kT." if verdict == "unreliable" else ""))]


def lost_path_reasons(lost: int) -> list[Reason]:
    """Without reverse works: if forward paths blow up, reverse ones may too, and Jarzynski's equality then fails."""
    text = (
        f"Forward works more than {LOST_WORK:g} kT above the estimate: {lost:,}. If reverse paths would be lost too, "
        "the forward average is off by their share, which it cannot show. Add at least "
        f"{INDEPENDENT_WORKS.trust:g} reverse works."
    )
    return [Reason("marginal", text)] if lost else []


def no_weight_reason(direction: str, count: int) -> Reason:
    return Reason(
        "unreliable",
        f"All {count:,} {direction} works are infinite, so no path reached the other state. "
        "Switch more slowly or add intermediate states.",
    )


def correlation_reasons(direction: str, count: int, inefficiency: float) -> list[Reason]:
    """A series must be long enough to show its correlation and, if it has any, to measure it."""
    independent = count / inefficiency
    if (verdict := INDEPENDENT_WORKS.grade(independent)) == "reliable":
        return []
    more = _more(count, independent, INDEPENDENT_WORKS.trust)
    if inefficiency == 1:
        text = f"Too few {direction} works ({count}) to check that they are independent. Add roughly {more} more."
    else:
        text = (
            f"The {direction} works are correlated: {count:,} are worth about {independent:.0f} independent ones, too "
            f"few to be sure of the error. Add at least {more} more from longer equilibrium runs. "
            "Keep works in the order of their starting frames, not sorted by size."
        )
    return [Reason(verdict, text)]


def dropped_reason(count: int) -> Reason:
    return Reason(
        "marginal",
        f"Works that are NaN were left out on request: {count:,}. That biases the estimate if those switches failed "
        "because their work was high. Rerun them, or compare with --nan inf.",
    )


def missing_end_reason(label: str) -> Reason:
    return Reason(
        "marginal",
        f"The files list the end state {label}, but its window is not among them, so this is only part of the "
        "transformation. Add that window's file.",
    )


def sampling_reasons(disagreement: float, torsion: str, overlap: float | None = None) -> list[Reason]:
    """Judge independent chains by the largest share of any torsion's variance that lies between them.

    With a thin `overlap`, the estimate rests on a tail of the samples, which one lingering chain can make up.
    """
    if (verdict := SAMPLES_PER_CHAIN.grade(1 / max(disagreement, 1e-9))) == "reliable":
        return []
    text = (
        f"Sampling has not converged: independent chains stay in different conformers ({min(disagreement, 1):.0%} of "
        f"the variance of {torsion} lies between chains, and {1 / SAMPLES_PER_CHAIN.trust:.0%} is the limit). "
        "Raise max_minutes, or confine the state to a region."
    )
    return [Reason("unreliable" if overlap is not None and overlap < THIN_OVERLAP else verdict, text)]


def ladder_reasons(samples_per_chain: float) -> list[Reason]:
    """Judge MBAR's slowest replica. Chains that stay as they began there share a bias that their spread cannot show."""
    if (verdict := SAMPLES_PER_CHAIN.grade(samples_per_chain)) == "reliable":
        return []
    text = (
        f"Sampling has not converged: at one λ, a chain is worth only {samples_per_chain:.1f} independent samples, "
        f"and {SAMPLES_PER_CHAIN.trust:g} are needed. Raise max_minutes, or use method=transport."
    )
    return [Reason(verdict, text)]


def solvent_ladder_reasons(crossings: int, overlap: float) -> list[Reason]:
    reasons = []
    if (verdict := CROSSINGS.grade(crossings)) != "reliable":
        text = (
            f"Sampling has not converged: replicas went between the decoupled and the dissolved molecule {crossings} "
            f"times, and {CROSSINGS.trust:g} are needed. Raise max_minutes."
        )
        reasons.append(Reason(verdict, text))
    if (verdict := WINDOW_OVERLAP.grade(overlap)) != "reliable":
        text = f"Two neighbouring windows in the solvent hardly overlap ({overlap:.2f}). The molecule may be too large."
        reasons.append(Reason(verdict, text))
    return reasons


def unsettled_conformer_reasons(shift: float, error: float, torsion: str) -> list[Reason]:
    if (verdict := SETTLED_CONFORMERS.grade(error / max(shift, 1e-9))) == "reliable":
        return []
    text = (
        f"Sampling has not converged: {torsion} has not reached equilibrium in the solvent, which may shift Δf by "
        f"{shift:.1f} kT. Raise max_minutes, or give each conformer a state with a region."
    )
    return [Reason(verdict, text)]


def lowest_conformer_reasons(chains: float, depth: float) -> list[Reason]:
    """`chains` in effect share its frames, and any conformer within `depth` kT of it would have been seen."""
    if (verdict := worst([EFFECTIVE_CHAINS.grade(chains), CENSUS_DEPTH.grade(depth)])) == "reliable":
        return []
    text = "Even the lowest conformer was seen too seldom. Raise max_minutes; a floppy molecule may have too many."
    return [Reason(verdict, text)]


def rare_conformer_reasons(chains: float) -> list[Reason]:
    text = "Few chains have seen this conformer, so its error is only rough. A smaller error sees it more often."
    return [Reason("marginal", text)] * (chains < EFFECTIVE_CHAINS.floor)


def shallow_census_reason(kcal: float) -> Reason:
    text = f"Conformers more than {max(kcal, 0):.1f} kcal/mol above the lowest may be missing. Raise max_minutes."
    return Reason("marginal", text)


def surrogate_reasons(effective: float, count: int) -> list[Reason]:
    if (verdict := EFFECTIVE_WORKS.grade(effective)) == "reliable":
        return []
    text = (
        f"The step from the fitted force field to the potential rests on in effect {effective:.3g} of {count:,} "
        f"frames, and {EFFECTIVE_WORKS.trust:g} are needed. Raise max_minutes."
    )
    return [Reason(verdict, text)]


def slow_surrogate_reasons(independent: float) -> list[Reason]:
    text = (
        "The step from the fitted force field to the potential differs between conformers, and rests on about "
        f"{independent:.2g} independent frames. Raise max_minutes."
    )
    return [Reason("marginal", text)] * (independent < INDEPENDENT_WORKS.trust)


def misfit_reasons(spread: float) -> list[Reason]:
    text = (
        f"No fitted force field comes near this potential: the two differ by ±{spread:.1f} kT, which no number of "
        "calls can bridge. Confine the molecule to a region, or take a smaller model of it."
    )
    return [Reason("unreliable", text)] * (spread > MISFIT)


def hole_reasons(holes: int, count: int) -> list[Reason]:
    if (verdict := SOUND_FRAMES.grade(1 - holes / count)) == "reliable":
        return []
    text = f"The potential has a hole or no value at {holes / count:.1%} of ordinary structures. Try another potential."
    return [Reason(verdict, text)]


def small_box_reason(edge: float) -> Reason:
    text = f"The dissolved molecule stretches out until it nears its own image. Give a `box` of {edge + 0.4:.1f} nm."
    return Reason("marginal", text)


def short_search_reason() -> Reason:
    return Reason(
        "marginal",
        "Sampling has not converged: max_minutes cut short the search for conformers, so the chains may all have "
        "missed one. Give at least three times as long.",
    )


def weight_reasons(effective: float, count: int, populations: bool) -> list[Reason]:
    """Judge a sampler by the effective number of its weighted samples, or of its resampled populations.

    A population's weight is already an average, so few are enough; but the less even they are, the more are needed.
    """
    threshold, unevenness = EFFECTIVE_WORKS, max(0.6 * count / max(effective, 1e-9), 1) ** 2
    if populations and unevenness * EFFECTIVE_POPULATIONS.floor < threshold.floor:
        threshold = Threshold(*(round(unevenness * limit) for limit in vars(EFFECTIVE_POPULATIONS).values()))
    if (verdict := threshold.grade(effective)) == "reliable":
        return []
    text = (
        f"The weights rest on too few paths: {count:,} {'populations' if populations else 'samples'} are worth "
        f"{effective:.3g}, and {threshold.trust:g} are needed. Raise max_minutes, the steps of a path or the training "
        "steps, or try another method."
    )
    return [Reason(verdict, text)]


def missed_mass_reasons(source: str, beyond: int, count: int, error: float) -> list[Reason]:
    """Judge a sampler by the reverse paths whose work lies `beyond` every forward one. A few do so by chance."""
    surely = max(math.sqrt(beyond) - 1, 0) ** 2 / count  # two standard deviations below the count
    verdict = MISSED_MASS.grade(max(error, UNSEEN) / max(surely, 1e-12)) if surely < MISSED_SHARE[1] else "unreliable"
    if verdict == "reliable":
        return []
    text = (
        f"The sampler misses part of the target: {beyond / count:.1%} of {source} lie where none of its paths went, "
        "so ln Z is too low. That is a dropped mode or a heavy tail. Give points in it as starts=, or try method=ais."
    )
    return [Reason(verdict if surely > MISSED_SHARE[0] else "marginal", text)]


def unsettled_reason(searches: int) -> Reason:
    return Reason(
        "marginal",
        f"Each of {searches} independent searches found a part of the target that the earlier ones had missed, so more "
        "may remain. Give points in every mode as starts=.",
    )


def short_survey_reason() -> Reason:
    return Reason(
        "marginal",
        "max_minutes cut short the search for modes, so one may be missing. Give at least three times as long.",
    )


def diverged_reason() -> Reason:
    return Reason(
        "marginal",
        "Training diverged, so its network was dropped and the untrained one drew the paths. Check the energy's "
        "gradient for singular points, or use method=ais.",
    )


def no_time_reason() -> Reason:
    text = "Sampling has not converged: max_minutes ran out before any path was complete. Give far more time."
    return Reason("unreliable", text)


def fits(p_value: float) -> bool:
    return FIT_P_VALUE.grade(p_value) == "reliable"


def sign_is_likely_wrong(overlapping: float, p_value: float, overlapping_as_given: float) -> bool:
    """Whether works that failed as given are sound once the reverse ones are negated, from the negated fit.

    Sets that barely overlap pass any test of fit, so a thin overlap counts only if negating has widened it.
    """
    enough = min(max(overlapping_as_given, OVERLAPPING_WORKS.floor), OVERLAPPING_WORKS.trust)
    return overlapping >= enough and p_value > 10 * FIT_P_VALUE.trust


def sign_reason() -> Reason:
    text = "The sign of the reverse works is likely wrong: negated, they overlap the forward ones and fit. "
    return Reason("unreliable", text + _SIGN_ADVICE)


def fit_reasons(p_value: float, mean_sum: float, escorted: bool) -> list[Reason]:
    """Judge the test of Crooks' relation; `mean_sum` is mean(W_F) + mean(W_R), which the second law keeps positive."""
    if fits(p_value):
        return []
    text = f"The two directions do not fit Crooks' relation (p {'< 1e-12' if p_value < 1e-12 else f'= {p_value:.1g}'})"
    if mean_sum < 0:
        text += f", and their mean works sum to {mean_sum:.2f} kT, against the second law"
    text += ". More works will not help. The starting samples may not be in equilibrium: sample the end states longer"
    if not escorted:
        text += (
            ". Check too that the directions are not swapped, the sign of the reverse works, the unit and temperature, "
            "and that both used one protocol"
        )
    return [Reason(FIT_P_VALUE.grade(p_value), text + ".")]


def scatter_reasons(p_value: float, ratio: float, count: int) -> list[Reason]:
    """Judge repeats whose standard deviation is `ratio` times their own typical error."""
    if (verdict := SCATTER_P_VALUE.grade(p_value)) == "reliable":
        return []
    text = (
        f"The {count} repeats scatter more than their own errors allow"
        + (f" ({ratio:.1f} times as much)" if math.isfinite(ratio) else "")
        + ", so some slow motion is not sampled within one repeat. The error covers the scatter. "
        f"Equilibrate longer, and add about {max(10 - count, count)} more repeats."
    )
    return [Reason(verdict, text)]


def agreement_reasons(methods: tuple[str, str], first: Estimate, second: Estimate) -> list[Reason]:
    """Judge one state's Δf from two independent methods."""
    gap = first - second
    if gap.verdict == "unreliable":
        return []
    errors = abs(gap.delta_f) / max(gap.error, 1e-9)
    if (verdict := METHOD_AGREEMENT.grade(1 / max(errors, 1e-9))) == "reliable":
        return []
    text = (
        f"{methods[0].capitalize()} and {methods[1]} differ by {abs(gap.delta_f):.2f} kT, or {errors:.1f} errors. "
        "One of them has likely missed a conformer. Run more seeds, or confine the state to a region."
    )
    return [Reason(verdict, text)]


def closure_reasons(total: Estimate) -> list[Reason]:
    """Judge the sum around a thermodynamic cycle, which must be zero."""
    if total.verdict == "unreliable" or abs(total.delta_f) <= CLOSURE * total.error + 1e-9:
        return []
    text = (
        f"The cycle misses zero by more than {CLOSURE:g} errors, so one of its legs is off by more than its own "
        "error. Check each leg's direction, then repeat each from fresh equilibrium runs."
    )
    return [Reason("marginal", text)]


def cross_check(estimate: Estimate, headline: Estimate) -> Estimate:
    """Judge a weaker estimator beside BAR. One that agrees is at least `marginal`; one that does not, `unreliable`."""
    allowed = AGREEMENT * math.hypot(estimate.error, headline.error) + 1e-9
    if not (math.isfinite(allowed) and abs(estimate.delta_f - headline.delta_f) <= allowed):
        return estimate.at_best("unreliable")
    verdict: Verdict = "reliable" if estimate.verdict == "reliable" else "marginal"
    return Estimate(estimate.delta_f, estimate.error, verdict).at_best(headline.verdict)


def ancestry_reasons(effective: float, distinct: int, count: int) -> list[Reason]:
    if (verdict := EFFECTIVE_WORKS.grade(effective)) == "reliable":
        return []
    needed = f"in effect {effective:.3g}, and {EFFECTIVE_WORKS.trust:g} are needed"
    if effective > count / 2:
        return [Reason(verdict, f"Too few particles to judge the weights by: {needed}. Raise n.")]
    text = (
        f"The particles collapsed to a few ancestors: {distinct:,} distinct of {count:,}, {needed}. Raise n or steps, "
        "or ask for a target nearer to the model."
    )
    return [Reason(verdict, text)]


def support_reasons(outside: float) -> list[Reason]:
    if (verdict := WEIGHT_ON_DATA.grade(1 - outside)) == "reliable":
        return []
    text = (
        f"{outside:.0%} of the weight lies beyond all of the model's data. Either the target cannot be normalised, or "
        "it lies where the model can only guess. Weaken the reward, or train on samples that cover the target."
    )
    return [Reason(verdict, text)]


def unweighted_reason() -> Reason:
    return Reason("unreliable", "Without weights these are not samples of the target. Use method='rnc' for those.")


def density_reasons(errors: Array, outside: NDArray[np.bool_]) -> list[Reason]:
    reasons = []
    if (noisy := errors > DENSITY_ERROR).mean() > 0.1:
        text = (
            f"The log densities of {noisy.sum():,} of {len(errors):,} points have errors above {DENSITY_ERROR:g}, and "
            "are likely too low. Raise steps, then paths."
        )
        reasons.append(Reason("marginal", text))
    if outside.any():
        text = (
            f"{outside.sum():,} of {len(errors):,} points lie beyond all of the model's data, where it can only guess."
        )
        reasons.append(Reason("marginal", text))
    return reasons


def chain_reasons(between: float) -> list[Reason]:
    if (verdict := CHAIN_SPREAD.grade(1 / max(between, 1e-9))) == "reliable":
        return []
    text = (
        f"The chains have not mixed: {min(between, 1):.0%} of a coordinate's variance lies between them, so the modes' "
        "weights still show where they began. Raise sweeps or rungs."
    )
    return [Reason(verdict, text)]


def tuning_reasons(divergence: float) -> list[Reason]:
    if (verdict := TUNING_DIVERGENCE.grade(1 / max(divergence, 1e-9))) == "reliable":
        return []
    text = (
        f"Fine-tuning has not reached its target: the paths are {divergence:.2f} nats from it. Raise steps, weaken the "
        "reward, or steer the first model instead."
    )
    return [Reason(verdict, text)]


def gap_reasons(gaps: Array) -> list[Reason]:
    if (share := float((gaps > DENSITY_GAP).mean())) <= 0.05:
        return []
    text = f"The models' densities could not be made equal at {share:.0%} of the samples. They may be equal nowhere."
    return [Reason("unreliable" if share > 0.5 else "marginal", text)]


def short_training_reasons(shortened: bool) -> list[Reason]:
    text = "max_minutes cut the training short, so the model may be poor and its seed will not repeat. Give it longer."
    return [Reason("marginal", text)] if shortened else []


def guess_reasons(outside: float) -> list[Reason]:
    text = f"{outside:.0%} of the samples lie beyond all of the models' data, where their densities are guesses."
    return [] if WEIGHT_ON_DATA.grade(1 - outside) == "reliable" else [Reason("marginal", text)]


def missed_basin_reasons(weight: float, place: list[float]) -> list[Reason]:
    """Judge a function's samples by the `weight` of the basins that they lack, over that of those they visit."""
    if (verdict := VISITED_SHARE.grade(1 / (1 + weight))) == "reliable":
        return []
    where = ", ".join(f"{value:z.3g}" for value in place[:6]) + ", …" * (len(place) > 6)
    text = (
        f"The samples miss a part of the state: the energy has a basin near ({where}), and such basins hold about "
        f"{weight / (1 + weight):.1%} of the weight or more. Give samples of every basin in their true shares, or use "
        "feat.sample, which needs none. If that basin is no part of the state, make the energy high there."
    )
    return [Reason(verdict, text)]


def search_note(rays: int, reach: float) -> str:
    return (
        f"The search for other basins followed {rays:,} rays to {reach:.3g} standard deviations from the samples. "
        "A basin beyond that, or a narrow one between the rays, would be missed."
    )


def model_error_reasons(error: float) -> list[Reason]:
    """Judge a model's log densities by their root-mean-square error against its samples' true density."""
    if math.isnan(error):
        text = "This model's own error was never measured, so the errors leave it out. Train it again to measure it."
        return [Reason("marginal", text)]
    if (verdict := MODEL_ACCURACY.grade(1 / max(error, 1e-9))) == "reliable":
        return []
    text = (
        f"The model's log densities are about {error:.2g} from those of its samples' source, and more where samples "
        "are sparse. Train on more samples, for more steps, or with energy=."
    )
    return [Reason(verdict, text)]
