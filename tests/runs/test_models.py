"""Transport to narrow wells, particles and lattices, against exact free energies."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.integrate import quad

import feat
from feat.cli.main import main
from feat.mcmc.equilibrium.functions import FunctionSettings
from feat.methods.transport import settings
from tests.examples import agrees


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    """Any network gives the exact answer."""
    plan = settings.NetworkSettings.of
    monkeypatch.setattr(settings.NetworkSettings, "of", lambda *given: replace(plan(*given), steps=160))
    monkeypatch.setattr("feat.mcmc.equilibrium.functions.FUNCTION", FunctionSettings(sweeps=60))


def pair_f(depth):
    """Two particles: one free coordinate q = (x₁ − x₂)/√2."""

    def shell(q):
        return 4 * math.pi * q**2 * math.exp(-(q**2) / 2 - 4 * depth * ((2 * q**2) ** -6 - (2 * q**2) ** -3))

    return -math.log(quad(shell, 0.3, 10, points=[0.8])[0])


def test_wells_a_hundred_times_narrower_than_their_spread(device):
    state = feat.State.from_model("mixture", {"components": 4, "dim": 12, "width": 0.01, "span": 4})
    result = feat.free_energy(state, device=device.type)
    assert agrees(result, 0.0)
    assert result.legs[0].overlap > 0.5


@pytest.mark.parametrize("warmth", [1.0, 0.4])
def test_a_pair_of_particles_with_and_without_an_anneal(warmth, monkeypatch, tmp_path, device):
    monkeypatch.setattr(settings.PathSettings, "beta_scale", lambda self, left, level: warmth)
    gas, pair = (feat.State.from_model("cluster", {"particles": 2, "depth": depth}) for depth in (0, 2))
    result = feat.free_energy(
        gas, pair, method="transport", target_error=0.1, output=tmp_path / "first", device=device.type
    )
    assert result.states["A"].f == pytest.approx(-1.5 * math.log(2 * math.pi), abs=0.02)
    assert agrees(result, pair_f(2) + 1.5 * math.log(2 * math.pi))
    assert result.metrics["path_steps"]["A"] == 0
    assert ("anneal_steps" in result.metrics) == (warmth < 1)
    assert np.load(tmp_path / "first/samples/1-B.npy").shape[1] == 6
    with pytest.raises(feat.InputError, match="no diffusion model"):
        feat.diffusion.from_run(tmp_path / "first", pair)
    if warmth < 1:
        assert agrees(
            feat.free_energy(pair, gas, reuse=tmp_path / "first", target_error=0.1, device=device.type),
            -result.delta_f,
            result.error,
        )


@pytest.mark.parametrize("two_sided", [False, True])
def test_a_users_particles_in_a_plane(two_sided):
    def spring(stiffness):
        def u(x):
            x = x.view(-1, 5, 2)
            return stiffness * (x - x.mean(1, keepdim=True)).square().sum((1, 2)) / 2

        x = 7 + torch.randn(1500, 10, generator=torch.Generator().manual_seed(stiffness)) / stiffness**0.5
        return feat.State.from_energy(u, x, symmetry=feat.Particles(5, 2))

    assert agrees(feat.free_energy(spring(1), spring(4), method="transport", two_sided=two_sided), 4 * math.log(4))


@pytest.mark.parametrize(
    ("symmetry", "cause"),
    [
        (feat.Particles(2), "when shifted"),
        (feat.Lattice((2, 3)), "shifted along axis 0"),
        (feat.Lattice([4]), "has 4 coordinates, but the length of a sample is 6"),
        ("particles", "feat.Particles"),
    ],
)
def test_a_symmetry_that_the_energy_lacks_is_refused(symmetry, cause):
    x = torch.randn(200, 6, generator=torch.Generator().manual_seed(0))
    with pytest.raises(feat.InputError, match=cause):
        feat.State.from_energy(lambda x: (x.square() * torch.arange(1, 7)).sum(1), x, symmetry=symmetry)


def test_a_small_lattice_and_its_histogram_from_the_command_line(tmp_path, capsys):
    sizes = [f"states.{name}.settings.size=2" for name in "AB"]
    assert main(["run", "experiment=phi4", *sizes, "target_error=0.04", f"output={tmp_path}/x", "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    phi = torch.cartesian_prod(*[torch.linspace(-2.4, 2.4, 25).double()] * 4)
    action = 0.8 * (phi**4).sum(1) + 3 * (phi**2).sum(1) - 4 * (phi[:, 0] + phi[:, 3]) * (phi[:, 1] + phi[:, 2])
    first, second = ((-action - 5 * (phi.mean(1) - centre) ** 2).logsumexp(0) for centre in (-0.3, 0.6))
    assert abs(record["delta_f"] - float(first - second)) < 4 * record["error"]
    m, density = (np.array(record["metrics"]["magnetisation"][key]) for key in ("values", "density"))
    assert (m**2 * density).sum() * (m[1] - m[0]) == pytest.approx(
        float((-action).softmax(0) @ phi.mean(1) ** 2), rel=0.15
    )
    assert "Magnetisation" in (tmp_path / "x/report.html").read_text()
