import numpy as np
import pytest
from scipy.stats import norm

from feat.estimators import verdict
from feat.estimators.replicas import Replicas, unsettled_shifts

WINDOWS = 16
LAMBDAS = np.linspace(0, 1, WINDOWS)


def ladders(count, sweeps, memory=0.8, gap=0.0, seed=0, flips=()):
    """u = (x − 8λ)²/2 + 3λ + gap λ c, so Δf = 3 without a gap. The windows `flips` redraw c, which is 0 or 1."""
    rng, rows = np.random.default_rng(seed), np.arange(count)[:, None]
    x, c = 8 * LAMBDAS + rng.normal(size=(count, WINDOWS)), rng.random((count, WINDOWS)) < 0.5
    replicas, record = np.tile(np.arange(WINDOWS), (count, 1)), []
    for _ in range(sweeps):
        x = 8 * LAMBDAS + memory * (x - 8 * LAMBDAS) + (1 - memory**2) ** 0.5 * rng.normal(size=x.shape)
        for k in flips:
            c[:, k] = rng.random(count) < 1 / (1 + np.exp(gap * LAMBDAS[k]))
        u = (x[..., None] - 8 * LAMBDAS) ** 2 / 2 + (3 + gap * c[..., None]) * LAMBDAS
        record.append((u, replicas, x, c.copy()))
        for parity in (0, 1):
            k, order = np.arange(parity, WINDOWS - 1, 2), np.tile(np.arange(WINDOWS), (count, 1))
            swap = u[:, k, k + 1] + u[:, k + 1, k] - u[:, k, k] - u[:, k + 1, k + 1] < -np.log(
                rng.random((count, len(k)))
            )
            order[:, k] += swap
            order[:, k + 1] -= swap
            u, replicas, x, c = (each[rows, order] for each in (u, replicas, x, c))
    return [np.stack(each) for each in zip(*record, strict=True)]


def each_ladder(u, replicas, inside):
    return [Replicas(u[:, [k]], replicas[:, [k]], inside[:, [k]]) for k in range(u.shape[1])]


def test_errors_cover_the_truth_although_frames_are_correlated():
    u, replicas, x, _ = ladders(100, 300)
    found = [own.analyse() for own in each_ladder(u, replicas, np.ones_like(x, bool))]
    z = np.array([(each.delta_f - 3) / each.error for each in found])
    assert 0.75 < z.std() < 1.2
    assert abs(z.mean()) < 0.3
    assert np.median([each.inefficiency for each in found]) > 4


def test_frames_outside_the_region_count_at_neither_end():
    u, replicas, x, _ = ladders(40, 300)
    found = [own.analyse() for own in each_ladder(u, replicas, (x > -1) & (x < 8))]
    z = np.array([(each.delta_f - 3 - np.log(norm.cdf(1) / 0.5)) / each.error for each in found])
    assert 0.7 < z.std() < 1.25
    assert abs(z.mean()) < 0.45


def test_crossings_count_journeys_from_end_to_end():
    replicas = np.array([[0, 1, 2], [1, 0, 2], [1, 2, 0], [2, 1, 0], [0, 1, 2]])[:, None]
    assert Replicas(np.zeros((5, 1, 3, 3)), replicas, replicas >= 0).crossings() == 4


@pytest.mark.parametrize(("flips", "settled"), [((0,), False), (range(WINDOWS), True)])
def test_a_conformer_that_has_not_come_up_the_ladder_is_seen(flips, settled):
    u, replicas, _, c = ladders(12, 25, memory=0.5, gap=-8.0, flips=flips)
    found = Replicas(u, replicas + WINDOWS * np.arange(12)[:, None], np.ones_like(c)).analyse()
    miss = found.delta_f - (3 - np.log((1 + np.exp(8)) / 2))
    (shift,) = unsettled_shifts(2.0 * c[..., None] - 1, found.influence)
    assert (abs(miss) < 3 * found.error) == settled
    assert (not verdict.unsettled_conformer_reasons(shift, found.error, "")) == settled
