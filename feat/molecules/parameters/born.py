"""Reads OpenMM's generalised Born forces into the kernel's tables."""

import math
import re
from typing import Any

import numpy as np
from openmm.app.internal import customgbforces
from openmm.unit import md_unit_system

from feat.molecules.parameters import layout
from feat.molecules.parameters.tables import Tables, UnsupportedForce, terms

COULOMB = 138.93545764438198  # kJ nm / (mol e²)
_PROBE = 0.14  # nm

# For each of Amber's models: (α, β, γ) of its tanh, where the model has them and all atoms share them, and the
# scale of its neck integral.
_MODELS = {
    "GBSAHCTForce": (None, 0.0),
    "GBSAOBC1Force": ((0.8, 0.0, 2.909125), 0.0),
    "GBSAOBC2Force": ((1.0, 0.8, 4.85), 0.0),
    "GBSAGBnForce": ((1.09511284, 1.907992938, 2.50798245), 0.361825),
    "GBSAGBn2Force": (None, 0.826836),
}


_SULFUR = "Ivdw=select(step(-sr2),sr2*y/r^2*(1/3+y*(2/5+y*(3/7+y*(4/9+y*5/11)))),Isphere);y=(sr2/r)^2;Isphere="


def with_amber_sulfur(integral: str) -> str:
    """GBn2's Born integral as sander computes it, which is what the model was fitted with.

    GBn2 gives sulfur a negative screening radius. For any such atom sander takes five terms of the far-field series,
    at every distance. OpenMM takes the closed form, whose test for overlap then drops the sulfur's neighbours.
    """
    return integral.replace("Ivdw=", _SULFUR)


def _add(
    tables: Tables,
    atoms: np.ndarray,
    tanh: Any,
    solvent: tuple[float, ...],
    surface: float,
    coulomb: float,
    neck: bool,
    series: bool = False,
) -> None:
    """atoms: columns of charge, offset radius, scaled radius, radius. solvent: ε solute, ε solvent, κ."""
    if tables.solvated:
        raise UnsupportedForce("a second implicit solvent")
    charge, radius = atoms[:, 0], atoms[:, 3]
    tables.pairs[:, :, 3] = coulomb * np.outer(charge, charge)
    offset, scaled = atoms[:, 1, None], np.abs(atoms[:, 2])
    reach = np.maximum(offset + scaled, scaled / math.sqrt(layout.FAR))
    tables.pairs[:, :, 8] = np.maximum(reach, reach.T) ** 2
    own = [0.5 * coulomb * charge**2, *atoms[:, 1:].T, surface * (radius + _PROBE) ** 2 * radius**6]
    for values in np.column_stack([*own, np.broadcast_to(0.0 if tanh is None else tanh, (len(atoms), 3))]):
        tables.add(layout.BORN, (), values)
    tables.add(layout.SOLVENT, (tanh is not None, neck, series), (1 / solvent[0], 1 / solvent[1], solvent[2], 0.68))


def read_obc(force: Any, tables: Tables) -> None:
    """GBSAOBCForce, which is OBC2."""
    rows = terms(force.getParticleParameters, tables.n)
    charge, radius, scale = np.array(rows).T
    atoms = np.column_stack([charge, radius - 0.009, scale * (radius - 0.009), radius])
    surface = 4 * math.pi * force.getSurfaceAreaEnergy().value_in_unit_system(md_unit_system)
    solvent = force.getSoluteDielectric(), force.getSolventDielectric(), 0.0
    _add(tables, atoms, _MODELS["GBSAOBC2Force"][0], solvent, surface, COULOMB, neck=False)


def _formulas(force: Any) -> list[Any]:
    values = [force.getComputedValueParameters(i) for i in range(force.getNumComputedValues())]
    return values + [force.getEnergyTermParameters(i) for i in range(force.getNumEnergyTerms())]


def read_custom(force: Any, tables: Tables) -> None:
    """A CustomGBForce whose formulas are, to the letter, those that OpenMM writes for one of Amber's models."""
    text = str(_formulas(force))
    found = [re.search(rf"{name}=([-+.\de]+)", text) for name in ("soluteDielectric", "solventDielectric", "kappa")]
    solvent = tuple(float(match[1]) if match else 1.0 for match in found)
    surface = 28.3919551 if "28.3919551" in text else 0.0
    for name in _MODELS:
        model = getattr(customgbforces, name)(solvent[1], solvent[0], "ACE" if surface else None, kappa=solvent[2])
        model.addParticle([0.0, 0.15, 1.0] + [1.0] * 3 * (name == "GBSAGBn2Force"))
        model.finalize()
        if str(_formulas(model)) == text.replace(_SULFUR, "Ivdw="):
            break
    else:
        raise UnsupportedForce("a CustomGBForce that is none of HCT, OBC1, OBC2, GBn and GBn2")
    tanh: Any
    tanh, neck = _MODELS[name]
    rows = np.array([force.getParticleParameters(i) for i in range(tables.n)])
    atoms = np.column_stack([rows[:, :3], rows[:, 1] + model.OFFSET])
    tanh = rows[:, 3:6] if name == "GBSAGBn2Force" else tanh
    _add(tables, atoms, tanh, solvent, surface, 138.935485, bool(neck), series=_SULFUR in text)
    if neck:
        kinds = rows[:, -1].astype(int)
        for column, scale in enumerate((1.0, neck)):
            table = scale * tabulated(force, column, kinds)
            tables.pairs[:, :, 4 + column], tables.pairs[:, :, 6 + column] = table, table.T


def tabulated(force: Any, index: int, kinds: np.ndarray) -> np.ndarray:
    """f(kinds[i], kinds[j]) for all pairs of atoms, where f is a Discrete2DFunction of the force."""
    columns, rows, values = force.getTabulatedFunction(index).getFunctionParameters()
    return np.reshape(values, (rows, columns)).T[np.ix_(kinds, kinds)]
