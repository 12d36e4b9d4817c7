"""Small periodic boxes, and OpenMM's energy for the same Hamiltonian."""

import math
from dataclasses import replace
from itertools import combinations

import numpy as np
import openmm
import torch

from feat.mcmc.packing import pack
from feat.molecules.liquids import LIQUIDS
from feat.molecules.parameters.born import COULOMB
from feat.molecules.parameters.forces import read_system
from feat.molecules.parameters.tables import Tables
from feat.potentials.box_model import BOX, BoxModel
from feat.potentials.boxes import Boxes, Coupling
from tests import examples

WINDOWS = Coupling(*torch.tensor([[0, 0, 0.5, 0, 0], [0.3, 0.2, 0.2, 0, 0], [0.8, 0.9, 0, 0.6, 0], [1, 1, 0, 1, 0]]).T)


def filled(liquid, edge, count=4, device="cpu", solute="butynol", **settings):
    """Boxes in which the solute has grown, by the first windows, to the last."""
    molecule = examples.molecule(solute)
    tables = read_system(molecule.system)
    model = BoxModel(tables, Tables(tables.n), LIQUIDS[liquid], edge, examples.KT, replace(BOX, **settings))
    boxes, generator = Boxes(model, count, torch.device(device)), torch.Generator(device).manual_seed(0)
    boxes.write(boxes.solute, 0, torch.as_tensor(molecule.positions).expand(count, -1, -1))
    for share in torch.linspace(0, 1, 21):
        charge = (2 * share - 1).clamp(min=0)
        boxes.use(Coupling(*torch.tensor([[share], [share], [(0.5 - share).clamp(min=0)], [charge], [0]])))
        boxes.assign(torch.zeros(count, dtype=torch.int64))
        boxes.run(15, 0.3, generator) if share else pack(boxes, generator)
    boxes.use(WINDOWS)
    return boxes, generator


def doubled(x, edge):
    """The rhombic dodecahedron's lattice is that of a rectangular cell with two copies."""
    return np.concatenate([x, x + edge * np.array([0.5, 0.5, math.sqrt(0.5)])]), edge * np.diag([1, 1, math.sqrt(2)])


def molecules_of(model):
    sites = len(model.liquid.sites)
    return np.concatenate([np.zeros(model.solute.n, int), 1 + np.arange(model.molecules).repeat(sites)])


def parameters_of(model, solute="butynol"):
    """Charge, σ and ε of every atom, the solute's from its System."""
    system = examples.molecule(solute).system
    (force,) = [f for f in system.getForces() if isinstance(f, openmm.NonbondedForce)]
    own = [[value._value for value in force.getParticleParameters(k)] for k in range(model.solute.n)]
    return np.vstack([own, np.tile(model.liquid.nonbonded, (model.molecules, 1))])


def pairs_within(molecules):
    return [pair for k in np.unique(molecules) for pair in combinations(np.flatnonzero(molecules == k).tolist(), 2)]


def reference(model):
    """A function from positions, an edge and a window to the energy in kT and the forces between molecules."""
    molecules, parameters, n = molecules_of(model), parameters_of(model), model.solute.n
    count, system, start = len(molecules), openmm.System(), model.cutoff - model.settings.switch
    smooth = "+".join(f"({c})*r^{2 * k}" for k, c in enumerate(model.coulomb))
    pairs = openmm.CustomNonbondedForce(
        f"{COULOMB}*q1*q2*select(mixed,charge,1)*(1/r+{smooth})*step({model.coulomb_cutoff}-r)"
        "+4*sqrt(e1*e2)*(select(mixed,repulsion,1)/w^2-select(mixed,attraction,1)/w)*(1-3*t^2+2*t^3);"
        f"w=mixed*softness+(2*r/(s1+s2))^6;t=max(0,(r^2-{start**2})/{model.cutoff**2 - start**2});mixed=abs(own1-own2)"
    )
    for name in ("q", "s", "e", "own"):
        pairs.addPerParticleParameter(name)
    for name in Coupling._fields[:4]:
        pairs.addGlobalParameter(name, 1)
    pairs.setNonbondedMethod(pairs.CutoffPeriodic)
    pairs.setCutoffDistance(model.cutoff)
    for atom in range(2 * count):
        system.addParticle(1)
        pairs.addParticle([*parameters[atom % count], atom % count < n])
    for i, j in pairs_within(np.concatenate([molecules, molecules + count])):
        pairs.addExclusion(i, j)
    system.addForce(pairs)
    # The rest is for the first copy alone, and so counts twice.
    screening = 1 - 1 / model.liquid.dielectric
    within = openmm.CustomBondForce(f"2*qq*charge^2*select(step({model.coulomb_cutoff}-r),{smooth},-1/r)")
    within.addPerBondParameter("qq")
    within.addGlobalParameter("charge", 1)
    for i, j in combinations(range(n), 2):
        within.addBond(i, j, [screening * COULOMB * parameters[i, 0] * parameters[j, 0]])
    system.addForce(within)
    for *turns, a, b in model.waves().tolist():
        energy = f"({a}+({b})*edge)*({screening}*charge^2*(cos0^2+sin0^2)+2*charge*(cos0*cos1+sin0*sin1)+cos1^2+sin1^2)"
        wave = openmm.CustomCVForce(f"{2 * COULOMB}*{energy}")
        for name in ("charge", "edge"):
            wave.addGlobalParameter(name, 1)
        for part, atoms in enumerate((range(n), range(n, count))):
            for kind in ("cos", "sin"):
                phase = "+".join(f"({2 * math.pi * k})*{axis}" for k, axis in zip(turns, "xyz", strict=True))
                term = openmm.CustomExternalForce(f"q*{kind}(({phase})/edge)")
                term.addPerParticleParameter("q")
                term.addGlobalParameter("edge", 1)
                for atom in atoms:
                    term.addParticle(atom, [parameters[atom, 0]])
                wave.addCollectiveVariable(f"{kind}{part}", term)
        system.addForce(wave)
    system.setDefaultPeriodicBoxVectors(*doubled(np.zeros((1, 3)), model.edge)[1])
    context = openmm.Context(system, openmm.VerletIntegrator(1), openmm.Platform.getPlatformByName("Reference"))
    constant = screening * COULOMB * model.coulomb[0] * (parameters[:n, 0] ** 2).sum() / 2

    def evaluate(x, edge, window):
        positions, vectors = doubled(x, edge)
        context.setPeriodicBoxVectors(*vectors)
        context.setPositions(positions)
        values = {name: float(value[window]) for name, value in WINDOWS._asdict().items()} | {"edge": edge}
        for name in context.getParameters():
            context.setParameter(name, values[name])
        state = context.getState(getEnergy=True, getForces=True)
        energy = state.getPotentialEnergy()._value / 2 + constant * values["charge"] ** 2
        return energy / model.kt, state.getForces(asNumpy=True)._value.reshape(2, -1, 3).mean(0) / model.kt

    return evaluate
