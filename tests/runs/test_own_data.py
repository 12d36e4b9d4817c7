"""The user's own trajectories and potentials, and what can be done with a finished run."""

import math

import mdtraj
import numpy as np
import openmm
import pytest
import torch
from scipy.integrate import quad

import feat
from feat.molecules.geometry import dihedrals
from feat.molecules.trajectory import write_frames
from tests import examples
from tests.examples import ANGLE, KT, agrees, chain, chain_f, torsion_energy

OPTIONS = {"method": "transport", "device": "cpu", "target_error": 0.03}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return folder, feat.free_energy(examples.state("butyronitrile", name="gas"), output=folder, **OPTIONS)


def dynamics(path, temperature=300, constrained=False):
    molecule = examples.molecule("butyronitrile")
    prmtop = openmm.app.AmberPrmtopFile(str(examples.files("butyronitrile")[0]))
    integrator = openmm.LangevinMiddleIntegrator(temperature, 20, 0.0005)
    integrator.setRandomNumberSeed(1)
    system = prmtop.createSystem(constraints=openmm.app.HBonds if constrained else None)
    context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName("Reference"))
    context.setPositions(molecule.positions)
    frames = []
    for _ in range(300):
        integrator.step(150)
        frames.append(context.getState(getPositions=True).getPositions(asNumpy=True)._value)
    write_frames(path, np.array(frames), molecule)
    return path


@pytest.mark.parametrize(
    ("options", "note"),
    [({}, "fits this state"), ({"constrained": True}, "constrained"), ({"temperature": 400}, "another temperature")],
)
def test_a_trajectory_is_judged_and_never_biases_the_answer(options, note, finished, tmp_path):
    state = examples.state("butyronitrile", trajectory=dynamics(tmp_path / "md.dcd", **options))
    result = feat.free_energy(state, seed=1, **OPTIONS)
    assert agrees(result, finished[1].delta_f, finished[1].error)
    assert any(note in text for text in result.notes)


def test_a_model_is_reused_under_another_name(finished):
    stages = set()
    states = examples.state("butyronitrile", name="again"), examples.state("butyronitrile", temperature=350)
    result = feat.free_energy(*states, reuse=[finished[0]], progress=lambda *step: stages.add(step[:2]), **OPTIONS)
    assert ("B", "training") in stages and not {("again", "training"), ("again", "sampling")} & stages
    assert result.states["again"].f != finished[1].delta_f
    assert abs(result.states["again"].f - finished[1].delta_f) < 4 * math.sqrt(2) * finished[1].error
    assert result.legs[0].overlap > 0.9
    with pytest.raises(feat.InputError, match="nothing to reuse"):
        feat.free_energy(states[1], reuse=[finished[0]])


def test_averages_and_profiles_of_a_finished_run(tmp_path):
    feat.free_energy(feat.State.from_openmm(*chain(barrier=5.0)), output=tmp_path, **OPTIONS | {"target_error": 0.0005})
    samples = feat.load_samples(tmp_path, "A")

    def cosine(frames):
        return np.cos(mdtraj.compute_dihedrals(frames, [[0, 1, 2, 3]]))

    def truth(push):
        def integral(power):
            return quad(
                lambda a: math.cos(a) ** power * math.exp(push * math.cos(a) - torsion_energy(a, 5.0) / KT), 0, math.tau
            )[0]

        return integral(1) / integral(0)

    for found, push in ((samples.average(cosine), 0), (samples.average(cosine, lambda frames: -cosine(frames)), 1)):
        assert abs(found.value - truth(push)) < 4 * found.error < 0.1
    assert samples.average(cosine, lambda frames: 1e6 * cosine(frames)).value is None
    profile = samples.profile([0, 1, 2, 3])
    gaps = profile.f - torsion_energy(np.radians(profile.degrees), 5.0) / KT
    assert np.sqrt(np.nanmean(((gaps - np.nanmedian(gaps)) / profile.error) ** 2)) < 1.6


def test_a_better_potential_needs_few_calls(device):
    """Its bonds are two widths longer and its barriers a quarter as high as those of the force field that guides it."""
    calls = []

    def better(x):
        calls.append(len(x))
        bonds = x[:, 1:] - x[:, :-1]
        angles = torch.acos(-torch.cosine_similarity(bonds[:, 1:], bonds[:, :-1], dim=-1))
        turns = dihedrals(x, torch.arange(4) + torch.arange(3)[:, None])
        twisting = 5 * (1 + (3 * turns).cos()) + 1.5 * (1 + (turns - 0.4).cos())
        stretching = 1.5e5 * (bonds.norm(dim=-1) - 0.157) ** 2
        return stretching.sum(1) + (ANGLE[1] / 2 * (angles - ANGLE[0]) ** 2).sum(1) + twisting.sum(1)

    states = feat.State.from_openmm(*chain(6)), feat.State.from_openmm(*chain(6), potential=better)
    assert agrees(feat.free_energy(*states, device=device.type), chain_f(6, 10.0, (0.157, 3e5)) - chain_f(6))
    assert sum(calls) < 5000
