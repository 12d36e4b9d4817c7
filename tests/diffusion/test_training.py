import json
import math

import numpy as np
import pytest
import torch

from feat import InputError, diffusion
from feat.core.device import default_dtype
from feat.diffusion.training import step_mismatch
from feat.potentials.analytic.mixtures import Mixture
from tests.diffusion.exact import TWO, exact, gaussian, shares


def drawn(mixture, n):
    return mixture.sample(n, torch.Generator().manual_seed(2))


@pytest.fixture(scope="module")
def model():
    return diffusion.train(drawn(TWO, 20_000).double().numpy(), steps=600, width=48, device="cpu")


def test_a_trained_model_has_the_datas_weights_and_density(model):
    x = model.sample(4000, seed=0, steps=64)
    assert x.dtype == torch.float64 and shares(TWO, x) == pytest.approx(TWO.weights, abs=0.03)
    assert float((model.log_density(x[:100]) + TWO(x[:100])).square().mean().sqrt()) < 0.3
    assert not torch.equal(model.sample(5, steps=8), model.sample(5, steps=8))


def test_models_of_different_data_can_be_multiplied(model):
    broad = Mixture(torch.tensor([[1.0, 0.0]]), 3.0)
    found = diffusion.steer([model, diffusion.train(drawn(broad, 5000), steps=80, width=16, device="cpu")], steps=64)
    x = drawn(TWO, 50_000)
    assert shares(TWO, found.samples) == pytest.approx(
        (-broad(x)).softmax(0).double() @ TWO.components(x).softmax(1), abs=0.04
    )


def test_angles_and_forces(device):
    def energy(x):
        return -3 * (x[:, 0] - 3).cos() + (x[:, 1] - 500) ** 2 / 50

    rng = np.random.default_rng(0)
    x = torch.tensor(np.stack([rng.vonmises(3, 3, 5000), rng.normal(500, 5, 5000)], axis=1))
    model = diffusion.train(x, energy=energy, periodic=[0], steps=240, width=32, device=device.type)
    log_z = math.log(2 * math.pi * np.i0(3) * math.sqrt(50 * math.pi))
    assert float((model.log_density(x[:40]) + energy(x[:40]) + log_z).abs().mean()) < 0.15
    found = diffusion.steer(model, 2000, beta=2.0, energy=energy, steps=64)
    assert found.log_z == pytest.approx(math.log(2 * math.pi * np.i0(6) * math.sqrt(25 * math.pi)), abs=0.05)
    assert float(found.samples[:, 0].abs().max()) <= math.pi


def test_a_seed_repeats_and_the_clock_is_a_limit():
    x = drawn(TWO, 500)
    first, second = (diffusion.train(x, steps=40, width=8, seed=3).sample(9, seed=0, steps=8) for _ in range(2))
    assert torch.equal(first, second)
    shortened = diffusion.train(x, steps=100_000, width=8, max_minutes=1e-6)
    assert "max_minutes cut the training short" in diffusion.steer(shortened, 500, steps=8).reasons[-1]


def test_saving_and_loading(model, tmp_path):
    with default_dtype(torch.float64):
        tuned = diffusion.finetune(model, lambda x: 0.1 * x[:, 0], steps=40)
    tuned.save(tmp_path)
    assert torch.equal(diffusion.load(tmp_path, "cpu").sample(20, seed=0, steps=16), tuned.sample(20, seed=0, steps=16))
    record = json.loads((tmp_path / "model.json").read_text())
    for change, message in [
        ({"format": 2}, "format 2"),
        ({"sha256": "0"}, "damaged"),
        ({"networks": [record["networks"][0] | {"width": 10**9}]}, "width must be"),
        ({"networks": [record["networks"][0] | {"width": 50}]}, "damaged"),
    ]:
        (tmp_path / "model.json").write_text(json.dumps(record | change))
        with pytest.raises(InputError, match=message):
            diffusion.load(tmp_path)
    with pytest.raises(InputError, match="Cannot read a model"):
        diffusion.load(tmp_path / "absent")


@pytest.mark.parametrize("h", [0.01, 0.001])
def test_the_regularisers_mismatch_vanishes_with_the_step_for_the_true_energy(h):
    def energy(x, tau):
        return x.square().sum(1) / (2 * (0.25 + tau**2)) + 5 * math.log(0.25 + tau**2)

    z, fresh = torch.randn(2, 20_000, 10, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    x, delta = math.sqrt(0.5) * z, torch.full((len(z),), (0.5 + h) ** 2 - 0.25, dtype=torch.float64)
    y = x + delta.sqrt()[:, None] * fresh
    arguments = -y / (0.25 + (0.5 + h) ** 2), y - x, delta
    e = step_mismatch(energy(y, 0.5 + h), energy(x, 0.5), *arguments)
    assert float(e.square().mean().sqrt()) == pytest.approx(math.sqrt(5) * 2 * h, rel=0.05)  # √(d/2) Δ / variance
    assert step_mismatch(energy(y, 0.5 + h) + 3, energy(x, 0.5) + 1, *arguments) == pytest.approx(e - 2)


def test_the_regulariser_gives_separate_modes_their_depths():
    data = Mixture(torch.tensor([[2.0], [-2.0]]), 0.2, [0.8, 0.2])
    x, grid = drawn(data, 20_000), torch.linspace(-3, 3, 601)[:, None]
    found = {}
    for weight in (0.0, None):
        model = diffusion.train(x, kind="energy", regulariser=weight, steps=800, width=32, depth=2, device="cpu")
        density = (-model.base.energy(grid, torch.zeros(1), grid[:, :0])).softmax(0)
        found[weight] = float(density[301:].sum())
    assert abs(found[None] - 0.8) < 0.05 < abs(found[0.0] - 0.8)
    chains = diffusion.mcmc(model, chains=96, sweeps=750)
    assert float((chains.samples > 0).float().mean()) == pytest.approx(found[None], abs=0.04)
    assert chains.verdict != "unreliable"  # the ladder crosses this gap, but slowly
    assert "not mixed" in diffusion.mcmc(model, 100, sweeps=12, rungs=1).reasons[0]


def test_adjoint_matching_alone_tilts_a_gaussian():
    tuned = diffusion.finetune(gaussian([0.0], 0.25), lambda x: 2 * x[:, 0], steps=240, adjoint=1.0)
    x = tuned.sample(20_000, seed=0, steps=64)
    assert (float(x.mean()), float(x.var())) == pytest.approx((0.5, 0.25), abs=0.015)
    assert not tuned.doubts


def test_fine_tuning_moves_weight_between_separate_modes():
    tuned = diffusion.finetune(exact(TWO), lambda x: 0.4 * x[:, 0], steps=480)
    odds = TWO.weights * (0.4 * TWO.means[:, 0] + 0.08 * TWO.widths**2).exp()
    assert shares(TWO, tuned.sample(8000, seed=0, steps=64)) == pytest.approx(odds / odds.sum(), abs=0.03)


def test_fine_tuning_that_falls_short_says_so():
    tuned = diffusion.finetune(exact(TWO), lambda x: 3 * x[:, 0], steps=40)
    assert "has not reached its target" in tuned.doubts[0].text


@pytest.mark.parametrize(
    ("x", "settings", "message"),
    [
        (np.zeros(500), {}, r"shape \(m, d\)"),
        (np.random.default_rng(0).normal(size=(20, 2)), {}, "too few"),
        (np.ones((500, 2)), {}, "Column 0 is the same"),
        (np.full((500, 2), np.inf), {}, "not finite"),
        ("samples.npy", {}, "array of numbers"),
        (1e9 + np.random.default_rng(0).normal(size=(500, 2)), {}, "single precision"),
        (None, {"max_minutes": 0}, "max_minutes must be"),
        (None, {"regulariser": 1.0}, "kind='energy'"),
        (None, {"periodic": [2]}, "periodic column"),
        (None, {"energy": lambda x: x}, "one number for each row"),
    ],
)
def test_bad_input(x, settings, message):
    with pytest.raises(InputError, match=message):
        diffusion.train(drawn(TWO, 500) if x is None else x, **settings)


def test_mcmc_needs_an_energy(model):
    with pytest.raises(InputError, match="no learned energy"):
        diffusion.mcmc(model)


def test_the_errors_of_a_density_cover_the_models_own(tmp_path):
    x, points = drawn(TWO, 300).split([100, 200])
    model = diffusion.train(x, width=48, device="cpu")
    found = diffusion.estimate_density(model, points, paths=8)
    assert found.verdict != "reliable" and "more samples" in found.reasons[-1]
    assert ((found.values + TWO(points)).abs() < 1.96 * found.errors).float().mean() > 0.85

    model.save(tmp_path)
    assert diffusion.load(tmp_path).error == model.error
    record = json.loads((tmp_path / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps({key: record[key] for key in record if key != "error"}))
    assert "never measured" in diffusion.estimate_density(diffusion.load(tmp_path), points[:2]).reasons[-1]
    (tmp_path / "model.json").write_text("{}")
    with pytest.raises(InputError, match="did not write"):
        model.save(tmp_path)
