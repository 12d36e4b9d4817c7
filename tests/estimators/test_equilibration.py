import numpy as np
import pytest
from scipy.signal import lfilter

from feat.estimators.equilibration import settled, unequilibrated
from feat.estimators.windows import analyze_windows


def noise(rng, shape, memory):
    kept = np.exp(-1 / memory)
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=(*shape[:-1], shape[-1] + 500)))[..., 500:]


def gaps(x, centres):
    """In unit wells about these centres, so that every Δf is zero."""
    return [own - own[:, [k]] for k, own in enumerate((x[:, :, None] - centres) ** 2 / 2)]


@pytest.mark.parametrize("memory", [0.1, 10])
def test_an_equilibrated_series_stays_whole(memory):
    found = [unequilibrated(series) for series in noise(np.random.default_rng(0), (300, 1000), memory)]
    assert np.mean(np.array(found) > 0) < 0.03


def test_errors_cover_the_truth_once_the_start_is_left_out():
    rng, centres, scores = np.random.default_rng(0), np.arange(3.0), []
    for _ in range(30):
        energies = gaps(centres[:, None] + noise(rng, (3, 2000), 2) + 6 * np.exp(-np.arange(2000) / 60), centres)
        kept, note = settled("abc", energies, [[2000]] * 3)
        assert "of 2,000 at a" in note
        result = analyze_windows("abc", [own[rows] for own, rows in zip(energies, kept, strict=True)])
        scores.append(result.delta_f / result.error)
    assert abs(np.mean(scores)) < 0.6 and np.std(scores) < 1.4


def test_a_drift_that_never_ends_is_doubted():
    centres = np.arange(2.0)
    energies = gaps(centres[:, None] + noise(np.random.default_rng(0), (2, 2000), 1) + np.linspace(3, 0, 2000), centres)
    kept, _ = settled("ab", energies, [[2000]] * 2)
    assert analyze_windows("ab", [own[rows] for own, rows in zip(energies, kept, strict=True)]).verdict != "reliable"
    assert settled("ab", energies, [[500, 1500]] * 2, 0.2)[0][0].nonzero()[0][[0, 400]].tolist() == [100, 800]


def test_a_slow_coordinate_that_all_windows_share_widens_the_error():
    rng, centres, scores = np.random.default_rng(0), np.arange(6) / 2, []
    for _ in range(40):
        energies = gaps(centres[:, None] + 0.6 * noise(rng, (1, 1000), 3) + 0.8 * rng.normal(size=(6, 1000)), centres)
        results = (analyze_windows("abcdef", energies, clocks=clocks) for clocks in ([np.arange(1000)] * 6, None))
        scores.append([result.delta_f / result.error for result in results])
    together, apart = np.std(scores, axis=0)
    assert 0.7 < together < 1.3 < apart
