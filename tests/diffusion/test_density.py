import math

import pytest
import torch

from feat import InputError, diffusion
from feat.core.paths import walk
from feat.diffusion import kernels
from feat.potentials.analytic.mixtures import Mixture, random_mixture
from tests.diffusion.exact import TWO, case_h, exact


def rms(errors):
    return float(errors.square().mean().sqrt())


def points(mixture, n):
    return mixture.sample(n, torch.Generator().manual_seed(1))


def test_with_the_model_as_its_reference_one_path_is_exact_at_any_step_size():
    model, data = case_h(10, 0.25), Mixture(torch.zeros(1, 10), math.sqrt(0.25 + 1e-6))
    x = points(data, 50)
    assert model.log_density(x, method="reference", steps=30, paths=1) == pytest.approx(-data(x), abs=2e-3)


@pytest.mark.parametrize(("steps", "plain", "ito", "reference"), [(100, 7.4, 2.5, 0.57), (400, 2.3, 1.0, 0.25)])
def test_the_single_path_errors_on_a_gaussian(steps, plain, ito, reference):
    model, data = case_h(10, 1.0), Mixture(torch.zeros(1, 10), 0.5)
    x = points(data, 1000)
    found = {
        m: rms(model.log_density(x, method=m, steps=steps, paths=1) + data(x)) for m in ("plain", "ito", "reference")
    }
    assert found["plain"] == pytest.approx(plain, rel=0.15)
    assert found["ito"] == pytest.approx(ito, rel=0.15)
    assert found["reference"] == pytest.approx(reference, rel=0.15)


def test_importance_sampling_gives_the_density_of_eulers_sampler():
    model, levels = case_h(1, 0.0), case_h(1, 0.0).schedule.levels(100, "cpu")
    x, generator = torch.full((100_000, 1), 0.5), torch.Generator().manual_seed(0)
    end, ratio = walk(x, lambda y, tau: (-y / (0.25 + tau**2))[:, None], *kernels.euler(levels, 0.0), generator)
    assert float((model.log_prior(end, 10.0) - ratio).logsumexp(0)) - math.log(len(x)) == pytest.approx(
        -0.726081, abs=0.03
    )


def test_importance_sampling_is_normalised_even_with_a_wrong_score():
    model = diffusion.wrap(
        lambda x, t: x / (1 + t[:, None] ** 2) + 0.3 * x.sin() / (1 + t[:, None]) * t[:, None] ** 2, 1
    )
    grid = torch.linspace(-6, 6, 120)[:, None]
    density = model.log_density(grid, steps=64, paths=300).exp()
    assert float(torch.trapezoid(density, grid[:, 0])) == pytest.approx(1, abs=0.03)


def test_itos_increment_is_the_ratio_of_two_kernels_of_equal_variance():
    x, y, score = torch.randn(3, 5, 4, generator=torch.Generator().manual_seed(0))
    found = kernels.ito(torch.tensor([1.0, 1.5], dtype=torch.float64)).log_ratio(0, x, y, score)
    assert found == pytest.approx((score * (x - y) - 1.25 * score**2 / 2).sum(1), abs=1e-5)


def test_all_estimators_on_a_ten_dimensional_mixture():
    mixture = random_mixture(4, 10, 0.3, 4, seed=3)
    model, x = exact(mixture), points(mixture, 100)
    errors = {
        m: rms(model.log_density(x, method=m, paths=1) + mixture(x)) for m in ("plain", "ito", "reference", "ode")
    }
    assert errors["plain"] > 4 * errors["reference"] and errors["plain"] > errors["ito"] > errors["reference"]
    assert errors["ode"] < 0.1
    found = diffusion.estimate_density(model, x)
    assert rms(found.values + mixture(x)) < 0.15
    assert 0.6 < rms((found.values + mixture(x)) / found.errors) < 1.5
    assert (found.verdict, found.calls) == ("reliable", 32 * 129)


def test_points_far_from_the_data_are_doubted(device):
    model = exact(TWO, device=device.type)
    found = diffusion.estimate_density(model, [[0.0, 50.0]], steps=16, paths=4)
    assert found.verdict == "marginal" and "beyond all of the model's data" in found.reasons[-1]


@pytest.mark.parametrize(
    ("x", "settings", "message"),
    [
        (torch.zeros(4, 3), {}, r"shape \(n, 2\)"),
        (torch.zeros(2), {}, r"shape \(n, 2\)"),
        ([[0.0, math.nan]], {}, "not finite"),
        (torch.zeros(4, 2), {"method": "exact"}, "method must be one of"),
        (torch.zeros(4, 2), {"paths": 0}, "paths must be"),
    ],
)
def test_bad_input(x, settings, message):
    with pytest.raises(InputError, match=message):
        exact(TWO).log_density(x, **settings)
