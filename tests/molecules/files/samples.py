"""Molecules for the tests of the input side, and OpenMM's own energy of them."""

from pathlib import Path

import numpy as np
import openmm
from openmm import app, unit

from feat.molecules.molecule import Molecule

PRMTOP = Path(__file__).parents[3] / "systems" / "alanine-dipeptide" / "alanine-dipeptide.prmtop"
CRD = PRMTOP.with_suffix(".crd")
BENCHMARKS = Path(__file__).parents[3] / "workflows" / "benchmarks" / "molecules"


def energy_at(system: openmm.System, positions: np.ndarray) -> float:
    context = openmm.Context(system, openmm.VerletIntegrator(1e-3), openmm.Platform.getPlatformByName("Reference"))
    context.setPositions(positions)
    return context.getState(getEnergy=True).getPotentialEnergy().value_in_unit(unit.kilojoule_per_mole)


def energy(molecule: Molecule) -> float:
    return energy_at(molecule.system, molecule.positions)


def dipeptide(**options: object) -> Molecule:
    """Alanine dipeptide straight from OpenMM, unchecked."""
    prmtop = app.AmberPrmtopFile(str(PRMTOP))
    positions = np.array(app.AmberInpcrdFile(str(CRD)).positions.value_in_unit(unit.nanometer))
    return Molecule(prmtop.createSystem(**options), prmtop.topology, positions)


def pdb_records(molecule: Molecule) -> list[str]:
    """An ATOM record for each atom."""
    return [
        f"ATOM  {a.index + 1:5d} {a.name:<4} {a.residue.name:<3} A{a.residue.id:>4}    {x:8.3f}{y:8.3f}{z:8.3f}"
        for a, (x, y, z) in zip(molecule.topology.atoms(), 10 * molecule.positions, strict=True)
    ]


def write(path: Path, text: str | list[str]) -> Path:
    path.write_text(text if isinstance(text, str) else "\n".join(text) + "\n")
    return path
