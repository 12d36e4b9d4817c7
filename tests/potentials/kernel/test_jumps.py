import numpy as np
import openmm
import pytest
import torch

import feat
from feat.mcmc.exchange import ReplicaExchange
from feat.mcmc.moves import JumpMaker, Moves
from feat.mcmc.tasks import Production
from feat.molecules import graph
from feat.molecules.geometry import dihedrals
from feat.potentials.force_field import make_potential
from tests import examples


def flipped(maker, x, flip=0):
    return maker.moved(x, torch.tensor([len(maker.jumps.rotors) + flip] * 2), torch.zeros(len(x), 4))


def ring(size):
    """Carbons with stiff bonds and angles, on a crown."""
    system, bonds, angles = openmm.System(), openmm.HarmonicBondForce(), openmm.HarmonicAngleForce()
    for i in range(size):
        system.addParticle(12.0)
        bonds.addBond(i, (i + 1) % size, *examples.BOND)
        angles.addAngle(i, (i + 1) % size, (i + 2) % size, *examples.ANGLE)
    system.addForce(bonds)
    system.addForce(angles)
    turns = 2 * np.pi * np.arange(size) / size
    radius = 0.13 / (2 * np.sin(np.pi / size))
    positions = np.stack([radius * np.cos(turns), radius * np.sin(turns), 0.037 * (-1) ** np.arange(size)], axis=1)
    return feat.State.from_openmm(system, positions).molecule


def test_a_turn_changes_one_torsion_and_no_bond_or_angle(device):
    molecule = examples.molecule("dipeptide")
    maker, x = examples.moves(molecule, device).jump_maker, examples.shaken(molecule, 4).to(device)
    phi = next(k for k, rotor in enumerate(maker.jumps.rotors) if set(rotor[:2]) == {6, 8})
    directions = torch.tensor([[0.6, 0.8, 1, 0]], device=device).expand(4, 4)
    y = maker.moved(x, torch.tensor([phi, 0], device=device), directions)
    atoms = torch.tensor([[4, 6, 8, 14], [6, 8, 14, 16]], device=device)
    change = dihedrals(y, atoms) - dihedrals(x, atoms)
    torch.testing.assert_close(change.cos().cpu(), torch.tensor([[0.6, 1.0]]).expand(4, 2), atol=1e-4, rtol=0)
    torch.testing.assert_close(
        maker.potential.point(y).parts[:, :2], maker.potential.point(x).parts[:, :2], atol=5e-3, rtol=0
    )


@pytest.mark.parametrize(
    ("name", "flips"),
    [("ethylmethylamine", 1), ("lidocaine", 1), ("proline", 1), ("methylcyclohexanone", 13), ("naphthol", 2)],
)  # an amide has no flip, and a five-ring no flap
def test_a_flip_is_its_own_inverse_and_keeps_volume_bonds_and_stereocentres(name, flips):
    molecule = examples.molecule(name)
    maker, x = examples.moves(molecule).jump_maker, examples.shaken(molecule, 1, 0.001)
    assert len(maker.jumps.flips) == flips
    steps = 5e-4 * torch.eye(x.numel()).view(-1, *x.shape[1:])
    i, j = torch.tensor(list(graph.bond_graph(molecule).edges)).T
    for flip in range(flips):
        y = flipped(maker, x, flip)
        assert (y - x).abs().max() > (0.005 if name == "naphthol" else 0.02)  # flat, but for the shake
        torch.testing.assert_close(flipped(maker, y, flip), x)
        jacobian = (flipped(maker, x + steps, flip) - flipped(maker, x - steps, flip)).flatten(1) / 1e-3
        assert abs(float(jacobian.double().det())) == pytest.approx(1, abs=0.005)
        torch.testing.assert_close(*((z[:, i] - z[:, j]).norm(dim=-1) for z in (x, y)), atol=1e-6, rtol=0)
        assert float(maker.potential.point(y).outside) == 0


def test_flaps_leave_a_rings_distribution_as_dynamics_alone_gives_it():
    molecule, means, errors = ring(10), [], []
    starts = torch.as_tensor(molecule.positions).expand(1, 512, -1, -1)
    torsions = (torch.arange(10)[:, None] + torch.arange(4)) % 10
    with_flaps = examples.moves(molecule).jump_maker
    for moves in (examples.moves(molecule), Moves.of(make_potential(molecule, [], starts.device))):
        exchange = ReplicaExchange(moves, starts, torch.tensor(1 / examples.KT), torch.Generator(), steps=100)
        examples.finish(Production(exchange, 1, 100, adaptation=0.3))
        examples.finish(production := Production(exchange, 20, 3), seed=1)
        angles = dihedrals(production.frames.flatten(0, 1), torsions).unflatten(0, (-1, 512))
        chains = (angles[..., None] * torch.arange(1, 4)).cos().mean((0, 2))
        means.append(chains.mean(0))
        errors.append(chains.std(0) / 512**0.5)
    assert ((means[0] - means[1]).abs() < 4 * torch.hypot(*errors)).all()
    point, weights = exchange.replica(), exchange.weights.expand(512, -1)
    flaps = range(1, 1 + with_flaps.jumps.flaps)
    rises = torch.cat([point.rise(with_flaps.potential.point(flipped(with_flaps, point.x, k)), weights) for k in flaps])
    assert (-rises).clamp(max=0).exp().mean() > 0.05  # so they did take part


def test_a_flip_inverts_an_amine_and_mirrors_a_chair():
    molecule = examples.molecule("ethylmethylamine")
    maker, x = examples.moves(molecule).jump_maker, examples.shaken(molecule, 4)
    nitrogen = int(maker.jumps.flips[0, 0, 0])
    corners = torch.tensor([[nitrogen, *graph.bond_graph(molecule)[nitrogen]]])
    torch.testing.assert_close(dihedrals(flipped(maker, x), corners), -dihedrals(x, corners))
    molecule = examples.molecule("methylcyclohexanone")
    x, ring = examples.shaken(molecule, 4), torch.tensor([[1, 2, 3, 4], [3, 4, 5, 7]])
    torch.testing.assert_close(dihedrals(flipped(examples.moves(molecule).jump_maker, x), ring), -dihedrals(x, ring))


def test_the_kernel_accepts_the_jumps_that_the_plain_metropolis_test_does(device):
    molecule, generator = examples.molecule("lidocaine", solvent="obc2"), torch.Generator().manual_seed(0)
    maker, x = examples.moves(molecule, device).jump_maker, examples.shaken(molecule, 40, 0.001).to(device)
    x[::7] *= -1  # outside the windows
    angles, budgets = torch.randn(40, 4, 2, generator=generator), 5 * torch.rand(40, 4, 1, generator=generator)
    draws = torch.cat([torch.stack([angles.cos(), angles.sin()], -1).flatten(2), budgets], dim=2).to(device)
    flip, weights = len(maker.jumps.rotors), 0.2 * torch.rand(40, 4, generator=generator).to(device)
    jumps = torch.tensor([[0, 1], [flip, flip], [2, 2], [4, 3]], device=device)
    quick, plain = maker.potential.point(x), maker.potential.point(x)
    maker.offer(quick, weights, jumps, draws)
    JumpMaker.offer(maker, plain, weights, jumps, draws)
    assert 0 < (quick.x != x).any(dim=(1, 2)).sum() < 40
    torch.testing.assert_close(quick, plain, atol=1e-3, rtol=1e-5)
