"""Kernels and time grids fitted to a state."""

import pytest
import torch

from feat.coordinates.spaces import FunctionSpace
from feat.core.paths import walk
from feat.learning.interpolants import OneSided
from feat.learning.one_sided import OneSidedTransport
from feat.learning.schedules import FieldFit, Widths
from feat.potentials.base import curvature

SQUARES, CENTRE = torch.tensor([1.0, 0.2, 1e-3]), torch.tensor([0.3, -0.8, 1.0])


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def well(x, t):
    """The exact field of N(CENTRE, SQUARES)."""
    a, b = OneSided.weights(t)
    return ((CENTRE - b * (1 - SQUARES) * x) / (a**2 + b**2 * SQUARES))[:, None]


def works(kernels):
    z = torch.randn(200, 3, generator=seeded())
    y, log_ratio = walk(z, well, *(each.to("cpu") for each in kernels), seeded(1))
    return ((y - CENTRE) ** 2 / SQUARES + SQUARES.log() - z**2).sum(1) / 2 + log_ratio


def test_a_narrow_well_is_reached_in_three_steps_with_no_work():
    grid, squares = torch.tensor([0, 0.5, 0.9, 1]).double(), SQUARES.double().expand(3, 3)
    assert works([OneSided.kernels(times, 0.3, squares) for times in (grid, grid.flip(0))]).abs().max() < 1e-3
    assert works([OneSided.kernels(times, 0.3) for times in (grid, grid.flip(0))]).std() > 1


def test_a_survey_finds_those_kernels_from_the_field():
    y = CENTRE + SQUARES.sqrt() * torch.randn(64, 3, generator=seeded())
    survey = FieldFit.of(well, y, Widths(SQUARES), False, seeded(1))
    assert survey.length < 0.01
    assert works(survey.kernels(4, 0.3)).abs().max() < 0.05


def test_a_survey_predicts_the_noise_of_the_steps():
    """Pooled slopes cannot fit wells of different widths, and what they leave shows in the work."""
    y = CENTRE + SQUARES.sqrt() * torch.randn(512, 3, generator=seeded())
    survey = FieldFit.of(well, y, Widths(SQUARES.min()[None]), True, seeded(1))
    assert float(works(survey.kernels(200, 0.3)).var()) == pytest.approx(2 * survey.length**2 / 200, rel=0.35)


def test_the_curvature_of_harmonic_wells_has_no_sampling_noise():
    root = torch.randn(5, 5, generator=seeded()).double()
    y = torch.randn(20, 5, generator=seeded(1)).double()
    torch.testing.assert_close(curvature(lambda y: -y @ root @ root.T, y, seeded(2)), root @ root.T)


def test_a_model_stored_without_widths_is_restored_as_it_was_trained():
    q = torch.randn(200, 3, generator=seeded()).double()
    space = FunctionSpace(lambda x: (x**4).sum(1), q, torch.device("cpu"))
    stored = OneSidedTransport(space, q, space.periodic, 8, 2, seed=0).state_dict()
    del stored["widths.squares"], stored["hint_norm"]
    restored = OneSidedTransport.restored(space, q, stored)
    assert restored.widths.squares.tolist() == [1, 1, 1]
    assert float(restored.hint_norm) == 10
