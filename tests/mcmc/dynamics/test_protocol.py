from itertools import chain

import numpy as np
import openmm
import pytest

from feat.mcmc.dynamics.tasks import DISSIPATION, dissipations, planned_increments
from feat.molecules.alchemy import COUPLED, DECOUPLED
from feat.states.openmm_systems import OpenMMSystem
from feat.states.parameter_paths import ParameterPath
from tests.mcmc.dynamics.systems import TEMPERATURE, at, harmonic, water_box


def test_charges_go_off_before_sterics_and_come_on_after():
    system, box = water_box()
    on, off = (OpenMMSystem.build(system, box.positions, TEMPERATURE, None, end) for end in (COUPLED, DECOUPLED))
    assert ParameterPath.between(on, off, 2).stages() == [
        [{"lambda_electrostatics": 0.5}, {"lambda_electrostatics": 0.0}],
        [{"lambda_sterics": 0.5}, {"lambda_sterics": 0.0}],
    ]
    assert ParameterPath.between(off, on).cut([3, 2]) == ParameterPath.between(on, off).cut([2, 3]).mirrored()


def test_charges_are_known_by_what_they_do_and_not_by_name_or_direction():
    system, pairs = harmonic(), openmm.NonbondedForce()
    for name, charge, scale in (("arriving", 0.0, -0.1), ("leaving", 0.1, -0.1)):
        pairs.addGlobalParameter(name, 0.0)
        pairs.addParticleParameterOffset(name, pairs.addParticle(charge, 0.1, 0.0), scale, 0.0, 0.0)
    system.addForce(pairs)
    protocol = ParameterPath.between(at(system), at(system, arriving=1, leaving=1, centre=0.1, stiffness=600))
    assert protocol.describe() == "leaving, then centre and stiffness, then arriving"


def test_stages_share_the_time_by_the_root_of_their_friction():
    counts, losses = np.array([100, 100]), np.array([0.8, 3.2])
    planned = planned_increments(counts, losses)
    assert planned[1] / planned[0] == pytest.approx(2, rel=0.02)
    assert (losses * counts / planned).sum() == pytest.approx(DISSIPATION, rel=0.02)


def test_a_round_that_blew_up_is_followed_by_a_slower_one():
    assert planned_increments(np.array([8]), dissipations(np.full((6, 2, 1), np.inf))).tolist() == [32]


def test_dissipation_is_measured_whatever_the_free_energy_and_past_a_lost_path():
    truth, delta_f = np.array([0.1, 1.0, 3.0]), np.array([[1], [-1]]) * np.array([40.0, -7.0, 0.0])
    works = np.random.default_rng(0).normal(delta_f + truth, np.sqrt(2 * truth), (4000, 2, 3))
    works[5, 0] = np.inf
    assert dissipations(works) == pytest.approx(truth, rel=0.08)


def test_subdividing_keeps_the_way():
    protocol = ParameterPath(({"a": 0, "b": 0}, {"a": 1, "b": 0}, {"a": 1, "b": 2}), (2, 4))
    assert [*chain(*protocol.subdivided().stages())] == [*chain(*protocol.stages())]
    assert protocol.subdivided().describe() == "a, then b"
