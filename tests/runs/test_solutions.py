import math
from dataclasses import replace

import mdtraj
import numpy as np
import openmm
import pytest

import feat
from feat.errors import InputError
from feat.molecules.liquids import LIQUIDS
from feat.runs.free_energy import default_error
from feat.states.solutions import clear_edge
from tests import examples


@pytest.fixture
def small(monkeypatch):
    """Forty waters are no sound solvent, but they are quick."""
    monkeypatch.setitem(LIQUIDS, "water", replace(LIQUIDS["water"], edge=1.2, gap=0.5))


def ghost(**options):
    """A chain with one torsion, which the solvent hardly feels. So all its free energies are those of the gas."""
    (system, positions), nonbonded = examples.chain(barrier=20.0), openmm.NonbondedForce()
    for atom in range(4):
        nonbonded.addParticle(0, 0.01, 1e-30)
        for other in range(atom):
            nonbonded.addException(atom, other, 0, 1, 0)
    system.addForce(nonbonded)
    return feat.State.from_openmm(system, positions, **options)


def test_a_solute_that_the_solvent_cannot_feel_keeps_its_free_energies(small, tmp_path, device):
    """One state leans on a wall, and the other has its barrier flattened on the way."""
    near = ghost(name="near", solvent="Water", region=examples.window([0, 1, 2, 3], 30, 62))
    states = [ghost(name="gas"), near, ghost(name="free", solvent="water")]
    result = feat.free_energy(*states, target_error=0.1, output=tmp_path, device=device.type)
    assert list(result.states) == ["gas", "near", "free"]
    assert examples.agrees(result, 0)
    truth = examples.chain_f(barrier=20.0, first=(30, 62)) - examples.chain_f(barrier=20.0)
    assert examples.agrees(result.states["near"], truth)
    frames = feat.load_samples(tmp_path, "near").trajectory
    angles = np.degrees(mdtraj.compute_dihedrals(frames, [[0, 1, 2, 3]], periodic=False))
    assert 29.9 < angles.min() < angles.max() < 62.1
    assert "near" in (tmp_path / "report.html").read_text()


def test_a_stopped_run_resumes_to_the_same_numbers_and_the_reverse_job_negates_them(small, tmp_path, monkeypatch):
    monkeypatch.setattr("feat.core.stages.SAVE_EVERY", 0.1)
    states = [examples.state("hydrogen-sulfide", solvent=solvent, name=solvent) for solvent in ("vacuum", "water")]
    whole = feat.free_energy(*states, target_error=0.4)

    def stop(name, label, share):
        if name == "water" and label == "paths" and share > 0.3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        feat.free_energy(*states, target_error=0.4, output=tmp_path, progress=stop)
    assert any(tmp_path.glob("stages/*/windows-paths.*"))
    resumed = feat.free_energy(*states, target_error=0.4, output=tmp_path)
    assert (resumed.delta_f, resumed.error, resumed.verdict) == (whole.delta_f, whole.error, "reliable")
    assert whole.delta_f == pytest.approx(whole.legs[0].delta_f + whole.legs[1].delta_f)
    assert examples.agrees(feat.free_energy(*states[::-1], target_error=0.4), -whole.delta_f, whole.error)


def test_dynamics_that_blow_up_end_with_one_message(small, tmp_path):
    states = [examples.state("hydrogen-sulfide"), examples.state("hydrogen-sulfide", solvent="water", timestep=30)]
    with pytest.raises(InputError, match=r"blew up.*timestep"):
        feat.free_energy(*states, output=tmp_path)
    assert any(tmp_path.glob("stages/*/*.safetensors"))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("butyrate", {"solvent": "water"}, "net charge of -1.00"),
        ("ibuprofen", {"solvent": "water", "box": 1.2}, r"too small.*at least 1\.\d\d nm"),
        ("butynol", {"solvent": "water", "box": 20}, "box, in nm, must be"),
        ("butynol", {"solvent": "hexane", "temperature": 400}, "liquid from 220 to 350 K"),
        ("butynol", {"solvent": "obc2", "box": 2}, "only with an explicit solvent"),
        ("butynol", {"solvent": "water", "potential": "openmm"}, "takes no potential"),
        ("butynol", {"solvent": "ethanol"}, "explicit one: water, methanol"),
    ],
)
def test_what_cannot_be_dissolved_is_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        examples.state(name, **options)


def test_a_molecule_that_outgrows_the_largest_box_is_refused():
    solution = examples.state("butynol", solvent="water").components
    with pytest.raises(InputError, match="too large for water"):
        solution.edge(10 * solution.positions[None])


def test_a_ball_needs_its_width_plus_the_gap_and_a_rod_less():
    ball = np.random.default_rng(0).normal(size=(1, 100, 3))
    assert clear_edge(0.5 * ball / np.linalg.norm(ball, axis=-1, keepdims=True), 0.8) == pytest.approx(1.8, abs=0.03)
    assert clear_edge(np.linspace([0, 0, 0], [2, 0, 0], 15)[None], 0.8) == pytest.approx(2.44, abs=0.05)


def test_only_free_energy_takes_an_explicit_solvent():
    state = examples.state("butynol", solvent="water")
    with pytest.raises(InputError, match="Use free_energy"):
        feat.sample(state)
    with pytest.raises(InputError, match="cross_check"):
        feat.free_energy(examples.state("butynol"), state, cross_check=True)
    assert math.isclose(default_error([state]) * examples.KT / 4.184, 0.1, rel_tol=0.01)
    assert default_error([state.stand_in]) == 0.05
