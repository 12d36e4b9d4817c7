"""The result record: what `result.json` holds, and how legs make one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from feat.constants import KJ_PER_KCAL
from feat.errors import InputError
from feat.estimators import verdict as policy
from feat.estimators.estimate import VERDICTS, Estimate, Verdict, finite
from feat.estimators.leg import Leg
from feat.estimators.verdict import Reason
from feat.tables import Table, Tabular

FORMAT = 1


@dataclass(frozen=True)
class StateResult:
    """One state's free energy in kT: `delta_f` relative to the first state, and `f` where the method yields it."""

    delta_f: float | None
    error: float | None
    verdict: Verdict
    reasons: list[str] = field(default_factory=list)
    f: float | None = None
    f_error: float | None = None

    @property
    def estimate(self) -> Estimate:
        return Estimate.from_shown(self.delta_f, self.error, self.verdict)


@dataclass(frozen=True, repr=False)
class Result(Tabular):
    """`delta_f` = f(last state) − f(first state) and its standard `error`, in kT; both None when `unreliable`.

    Results of independent calculations add and subtract, with errors in quadrature and the lowest verdict.
    """

    method: str
    delta_f: float | None
    error: float | None
    verdict: Verdict
    reasons: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Things worth saying that do not affect the verdict."""
    kT_kj_mol: float | None = None
    comparison: str | None = None
    """"stability" if one state can be called lower; else why not: "temperatures", "composition", "isomers"."""
    target_error: float | None = None
    target_reached: bool | None = None
    states: dict[str, StateResult] = field(default_factory=dict)
    estimates: dict[str, Estimate] = field(default_factory=dict)
    legs: list[Leg] = field(default_factory=list)
    metrics: dict[str, Any] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)

    @property
    def estimate(self) -> Estimate:
        return Estimate.from_shown(self.delta_f, self.error, self.verdict)

    @property
    def overlap(self) -> float | None:
        """The lowest overlap of any leg, from 0 to 1."""
        return min((leg.overlap for leg in self.legs if leg.overlap is not None), default=None)

    @property
    def kcal_per_kt(self) -> float | None:
        """None where a value in kcal/mol would mean nothing."""
        known = self.kT_kj_mol is not None and self.comparison in (None, "stability")
        return (self.kT_kj_mol or 0.0) / KJ_PER_KCAL if known else None

    def table(self) -> Table:
        """A row for each state after the first, the last being the answer."""
        *middle, last = list(self.states)[1:] or list(self.states) or [""]
        table, scales = Table(), {"kT": 1.0, "kcal_mol": self.kcal_per_kt}
        rows: dict[str, StateResult | Result] = {name: self.states[name] for name in middle}
        for name, own in (rows | {last: self}).items():
            row: dict[str, Any] = {"from": next(iter(self.states)) if len(self.states) > 1 else "", "to": name}
            for unit, scale in scales.items():
                for key, value in (("delta_f", own.delta_f), ("error", own.error)):
                    row[f"{key}_{unit}"] = None if value is None or scale is None else value * scale
            table.append(row | {"verdict": own.verdict, "reasons": own.reasons})
        return table

    def to_dict(self) -> dict[str, Any]:
        """The record as strict JSON holds it: plain types, and None for whatever is not finite."""
        record = {"format": FORMAT, "unit": "kT"} | vars(self)
        record["states"] = {name: asdict(state) for name, state in self.states.items()}
        record["estimates"] = {name: estimate.to_dict() for name, estimate in self.estimates.items()}
        record["legs"] = [leg.to_dict() for leg in self.legs]
        return {key: _plain(value) for key, value in record.items()}

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> "Result":
        """Read what `to_dict` wrote. The legs come back without their works."""
        try:
            if record["format"] != FORMAT:
                raise InputError(f"This result has format {record['format']!r}; this version of feat reads {FORMAT}.")
            known = {key: value for key, value in record.items() if key in cls.__dataclass_fields__}
            known["states"] = {name: StateResult(**state) for name, state in record["states"].items()}
            known["estimates"] = {name: Estimate.from_dict(e) for name, e in record["estimates"].items()}
            known["legs"] = [Leg.from_dict(leg) for leg in record["legs"]]
            result = cls(**known)
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"This is not a whole feat result ({type(error).__name__}: {error}).") from error
        for e in (result.estimate, *result.estimates.values(), *(s.estimate for s in result.states.values())):
            if e.verdict not in VERDICTS or not all(isinstance(x, int | float) for x in (e.delta_f, e.error)):
                raise InputError(f"This is not a feat result: it holds {e.delta_f!r} ± {e.error!r}, {e.verdict!r}.")
        return result

    def __add__(self, other: "Result") -> "Result":
        if not isinstance(other, Result):
            return NotImplemented
        total = self.estimate + other.estimate
        return Result(
            self.method if self.method == other.method else "mixed",
            *total.shown,
            total.verdict,
            reasons=unique(self.reasons + other.reasons),
            notes=unique(self.notes + other.notes),
            kT_kj_mol=common_kt([self, other]),
            comparison=next((r.comparison for r in (self, other) if r.comparison not in (None, "stability")), None),
            estimates={
                name: e + other.estimates[name] for name, e in self.estimates.items() if name in other.estimates
            },
            legs=self.legs + other.legs,
        )

    def __radd__(self, other: int) -> "Result":
        return self if other == 0 else NotImplemented  # so that `sum` works

    def __neg__(self) -> "Result":
        return replace(
            self,
            delta_f=(-self.estimate).shown[0],
            estimates={name: -estimate for name, estimate in self.estimates.items()},
            states={},
        )

    def __sub__(self, other: "Result") -> "Result":
        return self + -other if isinstance(other, Result) else NotImplemented


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return finite(value) if isinstance(value, float) else value


def unique(texts: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(texts))


def common_kt(results: Sequence[Result]) -> float | None:
    """The kT in kJ/mol that all results share, or None if one does not know its own."""
    known = [result.kT_kj_mol for result in results if result.kT_kj_mol is not None]
    if known and not math.isclose(min(known), max(known), rel_tol=1e-6):
        raise InputError(
            f"These results are at different temperatures (kT = {min(known):.5f} and {max(known):.5f} kJ/mol), "
            "so their values in kT cannot be combined."
        )
    return known[0] if len(known) == len(results) else None


def reached(target_error: float | None, errors: Sequence[float | None]) -> bool | None:
    """Whether every error is known and within the target; None without a target."""
    return None if target_error is None else all(error is not None and error <= target_error for error in errors)


def closure(results: Sequence[Result]) -> Result:
    """The sum around a thermodynamic cycle, with a reason if it misses zero. Negate a leg that ran the other way."""
    if len(results) < 2:
        raise InputError("A cycle needs at least two results.")
    total = sum(results[1:], results[0])
    reasons = policy.closure_reasons(total.estimate)
    verdict = total.estimate.at_best(policy.judge(reasons)).verdict
    return replace(total, verdict=verdict, reasons=total.reasons + [reason.text for reason in reasons])


def from_legs(
    names: Sequence[str],
    legs: Sequence[Leg],
    *,
    method: str,
    absolute: bool,
    target_error: float | None = None,
    kT_kj_mol: float | None = None,
    comparison: str | None = None,
    doubts: Mapping[str, Sequence[Reason]] | None = None,
    offsets: Mapping[str, float] | None = None,
) -> Result:
    """Put independent legs together as the free energies of the states `names`.

    If `absolute`, leg i runs from a normalised reference to state i, and its Δf is that state's f. Otherwise leg i
    runs from the first state to state i + 1. `doubts` holds reasons from outside the works, by state name. A doubt
    about the first state touches every difference; one about a middle state leaves the headline `marginal`.
    `offsets`, by state name, are exact terms that enter every difference, and no absolute f.
    """
    if not legs or len(legs) != len(names) - (not absolute) or len(set(names)) != len(names):
        raise ValueError(f"{len(legs)} legs cannot join the states {list(names)} with absolute={absolute}.")
    own_legs: dict[str, Leg] = dict(zip(names[len(names) - len(legs) :], legs, strict=True))
    own: dict[str, Estimate] = {}
    reasons: dict[str, list[Reason]] = {}
    for name in names:
        leg, outside = own_legs.get(name), (doubts or {}).get(name, ())
        reasons[name] = [Reason(r.verdict, f"{name}: {r.text}" if names[1:] else r.text) for r in outside]
        if leg:
            reasons[name] += [Reason(leg.verdict, f"{name}: {text}" if legs[1:] else text) for text in leg.reasons]
        own[name] = (leg.estimate if leg else Estimate(0.0, 0.0)).at_best(policy.judge(reasons[name]))

    first, last = names[0], names[-1]
    shift = {name: Estimate(offsets[name] - offsets[first] if offsets else 0.0, 0.0) for name in names}
    states = {}
    for name in names:
        relative = Estimate(0.0, 0.0, own[name].verdict) if name == first else own[name] - own[first] + shift[name]
        texts = unique([reason.text for reason in reasons[first] + reasons[name]])
        states[name] = StateResult(*relative.shown, relative.verdict, texts, *(own[name].shown if absolute else ()))

    weighed = [r if name in (first, last) else policy.aside(r) for name in names for r in reasons[name]]
    headline = (own[last] - own[first] + shift[last] if names[1:] else own[first]).at_best(policy.judge(weighed))
    estimates = legs[-1].estimates
    if absolute and names[1:]:
        estimates = {key: e - legs[0].estimates[key] for key, e in estimates.items() if key in legs[0].estimates}
    return Result(
        method,
        *headline.shown,
        headline.verdict,
        reasons=unique([reason.text for reason in weighed]),
        notes=unique([f"{name}: {note}" if legs[1:] else note for name, leg in own_legs.items() for note in leg.notes]),
        kT_kj_mol=kT_kj_mol,
        comparison=comparison,
        target_error=target_error,
        target_reached=reached(target_error, [headline.shown[1], *(state.error for state in states.values())]),
        states=states,
        estimates={key: (estimate + shift[last]).at_best(headline.verdict) for key, estimate in estimates.items()},
        legs=list(legs),
    )


def with_further_legs(result: Result, names: Mapping[str, str], legs: Sequence[Leg], target_error: float) -> Result:
    """The result for the states that these independent legs lead on to. `names` gives every state's new name."""
    added = {old: Estimate(0.0, 0.0) for old in names} | {leg.start: leg.estimate for leg in legs}
    texts = {old: list[str]() for old in names} | {leg.start: [f"{leg.end}: {t}" for t in leg.reasons] for leg in legs}
    first, *_, last = [*names] * 2
    states = {}
    for old, state in result.states.items():
        own = state.estimate.at_best(added[old].verdict) if old == first else state.estimate + added[old] - added[first]
        f = () if state.f is None else (Estimate.from_shown(state.f, state.f_error, state.verdict) + added[old]).shown
        states[names[old]] = StateResult(*own.shown, own.verdict, unique(state.reasons + texts[first] + texts[old]), *f)
    shift = added[last] - added[first] if last != first else added[first]
    headline = (result.estimate + shift).at_best("marginal" if any(texts.values()) else "reliable")
    return replace(
        result,
        delta_f=headline.shown[0],
        error=headline.shown[1],
        verdict=headline.verdict,
        reasons=unique(result.reasons + [text for own in texts.values() for text in own]),
        target_error=target_error,
        target_reached=reached(target_error, [headline.shown[1], *(state.error for state in states.values())]),
        states=states,
        estimates={key: (estimate + shift).at_best(headline.verdict) for key, estimate in result.estimates.items()},
        legs=[*result.legs, *legs],
    )


def out_of_time(method: str, names: Sequence[str], target_error: float) -> Result:
    """The result of a run that has no works."""
    reasons = [policy.no_time_reason().text]
    states = {name: StateResult(None, None, "unreliable", reasons) for name in names}
    return Result(
        method, None, None, "unreliable", reasons, states=states, target_error=target_error, target_reached=False
    )
