import pytest
import torch

import feat
from feat.samplers.mdns import MDNS
from feat.samplers.spins import SpinTarget
from feat_experiments.ising import Ising

CPU = torch.device("cpu")


def states(sites):
    return torch.cartesian_prod(*[torch.tensor([-1.0, 1.0])] * sites)


def glass(sites):
    generator = torch.Generator().manual_seed(0)
    couplings, fields = 0.3 * torch.randn(sites, sites, generator=generator), torch.randn(sites, generator=generator)
    return lambda s: ((s @ couplings + fields / 2) * s).sum(1)


@pytest.mark.parametrize("lattice", [False, True])
def test_any_network_and_any_order_give_a_normalised_law_which_is_the_one_drawn(lattice):
    target = SpinTarget(Ising(2, 0.3) if lattice else glass(4), 4, feat.Lattice((2, 2)) if lattice else None, CPU)
    sampler, generator, ranks = MDNS(target, "random", 0), torch.Generator().manual_seed(0), torch.tensor([2, 0, 3, 1])
    for parameter in sampler.parameters():
        parameter.detach().normal_(0, 0.3, generator=generator)
    law = sampler.reveal(states(4).T.contiguous(), ranks, None).exp()
    assert float(law.sum()) == pytest.approx(1, abs=1e-6) and law.std() > 0.01
    assert target.even == lattice == torch.allclose(law, law.flip(0))
    drawn = torch.zeros(4, 40_000)
    sampler.reveal(drawn, ranks, generator)
    shares = (torch.tensor([8.0, 4, 2, 1]) @ (drawn + 1) / 2).long().bincount(minlength=16) / 40_000
    assert ((shares - law).abs() < 4 * (law / 40_000).sqrt() + 2 / 40_000).all()


def test_the_ising_model_in_random_order():
    model = Ising(4, 0.4407)
    draw = feat.sample_spins(model, symmetry=feat.Lattice((4, 4)), order="random", training_steps=200)
    assert draw.verdict == "reliable" and draw.ess > 0.8
    assert abs(draw.log_z - model.log_z) < 3 * draw.error
    assert abs(draw.weights @ draw.samples.double().mean(1)) < 0.04


def test_a_spin_glass_in_a_field():
    draw = feat.sample_spins(glass(8), 8, training_steps=160)
    assert draw.verdict == "reliable" and draw.ess > 0.8
    assert abs(draw.log_z - (-glass(8)(states(8))).logsumexp(0)) < 3 * draw.error


@pytest.mark.parametrize(
    ("energy", "options", "cause"),
    [
        (glass(4), {"symmetry": feat.Lattice((2, 2))}, "does not have the symmetry"),
        (lambda s: s.sum(1).log(), {"sites": 4}, "must be finite"),
        (lambda s: s, {"sites": 4}, "one number for each row"),
        (glass(4), {"sites": 4000}, "1 to 1,024"),
    ],
)
def test_bad_input_is_named(energy, options, cause):
    with pytest.raises(feat.InputError, match=cause):
        feat.sample_spins(energy, **options)
