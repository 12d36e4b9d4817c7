"""Fitted mixtures, and the judgement of works."""

import math

import numpy as np
import pytest
import torch

from feat.potentials.analytic.mixtures import random_mixture
from feat.samplers.diagnostics import judged
from feat.samplers.fitting import fit_mixture
from feat.samplers.target import FunctionTarget
from feat_experiments.wells import many_well

SKEW = torch.tensor([[1.0, 0.9, 0.0], [0.0, 0.1, 0.5], [0.0, 0.0, 2.0]])


def fitted(kind):
    generator = torch.Generator().manual_seed(0)
    if kind == "product":
        energy, x = many_well, torch.randn(4096, 16, generator=generator)
        x[:, ::2] = 0.2 * x[:, ::2] + 1.7 * torch.randn(4096, 8, generator=generator).sign()
    elif kind == "diagonal":
        energy = random_mixture(3, 40, 0.5, 10, seed=0)
        x = energy.sample(4096, generator)
    else:
        plain = random_mixture(3, 3, 1.0, 30, seed=0)
        energy, x = lambda x: plain(x @ SKEW.inverse()), plain.sample(4096, generator) @ SKEW
    return fit_mixture(FunctionTarget(energy, x.shape[1], None, x, x.device), x, 9, generator), generator


@pytest.mark.parametrize(("kind", "log_z"), [("product", 164.695675 / 2), ("diagonal", 0), ("full", math.log(0.2))])
def test_a_fitted_mixture_is_of_the_right_kind_normalised_and_has_the_right_force(kind, log_z):
    mixture, generator = fitted(kind)
    assert (mixture.blocks > 1, mixture.components.full) == (kind == "product", kind == "full")
    z, labels = mixture.draw(20_000, generator)
    excess = mixture.excess(labels)
    phi, force = excess(z)
    weights = (-phi - log_z).exp()
    assert abs(weights.mean() - 1) < 4 * weights.std() / math.sqrt(len(z)) < 0.3
    step = 0.01 * torch.randn(z.shape, generator=generator)
    change = (excess(z - step)[0] - excess(z + step)[0]) / 2
    assert (change - (force * step).sum(1)).abs().median() < 0.02 * change.abs().median()
    x = mixture.decode(z, labels)
    torch.testing.assert_close(mixture.decode(*mixture.encode(x, generator)), x, atol=1e-3, rtol=0)


def gaussian_works(rng, n, sign, spread=1.0):
    return sign * 3 + spread**2 / 2 + spread * rng.standard_normal(n)


def test_the_error_covers_the_truth():
    rng = np.random.default_rng(0)
    legs = [judged(gaussian_works(rng, 1500, 1), {"x": gaussian_works(rng, 200, -1)}, "t") for _ in range(150)]
    assert sum(leg.verdict == "reliable" for leg in legs) >= 145
    assert 0.9 <= np.mean([abs(leg.estimate.delta_f - 3) < 1.96 * leg.estimate.error for leg in legs]) <= 0.99


def test_the_error_of_resampled_populations_comes_from_their_spread():
    rng, reverse = np.random.default_rng(0), {"x": np.full(100, -3.0)}
    legs = [judged(gaussian_works(rng, 32, 1, 0.4).repeat(32), reverse, "t", population=32) for _ in range(200)]
    assert sum(leg.verdict == "reliable" for leg in legs) >= 180
    assert 0.9 <= np.mean([abs(leg.estimate.delta_f - 3) < 1.96 * leg.estimate.error for leg in legs]) <= 0.99
    assert judged(gaussian_works(rng, 32, 1, 2.0).repeat(32), reverse, "t", population=32).verdict == "unreliable"


@pytest.mark.parametrize(("missed", "verdict"), [(0, "reliable"), (20, "marginal"), (300, "unreliable")])
def test_a_dropped_mode_lowers_the_verdict_though_the_weights_are_even(missed, verdict):
    rng = np.random.default_rng(0)
    reverse = gaussian_works(rng, 1000, -1, 0.1)
    reverse[:missed] += 50
    leg = judged(gaussian_works(rng, 5000, 1, 0.1), {"the samples": reverse}, "t")
    assert leg.verdict == verdict
    assert leg.estimate.error >= missed / 1000
