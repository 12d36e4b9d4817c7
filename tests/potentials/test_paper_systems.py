"""The FEAT paper's systems, against their definitions written out."""

import pytest
import torch

import feat
from feat.potentials.analytic.lattices import Phi4
from feat.potentials.analytic.mixtures import Mixture, random_mixture
from feat.potentials.analytic.particles import LennardJonesCluster


def test_the_mixtures_have_the_papers_means_and_are_normalised():
    assert random_mixture(40, 40, 0.1, 4, 0).means[0, :2].tolist() == pytest.approx([-0.0150, 1.0729], abs=1e-4)
    assert random_mixture(16, 100, 0.1, 4, 10).means[0, :2].tolist() == pytest.approx([-0.1677, -0.0686], abs=1e-4)
    mixture, grid = Mixture(torch.tensor([[-1.0], [2.0]]), [0.2, 0.5], [3, 1]), torch.linspace(-6, 6, 2401).double()
    assert float((-mixture(grid[:, None])).exp().sum() * 0.005) == pytest.approx(1, abs=1e-6)
    assert float((mixture.sample(20_000, torch.Generator().manual_seed(0)) < 0).float().mean()) == pytest.approx(
        0.75, abs=0.01
    )


def test_the_cluster_and_its_forces(device):
    x = (1.2 * torch.cartesian_prod(*[torch.arange(2.0)] * 3) + 0.1 * torch.arange(24.0).sin().view(8, 3)).to(device)
    x = x.requires_grad_()
    r = torch.pdist(x)
    truth = (x - x.mean(0)).square().sum() / 2 + 8 * (r**-12 - r**-6).sum()
    u = LennardJonesCluster(8, 8.0, 8.0)(x.view(1, 24))[0]
    torch.testing.assert_close(u, truth, atol=1e-3, rtol=1e-5)
    torch.testing.assert_close(*(torch.autograd.grad(each, x)[0] for each in (u, truth)), atol=1e-2, rtol=1e-4)


def test_the_lattice_action():
    phi = torch.arange(9.0).cos().view(3, 3)
    sites = [(i, j) for i in range(3) for j in range(3)]
    hops = sum(phi[i, j] * (phi[(i + 1) % 3, j] + phi[i, (j + 1) % 3]) for i, j in sites)
    truth = -2 * hops + (3 * phi**2 + 0.8 * phi**4).sum() + 5 * (phi.mean() - 0.6) ** 2
    torch.testing.assert_close(Phi4(3, -1, 0.8, 5, 0.6)(phi.view(1, 9))[0], truth)


@pytest.mark.parametrize(
    ("model", "settings", "cause"),
    [
        ("glass", {}, "Choose one of mixture"),
        ("cluster", {"particles": 5}, "depth"),
        ("cluster", {"particles": 5, "depth": 1, "size": 2}, "settings of cluster are particles, depth"),
        ("cluster", {"particles": 10**9, "depth": 1}, "from 2 to 500"),
        ("cluster", {"particles": 5, "depth": "deep"}, "finite number"),
        ("phi4", {"size": 4, "mass_squared": -1, "coupling": 0}, "cannot be normalised"),
        ("mixture", {"components": 2, "dim": 2, "width": 0, "span": 1}, "above zero"),
    ],
)
def test_bad_models_are_named(model, settings, cause):
    with pytest.raises(feat.InputError, match=cause):
        feat.State.from_model(model, settings)
