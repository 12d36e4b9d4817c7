"""The dipeptide under each kind of force that the kernel knows."""

from dataclasses import replace

import numpy as np
import openmm
from openmm import app, unit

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


def _nbfix():
    force = openmm.CustomNonbondedForce("(a/r6)^2-b/r6; r6=r^6;a=acoef(type1, type2);b=bcoef(type1, type2)")
    force.addTabulatedFunction("acoef", openmm.Discrete2DFunction(2, 2, [1e-6, 3e-6, 3e-6, 2e-6]))
    force.addTabulatedFunction("bcoef", openmm.Discrete2DFunction(2, 2, [1e-6, 5e-6, 5e-6, 2e-6]))
    force.addPerParticleParameter("type")
    for atom in range(22):
        force.addParticle([atom % 2])
    force.addExclusion(0, 1)
    return _with(force)


SYSTEMS = {
    solvent: lambda solvent=solvent: examples.molecule("dipeptide", solvent=solvent)
    for solvent in ("vacuum", "hct", "obc1", "obc2", "gbn", "gbn2")
} | {
    "salt": _salt,
    "cmap": _cmap,
    "ryckaert-bellemans": _ryckaert_bellemans,
    "improper": _improper,
    "nbfix": _nbfix,
    "linear": lambda: examples.molecule("hexadiyne"),
    "tripeptide": lambda: examples.molecule("tripeptide", solvent="obc2"),
}
