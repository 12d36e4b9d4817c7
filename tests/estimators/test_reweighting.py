import numpy as np
import pytest

from feat.estimators.reweighting import reweighting


@pytest.mark.parametrize("skill", [1.0, 0.0, -0.5])
def test_screened_calls_are_unbiased_and_their_errors_cover_whatever_the_forecast(skill):
    """Paths from N(0, 1) are weighted to a surrogate N(0.5, 1), where the gap x has Δf = 0.5 − 1/2."""
    rng, scores = np.random.default_rng(0), []
    for _ in range(150):
        x = rng.normal(size=8000)
        offered = np.exp(0.5 * x)
        chances = (offered * (0.1 + np.exp(-skill * x)) / 8).clip(max=1)
        called = rng.random(len(x)) < chances
        found = reweighting(x[called], offered, chances * called).estimate
        scores.append(found.delta_f / found.error)
    assert abs(np.mean(scores)) < 0.3 and 0.75 < np.std(scores) < 1.25
