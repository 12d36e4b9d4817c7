import math

import pytest
import torch

from feat.coordinates.spaces import MolecularSpace
from feat.coordinates.zmatrix import ZMatrix
from feat.molecules import graph
from tests import examples

NAMES = ["dipeptide", "hydrogen-sulfide", "hydrogen-cyanide", "hexadiyne", "butyronitrile", "naphthol", "proline"]


def charted(name, device):
    molecule = examples.molecule(name)
    x = examples.shaken(molecule, 8).to(device)
    return molecule, x, ZMatrix.plan(graph.bond_graph(molecule), x)


@pytest.mark.parametrize("name", NAMES)
def test_a_round_trip_keeps_the_shape_and_the_hand(name, device):
    molecule, x, zmatrix = charted(name, device)
    back = zmatrix.to_cartesian(zmatrix.to_internal(x))
    torch.testing.assert_close(
        torch.cdist(back.double(), back.double()), torch.cdist(x.double(), x.double()), atol=1e-5, rtol=0
    )
    assert (examples.potential(molecule, device).evaluate(back)[0].outside == 0).all()


@pytest.mark.parametrize("name", NAMES)
def test_the_jacobian_is_that_of_autograd(name):
    _, x, zmatrix = charted(name, "cpu")
    q = zmatrix.to_internal(x[:1])
    placed, (root, first, second) = zmatrix.to_cartesian(q).double(), zmatrix.rows[:3, 0].tolist()
    free = torch.ones(zmatrix.n, 3, dtype=torch.bool)
    free[root], free[first, 1:], free[second, 2] = False, False, False
    slopes = torch.autograd.functional.jacobian(lambda y: zmatrix.to_internal(y)[0], placed)[:, 0][:, free]
    # Turning the first bond over the sphere and the second about it sweeps out the rest of the volume.
    sweep = 8 * math.pi**2 * placed[0, first, 0] ** 2 * placed[0, second, 1]
    assert float(zmatrix.log_jacobian(q)) == pytest.approx(float(sweep.log() - slopes.slogdet()[1]), abs=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_the_score_is_the_energys_slope(name, device):
    molecule, x, zmatrix = charted(name, device)
    space, q = MolecularSpace(zmatrix, examples.potential(molecule, device), examples.KT), zmatrix.to_internal(x[:1])
    steps = 1e-3 * torch.eye(q.shape[1], device=device)
    slopes = (space.energy(q - steps)[0] - space.energy(q + steps)[0]) / 2e-3
    torch.testing.assert_close(space.score(q)[0].double(), slopes, atol=0.3, rtol=5e-3)


@pytest.mark.parametrize(
    ("name", "rotors", "double_bonds", "rings"),
    [("dipeptide", 7, 0, 0), ("naphthol", 1, 0, 0), ("proline", 5, 0, 1), ("ethylmethylacetamide", 5, 0, 0)],
)
def test_what_can_move(name, rotors, double_bonds, rings):
    molecule = examples.molecule(name)
    bonds = graph.bond_graph(molecule)
    held = [w for w in graph.configuration(bonds, molecule.positions) if w.middle in (0, math.pi)]
    assert (len(graph.rotors(bonds)), len(held), len(graph.puckering_rings(bonds))) == (rotors, double_bonds, rings)
