import mdtraj
import numpy as np
import pytest
import yaml

from feat.molecules.files import load_molecule
from feat.molecules.torsions import resolve_torsion
from tests.molecules.files.samples import BENCHMARKS

RECIPES = yaml.safe_load((BENCHMARKS / "set.yaml").read_text())


@pytest.mark.parametrize("name", RECIPES)
def test_the_files_are_what_the_list_says(name):
    recipe, windows_held = RECIPES[name], []
    for ending in ["", "-flipped"] if "flipped" in recipe else [""]:
        molecule = load_molecule(BENCHMARKS / name / f"{name}.prmtop", BENCHMARKS / name / f"{name}{ending}.inpcrd")
        assert len(molecule.positions) == recipe["atoms"]
        if "torsion" in recipe:
            torsion = resolve_torsion(molecule.topology, recipe["torsion"])
            angle = np.degrees(mdtraj.compute_dihedrals(mdtraj.Trajectory(molecule.positions, None), [torsion])[0, 0])
            windows_held.append([(angle - low) % 360 < (high - low) % 360 for low, high in recipe["windows"]])
    assert all(sum(held) == 1 for held in windows_held)
    assert len({tuple(held) for held in windows_held}) == len(windows_held)
