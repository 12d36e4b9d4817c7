"""What `auto` chooses, when a transport goes up a level, and what the seams let a newcomer add."""

import math
from dataclasses import dataclass, replace

import pytest
import torch

import feat
from feat.core.stages import Stages
from feat.estimators.leg import analyze_leg
from feat.mcmc.equilibrium.choice import sampler_for
from feat.methods import auto
from feat.methods.base import Method, Outcome
from feat.methods.registry import METHODS
from feat.methods.transport import settings
from tests import examples
from tests.examples import agrees, chain, chain_f


@pytest.mark.parametrize(
    ("name", "second", "target", "chosen"),
    [
        ("halothane", {"solvent": "obc2"}, 0.05, {"switching", "mbar"}),
        ("paracetamol", {"temperature": 320}, 0.05, {"switching", "mbar"}),
        ("dipeptide", {"solvent": "obc2"}, 0.005, {"transport"}),
        ("butyronitrile", {"temperature": 3000}, 0.02, {"transport"}),
    ],
)
def test_auto_switches_between_close_states_and_trains_for_distant_ones_or_small_errors(name, second, target, chosen):
    samplers = [sampler_for(examples.state(name, **options), torch.device("cpu")) for options in ({}, second)]
    samplers = [sampler.given(sampler.sample(Stages(name, 0), "pilot", 0)) for sampler in samplers]
    choice = auto.choose(METHODS, samplers, target)
    assert choice.method in chosen and (choice.patience == math.inf) == (choice.method == "transport")


def test_transport_takes_over_from_chains_that_stay_apart(monkeypatch):
    monkeypatch.setattr(auto, "choose", lambda *_: auto.Choice("switching", "", patience=1e6))
    monkeypatch.setattr("feat.methods.collection.PairCollection.disagreement", lambda *_: (0.5, "a torsion"))
    result = feat.free_energy(*(feat.State.from_openmm(*chain(4), kelvin) for kelvin in (300, 330)))
    assert result.method == "transport" and "switching was tried first" in result.notes[0]
    assert agrees(result, chain_f(4, kt=1.1 * examples.KT) - chain_f(4))


def test_a_transport_with_a_poor_overlap_goes_up_a_level(monkeypatch, tmp_path):
    """Level 0 gets a network that hardly learns."""
    usual = settings.NetworkSettings.of

    def networks(dim, level, *rest):
        return replace(usual(dim, level, *rest), **({"steps": 400} if level else {"steps": 40, "rate": 1e-9}))

    monkeypatch.setattr(settings.NetworkSettings, "of", networks)
    monkeypatch.setattr("feat.methods.transport.levels.LEVELS", settings.LevelSettings(patience=1))
    state = feat.State.from_model("mixture", {"components": 6, "dim": 4, "width": 0.1, "span": 4})
    result = feat.free_energy(state, output=tmp_path)
    assert result.metrics["level"]["A"] >= 1 and agrees(result, 0)
    assert {path.name[:6] for path in tmp_path.glob("stages/*/*-paths.safetensors")} >= {"level0", "level1"}


def test_a_named_potential_that_is_cheap_is_sampled_directly():
    states = [examples.state("hydrogen-sulfide", solvent="obc2", potential=name) for name in (None, "OpenMM")]
    assert agrees(feat.free_energy(*states, method="switching"), 0, 1e-4)
    with pytest.raises(feat.InputError, match="potential must be one of aimnet2"):
        examples.state("hydrogen-sulfide", potential="magic")


def test_a_method_is_one_class_and_one_entry(monkeypatch):
    @dataclass(frozen=True)
    class Perturbation(Method):
        name = "fep"

        def unsupported(self, states):
            return None

        def run(self, plan):
            a, b = plan.samplers
            forward, reverse = (b.energy(x) - a.energy(x) for x in (a.pilot.frames, b.pilot.frames))
            return Outcome(analyze_leg(forward.numpy(), -reverse.numpy(), start=plan.names[0], end=plan.names[1]))

    monkeypatch.setitem(METHODS, "fep", Perturbation())
    result = feat.free_energy(*(feat.State.from_openmm(*chain(4), kelvin) for kelvin in (300, 330)), method="fep")
    assert result.method == "fep" and agrees(result, chain_f(4, kt=1.1 * examples.KT) - chain_f(4))


def test_a_shortened_search_lowers_the_verdict_but_does_not_prolong_the_leg(monkeypatch):
    complete = Stages.complete
    monkeypatch.setattr(
        Stages, "complete", lambda self, key, *rest, **more: complete(self, key, *rest, **more) or "search" in key
    )
    result = feat.free_energy(*(feat.State.from_openmm(*chain(4), kelvin) for kelvin in (300, 330)), max_minutes=600)
    assert (result.method, result.verdict) == ("switching", "marginal") and result.legs[0].forward.count < 5000
