import numpy as np
import pytest

from feat.estimators.populations import BINS, Populations, binned, wells

ANGLES = (np.arange(BINS) + 0.5) * 2 * np.pi / BINS - np.pi


@pytest.mark.parametrize("barrier", [1.0, 4.0, 40.0])
def test_wells_end_at_the_barriers(barrier):
    found = wells(np.round(1e4 * np.exp(-barrier / 2 * (1 + np.cos(3 * ANGLES)))))
    assert len(set(found)) == 3
    for middle in (-60, 60, 180):
        assert len(set(found[binned(np.radians(middle + np.arange(-54, 55)))])) == 1


def test_noise_and_a_single_well_give_no_boundary():
    rng = np.random.default_rng(0)
    for count in (200, 2000, 200_000):
        for angles in (rng.uniform(-np.pi, np.pi, count), rng.vonmises(1.0, 3.0, count)):
            assert not wells(np.bincount(binned(angles), minlength=BINS)).any()


def test_errors_cover_the_truth_when_frames_are_correlated():
    rng, truth, scores, depths = np.random.default_rng(0), np.array([0.6, 0.3, 0.08, 0.02]), [], []
    for _ in range(200):
        classes = rng.choice(4, (32, 40), p=truth).repeat(10, axis=1).ravel()
        found = Populations.of(classes, np.arange(32).repeat(400), 3)
        f = (found.f - np.log(truth[0] / truth[:3]))[1:] / found.errors[1:]
        scores.append([*f, *(found.shares - truth[:3]) / found.share_errors])
        depths.append(found.depth)
    assert np.sqrt(np.mean(np.square(scores), axis=0)) == pytest.approx(np.ones(5), abs=0.17)
    assert np.mean(depths) == pytest.approx(np.log(0.6 * 32 * 40 / 3), abs=0.1)
