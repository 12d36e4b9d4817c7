import math

import numpy as np
import openmm
import pytest

from workflows.benchmarks import explicit_solvent
from workflows.hydration_explicit import CUTOFF, EXAMPLE, solvated


def test_the_box_holds_neutral_rigid_water_near_its_density():
    system, positions = solvated(EXAMPLE.with_suffix(".prmtop"), EXAMPLE.with_suffix(".inpcrd"))
    gas, water = explicit_solvent.end_states(system, positions)
    nonbonded = next(force for force in system.getForces() if isinstance(force, openmm.NonbondedForce))
    waters = len(positions) // 3 - 1
    assert system.getNumConstraints() == 3 * waters + 2 and nonbonded.getNumExceptions() == 3 * waters + 3
    assert sum(nonbonded.getParticleParameters(k)[0]._value for k in range(len(positions))) == pytest.approx(
        0, abs=1e-9
    )
    assert waters / np.linalg.det(water.box) == pytest.approx(33.0, rel=0.1)  # per nm³
    assert (waters / 33.5) ** (1 / 3) > 2 * CUTOFF + 0.15
    assert water.has_barostat and set(gas.global_parameters.values()) == {0}


def test_the_windows_find_a_known_free_energy():
    stiffness = np.array([1.0, 2.0, 4.0])
    x = np.random.default_rng(0).normal(size=(3, 500)) / np.sqrt(stiffness)[:, None]
    delta_f, error = explicit_solvent.mbar(x[..., None] ** 2 * stiffness / 2)
    assert error < 0.05 and delta_f == pytest.approx(math.log(2), abs=3 * error)
