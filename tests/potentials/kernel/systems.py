"""The dipeptide under each kind of force that the kernel knows."""

from dataclasses import replace

import numpy as np
import openmm
from openmm import app, unit

from feat.molecules.checks import from_openmm
from feat.molecules.files import load_molecule
from feat.molecules.parameters.tables import SKEWED_BOND
from tests import examples


def _with(force):
    molecule = examples.molecule("dipeptide")
    molecule.system.addForce(force)
    return molecule


def _salt():
    prmtop = app.AmberPrmtopFile(examples.files("dipeptide")[0])
    system = prmtop.createSystem(
        implicitSolvent=app.GBn2, implicitSolventKappa=1.2 / unit.nanometer, removeCMMotion=False
    )
    return replace(examples.molecule("dipeptide"), system=system)


def _cmap():
    force = openmm.CMAPTorsionForce()
    force.addMap(12, np.random.default_rng(1).normal(0, 4, 144))
    force.addTorsion(0, 4, 6, 8, 14, 6, 8, 14, 16)
    return _with(force)


def _ryckaert_bellemans():
    force = openmm.RBTorsionForce()
    force.addTorsion(4, 6, 8, 10, 9.3, 12.2, -13.1, -3.1, 26.2, -31.5)
    return _with(force)


def _improper():
    force = openmm.CustomTorsionForce("k*min(dtheta, 2*pi-dtheta)^2; dtheta = abs(theta-theta0);pi = 3.141593;")
    force.addPerTorsionParameter("k")
    force.addPerTorsionParameter("theta0")
    force.addTorsion(4, 1, 6, 5, [300.0, 0.1])
    force.addTorsion(1, 4, 6, 8, [50.0, np.pi])
    return _with(force)


def _skewed():
    force = openmm.CustomBondForce(SKEWED_BOND)
    for name in ("r0", "k", "a"):
        force.addPerBondParameter(name)
    force.addBond(4, 6, [0.12, 3e5, 20.0])
    return _with(force)


def _nbfix():
    force = openmm.CustomNonbondedForce("(a/r6)^2-b/r6; r6=r^6;a=acoef(type1, type2);b=bcoef(type1, type2)")
    force.addTabulatedFunction("acoef", openmm.Discrete2DFunction(2, 2, [1e-6, 3e-6, 3e-6, 2e-6]))
    force.addTabulatedFunction("bcoef", openmm.Discrete2DFunction(2, 2, [1e-6, 5e-6, 5e-6, 2e-6]))
    force.addPerParticleParameter("type")
    for atom in range(22):
        force.addParticle([atom % 2])
    force.addExclusion(0, 1)
    return _with(force)


def with_lone_pairs():
    """One on each carbonyl oxygen."""
    molecule = examples.molecule("dipeptide")
    system = molecule.system
    nonbonded = next(force for force in system.getForces() if isinstance(force, openmm.NonbondedForce))
    for oxygen, carbon in ((5, 4), (15, 14)):
        site = system.addParticle(0.0)
        place = openmm.LocalCoordinatesSite([oxygen, carbon], [1, 0], [1, -1], [0, 0], openmm.Vec3(0.05, 0, 0))
        system.setVirtualSite(site, place)
        nonbonded.addParticle(-0.3, 0.1, 0.2)
        nonbonded.addException(site, oxygen, 0, 1, 0)
        nonbonded.addException(site, carbon, 0.01, 0.1, 0.1)
    return from_openmm(system, np.pad(molecule.positions, ((0, 2), (0, 0))))


SYSTEMS = {
    solvent: lambda solvent=solvent: examples.molecule("dipeptide", solvent=solvent)
    for solvent in ("vacuum", "hct", "obc1", "obc2", "gbn", "gbn2")
} | {
    "salt": _salt,
    "lone-pairs": with_lone_pairs,
    "gromos": lambda: load_molecule(*(examples.FAULTS / f"gromos/gromos.{kind}" for kind in ("top", "gro"))),
    "thiol": lambda: load_molecule(
        examples.ROOT / "tests/data/gly-cys-asn-trp.pdb", forcefield=["amber14-all.xml"], solvent="gbn2"
    ),
    "cmap": _cmap,
    "ryckaert-bellemans": _ryckaert_bellemans,
    "improper": _improper,
    "nbfix": _nbfix,
    "skewed": _skewed,
    "linear": lambda: examples.molecule("hexadiyne"),
    "tripeptide": lambda: examples.molecule("tripeptide", solvent="obc2"),
}
