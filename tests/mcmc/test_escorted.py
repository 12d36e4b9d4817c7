"""Case G with its perfect escort, where the works are known in closed form."""

import math

import pytest
import torch

import feat
from feat.core.smc import systematic
from feat.mcmc.escorted import EscortedSwitch


def energy(x, t):
    width = 1 - t / 2
    z = (x - 2 * t) / width
    return z[:, 0] ** 2 / 2, (z * (z / 2 - 2) / width)[:, 0], -z / width


def works(steps, noise, direction=1, escort=lambda x, t: 2 - (x - 2 * t) / (2 - t), **options):
    generator, times = torch.Generator().manual_seed(0), torch.linspace(0, 1, steps + 1, dtype=torch.float64)
    z = torch.randn(50_000, 1, generator=generator, dtype=torch.float64)
    switch = EscortedSwitch(energy, escort, times, noise * times.diff(), **options)
    return switch.works(z if direction > 0 else 2 + z / 2, direction, generator)


@pytest.mark.parametrize(("steps", "work"), [(10, 0.668771), (100, 0.690653)])
def test_in_the_divergence_form_every_path_does_the_same_work(steps, work):
    assert (works(steps, 1.0, divergence_form=True) - work).abs().max() < 1e-6


@pytest.mark.parametrize(("direction", "mean"), [(1, 0.752942), (-1, -0.640225)])
def test_the_kernel_form(direction, mean):
    w = works(10, 1.0, direction)
    assert abs(w.mean() - mean) < 4 * w.std() / math.sqrt(len(w))


@pytest.mark.parametrize("direction", [1, -1])
def test_without_noise_the_escort_is_an_exact_map(direction):
    assert (works(7, 0.0, direction) - direction * math.log(2)).abs().max() < 1e-3


def test_a_map_that_folds_is_refused():
    with pytest.raises(feat.InputError, match="more steps"):
        works(2, 0.0, escort=lambda x, t: -5 * x)


def test_systematic_resampling_gives_each_its_share_to_within_one():
    weights = torch.rand(200, 16, generator=torch.Generator().manual_seed(0)).softmax(1).double() ** 3
    weights /= weights.sum(1, keepdim=True)
    children = torch.nn.functional.one_hot(systematic(weights, torch.Generator().manual_seed(1)), 16).sum(1)
    assert (children - 16 * weights).abs().max() < 1
