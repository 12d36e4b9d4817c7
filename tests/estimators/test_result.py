"""Legs into results, arithmetic on results, and repeats."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

import feat
from feat.estimators.leg import analyze_leg
from feat.estimators.result import from_legs
from feat.estimators.verdict import Reason
from workflows.benchmarks import synthetic


def leg(delta_f, sd=1.0, seed=0):
    rng, family = np.random.default_rng([seed, round(100 * delta_f)]), synthetic.gaussian(sd, delta_f)
    return analyze_leg(family.draw(500, rng), family.draw(500, rng, reverse=True), escorted=True)


def states(*legs, **options):
    return from_legs(list("abc")[: len(legs)], legs, method="transport", absolute=True, **options)


def value(delta_f, error, **fields):
    return feat.Result("switching", delta_f, error, "reliable", **fields)


def test_absolute_legs_give_f_and_differences():
    a, b = leg(200), leg(203)
    result = states(a, b, target_error=0.1)
    assert (result.delta_f, result.error) == pytest.approx((b.delta_f - a.delta_f, math.hypot(a.error, b.error)))
    assert (result.states["a"].delta_f, result.states["a"].f, result.states["b"].f) == (0, a.delta_f, b.delta_f)
    assert result.estimates["escorted_jarzynski_reverse"].delta_f == pytest.approx(3, abs=0.3)
    assert result.target_reached and states(a, b, target_error=0.01).target_reached is False
    assert (states(a).delta_f, states(a).error) == (a.delta_f, a.error)
    assert states(a, target_error=0.001).target_reached is False


def test_relative_legs_all_start_from_the_first_state():
    b, c = leg(1), leg(4)
    doubts = {"a": [Reason("marginal", "Chains disagree.")]}
    result = from_legs(list("abc"), [b, c], method="switching", absolute=False, doubts=doubts)
    assert (result.delta_f, result.error, result.states["b"].delta_f) == (c.delta_f, c.error, b.delta_f)
    assert result.states["b"].f is None and result.reasons == ["a: Chains disagree."]
    assert {result.verdict, result.estimates["crooks"].verdict, result.states["c"].verdict} == {"marginal"}


def test_a_bad_middle_state_shows_but_hides_nothing():
    result = states(leg(1), leg(2, sd=15), leg(4), target_error=1)
    assert [state.verdict for state in result.states.values()] == ["reliable", "unreliable", "reliable"]
    assert (result.verdict, result.target_reached, result.states["b"].f) == ("marginal", False, None)
    assert result.delta_f == pytest.approx(3, abs=0.15) and result.reasons[0].startswith("b: ")


def test_a_bad_first_state_spoils_differences_but_not_the_others_f():
    result = states(leg(1), leg(2), doubts={"a": [Reason("unreliable", "Stuck.")]})
    assert (result.delta_f, result.states["b"].delta_f, result.estimates["crooks"].shown) == (None, None, (None, None))
    assert result.states["b"].f == pytest.approx(2, abs=0.1)


def test_record_survives_json():
    result = replace(states(leg(1), leg(2, sd=15), leg(4)), metrics={"x": np.array([1, np.nan]), "n": np.int64(2)})
    record = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert record["metrics"] == {"x": [1, None], "n": 2} and (record["format"], record["unit"]) == (1, "kT")
    assert record["legs"][1]["estimates"]["crooks"]["delta_f"] is None
    assert feat.Result.from_dict(record).to_dict() == record


@pytest.mark.parametrize(
    "change", [{"format": 2}, {"legs": [{}]}, {"verdict": "fine"}, {"delta_f": "1"}, {"states": 3}]
)
def test_a_damaged_record_is_bad_input(change):
    with pytest.raises(feat.InputError):
        feat.Result.from_dict(value(1, 0.1).to_dict() | change)


def test_arithmetic_carries_errors_and_verdicts():
    difference = value(5, 0.3) - replace(value(2, 0.4), verdict="marginal", reasons=["Few works."])
    assert difference == replace(value(3, 0.5), verdict="marginal", reasons=["Few works."])
    assert sum([value(1, 0.3), value(2, 0.4)]) == value(3, 0.5)
    assert (value(1, 0.1) + states(leg(2, sd=15))).delta_f is None
    with pytest.raises(feat.InputError, match="different temperatures"):
        value(1, 0.1, kT_kj_mol=2.48) - value(1, 0.1, kT_kj_mol=2.49)


def test_cycle_closure():
    assert feat.closure([value(1, 0.1), value(2, 0.1), -value(3.2, 0.1)]).verdict == "reliable"
    missed = feat.closure([value(1, 0.1), value(2, 0.1), -value(4, 0.1)])
    assert missed.delta_f == -1 and missed.verdict == "marginal" and "cycle" in missed.reasons[0]


def test_repeats_take_the_larger_of_their_errors_and_their_scatter():
    close = feat.combine_repeats([value(x, 0.3) for x in (0.9, 1.0, 1.1)])
    assert (close.delta_f, close.error, close.verdict) == (pytest.approx(1), pytest.approx(0.3 / 3**0.5), "reliable")
    apart = feat.combine_repeats([value(x, 0.1) for x in (0, 1, 2)])
    assert (apart.error, apart.verdict) == (pytest.approx(1 / 3**0.5), "marginal") and "scatter" in apart.reasons[0]


def test_repeats_combine_every_state():
    repeats = [states(leg(1, seed=k), leg(2 + k, seed=k), leg(4, seed=k), target_error=0.04) for k in range(3)]
    result = feat.combine_repeats([feat.Result.from_dict(repeat.to_dict()) for repeat in repeats])
    assert result.states["c"].f == pytest.approx(np.mean([repeat.states["c"].f for repeat in repeats]))
    assert result.states["c"].verdict == "reliable" and result.states["b"].error > 0.5
    assert (result.verdict, result.target_reached, len(result.legs)) == ("marginal", False, 9)
    assert result.reasons[0].startswith("b: The 3 repeats scatter")


def test_a_failed_repeat_is_not_dropped():
    result = feat.combine_repeats([states(leg(1)), states(leg(1, sd=15))])
    assert result.delta_f is None and result.reasons[0].startswith("Repeat 2: ")


def test_only_independent_repeats_of_one_calculation_combine():
    with pytest.raises(feat.InputError, match="identical"):
        feat.combine_repeats([states(leg(1)), states(leg(1))])
    with pytest.raises(feat.InputError, match="states"):
        feat.combine_repeats([states(leg(1)), states(leg(1), leg(2))])
