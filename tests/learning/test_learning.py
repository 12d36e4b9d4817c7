import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from feat.coordinates.circles import Unrolling
from feat.coordinates.whitening import GaussianMap, soft_angles
from feat.core.paths import walk
from feat.learning.interpolants import End, OneSided, TwoSided
from feat.learning.layers import Linear
from feat.learning.torsions import TorsionModel
from feat.learning.training import Training
from tests.examples import finish


def seeded(seed=0, device="cpu"):
    return torch.Generator(device).manual_seed(seed)


def coupled(n, seed=0):
    """Two soft angles that follow each other, a stiff angle at the cut, and a length that depends on them."""
    z = torch.randn(n, 5, generator=seeded(seed), dtype=torch.float64)
    first = 2 * z[:, 0].sign() + 0.3 * z[:, 1]
    return torch.stack([first, first + 0.2 * z[:, 2], math.pi + 0.1 * z[:, 3], 1 + first.cos() + 0.1 * z[:, 4]], 1)


PERIODIC = torch.tensor([True, True, True, False])


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_the_maps_invert_and_know_their_jacobians(seed):
    q = coupled(2000, seed)
    soft = soft_angles(q, PERIODIC)
    assert soft.tolist() == [True, True, False, False]
    linear, unrolling = GaussianMap(q, PERIODIC, soft), Unrolling(q[:, :2])

    def decode(y):
        angles, on_circles = unrolling.to_circle(y[:, :2])
        back, log_det = linear.decode(angles, y[:, 2:])
        return back, log_det + on_circles

    angles, white = linear.encode(q)
    torch.testing.assert_close(white.T.cov(), torch.eye(2).double(), atol=0.01, rtol=0)
    y = torch.cat([unrolling.to_line(angles), white], 1)
    back, log_det = decode(y)
    assert (back - q).div(2).sin().abs().max() < 1e-9
    slopes = torch.autograd.functional.jacobian(lambda y: decode(y)[0], y[:1]).view(4, 4)
    assert float(slopes.slogdet()[1]) == pytest.approx(float(log_det[0]), abs=1e-9)


def test_the_torsion_model_learns_a_coupling_and_stays_an_exact_density(device):
    angles, generator = coupled(5000)[:, :2].to(device), seeded(0, device)
    model = TorsionModel(angles, 32, seeded()).to(device)
    finish(Training(model, lambda: -model.log_density(angles[:512].float()).mean(), 400, 3e-3, generator))
    drawn, log_density = model.sample(20_000, generator)
    torch.testing.assert_close(model.log_density(drawn).detach(), log_density, atol=1e-3, rtol=0)
    assert float((drawn[:, 1] - drawn[:, 0]).cos().mean()) > 0.95
    grid = torch.cartesian_prod(*[torch.arange(512, device=device).double() * 2 * math.pi / 512] * 2)
    mass = model.log_density(grid).detach().exp() * (2 * math.pi / 512) ** 2
    assert float(mass.sum()) == pytest.approx(1, abs=1e-3)
    assert float((mass * grid[:, 1].sin()).sum()) == pytest.approx(float(drawn[:, 1].sin().mean()), abs=0.03)


def gaussian_end(variance, n, seed):
    y = variance**0.5 * torch.randn(n, 1, generator=seeded(seed))
    return End(y, y - y / variance, (y - y / variance).square().mean(0))


def slopes(x, target, scale):
    """The least-squares slope of each field on x."""
    return ((target / scale)[:, :, 0] * x).sum(0) / x.square().sum()


@pytest.mark.parametrize("time", [0.25, 0.8])
def test_the_targets_regress_to_the_true_velocity_and_score(time):
    n, t = 400_000, torch.tensor([time])
    start, end, z = gaussian_end(2.0, n, 1), gaussian_end(0.25, n, 2), torch.randn(n, 1, generator=seeded(3))
    b = math.sin(math.pi * time / 2)
    assert float(slopes(*OneSided.example(end, z, t))) == pytest.approx((1 - 1 / (1 - 0.75 * b * b)) / b, abs=0.01)

    variance, later = (float(TwoSided.example(start, end, z, s)[0].var()) for s in (t, t + 1e-3))
    velocity, excess = slopes(*TwoSided.example(start, end, z, t)).tolist()
    assert velocity == pytest.approx((later - variance) / 1e-3 / (2 * variance), abs=0.02)
    assert excess == pytest.approx(1 - 1 / variance, abs=0.02)


def test_a_shifted_gaussian_is_reached_with_no_work_at_all():
    grid, shift, z = torch.linspace(0, 1, 4).double(), 1.7, torch.randn(50, 3, generator=seeded())
    kernels = [OneSided.kernels(times, 0.3).to("cpu") for times in (grid, grid.flip(0))]
    y, log_ratio = walk(z, lambda x, t: torch.full_like(x, shift)[:, None], *kernels, seeded(1))
    assert ((y - shift).square().sum(1) / 2 - z.square().sum(1) / 2 + log_ratio).abs().max() < 1e-4


def test_training_solves_an_ill_conditioned_regression_through_a_bad_batch(device):
    generator, layer, calls = seeded(0, device), Linear(6, 2, None).to(device), torch.zeros((), device=device)
    mixing = (torch.randn(6, 6, generator=seeded(1)).svd().U * torch.logspace(0, -1.5, 6)[:, None]).to(device)
    truth = torch.linspace(-1, 1, 12, device=device).view(2, 6)

    def loss():
        x = torch.randn(64, 6, generator=generator, device=device) @ mixing
        return (layer(x) - x @ truth.T).square().mean() * torch.where(calls.add_(1) == 50, torch.nan, 1.0)

    finish(Training(layer, loss, 400, 0.05, generator))
    torch.testing.assert_close(layer.weight.detach(), truth, atol=0.02, rtol=0)
