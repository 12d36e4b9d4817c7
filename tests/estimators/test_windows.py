"""MBAR on harmonic windows, whose free energies are known."""

import numpy as np
import pymbar
import pytest

from feat.estimators.windows import analyze_windows
from workflows.benchmarks import synthetic

WIDTHS = np.array([1.0, 0.8, 0.6, 0.5])


def windows(centres, count, rng, memory=0.0):
    frames = [c + sd * synthetic.autoregressive(count, memory, rng) for c, sd in zip(centres, WIDTHS, strict=True)]
    energies = [((x[:, None] - centres) / WIDTHS) ** 2 / 2 for x in frames]
    return [u - u[:, [k]] for k, u in enumerate(energies)]


def test_independent_frames_give_pymbars_answer():
    energies = windows([0, 0.7, 1.4, 2], 1000, np.random.default_rng(0))
    result = analyze_windows(list("abcd"), energies)
    oracle = pymbar.MBAR(np.concatenate(energies).T, [1000] * 4).compute_free_energy_differences()
    assert [state.delta_f for state in result.states.values()] == pytest.approx(oracle["Delta_f"][0], abs=1e-8)
    assert result.error == pytest.approx(oracle["dDelta_f"][0, -1], rel=0.05)
    assert abs(result.delta_f - np.log(2)) < 3 * result.error


def test_error_covers_correlated_frames():
    rng = np.random.default_rng(1)
    results = [analyze_windows(list("abcd"), windows([0, 0.7, 1.4, 2], 1000, rng, 0.8)) for _ in range(60)]
    scores = [(result.delta_f - np.log(2)) / result.error for result in results]
    assert np.sqrt(np.mean(np.square(scores))) == pytest.approx(1, abs=0.3)


def test_a_gap_is_named_and_windows_before_it_keep_their_values():
    result = analyze_windows(list("abcd"), windows([0, 0.7, 20, 20.5], 500, np.random.default_rng(2)))
    assert (result.delta_f, result.states["c"].delta_f) == (None, None) and result.reasons[0].startswith("b → c")
    assert result.states["b"].delta_f == pytest.approx(-np.log(0.8), abs=0.1)


def test_the_error_of_neighbours_alone_covers_the_frames_that_two_pairs_share():
    rng, centres, found = np.random.default_rng(0), np.linspace(0, 2, 5), []
    near = abs(np.arange(5)[:, None] - np.arange(5)) < 2
    for _ in range(150):  # equal wells side by side, so that every f is the same
        energies = [(rng.normal(centre, 1, (300, 1)) - centres) ** 2 / 2 for centre in centres]
        result = analyze_windows("abcde", [np.where(near[k], u - u[:, [k]], np.nan) for k, u in enumerate(energies)])
        found.append(result.delta_f / result.error)
    assert 0.85 < np.sqrt(np.mean(np.square(found))) < 1.15
