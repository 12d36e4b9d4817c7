"""Each estimator against pymbar, a closed form or its own measured spread."""

import math

import numpy as np
import pymbar
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import feat
from feat.estimators.bar import solve_bar
from feat.estimators.consistency import chi_squared_tail
from feat.estimators.correlation import chain_inefficiency, statistical_inefficiency
from feat.estimators.exponential import exponential_average
from feat.estimators.gaussian import cumulant, gaussian_intersection
from workflows.benchmarks import synthetic

FAMILIES = st.one_of(
    st.builds(synthetic.gaussian, st.floats(0.05, 5)),
    st.builds(synthetic.gamma, st.floats(0.5, 10), st.floats(0.1, 3)),
    st.builds(synthetic.two_mode, st.floats(0, 6), st.floats(0.01, 0.9)),
    st.builds(synthetic.heavy_tailed, st.floats(0.05, 3), st.just((0.0, 0.0))),
)


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(FAMILIES, st.integers(2, 400), st.integers(2, 400), st.floats(-1000, 1000), st.integers(0, 2**32))
def test_agrees_with_pymbar(family, n_forward, n_reverse, offset, seed):
    rng = np.random.default_rng(seed)
    forward, reverse = family.draw(n_forward, rng) + offset, family.draw(n_reverse, rng, reverse=True) - offset
    bar, average = solve_bar(forward, reverse), exponential_average(forward)
    assume(bar.information > 1e-3)  # below that, pymbar's own error formula loses the digits
    with np.errstate():
        bennett, mbar = (pymbar.bar(forward, reverse, uncertainty_method=method) for method in ("BAR", "MBAR"))
    one_sided = pymbar.exp(forward)
    assert feat.crooks(forward, reverse).legs[0].estimate.delta_f == pytest.approx(bennett["Delta_f"], abs=1e-8)
    assert (bar.bennett_error, bar.error) == pytest.approx((bennett["dDelta_f"], mbar["dDelta_f"]), abs=1e-8)
    assert (average.delta_f, average.error) == pytest.approx((one_sided["Delta_f"], one_sided["dDelta_f"]), abs=1e-8)


def test_overlap_is_pymbars():
    rng = np.random.default_rng(0)
    forward, reverse = rng.normal(7, 2, 300), rng.normal(-3, 2, 100)
    with np.errstate():
        assert solve_bar(forward, reverse).overlap == pytest.approx(pymbar.bar_overlap(forward, reverse), abs=1e-8)


def test_worked_example():
    forward, reverse = np.array([1, 2, 3.5]), np.array([-0.5, -1.5])
    bar = solve_bar(forward, reverse)
    assert (bar.delta_f, bar.error) == pytest.approx((1.561110, 0.400538), abs=1e-6)
    assert exponential_average(forward).delta_f == pytest.approx(1.727073, abs=1e-6)
    assert -exponential_average(reverse).delta_f == pytest.approx(1.120115, abs=1e-6)


@pytest.mark.parametrize("gap", [0, 30, 2000, 1e8])
@pytest.mark.parametrize("lost", [0, 0.03, 0.9])
def test_finds_the_root_where_pymbar_cannot(gap, lost):
    rng, family = np.random.default_rng(1), synthetic.heavy_tailed(1, (lost, lost / 2))
    forward, reverse = family.draw(900, rng) + gap, family.draw(70, rng, reverse=True) + gap / 3

    def excess(delta_f):
        shift = delta_f - math.log(900 / 70)
        sides = special.log_expit(shift - forward), special.log_expit(-shift - reverse)
        return special.logsumexp(sides[0]) - special.logsumexp(sides[1])

    root = optimize.brentq(excess, -1e9, 1e9, xtol=1e-12, maxiter=500)
    assert solve_bar(forward, reverse).delta_f == pytest.approx(root, abs=1e-8, rel=1e-13)
    assert solve_bar(reverse, forward).delta_f == pytest.approx(-root, abs=1e-8, rel=1e-13)


@pytest.mark.parametrize("estimator", [lambda forward, _: cumulant(forward), gaussian_intersection])
def test_gaussian_estimators_have_the_right_centre_and_spread(estimator):
    rng = np.random.default_rng(2)
    found = [estimator(rng.normal(7, 2, 400), rng.normal(-3, 2, 200)) for _ in range(1000)]
    scores = np.array([(estimate.delta_f - 5) / estimate.error for estimate in found])
    assert abs(scores.mean()) < 0.15 and scores.std() == pytest.approx(1, abs=0.1)


def test_fitted_gaussians_are_equal_at_their_intersection():
    rng = np.random.default_rng(3)
    forward, reverse = rng.normal(9, 3, 200), rng.normal(-2, 1, 200)
    crossing = gaussian_intersection(forward, reverse).delta_f
    densities = [stats.norm.pdf(crossing, y.mean(), y.std(ddof=1)) for y in (forward, -reverse)]
    assert 2 < crossing < 9 and densities[0] == pytest.approx(densities[1])


@pytest.mark.parametrize("freedom", [1, 2, 3, 8, 41])
def test_chi_squared_tail(freedom):
    for statistic in (0, 0.1, 3, 50, 400):
        assert chi_squared_tail(statistic, freedom) == pytest.approx(stats.chi2.sf(statistic, freedom), rel=1e-9)


@pytest.mark.parametrize("memory", [0, 0.5, 0.95])
def test_inefficiency_survives_an_outlier(memory):
    series = synthetic.autoregressive(100_000, memory, np.random.default_rng(4))
    series[137] = 1e23
    assert statistical_inefficiency(series) == pytest.approx((1 + memory) / (1 - memory), rel=0.2)


def test_inefficiency_of_constant_and_nearly_constant_series():
    series = np.full(10_000, 0.1)
    assert statistical_inefficiency(series) == chain_inefficiency(series, np.arange(10_000) % 7) == 1
    series[500:600] = 0
    assert statistical_inefficiency(series) == pytest.approx(100, rel=0.1)
