"""Networks, maps and pairings that respect a symmetry."""

import pytest
import torch

from feat.coordinates.symmetry import Lattice, Particles
from feat.coordinates.whitening import GaussianMap
from feat.learning.interpolants import End
from feat.learning.networks import network_for
from feat.learning.pairing import aligned, paired


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def shaken_network(symmetry, dim, device):
    network = network_for(symmetry, dim, 0, 2, 16, 2, seeded())
    for parameter in network.parameters():
        parameter.detach().add_(0.1 * torch.randn(parameter.shape, generator=seeded(1)))
    return network.to(device)


@pytest.mark.parametrize("particles", [Particles(4, 2), Particles(30)])
def test_the_particle_network_turns_and_is_relabelled_with_its_input(particles, device):
    x, hint = torch.randn(2, 3, particles.size, generator=seeded()).to(device)
    network = shaken_network(particles, particles.size - particles.dimensions, device)
    turn = torch.linalg.qr(torch.randn(particles.dimensions, particles.dimensions, generator=seeded()))[0].to(device)
    order = torch.randperm(particles.count, generator=seeded())

    def moved(v):
        return (v.view(len(v), particles.count, -1)[:, order] @ turn).flatten(1)

    def field(x, hint):
        t = torch.tensor([0.6], device=device)
        return particles.full(network(particles.free(x), t, x, particles.free(hint))[:, 1])

    assert field(x, hint).std() > 0.1
    torch.testing.assert_close(field(moved(x) + 3, moved(hint)), moved(field(x, hint)), atol=2e-3, rtol=0)


def test_the_lattice_network_and_map_shift_with_their_input(device):
    lattice = Lattice((3, 5))
    x, hint = torch.randn(2, 200, 15, generator=seeded()).to(device)
    network, t, none = shaken_network(lattice, 15, device), torch.rand(200).to(device), x[0] > 99

    def moved(v):
        return v.reshape(len(v), 3, 5).roll((1, 2), (1, 2)).flatten(1)

    torch.testing.assert_close(network(moved(x), t, x, moved(hint))[:, 0], moved(network(x, t, x, hint)[:, 0]))
    q = (x + moved(x) + 2).double()
    white = GaussianMap(q, none, none, lattice).encode
    torch.testing.assert_close(white(moved(q))[1], moved(white(q)[1]))
    assert float(white(q)[1].square().mean()) == pytest.approx(1, abs=0.01)


def test_free_coordinates_are_orthonormal_and_leave_out_the_centre():
    particles = Particles(5)
    basis = particles.full(torch.eye(12).double())
    torch.testing.assert_close(basis @ basis.T, torch.eye(12).double())
    torch.testing.assert_close(particles.free(basis + 7), torch.eye(12).double())
    assert basis.view(12, 5, 3).sum(1).abs().max() < 1e-12


def test_alignment_undoes_a_relabelling_and_a_small_turn():
    onto = torch.randn(4, 9, 3, generator=seeded())
    onto -= onto.mean(1, keepdim=True)
    turn = torch.tensor([[0, 0.15, 0], [-0.15, 0, 0.1], [0, -0.1, 0]]).matrix_exp()
    x = onto[:, torch.randperm(9, generator=seeded())] @ turn
    back, vectors = aligned(onto, x, -2 * x)
    torch.testing.assert_close(back, onto, atol=1e-4, rtol=0)
    torch.testing.assert_close(vectors, -2 * onto, atol=1e-4, rtol=0)


def test_pairs_on_a_line_are_in_order_and_keep_their_scores():
    a, b = torch.randn(2, 5000, 1, generator=seeded())
    start, end = paired(End(a, 2 * a, a[0]), End(b + 3, -b, a[0]), None, 256, seeded(1))
    torch.testing.assert_close((start.y * end.y).sum(), (start.y.sort(0)[0] * end.y.sort(0)[0]).sum())
    torch.testing.assert_close(end.excess, 3 - end.y)
    torch.testing.assert_close(start.excess, 2 * start.y)
