import math
import os
import subprocess
import sys

import numpy as np
import openmm
import pytest
import torch

from feat.mcmc.packing import pack
from feat.molecules.liquids import LIQUIDS
from feat.molecules.parameters.forces import read_system
from feat.molecules.parameters.tables import Tables
from feat.potentials.box_model import BoxModel, volume_of
from feat.potentials.boxes import Boxes, Coupling
from feat.potentials.kernel import box_layout as slots
from tests import examples
from tests.potentials.kernel.boxes import doubled, filled, molecules_of, pairs_within, parameters_of, reference


def everything(boxes):
    return torch.cat([boxes.positions(), boxes.positions(solvent=True)], dim=1).cpu().double().numpy()


@pytest.mark.parametrize(("liquid", "edge"), [("water", 1.5), ("octanol", 1.7), ("hexane", 1.7)])
def test_energies_forces_and_virial_are_those_of_openmm(liquid, edge, device):
    # With so short a reach, a water's hydrogens always take the right image.
    boxes, _ = filled(liquid, edge, device=device, reach=0.36, margin=0.06)
    boxes.assign(torch.arange(4))
    boxes.run(0, 1.0, bulk=True)
    evaluate, molecules, edges = reference(boxes.model), molecules_of(boxes.model), boxes.edges.tolist()
    energies, forces = boxes.energies()[0] + boxes.summed(slots.BULK, slots.BULK + 1), boxes.forces().numpy()
    for window, (x, edge) in enumerate(zip(everything(boxes), edges, strict=True)):
        truths = [evaluate(x, edge, other) for other in range(4)]
        ours, theirs = energies[window].numpy(), np.array([energy for energy, _ in truths])
        assert ours[0] == pytest.approx(theirs[0], rel=3e-5, abs=0.005)  # the solvent's own, summed in single precision
        assert ours - ours[0] == pytest.approx(theirs - theirs[0], rel=5e-4, abs=0.005)  # waves have four digits
        true = truths[window][1]
        assert np.linalg.norm(forces[window] - true) < 2e-3 * np.linalg.norm(true)
        centres = np.array([x[molecules == k][: 1 if k and liquid == "water" else None].mean(0) for k in molecules])
        more, less = (evaluate(x + strain * centres, edge * (1 + strain), window)[0] for strain in (1e-5, -1e-5))
        # Forces use the processor's rough root. On AVX2 that leaves −1.3 ± 1.0 kT in water's virial, or about 7 bar.
        rough = 5.0 if liquid == "water" else 1.5
        assert float(boxes.summed(0, 1)[window]) == pytest.approx((less - more) / 2e-5, abs=rough)


def test_thirteen_waves_give_the_solutes_share_of_openmms_pme():
    boxes, generator = filled("water", 1.65, count=16, solute="paracetamol")
    model, n = boxes.model, boxes.n
    boxes.assign(torch.full((16,), 3))
    boxes.run(100, 0.5, generator)
    charges, molecules = parameters_of(model, "paracetamol")[:, 0], molecules_of(model)
    system, pme = openmm.System(), openmm.NonbondedForce()
    pme.addGlobalParameter("charge", 1)
    for atom, charge in enumerate(np.tile(charges, 2)):
        system.addParticle(1)
        pme.addParticle(0 if atom % len(charges) < n else charge, 1, 0)
        if atom % len(charges) < n:
            pme.addParticleParameterOffset("charge", atom, charge, 0, 0)
    for i, j in pairs_within(np.concatenate([molecules, molecules + len(charges)])):
        pme.addException(i, j, 0, 1, 0)
    pme.setNonbondedMethod(pme.PME)
    pme.setCutoffDistance(0.75)
    pme.setEwaldErrorTolerance(5e-5)
    system.addForce(pme)
    system.setDefaultPeriodicBoxVectors(*doubled(np.zeros((1, 3)), 1.65)[1])
    context, truths = openmm.Context(system, openmm.VerletIntegrator(1)), []
    for x, edge in zip(everything(boxes), boxes.edges.tolist(), strict=True):
        positions, vectors = doubled(x, edge)
        context.setPeriodicBoxVectors(*vectors)
        context.setPositions(positions)
        for charge in (1, 0):
            context.setParameter("charge", charge)
            truths.append(context.getState(getEnergy=True).getPotentialEnergy()._value / 2 / model.kt)
    truths = np.subtract(truths[::2], truths[1::2])
    gaps = boxes.summed(slots.COULOMB, slots.SELF + 1).sum(1).numpy() - truths
    assert truths.mean() < -20
    assert abs(gaps.mean()) < 0.3
    assert gaps.std() < 0.4


def test_water_keeps_its_shape_its_temperature_and_the_density_of_tip3p(device):
    boxes, generator = filled("water", 1.5, count=16, device=device)
    boxes.assign(torch.zeros(16, dtype=torch.int64))
    volumes, squares = [], []
    for _ in range(70):
        boxes.run(30, 0.8, generator)
        volumes.append(float(boxes.volumes.mean()))
        squares.append(float(boxes.read(boxes.solvent, 3 * boxes.m, 6 * boxes.m).reshape(-1, 9)[:, :6].square().mean()))
    assert boxes.model.molecules / np.mean(volumes[10:]) * 18.015 / 602.214 == pytest.approx(0.984, abs=0.008)
    assert np.mean(squares[10:]) == pytest.approx(1, abs=0.02)
    waters = boxes.positions(solvent=True).reshape(-1, 3, 3).cpu()
    sides = (waters - waters.roll(1, dims=1)).norm(dim=-1)
    torch.testing.assert_close(sides, torch.tensor([0.09572, 0.09572, 0.15139]).expand_as(sides), atol=1e-5, rtol=0)


def lone_atoms(c12, c6):
    tables = Tables(len(c12))
    tables.lennard_jones[:] = np.stack([c12, c6], axis=-1)
    return tables


@pytest.mark.parametrize("mean", [lambda a, b: (a + b) / 2, lambda a, b: np.sqrt(a * b)])
def test_the_solute_mixes_by_its_own_force_fields_rule(mean):
    own = np.array([0.25, 0.4])
    sigma = mean(own[:, None], own)
    model = BoxModel(lone_atoms(2 * sigma**12, 2 * sigma**6), Tables(2), LIQUIDS["water"], 2.0, examples.KT)
    assert model.mixed[0][:2, 0] == pytest.approx(mean(own, 0.315075))
    assert model.mixed[1][:2, 0] == pytest.approx(math.sqrt(0.5 * 0.635968))


def test_flattening_pushes_as_its_energy_says():
    molecule = examples.molecule("butynol")
    tables, barriers = read_system(molecule.system), Tables(len(molecule.positions))
    barriers.series |= tables.series
    boxes = Boxes(BoxModel(tables, barriers, LIQUIDS["water"], 1.0, examples.KT), 2, torch.device("cpu"))
    x, way = examples.shaken(molecule, 2, width=0.01).float()
    way = 0.02 * (way - x)
    boxes.use(Coupling(*torch.tensor([[0, 0, 0.5, 0, 0], [0, 0, 0.5, 0, 0.7]]).T))
    boxes.assign(torch.zeros(2, dtype=torch.int64))
    boxes.write(boxes.solute, 0, x.expand(2, -1, -1))
    pack(boxes, torch.Generator().manual_seed(0))
    boxes.assign(torch.ones(2, dtype=torch.int64))
    boxes.write(boxes.solute, 0, torch.stack([x + way, x - way]))
    boxes.run(0, 1.0)
    ahead, behind = boxes.energies()[0].diff()[:, 0].tolist()
    assert abs(ahead - behind) > 0.002
    assert float((boxes.forces()[:, : boxes.n] * way).sum()) == pytest.approx(behind - ahead, rel=0.01)


def test_the_tail_is_the_integral_of_what_the_switch_leaves_out():
    sigma, epsilon = 0.315075, 0.635968
    atom = lone_atoms([[4 * epsilon * sigma**12]], [[4 * epsilon * sigma**6]])
    model, r = BoxModel(atom, Tables(1), LIQUIDS["water"], 2.0, examples.KT), np.linspace(0.3, 30, 300_000)
    t = ((r**2 - 0.85**2) / (0.97**2 - 0.85**2)).clip(0, 1)
    missing = 4 * epsilon * ((sigma / r) ** 12 - (sigma / r) ** 6) * (3 * t**2 - 2 * t**3)
    expected = np.trapezoid(4 * np.pi * r**2 * missing, r) * model.molecules / volume_of(2.0) / examples.KT
    assert model.to_bulk(volume_of(2.0), volume_of(2.0)) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("edge", [1.65, 2.5])
def test_a_cavity_costs_the_tail_what_it_would_in_endless_solvent(edge):
    """There the cost is its volume times the tail's pressure. In a box it also gains the entropy of the added room."""
    model = BoxModel(lone_atoms([[0.0]], [[0.0]]), Tables(1), LIQUIDS["water"], edge, examples.KT)
    pure, room, tail = volume_of(edge), 0.4, model.numbers()[slots.TAIL]
    in_the_box = tail / (pure + room) - tail / pure - np.log((pure + room) / pure)
    assert in_the_box + model.to_bulk(pure, pure + room) == pytest.approx(-tail / pure**2 * room, rel=1e-5)


@pytest.mark.parametrize("name", LIQUIDS)
def test_each_liquid_is_neutral_and_starts_near_its_own_geometry(name):
    liquid = LIQUIDS[name]
    context = openmm.Context(liquid.system, openmm.VerletIntegrator(1), openmm.Platform.getPlatformByName("Reference"))
    context.setPositions(liquid.positions)
    assert liquid.nonbonded[:, 0].sum() == pytest.approx(0, abs=1e-9)
    assert context.getState(getEnergy=True).getPotentialEnergy()._value < 20


def test_the_gpus_primitives_give_the_same_trajectory():
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    command = [sys.executable, "-m", "tests.potentials.kernel.simulated_box"]
    done = subprocess.run(command, cwd=examples.ROOT, env=environment, capture_output=True, text=True)
    assert done.stdout.count("agrees") == 2, done.stderr
