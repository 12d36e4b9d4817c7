"""Whole jobs that are easy to get confidently wrong. tests/data/faults/README.md describes the inputs."""

import json
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openmm
import pytest
import torch

import feat
from feat.cli.main import main
from feat.molecules.graph import rotors
from feat.molecules.jumps import Jumps
from feat.potentials.context import ContextEnergy
from feat.report.summary import summary
from tests import examples
from tests.examples import FAULTS, agrees, chain, chain_f, window


@pytest.fixture
def run(tmp_path, capsys):
    def result(name, *overrides):
        assert main(["run", str(FAULTS / name / "job.yaml"), f"output={tmp_path}", "--json", *overrides]) == 0
        return feat.Result.from_dict(json.loads(capsys.readouterr().out))

    return result


@pytest.mark.parametrize(
    ("name", "truth", "error"),
    [("missing-pairs", 0.99, 0.07), ("pair-overrides", 0.482, 0.015), ("zero-radii", -5.212, 0.006)],
)
def test_files_give_the_free_energy_that_their_programs_mean(run, name, truth, error):
    assert agrees(run(name, f"target_error={max(2 * error, 0.05)}"), truth, error)


def test_a_twisted_aromatic_inverts(run):
    assert agrees(run("twisted-aromatic", "target_error=0.1"), 0)


def test_a_bridged_ring_system_forgets_its_start():
    folder = FAULTS / "metacyclophane"
    states = [feat.State.from_files(folder / "m.prmtop", folder / f"{name}.inpcrd") for name in ("anti", "syn")]
    assert agrees(feat.free_energy(*states, method="transport", target_error=0.15), 0)


@pytest.mark.parametrize("method", ["switching", "mbar"])
def test_chains_that_no_move_connects_are_doubted(method, monkeypatch):
    """Without its flips, nothing inverts the molecule. Chains that all began alike would agree."""
    for module in ("mcmc.equilibrium.molecules", "states.transformations"):
        monkeypatch.setattr(f"feat.{module}.jumps_of", lambda graph, *_: Jumps(rotors(graph)))
    files = [FAULTS / f"twisted-aromatic/dmp.{kind}" for kind in ("xml", "pdb")]
    states = [feat.State.from_files(*files, temperature=kelvin) for kelvin in (300, 305)]
    result = feat.free_energy(*states, method=method, max_minutes=0.1)
    assert result.verdict != "reliable" and "of the torsion [" in " ".join(result.reasons)


def test_tautomers_are_not_ranked_by_force_fields(run):
    result = run("tautomers", "target_error=0.2")
    assert result.comparison == "isomers" and "share no zero" in summary(result)
    assert "is lower" not in summary(result) and "kcal/mol" not in summary(result)


def test_the_solvent_is_added_to_a_potential():
    vacuum = ContextEnergy(examples.molecule("butyronitrile").system)

    def gas(x):
        energy, forces = vacuum(x)
        return energy - ((x - x.detach()) * forces).sum((1, 2))

    states = [examples.state("butyronitrile", solvent="obc2", potential=potential) for potential in (None, gas)]
    assert agrees(feat.free_energy(*states), 0)


@pytest.mark.skipif(not hasattr(openmm, "PythonForce"), reason="this OpenMM has no PythonForce")
def test_a_python_force_may_use_a_thread_pool(monkeypatch):
    monkeypatch.setattr("feat.runs.legs.allocated_cores", lambda: 2)
    system, positions = chain(3)
    system.addForce(openmm.PythonForce(pooled_constant))
    pooled_constant(None)
    states = feat.State.from_openmm(*chain(3)), feat.State.from_openmm(system, positions)
    result = feat.free_energy(*states, method="transport", target_error=0.2, max_minutes=0.1)
    assert result.delta_f == pytest.approx(1 / examples.KT, abs=4 * result.error)


POOL = ThreadPoolExecutor(1)


def pooled_constant(state):
    return POOL.submit(lambda: (1.0, np.zeros((3, 3)))).result(timeout=20)


def two_wells(second, width=1.0):
    def energy(x):
        far = (x - second).square().sum(1) / (2 * width**2) + x.shape[1] * math.log(width)
        return -torch.logaddexp(-x.square().sum(1) / 2, -far)

    return energy


def normal(count, dim):
    return torch.randn(count, dim, generator=torch.Generator().manual_seed(0))


def test_samples_that_miss_a_mode_leave_no_estimate():
    result = feat.free_energy(feat.State.from_energy(two_wells(torch.tensor([3.6, -4.8])), normal(4000, 2)))
    assert result.verdict == "unreliable" and "basin near (3.6, -4.8)" in result.reasons[0]
    assert "to 100 standard deviations" in result.notes[-1]


def test_samples_pasted_in_again_add_nothing():
    x = normal(300, 2)
    assert torch.equal(feat.State.from_energy(lambda x: x.square().sum(1) / 2, x.repeat(8, 1)).components.samples, x)


def test_a_sampler_finds_a_narrow_remote_mode():
    draw = feat.sample(two_wells(torch.tensor([18.0, -24.0]), 0.03), 2)
    assert agrees(draw.result, -math.log(4 * math.pi)) and "standard deviations" in draw.result.notes[0]


def bumped(energy, place):
    """The same but for a small patch, which a check on a few points would not see."""
    return lambda x: energy(x) + 3 * (1 - (x - place).square().sum(1) * 4).relu() ** 2


@pytest.mark.parametrize("kind", ["free_energy", "sample"])
def test_a_changed_function_is_not_served_the_old_result(kind, tmp_path):
    def result(energy):
        if kind == "sample":
            return feat.sample(energy, 2, output=tmp_path, target_error=0.05).result
        return feat.free_energy(feat.State.from_energy(energy, normal(2000, 2) + 5), output=tmp_path)

    def energy(x):
        return (x - 5).square().sum(1) / 2

    first = result(energy)
    assert result(lambda x: energy(x)).delta_f == first.delta_f
    with pytest.raises(feat.InputError, match="has changed at"):
        result(bumped(energy, torch.tensor([7.0, 5.0])))


def test_a_changed_potential_is_not_served_the_old_result(tmp_path):
    field = ContextEnergy(chain(4, 10.0)[0])

    def result(gauche):
        def potential(x):
            energy, forces = field(x)
            ends = (x[:, 0] - x[:, 3]).norm(dim=1)
            return energy - ((x - x.detach()) * forces).sum((1, 2)) + gauche * (0.33 - ends).relu()

        return feat.free_energy(feat.State.from_openmm(*chain(4, 10.0), potential=potential), output=tmp_path)

    assert agrees(result(0), chain_f(4, 10.0))
    with pytest.raises(feat.InputError, match="has changed at"):
        result(100)


@pytest.mark.parametrize("kind", ["free_energy", "sample"])
def test_an_extension_without_time_keeps_the_result(kind, tmp_path, monkeypatch):
    def result(**limits):
        if kind == "sample":
            return feat.sample(lambda x: x.pow(4).sum(1), 2, output=tmp_path, **limits).result
        state = feat.State.from_openmm(*chain(4), region=window([0, 1, 2, 3], 0, 120))
        return feat.free_energy(state, output=tmp_path, **limits)

    first = result(target_error=0.05)
    for stage in (tmp_path / "stages").rglob("*.safetensors"):
        stage.unlink()
    monkeypatch.setattr("feat.core.budget.GRACE", 0.0)
    again = result(target_error=1e-4, max_minutes=1e-4)
    assert (again.delta_f, again.error, again.verdict) == (first.delta_f, first.error, "reliable")
    assert again.target_reached is False
    assert json.loads((tmp_path / "result.json").read_bytes())["delta_f"] == first.delta_f
