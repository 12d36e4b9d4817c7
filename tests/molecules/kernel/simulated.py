"""Runs the CUDA kernels on CPU tensors. The simulator is chosen when Numba is imported, hence a process of its own."""

from unittest import mock

import torch

from feat.molecules import graph
from feat.molecules.chart import Chart
from feat.molecules.kernel import cuda, launch
from tests import examples
from tests.molecules.kernel.systems import SYSTEMS


def exercise(molecule):
    x = examples.shaken(molecule, 2)
    with mock.patch("feat.molecules.potential._check"):  # it would only repeat the comparison below, slowly
        potential = examples.potential(molecule)
    chart = Chart.plan(graph.bond_graph(molecule), x)
    q = chart.to_internal(x)
    point, force = potential.evaluate(chart.to_cartesian(q))
    turn, weights = potential.point(-x[:1]), torch.tensor([[0.4, 0.3, 0.2, 0.1]])
    last = len(potential.jumps.rotors) + len(potential.jumps.flips) - 1  # a flip, where there is one
    draws = torch.tensor([[[0.96, 0.28, 1, 0, budget] for budget in (1e3, -1e3, 1e4)]])
    potential.jump(turn, weights, torch.tensor([[1, 0], [0, 1], [last, last]]), draws)
    end, v = potential.leapfrog(x[:1], x[1:] * 5, weights, torch.tensor([1e-3]), 4)
    return [*point, force.clone(), chart.score(q, point.x, force), *turn, *end, v]


for name in ("salt", "cmap", "improper", "linear", "ethylmethylamine"):
    molecule = SYSTEMS[name]() if name in SYSTEMS else examples.molecule(name)
    expected = exercise(molecule)
    with mock.patch.object(launch, "backend", lambda device: cuda):
        for found, wanted in zip(exercise(molecule), expected, strict=True):
            torch.testing.assert_close(found, wanted, rtol=0, atol=1e-4 * float(wanted.abs().max()) + 1e-6)
    print(name, "agrees")
