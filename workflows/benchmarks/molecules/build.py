"""Rebuild the benchmark molecules from set.yaml: `python build.py [NAME ...]`. Needs RDKit and AmberTools."""

import argparse
import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mdtraj
import numpy as np
import openmm
import yaml
from openmm import unit

from feat.molecules.files import load_molecule
from feat.molecules.molecule import Molecule
from feat.molecules.prepare import ambertools, prepare
from feat.storage import write_atomic

HERE = Path(__file__).parent
PEPTIDE_SCRIPT = """\
source leaprc.protein.ff14SB
set default PBRadii mbondi2
peptide = sequence {{ {sequence} }}
saveamberparm peptide out.prmtop out.inpcrd
quit
"""


def build(name: str, recipe: dict[str, Any], folder: Path) -> None:
    """Write one molecule's parameters and its energy-minimised structures into `folder`."""
    with TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        if "smiles" in recipe:
            made = prepare(recipe["smiles"], scratch, "am1bcc")
            prmtop, inpcrd = made.prmtop, made.inpcrd
        else:
            (scratch / "leap.in").write_text(PEPTIDE_SCRIPT.format(sequence=recipe["sequence"]))
            prmtop, inpcrd = ambertools.run(scratch, ["tleap", "-f", "leap.in"], "out.prmtop"), scratch / "out.inpcrd"
        molecule = load_molecule(prmtop, inpcrd)
        write_atomic(folder / f"{name}.prmtop", prmtop.read_text())
    positions = minimised(molecule.system, molecule.positions)
    write_inpcrd(folder / f"{name}.inpcrd", positions)
    if "flipped" in recipe:
        flipped = driven(Molecule(molecule.system, molecule.topology, positions), recipe["flipped"])
        write_inpcrd(folder / f"{name}-flipped.inpcrd", minimised(molecule.system, flipped))


def minimised(system: openmm.System, positions: np.ndarray) -> np.ndarray:
    """The nearest minimum of the energy."""
    context = openmm.Context(system, openmm.VerletIntegrator(1e-3), openmm.Platform.getPlatformByName("Reference"))
    context.setPositions(positions)
    openmm.LocalEnergyMinimizer.minimize(context, 1.0)
    return np.array(context.getState(getPositions=True).getPositions(asNumpy=True).value_in_unit(unit.nanometer))


def driven(molecule: Molecule, targets: list[list[int]], steps: int = 24) -> np.ndarray:
    """Turn torsions to their targets in small steps, so that no atom changes its configuration on the way."""
    torsions, end = [target[:4] for target in targets], np.radians([target[4] for target in targets])
    positions = molecule.positions
    start = mdtraj.compute_dihedrals(mdtraj.Trajectory(positions, None), torsions)[0]
    turn = (end - start + np.pi) % (2 * np.pi) - np.pi
    for fraction in np.linspace(0, 1, steps + 1)[1:]:
        system, springs = copy.deepcopy(molecule.system), openmm.PeriodicTorsionForce()
        for torsion, angle in zip(torsions, start + fraction * turn, strict=True):
            springs.addTorsion(*torsion, 1, angle + np.pi, 2000.0)
        system.addForce(springs)
        positions = minimised(system, positions)
    return positions


def write_inpcrd(path: Path, positions: np.ndarray) -> None:
    """AMBER's coordinate format: six numbers to a line, in Å."""
    numbers = "".join(f"{value:12.7f}" for value in 10 * positions.ravel())
    lines = [numbers[i : i + 72] for i in range(0, len(numbers), 72)]
    write_atomic(path, "\n".join([path.stem, f"{len(positions):6d}", *lines, ""]))


if __name__ == "__main__":
    recipes = yaml.safe_load((HERE / "set.yaml").read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="all of them if none is given")
    names = parser.parse_args().names or list(recipes)
    if unknown := set(names) - set(recipes):
        parser.error(f"not in set.yaml: {', '.join(sorted(unknown))}")
    for name in names:
        build(name, recipes[name], HERE / name)
        print(name, flush=True)
