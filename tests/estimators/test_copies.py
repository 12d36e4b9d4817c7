import numpy as np
import pytest
from scipy.signal import lfilter

import feat
from feat.estimators.copies import copies

RNG = np.random.default_rng(0)
FORWARD, REVERSE = RNG.normal(7, 2, 200).round(4), RNG.normal(-3, 2, 200).round(4)


@pytest.mark.parametrize(
    "pasted",
    [
        lambda w: np.tile(w, 8),
        lambda w: np.concatenate([w[:50], w[:120], w]),
        lambda w: np.concatenate([w, np.random.default_rng(1).permutation(np.tile(w, 7))]),
    ],
)
def test_works_pasted_again_change_neither_value_nor_error(pasted):
    once, again = feat.crooks(FORWARD, REVERSE), feat.crooks(pasted(FORWARD), pasted(REVERSE))
    assert (again.delta_f, again.error) == pytest.approx((once.delta_f, once.error), rel=0.02)
    assert "copies" in again.notes[0]


@pytest.mark.parametrize("decimals", [0, 1, 2, 6])
@pytest.mark.parametrize("memory", [0.0, 0.99])
def test_equal_values_by_rounding_or_rejection_are_no_copies(decimals, memory):
    rng = np.random.default_rng(decimals)
    series = lfilter([1], [1, -memory], rng.normal(0, 2 * (1 - memory**2) ** 0.5, 50_000)).round(decimals)
    assert not copies(series).any()
    assert not copies(series.repeat(rng.geometric(0.7, len(series)))).any()
