"""Molecules for the tests: the shipped ones, and small models whose free energy is a one-dimensional integral."""

import math
from pathlib import Path

import numpy as np
import openmm
import torch
from scipy.integrate import quad

import feat
from feat.mcmc.moves import Moves
from feat.molecules import graph
from feat.molecules.files import load_molecule
from feat.molecules.jumps import jumps_of
from feat.potentials.force_field import make_potential

ROOT = Path(__file__).parent.parent
FAULTS = ROOT / "tests/data/faults"
KT = 0.00831446261815324 * 300
BOND, ANGLE = (0.15, 2e5), (1.95, 400.0)


def files(name):
    if name == "dipeptide":
        stem = ROOT / "systems/alanine-dipeptide/alanine-dipeptide"
        return f"{stem}.prmtop", f"{stem}.crd"
    base = name.removesuffix("-flipped")
    folder = ROOT / "workflows/benchmarks/molecules" / base
    return folder / f"{base}.prmtop", folder / f"{name}.inpcrd"


def molecule(name, **options):
    return load_molecule(*files(name), **options)


def state(example, **options):
    return feat.State.from_files(*files(example), **options)


def window(torsion, low, high):
    return [{"torsion": torsion, "degrees": [low, high]}]


def moves(molecule, device=torch.device("cpu")):  # noqa: B008
    bonds = graph.bond_graph(molecule)
    restraints, jumps = graph.configuration(bonds, molecule.positions), jumps_of(bonds, molecule.positions)
    return Moves.of(make_potential(molecule, restraints, device, jumps.ring_atoms), jumps)


def potential(molecule, device=torch.device("cpu")):  # noqa: B008
    return moves(molecule, device).potential


def shaken(molecule, count, width=0.004, seed=0):
    noise = np.random.default_rng(seed).normal(0, width, (count, *molecule.positions.shape))
    return torch.as_tensor(molecule.positions - molecule.positions.mean(0) + noise, dtype=torch.float32)


def torsion_energy(angle, barrier):
    return barrier / 2 * (1 + np.cos(3 * angle)) + 1.5 * (1 + np.cos(angle - 0.4))


def chain(atoms=4, barrier=40.0, bond=BOND, custom=False):
    """A chain with bonds, angles and torsions alone, which are independent. Returns a System and positions."""
    system = openmm.System()
    bonds, angles, torsions = openmm.HarmonicBondForce(), openmm.HarmonicAngleForce(), openmm.PeriodicTorsionForce()
    if custom:
        torsions = openmm.CustomTorsionForce(f"{barrier}/2*(1+cos(3*theta)) + 1.5*(1+cos(theta-0.4))")
    for i in range(atoms):
        system.addParticle(15.0)
        if i >= 1:
            bonds.addBond(i - 1, i, *bond)
        if i >= 2:
            angles.addAngle(i - 2, i - 1, i, *ANGLE)
        if i >= 3 and custom:
            torsions.addTorsion(i - 3, i - 2, i - 1, i, [])
        elif i >= 3:
            torsions.addTorsion(i - 3, i - 2, i - 1, i, 3, 0.0, barrier / 2)
            torsions.addTorsion(i - 3, i - 2, i - 1, i, 1, 0.4, 1.5)
    for force in (bonds, angles, torsions):
        system.addForce(force)
    return system, np.array([[0.124 * i, 0.084 * (i % 2), 0.0] for i in range(atoms)])


def chain_f(atoms=4, barrier=40.0, bond=BOND, kt=KT, first=(-180, 180)):
    """The chain's exact f, with its first torsion confined to `first`, in degrees."""

    def torsion(low, high):
        return quad(lambda a: math.exp(-torsion_energy(a, barrier) / kt), *np.radians([low, high]), limit=200)[0]

    stretch = quad(lambda r: r**2 * math.exp(-bond[1] / 2 * (r - bond[0]) ** 2 / kt), 0.1, 0.2, points=[bond[0]])[0]
    bend = quad(lambda a: math.sin(a) * math.exp(-ANGLE[1] / 2 * (a - ANGLE[0]) ** 2 / kt), 0, math.pi)[0]
    turns = torsion(*first) * torsion(-180, 180) ** (atoms - 4) if atoms > 3 else 1.0
    return -math.log(8 * math.pi**2 * stretch ** (atoms - 1) * bend ** (atoms - 2) * turns)


def agrees(result, truth, truth_error=0.0):
    """Whether a result is reliable and within four errors of the truth."""
    return result.verdict == "reliable" and abs(result.delta_f - truth) < 4 * math.hypot(result.error, truth_error)


def finish(task, seed=0):
    while task.done < task.slices:
        task.advance(seed)
