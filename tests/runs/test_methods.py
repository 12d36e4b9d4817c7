import json
import math
from unittest import mock

import numpy as np
import openmm
import pytest
import torch

import feat
from feat.cli.main import main
from feat.estimators.estimate import Estimate
from feat.estimators.verdict import agreement_reasons
from tests import examples
from tests.examples import KT, agrees, chain, chain_f, window

SOFTER = (5, 10.0, (0.152, 1e5))
PAIRS = {
    "temperature": ({}, {"temperature": 450}, chain_f(5, kt=1.5 * KT) - chain_f(5)),
    "regions": (
        {"region": window([0, 1, 2, 3], 120, -120)},
        {"region": window([0, 1, 2, 3], 0, 120)},
        chain_f(5, first=(0, 120)) - chain_f(5, first=(120, 240)),
    ),
    "force field": ({}, {}, chain_f(*SOFTER) - chain_f(5)),
}


def pair(kind):
    first, second, truth = PAIRS[kind]
    other = chain(*SOFTER) if kind == "force field" else chain(5)
    return feat.State.from_openmm(*chain(5), **first), feat.State.from_openmm(*other, **second), truth


def run(*states, **options):
    return feat.free_energy(*states, **{"target_error": 0.05, "device": "cpu", "max_minutes": 3} | options)


@pytest.mark.parametrize("method", ["switching", "mbar"])
@pytest.mark.parametrize("kind", PAIRS)
def test_the_classical_routes(kind, method, device):
    *states, truth = pair(kind)
    result = run(*states, method=method, device=device.type, target_error=0.1 if kind == "regions" else 0.03)
    assert agrees(result, truth)
    assert result.method == method


def test_mbar_reports_its_overlaps_and_the_torsions_profile(tmp_path):
    *states, _ = pair("regions")
    result = run(*states, method="mbar", target_error=0.1, output=tmp_path)
    np.testing.assert_allclose(np.sum(result.metrics["overlap_matrix"]["B"], axis=1), 1, atol=0.02)
    profile = result.metrics["profiles"]["B"]["0-1-2-3"]
    crossed = (profile["degrees"] > 60) & (profile["degrees"] < 180)
    fine = np.radians(profile["degrees"][crossed, None] + np.linspace(-4.9, 4.9, 50))
    truth = -np.log(np.exp(-examples.torsion_energy(fine, 40.0) / KT).mean(axis=1))
    assert np.ptp(truth) > 14
    assert np.std(profile["f"][crossed] - truth) < 0.15
    assert "Overlap: B" in (page := (tmp_path / "report.html").read_text()) and "Profile: 0-1-2-3" in page
    assert "<td>B</td><td>5</td><td>300</td><td>vacuum</td>" in page


@pytest.mark.parametrize("options", [{"kernel": "mala"}, {"resample": True}, {"after_transport": True}])
def test_other_ways_to_switch_a_molecule(options, device):
    *states, truth = pair("temperature")
    assert agrees(run(*states, switching=feat.Switching(**options), device=device.type), truth)


def case_g(count=6000):
    z = torch.randn(2, count, 1, generator=torch.Generator().manual_seed(0))
    a = feat.State.from_energy(lambda x: x[:, 0] ** 2 / 2, z[0])
    return a, feat.State.from_energy(lambda x: 2 * (x[:, 0] - 2) ** 2, 2 + z[1] / 2)


def escort(x, t):
    return 2 - (x - 2 * t) / (2 - t)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": "mala"},
        {"kernel": "langevin"},
        {"resample": True},
        {"escort": escort, "noise": 0.05},
        {"escort": escort, "noise": 0, "steps": 5},
        {"escort": "learned"},
        {"escort": "learned", "noise": 0, "steps": 8},
    ],
)
def test_switching_between_functions(options, device):
    result = run(*case_g(), switching=feat.Switching(**options), device=device.type)
    assert agrees(result, math.log(2))
    assert ("escorted_jarzynski_forward" in result.estimates) == ("escort" in options)


def test_the_divergence_form_owns_up_to_its_bias():
    result = run(*case_g(), switching=feat.Switching(escort=escort, noise=0.05, form="divergence", steps=200))
    assert result.verdict == "marginal" and "step-size bias" in result.reasons[0]
    assert result.delta_f == pytest.approx(math.log(2), abs=0.05)


def test_auto_skips_training_between_close_states_and_says_so():
    z = torch.randn(2, 3000, 4, generator=torch.Generator().manual_seed(0))
    states = [
        feat.State.from_energy(lambda x, s=s: (x / s).square().sum(1) / 2, s * x)
        for s, x in zip((1, 1.2), z, strict=True)
    ]
    result = run(*states)
    assert agrees(result, -4 * math.log(1.2))
    assert result.method == "switching" and "auto chose switching" in result.notes[0]


def test_auto_takes_transport_between_regions_and_a_cross_check_agrees():
    *states, truth = pair("regions")
    result = run(*states, cross_check=True, target_error=0.1)
    assert agrees(result, truth) and result.method == "transport"
    assert (result.metrics["cross_check"]["method"], result.metrics["cross_check"]["agree"]) == ("mbar", True)


@pytest.mark.parametrize(("gap", "verdicts"), [(0.1, []), (0.2, ["marginal"]), (0.3, ["unreliable"])])
def test_routes_that_disagree_lower_the_verdict(gap, verdicts):
    reasons = agreement_reasons(("transport", "mbar"), Estimate(1.0, 0.03), Estimate(1.0 + gap, 0.04))
    assert [reason.verdict for reason in reasons] == verdicts


@pytest.mark.parametrize(
    ("sizes", "options", "message"),
    [
        ((4, 5), {"method": "switching"}, "different atoms.*method=transport"),
        ((4,), {"method": "mbar"}, "two or more states"),
        ((4, 5), {"cross_check": True}, "two methods"),
        ((4, 4), {"method": "mbar", "two_sided": True}, "goes with method=transport"),
        ((301, 301), {"method": "transport"}, "up to 300. Use method=switching"),
    ],
)
def test_a_route_that_cannot_serve_names_one_that_can(sizes, options, message):
    with pytest.raises(feat.InputError, match=message):
        run(*(feat.State.from_openmm(*chain(size)) for size in sizes), **options)


def test_global_parameters_go_to_openmm():
    system, positions = chain(3)
    system.addForce(spring := openmm.CustomBondForce("shift"))
    spring.addGlobalParameter("shift", 0.0)
    spring.addBond(0, 1, [])
    states = [feat.State.from_openmm(system, positions, global_parameters={"shift": s}) for s in (0.0, 5.0)]
    result = run(*states)
    assert result.method == "switching" and result.delta_f == pytest.approx(5 / KT, abs=1e-4)


@pytest.mark.parametrize("method", ["switching", "mbar"])
def test_an_interrupted_route_resumes_to_the_same_result(method, tmp_path):
    *states, _ = pair("temperature")

    def interrupt(name, label, share):
        if label == "paths" and share > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), mock.patch("feat.core.stages.SAVE_EVERY", 0):
        run(*states, method=method, output=tmp_path, progress=interrupt)
    assert run(*states, method=method, output=tmp_path).delta_f == run(*states, method=method).delta_f


def test_switching_settings_come_through_a_job(tmp_path, capsys):
    topology, coordinates = examples.files("hydrogen-sulfide")
    job = tmp_path / "job.yaml"
    job.write_text(
        f"molecule: {{topology: '{topology}', coordinates: '{coordinates}'}}\n"
        "states: {cold: {}, hot: {temperature: 400}}\nswitching: {kernel: mala, steps: 7}\n"
    )
    assert main(["run", str(job), f"output={tmp_path / 'run'}", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["metrics"]["switch_steps"] == {"hot": 7}


@pytest.mark.parametrize("method", ["auto", "mbar"])
def test_a_job_far_past_its_time_ends_without_a_number_and_can_go_on(method, tmp_path, monkeypatch):
    states = [feat.State.from_openmm(*examples.chain(), kelvin) for kelvin in (300, 350)]
    with monkeypatch.context() as patch:
        patch.setattr("feat.core.budget.GRACE", 0.0)
        late = feat.free_energy(*states, method=method, max_minutes=1e-6, output=tmp_path)
    assert late.delta_f is None and "has not converged" in late.reasons[0] and (tmp_path / "report.html").exists()
    truth = examples.chain_f(kt=examples.KT * 350 / 300) - examples.chain_f()
    assert examples.agrees(feat.free_energy(*states, method=method, output=tmp_path), truth)
