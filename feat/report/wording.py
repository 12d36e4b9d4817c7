"""The phrases and tables that the terminal summary and the page share."""

import math
from collections.abc import Mapping

from feat.constants import KJ_PER_KCAL
from feat.estimators.leg import Direction, Leg
from feat.estimators.result import Result

Table = list[list[str]]  # the first row is the heading

_KT_ONLY = {
    "temperatures": "The states are at different temperatures, so this is in kT only and says nothing about stability.",
    "composition": "The states differ in composition, so this is in kT only, depends on the length unit (nm), "
    "and says nothing about stability.",
    "isomers": "The states have different bonds, and force fields for different bonds share no zero of energy. So this "
    "is in kT only and says nothing about stability. To rank isomers, give each a quantum-level `potential`.",
}
_ESTIMATORS = {"crooks": "Crooks (BAR)", "mbar": "MBAR", "gaussian_intersection": "Gaussian intersection"}


def plus_minus(value: float | None, error: float | None, scale: float = 1.0, most_decimals: int = 6) -> str:
    """A value to the place of its error's second significant digit, and to no fewer than two decimals."""
    if value is None or error is None:
        return "no estimate"
    decimals = (
        min(max(1 - math.floor(math.log10(error * scale)), 2), most_decimals) if error > 0 else min(3, most_decimals)
    )
    return f"{value * scale:z.{decimals}f} ± {error * scale:.{decimals}f}"


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:z.2f}" if abs(value) < 1e6 else f"{value:.2g}"


def quantity(result: Result) -> str:
    """What `delta_f` is the value of."""
    names = list(result.states)
    return f"Δf({names[0]} → {names[-1]})" if names[1:] else f"f({names[0]})" if names else "Δf"


def values(result: Result) -> list[str]:
    """The answer in kT and, where that means something, in kJ/mol and kcal/mol. Empty if there is none."""
    if result.delta_f is None:
        return []
    scales = {"kT": 1.0}
    if kcal := result.kcal_per_kt:
        scales |= {"kJ/mol": kcal * KJ_PER_KCAL, "kcal/mol": kcal}
    return [f"{plus_minus(result.delta_f, result.error, scale)} {unit}" for unit, scale in scales.items()]


def meaning(result: Result) -> list[str]:
    """Sentences on which state is lower, or why that cannot be said, and on a target that was missed."""
    names, sentences = list(result.states), []
    if result.delta_f is None or result.error is None:
        return []
    if result.comparison in _KT_ONLY:
        sentences.append(_KT_ONLY[result.comparison])
    elif result.comparison == "stability" and names[1:]:
        lower, higher = (names[0], names[-1]) if result.delta_f > 0 else (names[-1], names[0])
        if abs(result.delta_f) > 2 * result.error:
            sentences.append(f"{lower} is lower in free energy than {higher}.")
        else:
            sentences.append(f"{names[0]} and {names[-1]} are within two errors of each other.")
    if result.target_reached is False:
        goal = "" if result.target_error is None else f" of {result.target_error:g} kT"
        sentences.append(f"The target error{goal} was not reached.")
    return sentences


def state_table(result: Result) -> Table:
    absolute = any(state.f is not None for state in result.states.values())
    ranked = result.comparison == "stability" and result.kT_kj_mol is not None
    heads = [*["kcal/mol", "rank"] * ranked, *["f (kT)"] * absolute]
    table = [["state", f"Δf from {next(iter(result.states))} (kT)", *heads, "verdict"]]
    values = sorted(state.delta_f for state in result.states.values() if state.delta_f is not None)
    for name, state in result.states.items():
        kcal = plus_minus(state.delta_f, state.error, result.kcal_per_kt or 1.0)
        rank = "" if state.delta_f is None else str(1 + values.index(state.delta_f))
        cells = [*[kcal, rank] * ranked, *[plus_minus(state.f, state.f_error)] * absolute]
        table.append([name, plus_minus(state.delta_f, state.error), *cells, state.verdict])
    return table


def settings_table(settings: Mapping[str, Mapping[str, str]]) -> Table:
    """A column for each setting that any state has."""
    keys = list(dict.fromkeys(key for own in settings.values() for key, value in own.items() if value))
    return [["state", *keys], *([name, *(own.get(key, "") for key in keys)] for name, own in settings.items())]


def leg_names(result: Result) -> list[str]:
    """A name for each leg, numbered where the same pair of states comes more than once."""
    names = [f"{leg.start} → {leg.end}" for leg in result.legs]
    return [f"{name} ({names[: k + 1].count(name)})" if names.count(name) > 1 else name for k, name in enumerate(names)]


def leg_table(result: Result) -> Table:
    map_overlap = result.metrics.get("map_overlap", {})
    table = [["leg", "works", "Δf (kT)", "overlap", "second-law bounds (kT)"]]
    for name, leg in zip(leg_names(result), result.legs, strict=True):
        overlap = _number(leg.overlap)
        if map_overlap.get(leg.end) is not None:
            overlap += f" (map alone {_number(map_overlap[leg.end])})"
        counts = " + ".join(f"{direction.count:,}" for direction in directions(leg).values())
        low, high = leg.bounds
        bounds = f"{_number(low)} to {_number(high)}"
        if low is None or high is None:
            bounds = "none" if low is high else f"above {_number(low)}" if high is None else f"below {_number(high)}"
        table.append([name, counts, plus_minus(leg.delta_f, leg.error), overlap, bounds])
    return table


def directions(leg: Leg) -> dict[str, Direction]:
    return {"forward": leg.forward} | ({"reverse": leg.reverse} if leg.reverse else {})


def direction_table(leg: Leg) -> Table:
    table = [["direction", "works", "infinite", "mean (kT)", "dissipation (kT)", "effective size", "inefficiency"]]
    for name, d in directions(leg).items():
        figures = [_number(d.mean), _number(d.dissipation), f"{d.ess:,.0f}", f"{d.inefficiency:.1f}"]
        table.append([name, f"{d.count:,}", f"{d.infinite:,}", *figures])
    return table


def estimate_table(result: Result) -> Table:
    table = [["estimator", f"{quantity(result)} (kT)", "verdict"]]
    for key, estimate in result.estimates.items():
        name = _ESTIMATORS.get(key, key.replace("_", " ").replace("jarzynski", "Jarzynski"))
        table.append([name, plus_minus(*estimate.shown), estimate.verdict])
    return table
