import itertools
import math
import time
from threading import Event

import numpy as np
import openmm
import pytest
import torch

import feat
from feat.core.budget import Budget, Stopped
from feat.core.stages import Stages
from feat.errors import InputError
from feat.estimators.verdict import sampling_reasons
from feat.mcmc.dynamics.engine import Engine, Snapshot
from feat.mcmc.dynamics.tasks import DISSIPATION, Trajectories
from feat.methods.base import LegPlan
from feat.methods.openmm_switches import Switches, solute_torsions
from feat.methods.openmm_switching import OpenMMSwitching
from feat.states.openmm_systems import OpenMMSystem
from feat.states.parameter_paths import ParameterPath
from feat.states.state import State
from tests.examples import finish
from tests.mcmc.dynamics.systems import TEMPERATURE, at, harmonic, wells
from tests.molecules.files.samples import dipeptide
from workflows.benchmarks.umbrella import PHI, rotated


def states(a, b):
    return {name: own if isinstance(own, State) else State(own) for name, own in zip("AB", (a, b), strict=True)}


def check_pair(a, b):
    if reason := OpenMMSwitching().unsupported(states(a, b)):
        raise InputError(reason)


def run(a, b, target=0.2, seed=0, folder=None, seconds=120.0, stop=None, progress=lambda *_: None):
    stages = Stages("B", seed, Budget(time.monotonic() + seconds, stop=stop or Event()), progress, folder)
    return OpenMMSwitching().run(LegPlan("AB", list(states(a, b).values()), [], target, stages, torch.device("cpu")))


def stiffening():
    return at(harmonic()), at(harmonic(), stiffness=2000, centre=0.3)


def test_a_well_that_stiffens_and_moves():
    outcome = run(*stiffening(), target=0.07)
    leg = outcome.leg
    assert leg.verdict == "reliable" and leg.error <= 0.07
    assert leg.delta_f == pytest.approx(3 * math.log(4), abs=3 * leg.error)
    assert set(leg.estimates) >= {"crooks", "jarzynski_forward", "jarzynski_reverse"}
    assert set(outcome.works["forward_chains"]) == {0, 1, 2, 3}


def test_the_pilot_slows_a_switch_that_dissipates_much():
    a = at(harmonic())
    near, far = run(a, at(harmonic(), centre=0.05)), run(a, at(harmonic(), centre=2.0))
    assert far.metrics["switch_ps"] > 5 * near.metrics["switch_ps"]
    assert DISSIPATION / 2 < far.leg.forward.dissipation < 2 * DISSIPATION
    assert far.leg.delta_f == pytest.approx(0, abs=3 * far.leg.error)


def test_a_barostat_gives_the_gibbs_free_energy():
    """An ideal gas with the energy e V: Z = ∫ V^N exp(−(p + e) V / kT) dV, so Δf = (N + 1) ln(1 + e/p)."""
    system, volume = openmm.System(), openmm.CustomVolumeForce("extra * v")
    volume.addGlobalParameter("extra", 0.0)
    for _ in range(60):
        system.addParticle(40.0)
    for force in (volume, openmm.MonteCarloBarostat(300.0, TEMPERATURE, 2)):
        system.addForce(force)
    pressure = 300.0 * 0.0602214076  # bar, in kJ/(mol nm³)
    leg = run(at(system), at(system, extra=pressure / 10), target=0.1).leg
    assert leg.delta_f == pytest.approx(61 * math.log(1.1), abs=3 * leg.error)


def test_equal_states_differ_by_exactly_nothing():
    outcome = run(at(harmonic()), at(harmonic()))
    assert not outcome.works["forward"].any() and not outcome.works["reverse"].any()
    assert outcome.leg.delta_f == pytest.approx(0, abs=1e-9) and outcome.leg.verdict == "reliable"


def test_paths_that_blow_up_are_counted_and_reported():
    """Half-way, and only there, the energy has no value on part of the well."""
    system = wells("250 * (x^2 + y^2 + z^2) + s + sqrt(1 - 2 * step(x - 0.06) * delta(s - 0.5))", 1, s=0.0)
    outcome = run(at(system), at(system, s=1.0), target=0.15)
    leg, works = outcome.leg, outcome.works
    assert leg.forward.infinite == np.isposinf(works["forward"]).sum() > 0
    assert leg.forward.count == leg.reverse.count == len(works["reverse"])
    assert outcome.metrics["blown_up"] >= leg.forward.infinite + leg.reverse.infinite
    assert leg.verdict == "marginal" and "blew up" in leg.reasons[-1]
    assert any("blew up" in note for note in outcome.notes)


@pytest.mark.parametrize("label", ["sampling", "pilot", "paths"])
def test_a_stopped_run_resumes_to_the_same_works(tmp_path, label):
    stop = Event()

    def interrupt(_, doing, share):
        if doing == label and share > 0.1:
            stop.set()

    with pytest.raises(Stopped):
        run(*stiffening(), folder=tmp_path, stop=stop, progress=interrupt)
    resumed, whole = run(*stiffening(), folder=tmp_path), run(*stiffening())
    assert all(np.array_equal(resumed.works[name], whole.works[name]) for name in whole.works)


def test_another_seed_gives_other_works():
    first, second = (run(*stiffening(), seed=seed).works["forward"][:20] for seed in (0, 1))
    assert not np.intersect1d(first, second).size


def test_no_time_gives_no_number_and_more_time_makes_up_for_it(tmp_path):
    a, b = at(harmonic()), at(harmonic(), centre=2.0)
    assert run(a, b, folder=tmp_path, seconds=-1).leg.delta_f is None
    assert np.array_equal(run(a, b, folder=tmp_path).works["forward"], run(a, b).works["forward"])


def test_pairs_that_no_switch_joins_are_refused():
    a = at(harmonic())
    hot = OpenMMSystem.build(harmonic(), a.positions, 350.0, timestep=10)
    function = State.from_energy(lambda x: x.square().sum(1), torch.randn(100, 1, generator=torch.Generator()))
    for b, cause in ((hot, "350 K"), (at(harmonic(3)), "different Systems"), (function, "same System")):
        with pytest.raises(InputError, match=f"{cause}.*method=transport"):
            check_pair(a, b)
    with pytest.raises(InputError, match="time steps of 10 and 2 fs"):
        check_pair(a, at(harmonic(), timestep=2))


def test_boxes_may_differ_only_under_a_barostat():
    def boxed(length, *forces):
        system, pairs = harmonic(), openmm.NonbondedForce()
        pairs.setNonbondedMethod(pairs.CutoffPeriodic)
        for _ in range(2):
            pairs.addParticle(0, 1, 0)
        for force in (pairs, *forces):
            system.addForce(force)
        system.setDefaultPeriodicBoxVectors(*length * np.eye(3))
        return at(system)

    check_pair(*(boxed(length, openmm.MonteCarloBarostat(1, TEMPERATURE)) for length in (3, 4)))
    with pytest.raises(InputError, match="different boxes"):
        check_pair(boxed(3), boxed(4))


def test_chains_that_stay_in_different_rotamers_are_doubted():
    system = dipeptide().system
    torsions = solute_torsions(system)
    assert {frozenset(atoms[1:3]) for atoms in torsions.tolist()} >= {frozenset((6, 8)), frozenset((8, 14))}  # φ and ψ

    def disagreement(angles):
        state = OpenMMSystem.build(system, dipeptide().positions, TEMPERATURE, timestep=0.05)
        engine = Engine(state, torch.device("cpu"))
        engine.steps = lambda picoseconds: 1  # so that every chain stays where it is put
        ends = [Trajectories(state, engine) for _ in range(2)]
        for end, (chain, phi) in itertools.product(ends, enumerate(angles)):
            x = rotated(state.positions, PHI, phi)
            end.place(Snapshot(x, np.zeros_like(x), state.box), chain)
        switches = Switches(ends, ParameterPath.between(state, state), torch.Generator())
        switches.slices = 16
        finish(switches, seed=0)
        return sampling_reasons(*switches.disagreement(0, 16))

    assert not disagreement([0, 0, 0, 0])
    assert disagreement([0, 0, 1.5, 1.5])[0].verdict == "unreliable"


def test_a_switch_that_the_dispersion_correction_would_not_follow_is_refused():
    system, force = openmm.System(), openmm.NonbondedForce()
    force.setNonbondedMethod(force.CutoffPeriodic)
    force.addGlobalParameter("grown", 0)
    for _ in range(2):
        system.addParticle(16)
        force.addParticle(0, 0.3, 0.5)
    force.addParticleParameterOffset("grown", 0, 0, 0, 1)
    system.addForce(force)
    system.setDefaultPeriodicBoxVectors(*3 * np.eye(3))

    def pair():
        return [feat.State.from_openmm(system, np.eye(2, 3), global_parameters={"grown": k}) for k in (0, 1)]

    with pytest.raises(InputError, match=r"grown changes .* dispersion correction"):
        check_pair(*pair())
    force.setUseDispersionCorrection(False)
    check_pair(*pair())
