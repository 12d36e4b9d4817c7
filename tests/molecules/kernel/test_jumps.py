import pytest
import torch

from feat.core.potential import Potential
from feat.molecules import graph
from feat.molecules.geometry import dihedrals
from tests import examples


def flipped(potential, x):
    assert len(potential.jumps.flips) == 1
    return potential.moved(x, torch.tensor([len(potential.jumps.rotors)] * 2), torch.zeros(len(x), 4))


def test_a_turn_changes_one_torsion_and_no_bond_or_angle(device):
    molecule = examples.molecule("dipeptide")
    potential, x = examples.potential(molecule, device), examples.shaken(molecule, 4).to(device)
    phi = next(k for k, rotor in enumerate(potential.jumps.rotors) if set(rotor[:2]) == {6, 8})
    directions = torch.tensor([[0.6, 0.8, 1, 0]], device=device).expand(4, 4)
    y = potential.moved(x, torch.tensor([phi, 0], device=device), directions)
    atoms = torch.tensor([[4, 6, 8, 14], [6, 8, 14, 16]], device=device)
    change = dihedrals(y, atoms) - dihedrals(x, atoms)
    torch.testing.assert_close(change.cos().cpu(), torch.tensor([[0.6, 1.0]]).expand(4, 2), atol=1e-4, rtol=0)
    torch.testing.assert_close(potential.point(y).parts[:, :2], potential.point(x).parts[:, :2], atol=5e-3, rtol=0)


@pytest.mark.parametrize("name", ["ethylmethylamine", "lidocaine", "methylcyclohexanone"])  # an amide has no flip
def test_a_flip_is_its_own_inverse_and_keeps_volume_bonds_and_stereocentres(name):
    molecule = examples.molecule(name)
    potential, x = examples.potential(molecule), examples.shaken(molecule, 1, 0.001)
    y = flipped(potential, x)
    torch.testing.assert_close(flipped(potential, y), x)
    steps = 5e-4 * torch.eye(x.numel()).view(-1, *x.shape[1:])
    jacobian = (flipped(potential, x + steps) - flipped(potential, x - steps)).flatten(1).double() / 1e-3
    assert abs(float(jacobian.det())) == pytest.approx(1, abs=0.005)
    before, after = potential.point(x), potential.point(y)
    torch.testing.assert_close(after.parts[:, 0], before.parts[:, 0], atol=0.02, rtol=0)
    assert float(after.outside) == 0


def test_a_flip_inverts_an_amine_and_mirrors_a_chair():
    molecule = examples.molecule("ethylmethylamine")
    potential, x = examples.potential(molecule), examples.shaken(molecule, 4)
    nitrogen = int(potential.jumps.flips[0, 0, 0])
    corners = torch.tensor([[nitrogen, *graph.bond_graph(molecule)[nitrogen]]])
    torch.testing.assert_close(dihedrals(flipped(potential, x), corners), -dihedrals(x, corners))
    molecule = examples.molecule("methylcyclohexanone")
    x, ring = examples.shaken(molecule, 4), torch.tensor([[1, 2, 3, 4], [3, 4, 5, 7]])
    torch.testing.assert_close(dihedrals(flipped(examples.potential(molecule), x), ring), -dihedrals(x, ring))


def test_the_kernel_accepts_the_jumps_that_the_plain_metropolis_test_does(device):
    molecule, generator = examples.molecule("lidocaine", solvent="obc2"), torch.Generator().manual_seed(0)
    potential, x = examples.potential(molecule, device), examples.shaken(molecule, 40, 0.001).to(device)
    x[::7] *= -1  # outside the windows
    angles, budgets = torch.randn(40, 4, 2, generator=generator), 5 * torch.rand(40, 4, 1, generator=generator)
    draws = torch.cat([torch.stack([angles.cos(), angles.sin()], -1).flatten(2), budgets], dim=2).to(device)
    flip, weights = len(potential.jumps.rotors), 0.2 * torch.rand(40, 4, generator=generator).to(device)
    jumps = torch.tensor([[0, 1], [flip, flip], [2, 2], [4, 3]], device=device)
    quick, plain = potential.point(x), potential.point(x)
    potential.jump(quick, weights, jumps, draws)
    Potential.jump(potential, plain, weights, jumps, draws)
    assert 0 < (quick.x != x).any(dim=(1, 2)).sum() < 40
    torch.testing.assert_close(quick, plain, atol=1e-3, rtol=1e-5)
