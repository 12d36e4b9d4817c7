"""Runs the CUDA kernels on CPU tensors. The simulator is chosen when Numba is imported, hence a process of its own."""

from unittest import mock

import torch

from feat.coordinates.zmatrix import ZMatrix
from feat.molecules import graph
from feat.potentials.kernel import cuda, launch
from tests import examples
from tests.potentials.kernel.systems import SYSTEMS


def exercise(molecule):
    x = examples.shaken(molecule, 2)
    with mock.patch("feat.potentials.force_field._check"):  # it would only repeat the comparison below, slowly
        moves = examples.moves(molecule)
    potential, maker = moves.potential, moves.jump_maker
    zmatrix = ZMatrix.plan(graph.bond_graph(molecule), x)
    q = zmatrix.to_internal(x)
    point, force = potential.evaluate(zmatrix.to_cartesian(q))
    turn, weights = potential.point(-x[:1]), torch.tensor([[0.4, 0.3, 0.2, 0.1]])
    last = len(maker.jumps.rotors) + len(maker.jumps.flips) - 1  # a flip, where there is one
    draws = torch.tensor([[[0.96, 0.28, 1, 0, budget] for budget in (1e3, -1e3, 1e4)]])
    maker.offer(turn, weights, torch.tensor([[1, 0], [0, 1], [last, last]]), draws)
    end, v = moves.integrator.advance(x[:1], x[1:] * 5, weights, torch.tensor([1e-3]), 4)
    return [*point, force.clone(), zmatrix.score(q, point.x, force), *turn, *end, v]


for name in ("salt", "cmap", "improper", "linear", "ethylmethylamine"):
    molecule = SYSTEMS[name]() if name in SYSTEMS else examples.molecule(name)
    expected = exercise(molecule)
    with mock.patch.object(launch, "backend", lambda device: cuda):
        for found, wanted in zip(exercise(molecule), expected, strict=True):
            torch.testing.assert_close(found, wanted, rtol=0, atol=1e-4 * float(wanted.abs().max()) + 1e-6)
    print(name, "agrees")
