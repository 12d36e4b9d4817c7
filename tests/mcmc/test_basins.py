import pytest
import torch

from feat.mcmc.basins import missed_basins
from feat.potentials.analytic.mixtures import Mixture, random_mixture


def seeded():
    return torch.Generator().manual_seed(0)


def search(energy, samples):
    def with_score(x, score):
        u = energy(x := x.float().requires_grad_())
        return u.detach(), -torch.autograd.grad(u.sum(), x)[0] if score else x

    return missed_basins(with_score, samples, seeded())


@pytest.mark.parametrize(
    ("dim", "distance", "width", "weight"),
    [(1, 6, 1, 1), (2, 4, 1, 1), (50, 6, 1, 1), (2, 20, 0.1, 1), (5, 30, 3, 0.1)],
)
def test_a_missed_mode_is_found_and_weighed(dim, distance, width, weight):
    place = distance * torch.nn.functional.normalize(torch.randn(dim, generator=seeded()), dim=0)
    mixture = Mixture(torch.stack([0 * place, place]), [1.0, width], [1 / (1 + weight), weight / (1 + weight)])
    found = search(mixture, torch.randn(4000, dim, generator=seeded()))
    assert found.weights.tolist() == pytest.approx([weight], rel=0.1)
    torch.testing.assert_close(found.minima[0].float(), place, atol=0.1 * width, rtol=0)


def test_one_of_many_modes_is_missed_or_none():
    mixture = random_mixture(40, 2, 0.5, 80, 0)
    x = mixture.sample(5000, seeded())
    assert not len(search(mixture, x).minima)
    lonely = torch.cdist(mixture.means, mixture.means).sort(1).values[:, 1].argmax()
    without = x[(x - mixture.means[lonely]).norm(dim=1) > 3]
    assert float(search(mixture, without).weights.sum()) == pytest.approx(1 / 39, rel=0.3)


def test_sound_samples_of_awkward_shapes_raise_no_alarm():
    z, grid = torch.randn(5000, 10, generator=seeded()), torch.linspace(-3, 3, 4000)
    wells = grid[torch.multinomial((6 * grid**2 - grid**4).softmax(0), 80_000, True, generator=seeded())]
    funnel = torch.cat([3 * z[:, :1], z[:, 1:] * (1.5 * z[:, :1]).exp()], 1)
    for energy, x in [
        (lambda x: (x**4 - 6 * x**2).sum(1), wells.view(-1, 16)),
        (lambda x: x[:, 0] ** 2 / 18 + x[:, 1:].square().sum(1) * (-x[:, 0]).exp() / 2 + 4.5 * x[:, 0], funnel),
        (lambda x: (1 + x**2).log().sum(1), z[:, :3] / z[:, 3:6]),
    ]:
        assert not len(search(energy, x).minima)


def test_the_search_ends_where_a_function_refuses_its_points():
    gamma = torch.distributions.Gamma(30.0, 1.0)
    x = torch.randn(2000, 2, 60, generator=seeded()).square().sum(2) / 2
    found = search(lambda x: -gamma.log_prob(x).sum(1), x)
    assert not len(found.minima) and 3 < found.reach < 6
