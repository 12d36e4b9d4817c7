"""`feat.sample` from end to end."""

import math
from pathlib import Path

import pytest
import torch

import feat
from feat.potentials.analytic.mixtures import Mixture
from feat.samplers.control import Adjoint

DIPEPTIDE = Path(__file__).parents[2] / "systems/alanine-dipeptide/alanine-dipeptide"


def bowl(x):
    return x.square().sum(1) / 2


def assert_right(draw, log_z):
    assert draw.verdict == "reliable", draw.reasons
    assert abs(draw.log_z - log_z) < 3 * draw.error < 0.1


def test_two_unequal_modes_far_from_the_origin_are_found_and_weighed(device):
    target = Mixture(torch.tensor([[300.0, 300, 300], [304, 297, 300]]), [0.4, 0.1], [0.8, 0.2])
    draw = feat.sample(lambda x: target(x) - 5, dim=3, device=device.type)
    assert_right(draw, 5)
    assert float(draw.log_weights.exp().mean().log()) == pytest.approx(draw.log_z)
    assert float((draw.resampled(4000)[:, 0] > 302).float().mean()) == pytest.approx(0.2, abs=0.025)


def test_a_thin_tilted_gaussian_in_double_precision():
    turn = torch.linalg.qr(torch.randn(4, 4, generator=torch.Generator().manual_seed(0), dtype=torch.float64))[0]
    stiffness = turn * torch.tensor([100, 1, 0.5, 0.02], dtype=torch.float64)
    assert_right(feat.sample(lambda x: bowl((x - 40) @ stiffness), dim=4), 2 * math.log(2 * math.pi))


def test_a_wall_is_a_weight_of_zero():
    draw = feat.sample(lambda x: torch.where(x[:, 0] > 0, x[:, 0], math.inf), dim=1, components=3)
    assert_right(draw, 0)
    assert draw.resampled().min() > 0


def test_particles_leave_out_their_centre_of_mass():
    def springs(x):
        return bowl(x.view(-1, 3, 2).sub(x.view(-1, 3, 2).mean(1, keepdim=True)).flatten(1) / 3)

    draw = feat.sample(springs, symmetry=feat.Particles(3, 2), method="nets", steps=4, training_steps=40, n=1024)
    assert_right(draw, 2 * math.log(18 * math.pi))
    assert draw.samples.view(-1, 3, 2).mean(1).abs().max() < 1e-4


def test_long_paths_through_a_hard_core_are_resampled():
    def pair(x):
        squares = (x[:, :3] - x[:, 3:]).square().sum(1)
        return squares**-6 + 200 * squares

    r = torch.linspace(0.3, 1.5, 2001, dtype=torch.float64)
    log_z = torch.trapezoid(4 * math.pi * r**2 * (-(r**-12) - 200 * r**2).exp(), r).log() - 1.5 * math.log(2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("feat.samplers.ais._LONG", 1)
        draw = feat.sample(pair, symmetry=feat.Particles(2), target_error=0.03)
    assert draw.result.metrics["population"] == 64
    assert_right(draw, log_z)


def test_a_molecule_has_the_free_energy_that_transport_gives():
    state = feat.State.from_files(f"{DIPEPTIDE}.prmtop", f"{DIPEPTIDE}.crd")
    draw = feat.sample(state, steps=4, n=2048, target_error=0.03, device="cpu")
    assert_right(draw, -196.750)
    assert draw.samples.shape[1:] == (22, 3)


def test_true_samples_expose_a_mode_that_no_search_finds():
    target = Mixture(torch.tensor([[0.0, 0], [3000, 0]]), [1.0, 0.01])
    draw = feat.sample(target, dim=2, samples=target.sample(500, torch.Generator().manual_seed(0)), components=3)
    assert (draw.verdict, draw.log_z, draw.error) == ("unreliable", None, None) and draw.ess > 0.9
    assert "of the samples given lie where none of its paths went" in draw.reasons[0]


@pytest.fixture(scope="module")
def diverged(tmp_path_factory):
    settings = {"method": "adjoint", "training_steps": 40, "components": 1, "output": tmp_path_factory.mktemp("run")}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Adjoint, "rate", 1e6)
        return feat.sample(bowl, 2, **settings), settings


def test_training_that_diverges_recovers_and_says_so(diverged):
    draw, _ = diverged
    assert draw.verdict == "marginal" and "Training diverged" in draw.reasons[0]
    assert abs(draw.log_z - math.log(2 * math.pi)) < 3 * draw.error


def test_a_run_resumes_from_its_folder(diverged):
    draw, settings = diverged
    assert torch.equal(feat.sample(bowl, 2, **settings).log_weights, draw.log_weights)
    for name in ("result.json", "stages/*/forward*"):
        next(settings["output"].glob(name)).unlink()
    again = feat.sample(bowl, 2, **settings)
    assert torch.equal(again.samples, draw.samples) and again.reasons == draw.reasons
    assert again.result.metrics["energy_calls"] < 0.1 * draw.result.metrics["energy_calls"]
    with pytest.raises(feat.InputError, match="holds another job: energy"):
        feat.sample(lambda x: 2 * bowl(x), 2, **settings)


def test_no_time_gives_no_number():
    draw = feat.sample(bowl, 2, max_minutes=1e-9)
    assert (draw.verdict, draw.log_z) == ("unreliable", None) and "max_minutes ran out" in draw.summary()


@pytest.mark.parametrize(
    ("energy", "options", "cause"),
    [
        (lambda x: x.square(), {}, r"returned shape \(32, 2\)"),
        (lambda x: x.square().sum(), {}, r"returned shape \(\)"),
        (lambda x: bowl(x.detach()), {}, "no finite gradient"),
        (lambda x: bowl(x) + 5 * bowl(x.detach()), {}, "does not match its finite differences"),
        (lambda x: bowl(x).detach().numpy(), {}, "a ndarray"),
        (lambda x: bowl(x) + x[:, 0].log(), {}, "The energy is nan at"),
        (lambda x: x[:, 5], {}, "fails on a batch"),
        (lambda x: bowl(x) + math.inf, {}, "Give starts="),
        (lambda x: -bowl(x), {}, "does not confine"),
        (lambda x: (x[:, 0] - x[:, 1]) ** 2, {"components": 1}, "does not confine"),
        (bowl, {"symmetry": feat.Particles(2, 1)}, "changes when shifted"),
        (bowl, {"dim": None}, "Give dim="),
        (bowl, {"dim": 5000}, "1 to 1,000"),
        (bowl, {"method": "hmc"}, "method must be one of"),
        (bowl, {"method": "nets", "loss": "kl"}, "pinn or action-matching"),
        (bowl, {"starts": [[1.0, 2, 3]]}, r"shape \(m, 2\)"),
        (bowl, {"max_minutes": 0}, "above zero"),
    ],
)
def test_bad_input_is_named(energy, options, cause):
    with pytest.raises(feat.InputError, match=cause):
        feat.sample(energy, **{"dim": 2} | options)
