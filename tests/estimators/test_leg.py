"""Errors cover the truth, and verdicts tell sound works from faulty ones."""

import json
import math
import re
from dataclasses import replace

import numpy as np
import pytest

import feat
from feat.estimators.leg import analyze_leg
from feat.estimators.verdict import sampling_reasons
from workflows.benchmarks import synthetic

FAMILIES = [synthetic.gaussian(2), synthetic.gamma(2, 2), synthetic.heavy_tailed(0.3), synthetic.two_mode(4, 0.1)]


def both(family, n_forward, n_reverse, rng, memory=0.0):
    return family.draw(n_forward, rng, memory=memory), family.draw(n_reverse, rng, memory=memory, reverse=True)


def coverage(legs, truth):
    return np.mean([abs(leg.estimate.delta_f - truth) < 1.96 * leg.estimate.error for leg in legs])


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("counts", "memory"), [((500, 500), 0), ((2000, 100), 0), ((1500, 1500), 0.8)])
def test_sound_works_are_reliable_and_covered(family, counts, memory):
    rng = np.random.default_rng(0)
    legs = [analyze_leg(*both(family, *counts, rng, memory)) for _ in range(200)]
    assert np.mean([leg.verdict == "reliable" for leg in legs]) >= 0.94
    assert coverage(legs, family.delta_f) == pytest.approx(0.95, abs=0.046)  # three binomial errors


def test_heavy_tails_raise_no_false_alarm():
    rng = np.random.default_rng(1)
    sets = (both(synthetic.heavy_tailed(sd), 4000, 1000, rng) for sd in np.linspace(0.05, 4, 600))
    assert sum(analyze_leg(*works, escorted=True).verdict != "reliable" for works in sets) <= 2


def test_chain_labels_cover_what_the_order_of_works_hides():
    rng, family = np.random.default_rng(2), synthetic.gaussian(1)
    plain, labelled = [], []
    for _ in range(300):
        chains = rng.integers(16, size=800)
        reverse = -4.5 + 0.3 * rng.normal(size=16)[chains] + math.sqrt(1 - 0.3**2) * rng.normal(size=800)
        forward = family.draw(800, rng)
        plain.append(analyze_leg(forward, reverse))
        labelled.append(analyze_leg(forward, reverse, reverse_chains=100 - 3 * chains))
        assert (
            labelled[-1].estimate.error >= plain[-1].estimate.error / math.sqrt(plain[-1].reverse.inefficiency) - 1e-9
        )
    assert coverage(plain, 5) < 0.8 and coverage(labelled, 5) > 0.92


def test_reverse_starts_with_wrong_basin_weights_are_caught():
    rng, basins = np.random.default_rng(3), synthetic.two_mode(1.5, 0.3)
    reverse = replace(basins, shares=(0.9, 0.1)).draw(2000, rng, reverse=True)
    leg = analyze_leg(basins.draw(2000, rng), reverse, escorted=True)
    assert leg.delta_f is None and "equilibrium" in leg.reasons[0] and "sign" not in " ".join(leg.reasons)


def test_a_basin_missing_from_the_reverse_starts_is_caught_from_one_low_work():
    forward, reverse = both(synthetic.gaussian(1), 1000, 1000, np.random.default_rng(4))
    forward[0] = -12
    assert "Crooks" in analyze_leg(forward, reverse).reasons[0]


@pytest.mark.parametrize(("sd", "delta_f"), [(0, 3), (0.1, 1), (0.1, 4), (1, -2), (2, 0), (2, 5), (2, -5), (2, 200)])
def test_wrong_sign_is_named(sd, delta_f):
    forward, reverse = both(synthetic.gaussian(sd, delta_f), 500, 500, np.random.default_rng(5))
    leg = analyze_leg(forward, -reverse)
    assert (leg.delta_f, leg.error) == (None, None) and "sign of the reverse works is likely wrong" in leg.reasons[0]


def test_works_in_the_wrong_unit_do_not_fit():
    forward, reverse = both(synthetic.gaussian(2), 500, 500, np.random.default_rng(6))
    assert "unit" in analyze_leg(2.48 * forward, 2.48 * reverse).reasons[0]


def test_rounding_in_an_exact_map_is_no_misfit():
    rng = np.random.default_rng(7)
    leg = analyze_leg(3 + rng.normal(1e-6, 1e-7, 5000), -3 + rng.normal(1e-6, 1e-7, 5000))
    assert leg.verdict == "reliable" and leg.delta_f == pytest.approx(3, abs=1e-6)


def test_a_region_costs_the_log_of_its_share():
    forward = np.where(np.random.default_rng(8).random(4000) < 0.2, 0, np.inf)
    leg = analyze_leg(forward, np.zeros(1000), escorted=True)
    share = np.mean(forward == 0)
    assert (leg.delta_f, leg.error) == pytest.approx((-math.log(share), math.sqrt((1 - share) / share / 4000)))
    assert leg.estimates["escorted_jarzynski_forward"].verdict == "reliable"
    assert leg.estimates["escorted_jarzynski_reverse"].verdict == "unreliable"  # it says 0 ± 0
    assert leg.bounds == (0, None)


def test_the_advised_number_of_works_is_enough():
    rng, family = np.random.default_rng(9), synthetic.gaussian(5)
    leg = analyze_leg(*both(family, 400, 400, rng))
    more = int(re.search(r"Add roughly ([\d,]+) forward", leg.reasons[0])[1].replace(",", ""))
    information = [analyze_leg(*both(family, 400 + more, 400 + more, rng)).overlap * (400 + more) / 2 for _ in range(9)]
    assert 8 < np.median(information) < 20


def test_short_or_sorted_series_are_not_reliable():
    rng = np.random.default_rng(10)
    assert analyze_leg(*both(synthetic.gaussian(0.5), 30, 30, rng)).verdict == "marginal"
    leg = analyze_leg(*map(np.sort, both(synthetic.gaussian(1), 500, 500, rng)))
    assert leg.verdict != "reliable" and "sorted" in " ".join(leg.reasons)


@pytest.mark.parametrize(("sd", "verdict"), [(0.5, "reliable"), (1.5, "marginal"), (4, "unreliable")])
def test_forward_works_alone(sd, verdict):
    result = feat.jarzynski(synthetic.gaussian(sd).draw(1500, np.random.default_rng(11)))
    assert result.verdict == verdict
    assert result.delta_f is None if verdict == "unreliable" else abs(result.delta_f - 5) < 3 * result.error


def test_forward_works_that_blow_up_need_reverse_ones():
    result = feat.jarzynski(synthetic.heavy_tailed(0.1).draw(5000, np.random.default_rng(14)))
    assert result.verdict == "marginal" and "reverse works" in result.reasons[0]


@pytest.mark.parametrize("memory", [0, 0.9])
def test_bootstrap_matches_the_formula(memory):
    works = both(synthetic.gaussian(2), 3000, 3000, np.random.default_rng(12), memory)
    formula, leg = analyze_leg(*works).error, analyze_leg(*works, bootstrap=300)
    assert leg.bootstrap_error == pytest.approx(formula, rel=0.2) and leg.error == max(formula, leg.bootstrap_error)


def test_bootstrap_resamples_whole_chains():
    rng, chains = np.random.default_rng(13), np.arange(4000) % 40
    works = 0.2 * rng.normal(size=40)[chains] + 0.01 * rng.normal(size=4000)
    leg = analyze_leg(works, forward_chains=chains, bootstrap=300)
    assert leg.bootstrap_error == pytest.approx(works.std() / math.sqrt(40), rel=0.2)


EXTREMES = [[np.inf] * 9, [1.0], [1e300, 2, 3], [-1e29, 0, 1e29], [0.0] * 60, [1e15] * 7 + [np.inf], [5e-324, 0] * 9]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("forward", EXTREMES)
@pytest.mark.parametrize("reverse", [*EXTREMES, None])
def test_extreme_works_give_a_record_and_no_confidence(forward, reverse):
    result = feat.crooks(forward, reverse)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["verdict"] == result.verdict
    assert (result.verdict == "reliable") == (forward == reverse == [0.0] * 60) == (not result.reasons)


@pytest.mark.parametrize(
    ("works", "message"),
    [([1, np.nan], "index 1 is nan"), ([-np.inf], "-inf"), ([], "empty"), ([[1, 2]], "one-dim"), (["a"], "numbers")],
)
def test_bad_arrays_are_named(works, message):
    with pytest.raises(feat.InputError, match=f"reverse.*{message}"):
        feat.crooks([1, 2], works)


def test_chains_that_have_not_converged_leave_no_estimate_where_the_overlap_is_thin():
    assert [reason.verdict for reason in sampling_reasons(0.2, "phi", 0.5)] == ["marginal"]
    assert [reason.verdict for reason in sampling_reasons(0.2, "phi", 0.02)] == ["unreliable"]
    assert not sampling_reasons(0.05, "phi", 0.02)
