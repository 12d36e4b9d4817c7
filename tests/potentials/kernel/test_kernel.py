import os
import subprocess
import sys

import openmm
import pytest
import torch

from feat.mcmc.integrators import integrator_for
from feat.molecules.parameters import forces
from feat.molecules.parameters.tables import UnsupportedForce
from feat.potentials.context import ContextEnergy
from feat.potentials.force_field import FunctionPotential
from tests import examples
from tests.potentials.kernel.systems import SYSTEMS


def turned(molecule, x, seed=0):
    """The frames with their first two rotors at random angles."""
    angles = 7 * torch.rand(len(x), 2, generator=torch.Generator().manual_seed(seed))
    directions = torch.stack([angles.cos(), angles.sin()], dim=-1).flatten(1).to(x.device)
    return examples.moves(molecule, x.device).jump_maker.moved(x, torch.tensor([1, 2], device=x.device), directions)


@pytest.mark.parametrize("name", SYSTEMS)
def test_energies_and_forces_are_openmms(name, device):
    molecule = SYSTEMS[name]()
    potential = examples.potential(molecule, device)
    assert not isinstance(potential, FunctionPotential)
    x = turned(molecule, examples.shaken(molecule, 21).to(device))  # 21 leaves a block part full
    (point, force), (energy, true_force) = potential.evaluate(x), ContextEnergy(molecule.system)(x.double())
    sane = energy < 1e4
    assert sane.sum() >= 5
    torch.testing.assert_close(point.parts.double().sum(1)[sane], energy[sane], atol=5e-3, rtol=2e-5)
    assert ((force - true_force).flatten(1).norm(dim=1) / true_force.flatten(1).norm(dim=1))[sane].max() < 1e-4
    torch.testing.assert_close(potential.point(x).parts[sane], point.parts[sane], atol=1e-3, rtol=1e-5)


def test_leapfrog_is_reversible_and_of_second_order(device):
    molecule = SYSTEMS["obc2"]()
    potential, x = examples.potential(molecule, device), examples.shaken(molecule, 32, 0.002).to(device)
    v = torch.randn(x.shape, generator=torch.Generator().manual_seed(0)).to(device)
    weights = torch.tensor([0.4, 0.3, 0.2, 0.1], device=device).expand(32, 4)
    errors = []
    for steps in (20, 40):
        size = torch.full((32,), 0.02 / steps, device=device)
        end, v_end = integrator_for(potential).advance(x, v, weights, size, steps)
        change = ((end.parts - potential.evaluate(x)[0].parts) * weights).sum(1) + (v_end**2 - v**2).sum((1, 2)) / 2
        errors.append(float(change.abs().mean()))
        torch.testing.assert_close(
            integrator_for(potential).advance(end.x, -v_end, weights, size, steps)[0].x, x, atol=2e-5, rtol=0
        )
    assert 3.5 < errors[0] / errors[1] < 4.5


@pytest.mark.parametrize("name", ["dipeptide", "halothane"])
def test_a_mirror_image_is_outside_the_state(name, device):
    molecule = examples.molecule(name)
    potential, x = examples.potential(molecule, device), examples.shaken(molecule, 3).to(device)
    assert (potential.evaluate(x)[0].outside == 0).all()
    assert (potential.evaluate(-x)[0].outside > 0).all()


def test_a_blown_up_replica_is_visible_and_leaves_its_neighbours_alone(device):
    molecule = SYSTEMS["cmap"]()
    potential, x = examples.potential(molecule, device), examples.shaken(molecule, 3).to(device)
    before = potential.evaluate(x)[0].parts
    x[1, 8] = torch.nan
    after = potential.evaluate(x)[0].parts
    assert not after[1].sum() < 1e6
    assert torch.equal(after[::2], before[::2])


def test_an_unknown_force_runs_through_openmm(caplog):
    molecule = SYSTEMS["vacuum"]()
    molecule.system.addForce(spring := openmm.CustomBondForce("30*(r-0.5)^4"))
    spring.addBond(1, 18, [])
    x = examples.shaken(molecule, 3)
    energy = examples.potential(molecule).evaluate(x)[0].parts.sum(1)
    torch.testing.assert_close(energy, ContextEnergy(molecule.system)(x)[0])
    assert "CustomBondForce" in caplog.text


def test_a_misread_force_is_caught_on_loading(monkeypatch, caplog):
    monkeypatch.setitem(forces._READERS, "PeriodicTorsionForce", lambda force, tables: None)
    assert isinstance(examples.potential(SYSTEMS["vacuum"]()), FunctionPotential)
    assert "does not reproduce" in caplog.text


def test_the_cuda_kernels_agree_with_the_cpus_in_numbas_simulator():
    command = [sys.executable, "-m", "tests.potentials.kernel.simulated"]
    run = subprocess.run(
        command, env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}, cwd=examples.ROOT, capture_output=True
    )
    assert run.returncode == 0, run.stderr.decode()
    assert run.stdout.count(b"agrees") == 5


def test_custom_parameters_in_another_order_are_not_misread():
    system, _ = examples.chain()
    force = openmm.CustomBondForce("4*epsilon*((sigma/r)^12-(sigma/r)^6)")
    for name in ("epsilon", "sigma"):
        force.addPerBondParameter(name)
    force.addBond(0, 3, [0.5, 0.3])
    system.addForce(force)
    with pytest.raises(UnsupportedForce):
        forces.read_system(system)


def test_a_forked_process_can_share_work_between_threads():
    code = """
import os, signal, torch
from feat.potentials.kernel.cpu import _spread
torch.set_num_threads(2)
_spread(max, 2, 10**9, ())
if not os.fork():
    signal.alarm(20)
    _spread(max, 2, 10**9, ())
    os._exit(0)
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", code], check=True)
