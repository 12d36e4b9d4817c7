"""Case G: from the reference N(0, 1) to N(2, 1/4), with no survey to close the gap first."""

import math

import pytest
import torch

from feat.estimators.exponential import exponential_average
from feat.samplers.cmcd import log_variance
from feat.samplers.nets import action, pinn_residuals
from feat.samplers.references import Isotropic
from feat.samplers.sampler import OnPolicyTraining
from feat.samplers.setups import SamplerChoice
from feat.samplers.target import FunctionTarget
from feat.samplers.tempering import AnnealingSchedule

LOG_Z = 0.225791


def built(method, loss=None, steps=None, training=0, offset=0.0, device="cpu"):
    generator = torch.Generator(device).manual_seed(0)
    target = FunctionTarget(lambda x: 2 * (x[:, 0] - 2) ** 2 + offset, 1, None, None, generator.device)
    reference = Isotropic(target, torch.ones(1, 1))
    schedule = AnnealingSchedule(reference, 512, generator)
    schedule.advance(0)
    known = 2 + torch.randn(2048, 1, generator=generator, device=device) / 2
    sampler = SamplerChoice(method, loss, steps).sampler(reference, schedule, known, seed=0).to(device)
    if training:
        rehearsal = OnPolicyTraining(sampler, training, generator)
        while rehearsal.done < rehearsal.slices:
            rehearsal.advance(0)
    return sampler, known, generator


@pytest.mark.parametrize(
    ("method", "loss", "steps", "training"),
    [
        ("ais", None, 64, 0),
        ("cmcd", "kl", 8, 80),
        ("cmcd", "log-variance", 8, 80),
        ("nets", "pinn", 16, 120),
        ("nets", "action-matching", 16, 120),
        ("adjoint", None, 32, 160),
        ("asbs", None, 32, 240),
    ],
)
def test_training_evens_the_weights_and_both_directions_give_z(method, loss, steps, training, device):
    sampler, known, generator = built(method, loss, steps, training, device=device)
    works, x = sampler.forward_paths(4096, generator)
    forward = exponential_average(works.cpu().numpy())
    reverse = exponential_average(sampler.reverse_paths(known, generator).cpu().numpy())
    assert forward.ess > 0.6 * len(works)  # the reference alone has 0.07
    assert abs(-forward.delta_f - LOG_Z) < 4 * forward.error
    assert abs(reverse.delta_f - LOG_Z) < 4 * reverse.error
    assert float((-works).softmax(0) @ x[:, 0].double()) == pytest.approx(2, abs=0.04)


def test_the_optimal_control_has_its_known_work():
    sampler, _, generator = built("adjoint", steps=100)
    sampler.left = lambda t: (sampler.total_variance * (1 - t), torch.ones_like(t))
    sampler.field = lambda labels: lambda z, t: ((8 - 3 * z) / (4 - 3 * t))[:, None]
    works, _ = sampler.forward_paths(40_000, generator)
    assert float(works.mean()) == pytest.approx(-0.220131, abs=4 * 0.107 / 200)
    assert float(works.std()) == pytest.approx(0.107066, abs=0.002)


def test_asbs_reaches_the_schrodinger_bridge():
    """Without its corrector it would end at N(1.78, 0.27)."""
    sampler, _, generator = built("asbs", steps=50, training=600)
    first, last, *_ = sampler.pairs(20_000, 1, generator)
    covariance = torch.cat([first, last], dim=1).T.cov()
    assert [last.mean(), covariance[1, 1], covariance[0, 1]] == pytest.approx([2, 0.25, 0.2071], abs=0.03)


def case_g(count):
    """Points of p_t at even times, with the width there, ∇ln p_t, and ∂u/∂t − dF/dt."""
    t = (torch.arange(count, dtype=torch.float64)[:, None] + 0.5) / count
    width, xi = 1 - t / 2, torch.randn(count, 1, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    return t, 2 * t + width * xi, width, -xi / width, ((-2 * xi + xi**2 / 2 - 0.5) / width)[:, 0]


def test_the_true_escort_has_no_pinn_residual():
    t, x, width, score, rate = case_g(100)

    def escort(copies):
        return 2 - (copies - 2 * t.repeat(4, 1)) / (2 * width.repeat(4, 1))

    signs = torch.stack([torch.ones_like(x), -torch.ones_like(x)])
    assert pinn_residuals(escort, x, score, rate, signs).abs().max() < 1e-9


@pytest.mark.parametrize("c", [0.5, 1.0, 2.0])
def test_the_action_is_least_at_the_true_escort(c):
    t, x, width, _, rate = case_g(200_000)
    values = action(c * (2 * x - (x - 2 * t) ** 2 / (4 * width))[:, 0], c * (2 - (x - 2 * t) / (2 * width)), rate)
    assert abs(values.mean() - 4.25 * (c**2 / 2 - c)) < 4 * values.std() / math.sqrt(len(values))


def test_a_constant_in_the_energy_moves_the_kl_loss_and_not_the_log_variance():
    def value(loss, offset):
        sampler, _, generator = built("cmcd", loss, steps=4, offset=offset)
        return sampler.objective(0.0, generator.manual_seed(1))().item()

    assert value("kl", 7.0) - value("kl", 0.0) == pytest.approx(7, abs=0.01)
    assert value("log-variance", 7.0) == pytest.approx(value("log-variance", 0.0), rel=0.01)
    works = torch.linspace(-1, 1, 11)
    assert log_variance(works) == pytest.approx(works.var(correction=0))


def test_the_kl_gradient_passes_through_the_forces():
    sampler, _, generator = built("cmcd", "kl", steps=4)
    loss, bias = sampler.objective(0.0, generator), sampler.network.head.bias

    def at(value):
        bias.detach().fill_(value)
        generator.manual_seed(1)
        return loss()

    slope = torch.autograd.grad(at(0.0), bias)[0].item()
    assert slope == pytest.approx((at(0.01) - at(-0.01)).item() / 0.02, rel=0.02)


def test_lost_paths_do_not_break_the_log_variance():
    works = torch.tensor([1.0, math.nan, 3.0, math.inf, 2.0], requires_grad=True)
    assert float(log_variance(works).detach()) == pytest.approx(2 / 3)
    assert torch.autograd.grad(log_variance(works[1::2]), works)[0].tolist() == [0] * 5
