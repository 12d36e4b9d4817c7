"""The way between two states of a molecule, and where its switches start."""

import pytest
import torch

from feat.mcmc.exchange import ReplicaExchange
from feat.mcmc.starts import RecordedStarts
from feat.potentials.context import ContextEnergy
from feat.states.transformations import between_molecules
from tests import examples


@pytest.mark.parametrize(
    ("first", "second", "parts"),
    [
        ({}, {"solvent": "obc2"}, 4),
        ({"solvent": "gbn2"}, {"temperature": 400}, 4),
        ({"solvent": "obc1"}, {"solvent": "obc2"}, 8),
    ],
)  # a solvated force field serves its dry form too
def test_a_transformation_ends_in_openmms_energies(first, second, parts):
    states = [examples.state("methylcyclohexanone", **options) for options in (first, second)]
    x = examples.shaken(states[0].molecule, 4)
    transformation = between_molecules(*states, [x, x])
    ends = transformation.weights(torch.tensor([0.0, 1.0], dtype=torch.float64))
    assert ends.shape == (2, parts)
    for state, weights in zip(states, ends, strict=True):
        truth = ContextEnergy(state.molecule.system)(x.double())[0].double() / state.kt
        torch.testing.assert_close(transformation.potential.point(x).parts.double() @ weights, truth, atol=2e-3, rtol=0)


def test_recorded_frames_serve_once_each_and_then_the_chains_go_on():
    molecule = examples.molecule("halothane")
    frames, sweeps = examples.shaken(molecule, 10).view(5, 2, -1, 3), []
    exchange = ReplicaExchange(examples.moves(molecule), frames[-1:], torch.tensor(1 / examples.KT), torch.Generator())
    exchange.sweep = lambda: sweeps.append(1)
    starts = RecordedStarts(exchange, frames, spacing=2)
    starts.stride = 4
    for iteration, (x, swept) in enumerate(
        [(frames[1], 0), (frames[3], 0), *((exchange.replica().x, n) for n in (2, 6))]
    ):
        assert starts.advance(iteration)
        assert torch.equal(starts.x, x) and len(sweeps) == swept
