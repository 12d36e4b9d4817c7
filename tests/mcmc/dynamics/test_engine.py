import copy

import numpy as np
import openmm
import pytest
import torch

from feat.errors import InputError
from feat.mcmc.dynamics.engine import Engine, Snapshot, choose_platform
from feat.molecules.alchemy import COUPLED
from feat.states.openmm_systems import OpenMMSystem
from feat.states.parameter_paths import ParameterPath
from tests.mcmc.dynamics.systems import TEMPERATURE, at, harmonic, water_box, wells

CPU = torch.device("cpu")


def works(a, protocol):
    engine = Engine(a, CPU)
    with engine.seeded(0):
        return engine.switch(engine.prepared(a, 0), protocol)


@pytest.mark.parametrize("increments", [1, 3])
@pytest.mark.parametrize("model", ["tip3p", "tip4pew"])
def test_changing_nothing_does_no_work_with_constraints_and_a_barostat(model, increments):
    """`idle` is mentioned by the PME force, so that force's energy is really taken before and after each increment."""
    system, box = water_box(model)
    system = copy.deepcopy(system)
    nonbonded = next(force for force in system.getForces() if isinstance(force, openmm.NonbondedForce))
    nonbonded.addGlobalParameter("idle", 0.0)
    nonbonded.addParticleParameterOffset("idle", 4, 0.0, 0.0, 0.0)
    a, b = (OpenMMSystem.build(system, box.positions, TEMPERATURE, None, {"idle": value}) for value in (0, 1))
    assert works(a, ParameterPath.between(a, a, increments)).tolist() == [0]
    assert works(a, ParameterPath.between(a, b, increments)) == pytest.approx([0], abs=2e-3)  # single-precision sums


def test_an_instant_switch_does_the_difference_of_the_whole_energy():
    system, box = water_box()
    end = {"lambda_electrostatics": 0.3, "lambda_sterics": 0.6}
    a = OpenMMSystem.build(system, box.positions, TEMPERATURE)
    engine = Engine(a, CPU)
    with engine.seeded(0):
        start = engine.run(engine.prepared(a, 0), COUPLED, 50)
        (work,) = engine.switch(start, ParameterPath((COUPLED, end), (1,)))
    assert not np.allclose(start.box, a.box)  # the barostat has moved

    context = openmm.Context(system, openmm.VerletIntegrator(1e-3), openmm.Platform.getPlatformByName("CPU"))
    context.setPeriodicBoxVectors(*start.box)
    context.setPositions(start.positions)
    before = context.getState(getEnergy=True).getPotentialEnergy()._value
    for name, value in end.items():
        context.setParameter(name, value)
    after = context.getState(getEnergy=True).getPotentialEnergy()._value
    assert abs(work) > 1 and work == pytest.approx((after - before) / a.kt, abs=2e-3)


def test_a_constant_added_to_the_energy_is_the_work_however_the_atoms_move():
    system = wells("250 * (x^2 + y^2 + z^2) + shift", shift=0.0)
    a, b = at(system), at(system, shift=7.0)
    assert works(a, ParameterPath.between(a, b, 9)) == pytest.approx([2 * 7.0 / a.kt], abs=1e-9)


def test_a_diverged_path_is_infinite_even_while_its_energy_is_finite():
    """Unstable at the middle stiffness; taking that stiffness away again would book a huge negative work."""
    a = at(harmonic(), stiffness=500)
    there_and_back = ParameterPath(tuple({"stiffness": k, "centre": 0.0} for k in (500, 6e5, 500)), (1, 1))
    engine = Engine(a, CPU)
    with engine.seeded(0):
        start = engine.prepared(a, 0)
        assert np.isposinf(engine.switch(start, there_and_back)).all()
        assert np.isfinite(engine.switch(start, ParameterPath.between(a, at(harmonic(), centre=0.1), 2))).all()


def test_the_cpu_platform_survives_a_path_that_blows_up():
    system, box = water_box()
    a = OpenMMSystem.build(system, box.positions, TEMPERATURE)
    engine, protocol = Engine(a, CPU), ParameterPath((COUPLED, COUPLED | {"lambda_sterics": 0.9}), (2,))
    with engine.seeded(0):
        start = engine.prepared(a, 0)
        broken = Snapshot(start.positions * np.nan, start.velocities, start.box)
        assert np.isposinf(engine.switch(broken, protocol)).all()
        assert np.isfinite(engine.switch(start, protocol)).all()


def test_an_equilibrium_run_that_blows_up_names_the_time_step():
    a = at(harmonic(), stiffness=1e7)
    engine = Engine(a, CPU)
    with engine.seeded(0), pytest.raises(InputError, match=r"time step of 10 fs.*shorter"):
        engine.run(engine.prepared(a, 0), a.global_parameters, 200)


def test_the_platform_suits_the_system():
    assert choose_platform(harmonic(), CPU)[0].getName() == "Reference"
    assert choose_platform(harmonic(500), CPU)[0].getName() == "CPU"
    assert choose_platform(water_box()[0], CPU)[0].getName() == "CPU"
