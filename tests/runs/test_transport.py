import math

import numpy as np
import openmm
import pytest
import torch
from scipy.integrate import quad

import feat
from tests import examples
from tests.examples import KT, agrees, chain, chain_f, window


def run(*states, **options):
    return feat.free_energy(*states, **{"method": "transport", "target_error": 0.02, "device": "cpu"} | options)


@pytest.mark.parametrize("atoms", [3, 4, 7])
def test_the_absolute_free_energy_of_a_chain_with_high_barriers(atoms, device):
    result = run(feat.State.from_openmm(*chain(atoms)), device=device.type)
    assert agrees(result, chain_f(atoms))
    assert result.comparison is None


def test_regions_and_temperatures_in_one_job(device):
    system, positions = chain(5)
    states = [
        feat.State.from_openmm(system, positions, name="all"),
        feat.State.from_openmm(system, positions, region=window([0, 1, 2, 3], 50, 100), name="gauche"),
        feat.State.from_openmm(system, positions, 450, name="hot"),
    ]
    result = run(*states, device=device.type)
    assert agrees(result.states["gauche"], chain_f(5, first=(50, 100)) - chain_f(5))
    assert agrees(result, chain_f(5, kt=1.5 * examples.KT) - chain_f(5))
    assert (result.comparison, result.kT_kj_mol, result.target_reached) == ("temperatures", None, True)


def test_two_sided_transport_between_two_force_fields(device):
    states = [feat.State.from_openmm(*chain(5)), feat.State.from_openmm(*chain(5, 10.0, (0.16, 1e5)))]
    result = run(*states, two_sided=True, device=device.type)
    assert agrees(result, chain_f(5, 10.0, (0.16, 1e5)) - chain_f(5))
    assert [(leg.start, leg.end) for leg in result.legs] == [("A", "B")]


def test_a_force_that_the_kernel_lacks(device):
    assert agrees(run(feat.State.from_openmm(*chain(custom=True)), device=device.type), chain_f())


def test_the_dipeptides_conformers(device):
    states = [examples.state("dipeptide", region=window("phi", *ends)) for ends in ((123.186, 0), (0, 123.186))]
    result = run(*states, target_error=0.05, device=device.type)
    assert agrees(result, 4.733, 0.024)
    assert all(leg.overlap > max(0.75, result.metrics["map_overlap"][leg.end]) for leg in result.legs)


def test_the_input_chair_does_not_matter(device):
    chairs = [examples.state(name) for name in ("methylcyclohexanone", "methylcyclohexanone-flipped")]
    assert agrees(run(*chairs, target_error=0.04, device=device.type), 0.0)


def test_a_seed_reproduces(device):
    first, again, other = (run(examples.state("butyronitrile"), seed=s, device=device.type) for s in (3, 3, 4))
    assert first.delta_f == again.delta_f != other.delta_f


def test_threads_do_not_change_the_result():
    states, before, results = (
        [examples.state("halothane", solvent=s) for s in ("vacuum", "obc2")],
        torch.get_num_threads(),
        [],
    )
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            results.append(run(*states).delta_f)
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    assert results[0] == results[1]


def test_too_little_time_gives_no_confident_number():
    result = run(examples.state("tripeptide"), max_minutes=1e-4)
    assert (result.verdict, result.delta_f, result.target_reached) == ("unreliable", None, False)
    assert any("not converged" in reason for reason in result.reasons)


def test_a_region_that_cannot_be_reached_is_named():
    region = window([0, 1, 2, 3], 10, 20) + window([3, 2, 1, 0], 100, 120)
    with pytest.raises(feat.InputError, match="region is empty"):
        run(feat.State.from_openmm(*chain(), region=region), feat.State.from_openmm(*chain()))


def two_modes(x):
    """0.3 N(−2, 0.4²) + 0.7 N(2, 0.4²) along the first axis and N(0, 1) along the rest, times e."""
    first = torch.logaddexp(math.log(0.3) - (x[:, 0] + 2) ** 2 / 0.32, math.log(0.7) - (x[:, 0] - 2) ** 2 / 0.32)
    return -first + math.log(0.4) + x[:, 1:].square().sum(1) / 2 + x.shape[1] * math.log(2 * math.pi) / 2 - 1


def two_mode_samples(n, heavy=0.7):
    random = np.random.default_rng(0)
    x = random.normal(size=(n, 3))
    x[:, 0] = 0.4 * x[:, 0] + np.where(random.random(n) < heavy, 2, -2)
    return x


@pytest.mark.parametrize("two_sided", [False, True])
def test_functions_with_samples(two_sided, device):
    narrow = torch.randn(4000, 3, generator=torch.Generator().manual_seed(1)) / 2 + 5
    a = feat.State.from_energy(lambda x: 2 * (x - 5).square().sum(1), samples=narrow)
    b = feat.State.from_energy(two_modes, samples=two_mode_samples(4000))
    result = run(a, b, two_sided=two_sided, device=device.type)
    assert agrees(result, -1 + 1.5 * math.log(math.pi / 2))
    assert result.overlap > 0.75 > result.metrics["map_overlap"]["B"]


def test_samples_with_the_wrong_weights_are_caught():
    result = run(feat.State.from_energy(two_modes, samples=two_mode_samples(4000, heavy=0.15)))
    assert result.verdict == "unreliable"
    assert "Crooks" in result.reasons[0]


def test_a_function_written_for_double_precision():
    torch.set_default_dtype(torch.float64)
    try:
        state = feat.State.from_energy(
            lambda x: (x @ torch.eye(2)).square().sum(1) / 2,
            torch.randn(1000, 2, generator=torch.Generator().manual_seed(0)),
        )
        assert agrees(run(state), -math.log(2 * math.pi))
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_more_time_redoes_what_the_clock_cut_short(tmp_path):
    state = examples.state("butyronitrile")
    shortened = run(state, max_minutes=1e-5, output=tmp_path)
    assert shortened.verdict != "reliable" and any("cut short" in reason for reason in shortened.reasons)
    assert run(state, max_minutes=np.int64(10), output=tmp_path).delta_f == run(state).delta_f


def test_a_rod_of_five_atoms():
    system, _ = chain(5, barrier=0.0)
    system.removeForce(2)
    for k in range(3):
        system.getForce(1).setAngleParameters(k, k, k + 1, k + 2, math.pi, 400.0)
    bend = quad(lambda a: math.sin(a) * math.exp(-200 * a**2 / examples.KT), 0, 1)[0]
    stretch = (0.15**2 + examples.KT / 2e5) * math.sqrt(2 * math.pi * examples.KT / 2e5)
    result = run(feat.State.from_openmm(system, np.outer(range(5), [0.15, 0, 0])))
    assert agrees(result, -math.log(4 * math.pi * stretch**4 * (2 * math.pi * bend) ** 3))


def test_mirror_images_are_left_to_transport():
    molecule = examples.molecule("halothane")
    states = [feat.State.from_openmm(molecule.system, hand * molecule.positions) for hand in (1, -1)]
    assert agrees(run(*states, method="auto"), 0.0)
    with pytest.raises(feat.InputError, match="stereocentre"):
        run(*states, method="switching")


def test_a_window_on_a_distance_costs_its_share_of_the_weight(device):
    rng, count = np.random.default_rng(0), 1_000_000
    first, second = rng.normal(examples.BOND[0], (examples.KT / examples.BOND[1]) ** 0.5, (2, count))
    angle = rng.normal(examples.ANGLE[0], (examples.KT / examples.ANGLE[1]) ** 0.5, count)
    apart = np.sqrt(first**2 + second**2 - 2 * first * second * np.cos(angle))
    share = np.average((apart > 0.255) & (apart < 0.27), weights=(first * second) ** 2 * np.sin(angle))
    free, held = (
        feat.State.from_openmm(*examples.chain(), region=region)
        for region in ([], [{"distance": [0, 2], "nm": [0.255, 0.27]}])
    )
    assert examples.agrees(feat.free_energy(free, held, device=device.type), -np.log(share))
    with pytest.raises(feat.InputError, match="restraints on a distance"):
        feat.free_energy(free, held, method="mbar")


@pytest.mark.parametrize(("mass", "height"), [(16.0, 0.038), (14.0, 0.038), (14.0, 0.001)])
def test_a_pyramid_takes_both_of_its_shapes_with_a_flip_or_without(mass, height):
    """Only nitrogen has a flip, and only if its coordinates show the pyramid. The barrier is 19 kT."""
    system, bonds, angles = openmm.System(), openmm.HarmonicBondForce(), openmm.HarmonicAngleForce()
    system.addParticle(mass)
    for i in (1, 2, 3):
        system.addParticle(1.0)
        bonds.addBond(0, i, 0.1, 3e5)
        angles.addAngle(i, 0, i % 3 + 1, math.radians(107), 600.0)
    system.addForce(bonds)
    system.addForce(angles)
    positions = np.array([[0, 0, height], *([0.093 * math.cos(a), 0.093 * math.sin(a), 0] for a in (0, 2.09, 4.19))])
    a, b, c = np.random.default_rng(0).normal(math.radians(107), (KT / 600) ** 0.5, (3, 400_000))
    gram = 1 - np.cos(a) ** 2 - np.cos(b) ** 2 - np.cos(c) ** 2 + 2 * np.cos(a) * np.cos(b) * np.cos(c)
    volume = np.sum((np.sin(a) * np.sin(b) * np.sin(c))[gram > 0] / gram[gram > 0] ** 0.5) / len(gram)
    stretch = (0.01 + KT / 3e5) * (2 * math.pi * KT / 3e5) ** 0.5
    truth = -math.log(2 * 8 * math.pi**2 * stretch**3 * (2 * math.pi * KT / 600) ** 1.5 * volume)
    assert agrees(feat.free_energy(feat.State.from_openmm(system, positions), device="cpu"), truth, 0.001)
