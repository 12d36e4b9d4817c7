import math

import numpy as np
import pytest
import torch

from feat import InputError, diffusion
from feat.core.device import default_dtype
from feat.diffusion import steer
from feat.potentials.analytic.mixtures import Mixture
from feat_experiments.diffusion.on_mixtures import mode_weights
from tests.diffusion.exact import TWO, case_h, exact, gaussian, shares

OTHER = Mixture(TWO.means + 0.1, 0.3, [0.3, 0.7])


def assert_normal(found, mean, variance):
    assert float(found.samples.mean()) == pytest.approx(mean, abs=0.03)
    assert float(found.samples.var()) == pytest.approx(variance, rel=0.1)


@pytest.mark.parametrize("method", ["rnc", "fkc", "tds", "fk"])
def test_with_nothing_to_steer_no_weight_changes(method):
    found = steer(exact(TWO), 500, method=method, steps=30)
    assert float(found.log_weights.abs().max()) < 1e-4
    assert (found.ancestors, found.resamplings, found.verdict) == (500, 0, "reliable")


def test_cooling_a_gaussian_changes_no_weight_by_default():
    found = steer(case_h(3, 0.25), 1000, beta=3.0, steps=40)
    assert found.ess > 0.9999
    assert found.log_z == pytest.approx(-3 * math.log(2 * math.pi * 0.25) - 1.5 * math.log(3), abs=1e-3)


@pytest.mark.parametrize("settings", [{"c_a": 0.6, "c_b": 0.4}, {"c_a": 0.7, "c_b": 0.2}, {"method": "fkc"}])
def test_annealing_and_a_product_of_gaussians(settings):
    assert_normal(steer(gaussian([0.0], 0.25), 10_000, beta=3.0, **settings), 0, 1 / 12)
    assert_normal(steer([gaussian([1.0], 0.25), gaussian([-1.0], 1.0)], 10_000, **settings), 0.6, 0.2)


def test_the_scaled_score_alone_is_wrong_and_says_so():
    found = steer(gaussian([0.0], 0.25), 4000, beta=3.0, method="none", steps=50)
    assert float(found.samples.var()) == pytest.approx(0.25 / 5, rel=0.1)
    assert (found.verdict, found.log_z) == ("unreliable", None)


@pytest.mark.parametrize("method", ["rnc", "fkc", "tds", "fk"])
def test_tilting_a_gaussian(method):
    found = steer(
        gaussian([0.0], 0.25), 8000, lambda x: 2 * x[:, 0], method=method, steps=400 if method == "fkc" else 100
    )
    assert_normal(found, 0.5, 0.25)
    assert found.log_z == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("betas", "slope"), [([1.0], 0.4), ([2.5], 0.0), ([1.0, 1.0], 0.0), ([-1.0, 2.0], 0.0), ([2.0], 0.3)]
)
def test_mode_weights_and_the_normalising_constant(betas, slope, device):
    mixtures, tilt = [TWO, OTHER][: len(betas)], torch.tensor([slope, 0.0])
    grid = torch.cartesian_prod(*[torch.linspace(-5, 5, 201, dtype=torch.float64)] * 2)
    mass = (
        grid @ tilt.double() - sum(beta * each(grid) for beta, each in zip(betas, mixtures, strict=True))
    ).exp() * 0.05**2
    left, log_z = float(mass[grid[:, 0] < 0].sum() / mass.sum()), float(mass.sum().log())
    weights, closed = mode_weights(mixtures, betas, tilt)
    assert (float(weights[0]), closed) == pytest.approx((left, log_z), abs=1e-3)
    models = [exact(each, device=device.type) for each in mixtures]
    found = steer(models, 6000, (lambda x: slope * x[:, 0]) if slope else None, betas)
    assert float(shares(TWO, found.samples)[0]) == pytest.approx(left, abs=0.03)
    assert found.log_z == pytest.approx(log_z, abs=0.1)


def test_the_true_energy_removes_a_wrong_models_error():
    wrong = exact(Mixture(TWO.means + 0.05, [0.35, 0.4], [0.4, 0.6]))
    weights, log_z = mode_weights([TWO], [2.0], torch.zeros(2))
    found = steer(wrong, 6000, beta=2.0, energy=TWO, steps=64)
    assert shares(TWO, found.samples) == pytest.approx(weights, abs=0.03)
    assert abs(found.log_z - log_z) < 4 * found.error < 0.15
    assert abs(float(shares(TWO, found.uncorrected.samples)[0] - weights[0])) > 0.3


def test_the_error_covers_the_spread_between_seeds():
    model, log_z = exact(TWO), mode_weights([TWO], [3.0], torch.zeros(2))[1]
    runs = [steer(model, 1500, beta=3.0, seed=seed, energy=TWO, steps=32, threshold=0.8) for seed in range(20)]
    assert min(run.resamplings for run in runs) > 0
    assert 0.6 < math.sqrt(np.mean([((run.log_z - log_z) / run.error) ** 2 for run in runs])) < 1.5


def test_rewards_without_a_gradient_and_hard_constraints():
    model = exact(TWO)
    found = steer(model, 4000, lambda x: np.where(x.numpy()[:, 0] > 0, 0.0, -np.inf), steps=64)
    assert float(found.samples[:, 0].min()) > 0
    assert found.log_z == pytest.approx(math.log(0.4), abs=0.08)
    with pytest.raises(InputError, match="no gradient"):
        steer(model, 100, lambda x: (x[:, 0] > 0).float(), method="tds")


def test_a_sharp_reward():
    found = steer(gaussian([0.0], 1.0), 4000, lambda x: -50 * (x[:, 0] - 1.5) ** 2)
    assert_normal(found, 150 / 101, 1 / 101)


def test_a_seed_repeats_under_any_default_dtype():
    model = exact(TWO)
    first = steer(model, 200, lambda x: x[:, 0], beta=2.0, steps=16).samples
    with default_dtype(torch.float64):
        assert torch.equal(first, steer(model, 200, lambda x: x[:, 0], beta=2.0, steps=16).samples)


def test_a_collapse_is_named_and_withholds_the_constant(caplog):
    found = steer(gaussian([0.0] * 10, 1.0), 1000, lambda x: 2 * x.sum(1), method="fk", steps=32)
    assert found.ancestors < 50
    assert (found.verdict, found.log_z, found.error) == ("unreliable", None, None)
    assert "collapsed to a few ancestors" in found.reasons[0] and "collapsed" in caplog.text


def test_targets_that_cannot_be_normalised():
    narrow, wide = gaussian([0.0], 0.25), gaussian([0.0], 1.0)
    for models, settings in [
        (narrow, {"beta": 0.0}),
        (narrow, {"beta": -1.0}),
        ([wide, narrow], {"beta": (2.0, -1.0)}),
        (narrow, {"reward": lambda x: 3 * x[:, 0] ** 2}),
        (narrow, {"reward": lambda x: x[:, 0].exp()}),
    ]:
        with pytest.raises(InputError, match="cannot be normalised"):
            steer(models, 100, **settings)
    found = steer(wide, 500, lambda x: 12 * x[:, 0], steps=64)
    assert found.verdict == "unreliable" and "beyond all of the model's data" in " ".join(found.reasons)


def test_models_that_do_not_fit_together():
    for combine in (steer, diffusion.superpose):
        with pytest.raises(InputError, match=r"different shapes, \(2,\) and \(1,\)"):
            combine([exact(TWO), gaussian([0.0], 1.0)], 100)
        with pytest.raises(InputError, match="different noise schedules"):
            combine([exact(TWO), exact(TWO, times=(0.001, 50.0))], 100)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n": 0}, "n must be"),
        ({"n": 10**9}, "n must be"),
        ({"beta": (1.0, 1.0)}, "2 exponents for 1 models"),
        ({"beta": math.nan}, "beta must be"),
        ({"reward": lambda x: x}, "one number for each row"),
        ({"reward": lambda x: x[:, 0].log()}, "reward is nan"),
        ({"reward": lambda x: x[:, 0] * 0 - math.inf}, "no weight"),
        ({"reward": 3.0}, "must be a function"),
        ({"energy": [TWO, TWO]}, "one function for each model"),
        ({"method": "smc"}, "method must be one of"),
    ],
)
def test_bad_input(settings, message):
    with pytest.raises(InputError, match=message):
        steer(exact(TWO), **{"n": 50, "steps": 8} | settings)
