"""Reads the forces of an OpenMM System into the kernel's tables."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import openmm

from feat.molecules.connectivity import COSINE_ANGLE, QUARTIC_BOND, formula, named_terms
from feat.molecules.parameters import born, layout
from feat.molecules.parameters.tables import (
    PAIR_BOND,
    SITE_PAIR,
    SITE_PARAMETERS,
    SKEWED_BOND,
    Tables,
    UnsupportedForce,
    terms,
)


def _unsupported(force: Any) -> UnsupportedForce:
    return UnsupportedForce(f"a {type(force).__name__} with the energy {formula(force)[:60]!r}")


def _bonds(force: Any, tables: Tables) -> None:
    for term in terms(force.getBondParameters, force.getNumBonds()):
        tables.add(layout.BOND, term[:2], term[2:])


def _angles(force: Any, tables: Tables) -> None:
    for term in terms(force.getAngleParameters, force.getNumAngles()):
        tables.add(layout.ANGLE, term[:3], term[3:])


def _terms_with(force: Any, kind: str, *names: str) -> list[tuple[list[int], list[float]]]:
    """A custom force's terms, with the values of exactly these parameters."""
    found = named_terms(force, kind)
    if any(values.keys() != set(names) for _, values in found):
        raise _unsupported(force)
    return [(atoms, [values[name] for name in names]) for atoms, values in found]


def _cosine_angles(force: Any, tables: Tables) -> None:
    if formula(force) != COSINE_ANGLE:
        raise _unsupported(force)
    for atoms, (rest, k) in _terms_with(force, "Angle", "theta0", "k"):
        tables.add(layout.ANGLE, atoms, (rest, k, 1.0, math.cos(rest)))


def _site_pairs(force: Any, tables: Tables) -> None:
    if formula(force) != SITE_PAIR:
        raise _unsupported(force)
    for (atoms,), values in _terms_with(force, "Bond", *SITE_PARAMETERS):
        tables.add(layout.SITE_PAIR, atoms, values)  # type: ignore[arg-type]


def _periodic(force: Any, tables: Tables) -> None:
    for *atoms, order, phase, k in terms(force.getTorsionParameters, force.getNumTorsions()):
        tables.add_torsion(atoms, 0, k)
        tables.add_torsion(atoms, order, k * math.cos(phase), k * math.sin(phase))


def _ryckaert_bellemans(force: Any, tables: Tables) -> None:
    """A polynomial in −cos θ; as Chebyshev polynomials it is a cosine series."""
    for term in terms(force.getTorsionParameters, force.getNumTorsions()):
        for order, cosine in enumerate(np.polynomial.chebyshev.poly2cheb(np.array(term[4:]) * (-1.0) ** np.arange(6))):
            tables.add_torsion(term[:4], order, cosine)


def _impropers(force: Any, tables: Tables) -> None:
    energy = formula(force)
    names = [force.getPerTorsionParameterName(i) for i in range(force.getNumPerTorsionParameters())]
    charmm = re.fullmatch(r"k\*min\(dtheta,2\*[\w.]+-dtheta\)\^2;dtheta=abs\(theta-theta0\)(;pi=[\d.]+)?", energy)
    gromacs = energy.startswith("0.5*k*(thetap-theta0)^2;thetap=step(-(theta-theta0+pi))*2*pi+theta+")
    unwrapped = energy == "k*(theta-theta0)^2"
    if not (charmm or gromacs or unwrapped) or sorted(names) != ["k", "theta0"]:
        raise _unsupported(force)
    for *atoms, values in terms(force.getTorsionParameters, force.getNumTorsions()):
        k, rest = values[names.index("k")], values[names.index("theta0")]
        if unwrapped and rest != 0:
            raise _unsupported(force)
        tables.add(layout.IMPROPER, atoms, (math.cos(rest), math.sin(rest), k / 2 if gromacs else k))


def _cmaps(force: Any, tables: Tables) -> None:
    """OpenMM's patches take their corner slopes from periodic splines, so they are a tensor-product spline."""
    from scipy.interpolate import CubicSpline  # slow to import, and only CMAP needs it

    places = {}
    for index, *atoms in terms(force.getTorsionParameters, force.getNumTorsions()):
        if index not in places:
            size, energies = force.getMapParameters(index)
            closed = np.pad(np.reshape(energies._value, (size, size)).T, (0, 1), mode="wrap")
            along_first = CubicSpline(np.arange(size + 1), closed, bc_type="periodic").c  # (p, i, j)
            along_first[:, :, -1] = along_first[:, :, 0]
            both = CubicSpline(np.arange(size + 1), along_first, axis=2, bc_type="periodic").c  # (q, j, p, i)
            places[index] = len(tables.grid), size
            tables.grid += both.transpose(3, 1, 2, 0).ravel().tolist()
        tables.add(layout.CMAP, (*atoms, *places[index]), ())


def _lennard_jones(sigma: Any, epsilon: Any) -> tuple[Any, Any]:
    return 4 * epsilon * sigma**12, 4 * epsilon * sigma**6


def _nonbonded(force: Any, tables: Tables) -> None:
    if force.getNumParticleParameterOffsets() or force.getNumExceptionParameterOffsets():
        raise UnsupportedForce("a NonbondedForce with parameter offsets")
    charge, sigma, epsilon = np.array(terms(force.getParticleParameters, tables.n)).T
    mixed = _lennard_jones((sigma[:, None] + sigma) / 2, np.sqrt(np.outer(epsilon, epsilon)))
    pairs = np.stack([*mixed, born.COULOMB * np.outer(charge, charge)], axis=-1)
    tables.charges += charge
    tables.lennard_jones += pairs[:, :, :2]
    for i, j, product, s, e in terms(force.getExceptionParameters, force.getNumExceptions()):
        pairs[i, j] = pairs[j, i] = (*_lennard_jones(s, e), born.COULOMB * product)
    tables.pairs[:, :, :3] += pairs


def _custom_nonbonded(force: Any, tables: Tables) -> None:
    """Lennard-Jones by pair of atom types (NBFIX), or with geometric mixing."""
    energy, values = formula(force), np.array([force.getParticleParameters(i) for i in range(tables.n)])
    squared = energy == "(a/r6)^2-b/r6;r6=r^6;a=acoef(type1,type2);b=bcoef(type1,type2)"
    if force.getNumInteractionGroups():
        raise _unsupported(force)
    names = [force.getPerParticleParameterName(i) for i in range(force.getNumPerParticleParameters())]
    functions = [force.getTabulatedFunctionName(i) for i in range(force.getNumTabulatedFunctions())]
    by_type = squared or energy == "acoef(type1,type2)/r^12-bcoef(type1,type2)/r^6"
    if by_type and (names, functions) == (["type"], ["acoef", "bcoef"]):
        a, b = (born.tabulated(force, index, values[:, 0].astype(int)) for index in (0, 1))
        pairs = np.stack([a**2 if squared else a, b], axis=-1)
    elif energy == "A1*A2/r^12-C1*C2/r^6" and names == ["C", "A"]:
        pairs = values[:, None, ::-1] * values[None, :, ::-1]
    else:
        raise _unsupported(force)
    tables.lennard_jones += pairs
    for i, j in terms(force.getExclusionParticles, force.getNumExclusions()):
        pairs[i, j] = pairs[j, i] = 0
    tables.pairs[:, :, :2] += pairs


def _custom_bonds(force: Any, tables: Tables) -> None:
    """GROMOS's quartic bonds, skewed ones, or the 1-4 Lennard-Jones terms that go with `_custom_nonbonded`."""
    if formula(force) == QUARTIC_BOND:
        for atoms, values in _terms_with(force, "Bond", "r0", "k"):
            tables.add(layout.BOND, atoms, (*values, 1.0))
        return
    if formula(force) == SKEWED_BOND:
        for atoms, (rest, k, skew) in _terms_with(force, "Bond", "r0", "k", "a"):
            tables.add(layout.BOND, atoms, (rest, k, 0.0, skew))
        return
    scaled = re.fullmatch(r"([\d.]+)\*epsilon\*\(\(sigma/r\)\^12-\(sigma/r\)\^6\)", formula(force))
    names = [force.getPerBondParameterName(i) for i in range(force.getNumPerBondParameters())]
    if not (names == ["sigma", "epsilon"] if scaled else names == ["C", "A"] and formula(force) == PAIR_BOND):
        raise _unsupported(force)
    for i, j, values in terms(force.getBondParameters, force.getNumBonds()):
        pair = _lennard_jones(values[0], values[1] * float(scaled[1]) / 4) if scaled else values[::-1]
        tables.pairs[min(i, j), max(i, j), :2] += pair


_READERS: dict[str, Callable[[Any, Tables], None]] = {
    "HarmonicBondForce": _bonds,
    "HarmonicAngleForce": _angles,
    "CustomAngleForce": _cosine_angles,
    "CustomCompoundBondForce": _site_pairs,
    "PeriodicTorsionForce": _periodic,
    "RBTorsionForce": _ryckaert_bellemans,
    "CustomTorsionForce": _impropers,
    "CMAPTorsionForce": _cmaps,
    "NonbondedForce": _nonbonded,
    "CustomNonbondedForce": _custom_nonbonded,
    "CustomBondForce": _custom_bonds,
    "GBSAOBCForce": born.read_obc,
    "CustomGBForce": born.read_custom,
}


def read_system(system: openmm.System) -> Tables:
    """The System's terms; raises `UnsupportedForce` if the kernel lacks one."""
    tables = Tables(system.getNumParticles())
    for force in system.getForces():
        name = type(force).__name__
        if name not in _READERS:
            raise UnsupportedForce(f"a {name}")
        if hasattr(force, "getNonbondedMethod") and force.getNonbondedMethod() != force.NoCutoff:
            raise UnsupportedForce(f"a {name} with a cutoff")
        _READERS[name](force, tables)
    return tables
