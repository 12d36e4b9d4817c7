"""One set of paths between two states: every estimator that applies, the diagnostics and the verdict."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from feat.errors import InputError
from feat.estimators import verdict as policy
from feat.estimators.bar import Bar, solve_bar
from feat.estimators.bootstrap import bootstrap_error
from feat.estimators.consistency import RESOLUTION, crooks_p_value, undershoot_p_value
from feat.estimators.copies import copies
from feat.estimators.correlation import Labels, inefficiency
from feat.estimators.estimate import Array, Estimate, Verdict, finite
from feat.estimators.exponential import Exponential, exponential_average
from feat.estimators.gaussian import cumulant, gaussian_intersection
from feat.estimators.verdict import Reason

_HUGE = 1e30  # kT. Works beyond it count as infinite, so that no sum of powers overflows.
_GAUSSIAN_SPAN = 1e4  # kT. Works that span more are not Gaussian on any useful scale.


@dataclass(frozen=True)
class Direction:
    """The works of one direction, in kT, and their diagnostics."""

    count: int
    infinite: int
    """How many works are +inf. They have zero weight and are part of `count`."""
    mean: float | None
    """None when a work is infinite."""
    ess: float
    """The effective sample size of the weights exp(−W)."""
    inefficiency: float
    """How many of these works are worth one independent work."""
    dissipation: float | None = None
    """The mean work less the free-energy change in this direction."""
    works: Array | None = field(default=None, repr=False, compare=False)
    """The works themselves, for figures. They are not part of the stored record."""

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "works"}


@dataclass(frozen=True)
class Leg:
    """The analysis of paths from `start` to `end`. Δf = f(end) − f(start), and everything is in kT."""

    start: str
    end: str
    estimates: dict[str, Estimate]
    """The headline estimator first: `crooks`, or Jarzynski's average where there are only forward works."""
    reasons: list[str]
    forward: Direction
    reverse: Direction | None = None
    overlap: float | None = None
    crooks_p_value: float | None = None
    bootstrap_error: float | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def estimate(self) -> Estimate:
        """The headline estimator's raw value and error, whatever the verdict; NaN ± inf if no path has weight."""
        return self.estimates.get("crooks") or next(iter(self.estimates.values()))

    @property
    def delta_f(self) -> float | None:
        return self.estimate.shown[0]

    @property
    def error(self) -> float | None:
        return self.estimate.shown[1]

    @property
    def verdict(self) -> Verdict:
        return self.estimate.verdict

    @property
    def bounds(self) -> tuple[float | None, float | None]:
        """The second law's −mean(W_R) ≤ Δf ≤ mean(W_F); None where a side is missing or infinite."""
        return None if self.reverse is None or self.reverse.mean is None else -self.reverse.mean, self.forward.mean

    def doubted(self, reason: Reason) -> "Leg":
        """This leg with one more reason, from outside its works."""
        estimates = {name: estimate.at_best(reason.verdict) for name, estimate in self.estimates.items()}
        return replace(self, estimates=estimates, reasons=[*self.reasons, reason.text])

    def to_dict(self) -> dict[str, Any]:
        return {
            "from": self.start,
            "to": self.end,
            "delta_f": self.delta_f,
            "error": self.error,
            "verdict": self.verdict,
            "reasons": self.reasons,
            "notes": self.notes,
            "estimates": {name: estimate.to_dict() for name, estimate in self.estimates.items()},
            "overlap": self.overlap,
            "bounds": list(self.bounds),
            "crooks_p_value": self.crooks_p_value,
            "bootstrap_error": self.bootstrap_error,
            "forward": self.forward.to_dict(),
            "reverse": self.reverse and self.reverse.to_dict(),
        }

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> "Leg":
        return cls(
            start=record["from"],
            end=record["to"],
            estimates={name: Estimate.from_dict(estimate) for name, estimate in record["estimates"].items()},
            forward=Direction(**record["forward"]),
            reverse=record["reverse"] and Direction(**record["reverse"]),
            **{key: record[key] for key in ("reasons", "notes", "overlap", "crooks_p_value", "bootstrap_error")},
        )


@dataclass(frozen=True)
class _Paths:
    """One direction's checked input."""

    name: str
    works: Array
    chains: Labels | None
    average: Exponential
    copied: int = 0

    def describe(self, inefficiency: float) -> Direction:
        infinite = int(np.count_nonzero(self.works == math.inf))
        mean = finite(float(self.works.mean()))
        return Direction(len(self.works), infinite, mean, self.average.ess, inefficiency, works=self.works)


def analyze_leg(
    forward: ArrayLike,
    reverse: ArrayLike | None = None,
    *,
    start: str = "A",
    end: str = "B",
    escorted: bool = False,
    forward_chains: ArrayLike | None = None,
    reverse_chains: ArrayLike | None = None,
    bootstrap: int = 0,
    seed: int = 0,
) -> Leg:
    """Estimate Δf = f(end) − f(start) from works in kT, each direction in the order of its starting frames.

    `forward` is the work done on the system going start → end, and `reverse` that done going end → start. +inf is a
    path of zero weight. `*_chains` give each work the integer label of the independent chain that it started from;
    the error then covers the spread between chains too. `escorted` works come from paths with a learned or fixed
    drift: they name their Jarzynski estimates so, and skip the checks for Gaussian works, a mistaken sign and
    works that were pasted in twice.
    With `bootstrap` draws, the error is the larger of the formula's and a block bootstrap's.
    """
    paths = [_checked("forward", forward, forward_chains, escorted)]
    if reverse is not None:
        paths.append(_checked("reverse", reverse, reverse_chains, escorted))
    prefix = "escorted_" if escorted else ""
    if empty := [policy.no_weight_reason(p.name, len(p.works)) for p in paths if not p.average.ess]:
        estimates = {
            "crooks" if paths[1:] else f"{prefix}jarzynski_forward": Estimate(math.nan, math.inf, "unreliable")
        }
        directions = [p.describe(1.0) for p in paths]
        leg = Leg(start, end, estimates, [r.text for r in empty], directions[0], directions[1] if paths[1:] else None)
    else:
        leg = _two_sided(paths[0], paths[1], escorted) if paths[1:] else _one_sided(paths[0], escorted)
        if bootstrap:
            leg = _bootstrapped(leg, paths, bootstrap, seed)
    notes = [f"{p.copied:,} {p.name} works are copies of others, and were left out." for p in paths if p.copied]
    return _annotated(replace(leg, start=start, end=end, notes=notes + leg.notes), escorted)


def _checked(name: str, works: ArrayLike, chains: ArrayLike | None, escorted: bool) -> _Paths:
    try:
        values = np.asarray(works, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {name} works must be plain numbers in kT: {error}") from error
    if values.ndim != 1 or not len(values):
        raise InputError(f"The {name} works must be a one-dimensional array that is not empty, not {values.shape}.")
    if len(bad := np.flatnonzero(~(values > -_HUGE))):
        raise InputError(
            f"The {name} work at index {bad[0]} is {values[bad[0]]} ({len(bad)} such of {len(values):,}). Find out why "
            "that path failed: leaving it out biases the estimate. If it blew up, give it +inf, a weight of zero."
        )
    if values.max() > _HUGE:
        values = np.where(values > _HUGE, math.inf, values)
    labels = None
    if chains is not None:
        if np.shape(chains) != values.shape:
            raise InputError(f"{name}_chains needs one label for each of {len(values)} works, not {np.shape(chains)}.")
        labels = np.asarray(chains)
    if copied := 0 if escorted else int((again := copies(values)).sum()):
        values, labels = values[~again], None if labels is None else labels[~again]
    labels = None if labels is None else np.unique(labels, return_inverse=True)[1]
    return _Paths(name, values, labels, exponential_average(values), copied)


def _widened(error: float, inflation: float, paths: list[_Paths]) -> float:
    """Allow for correlation, and for a kind of path so rare that none was drawn.

    With 95% confidence its share is below 3/n, and it moves Δf by as much, so no error is less than half of that.
    """
    if all(p.works.max() - p.works.min() <= RESOLUTION for p in paths):  # an exact map has no rare paths
        return error * math.sqrt(inflation)
    return max(error * math.sqrt(inflation), 1.5 / min(len(p.works) for p in paths))


def _jarzynski(paths: _Paths, inflation: float) -> Estimate:
    average = paths.average
    verdict = policy.EFFECTIVE_WORKS.grade(average.ess / inflation)
    estimate = Estimate(average.delta_f, _widened(average.error, inflation, [paths]), verdict)
    return estimate if paths.name == "forward" else -estimate


def _gaussian_checks(paths: list[_Paths], inflations: list[float]) -> dict[str, Estimate]:
    """The estimators for Gaussian works, where they can be formed. Their assumption keeps them `marginal` at best."""
    usable = [len(p.works) > 1 and p.works.max() - p.works.min() < _GAUSSIAN_SPAN for p in paths]
    found = {}
    for p, inflation, use in zip(paths, inflations, usable, strict=True):
        if use:
            found[f"cumulant_{p.name}"] = (cumulant(p.works) if p.name == "forward" else -cumulant(p.works), inflation)
    if usable == [True, True]:
        found["gaussian_intersection"] = (gaussian_intersection(paths[0].works, paths[1].works), max(inflations))
    return {name: Estimate(e.delta_f, e.error * math.sqrt(g), "marginal") for name, (e, g) in found.items()}


def _one_sided(paths: _Paths, escorted: bool) -> Leg:
    inflation, count = inefficiency(paths.average.weights, paths.chains), len(paths.works)
    reasons = policy.one_sided_reasons(paths.average.ess / inflation, count, paths.average.delta_f)
    if not reasons:
        reasons = policy.lost_path_reasons(int(np.sum(paths.works > paths.average.delta_f + policy.LOST_WORK)))
    headline = _jarzynski(paths, inflation).at_best(policy.judge(reasons))
    estimates = {"escorted_jarzynski_forward" if escorted else "jarzynski_forward": headline}
    if not escorted:
        estimates |= {n: policy.cross_check(e, headline) for n, e in _gaussian_checks([paths], [inflation]).items()}
    note = "With forward works alone, a rare kind of path that was never drawn cannot be detected."
    return Leg("", "", estimates, [r.text for r in reasons], paths.describe(inflation), notes=[note])


@dataclass(frozen=True)
class _Fit:
    """BAR on two directions, with what the policy needs to judge it."""

    bar: Bar
    inefficiencies: list[float]
    inflation: float
    meet: bool
    p_value: float

    @property
    def overlapping(self) -> float:
        return self.bar.information / self.inflation


def _fit(forward: _Paths, reverse: _Paths) -> _Fit:
    bar = solve_bar(forward.works, reverse.works)
    chains = forward.chains, reverse.chains
    inefficiencies = [inefficiency(bar.forward.scaled, chains[0]), inefficiency(bar.reverse.scaled, chains[1])]
    shares = [side.relative_variance + 1e-300 for side in (bar.forward, bar.reverse)]
    inflation = float(np.average(inefficiencies, weights=shares))
    slack = 3 * bar.error * math.sqrt(inflation)
    p_value = min(
        crooks_p_value(forward.works, reverse.works, bar, chains, inflation),
        undershoot_p_value(-reverse.average.delta_f - forward.average.delta_f),
        undershoot_p_value(bar.delta_f - slack - forward.average.delta_f),
        undershoot_p_value(-bar.delta_f - slack - reverse.average.delta_f),
    )
    meet = forward.works.min() + reverse.works.min() <= RESOLUTION
    return _Fit(bar, inefficiencies, inflation, bool(meet), p_value)


def _two_sided(forward: _Paths, reverse: _Paths, escorted: bool) -> Leg:
    paths, fit = [forward, reverse], _fit(forward, reverse)
    counts, bracket = (len(forward.works), len(reverse.works)), (-reverse.average.delta_f, forward.average.delta_f)
    reasons = policy.fit_reasons(fit.p_value, float(forward.works.mean() + reverse.works.mean()), escorted)
    if policy.judge(reasons) != "unreliable":  # or else the overlap means nothing
        reasons += policy.overlap_reasons(fit.overlapping, fit.meet, counts, bracket)
    if not escorted and (policy.judge(reasons) == "unreliable" or not policy.fits(fit.p_value)):
        reasons = _sign_reasons(forward, reverse, fit) + reasons
    hopeless = policy.judge(reasons) == "unreliable"
    for p, g in zip(paths, fit.inefficiencies, strict=True):
        if not hopeless or g >= policy.NOTABLE_INEFFICIENCY:
            reasons += policy.correlation_reasons(p.name, len(p.works), g)

    headline = Estimate(fit.bar.delta_f, _widened(fit.bar.error, fit.inflation, paths), policy.judge(reasons))
    prefix = "escorted_" if escorted else ""
    checks = {f"{prefix}jarzynski_{p.name}": _jarzynski(p, g) for p, g in zip(paths, fit.inefficiencies, strict=True)}
    if not escorted:
        checks |= _gaussian_checks(paths, fit.inefficiencies)
    estimates = {"crooks": headline} | {name: policy.cross_check(check, headline) for name, check in checks.items()}
    directions = forward.describe(fit.inefficiencies[0]), reverse.describe(fit.inefficiencies[1])
    return Leg("", "", estimates, [r.text for r in reasons], *directions, fit.bar.overlap, fit.p_value)


def _sign_reasons(forward: _Paths, reverse: _Paths, given: _Fit) -> list[Reason]:
    """Try the other sign convention on works that failed as given."""
    negated = np.where(reverse.works == math.inf, math.inf, -reverse.works)
    fit = _fit(forward, replace(reverse, works=negated, average=exponential_average(negated)))
    likely = fit.meet and policy.sign_is_likely_wrong(fit.overlapping, fit.p_value, given.overlapping * given.meet)
    return [policy.sign_reason()] if likely else []


def _bootstrapped(leg: Leg, paths: list[_Paths], draws: int, seed: int) -> Leg:
    if draws < 20:
        raise InputError(f"A bootstrap needs at least 20 draws, not {draws}; 200 is usual.")
    directions = [
        (p.works, d.inefficiency, p.chains) for p, d in zip(paths, (leg.forward, leg.reverse), strict=False) if d
    ]
    error = finite(bootstrap_error(directions, draws, seed))
    headline = replace(leg.estimate, error=max(leg.estimate.error, error or 0.0))
    return replace(leg, estimates=leg.estimates | {next(iter(leg.estimates)): headline}, bootstrap_error=error)


def _annotated(leg: Leg, escorted: bool) -> Leg:
    """Add each direction's dissipation, and the notes on what the error already allows for."""
    notes = list(leg.notes)
    directions: dict[str, Any] = {}
    for name, sign, direction in (("forward", 1, leg.forward), ("reverse", -1, leg.reverse)):
        if direction is None:
            continue
        if direction.mean is not None and leg.delta_f is not None:
            directions[name] = replace(direction, dissipation=direction.mean - sign * leg.delta_f)
        if direction.infinite and not escorted:  # a transport into a region is expected to miss it now and then
            notes.append(f"Infinite {name} works, counted with zero weight: {direction.infinite} of {direction.count}.")
        if direction.inefficiency >= policy.NOTABLE_INEFFICIENCY:
            notes.append(
                f"The {name} works are correlated: about {direction.inefficiency:.0f} are worth one independent work. "
                "The error allows for that."
            )
    return replace(leg, notes=notes, **directions)
