import json
import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from rdkit import Chem
from rdkit.Chem import rdMolTransforms

import feat
from feat.cli.main import main
from feat.methods.conformers import counting
from feat.methods.conformers.census import Census, Symmetries
from feat.molecules.chemistry import lewis_structure
from feat.molecules.geometry import dihedrals
from feat.questions import base
from feat.questions.compounds import Compound
from tests import examples
from tests.molecules.test_isomers import CHIRAL, MESO, state
from tests.programs import needs_amber

KCAL = 0.0019872043 * 298.15


def turned(molecule, torsions, degrees):
    mol = lewis_structure(molecule)
    for atoms, angle in zip(torsions, degrees, strict=True):
        rdMolTransforms.SetDihedralDeg(mol.GetConformer(), *map(int, atoms[:4]), float(angle))
    return mol


@pytest.mark.parametrize(
    ("smiles", "count"),  # of staggered rotamers, by Burnside's lemma
    [
        ("CCCC", 2),
        ("CCCCC", 4),
        ("CCCCCC", 10),
        ("CC(C)C(C)C", 2),
        ("CCC(C)(C)C", 1),
        ("CCC(CC)CC", 7),
        ("CCC(CC)(CC)CC", 6),
        ("OCCO", 10),
        ("FC(F)CCl", 2),
        (CHIRAL, 3),
        (MESO, 2),
    ],
)
def test_rotamers_that_symmetry_makes_equal_are_one_conformer(smiles, count):
    symmetries = Symmetries(molecule := state(smiles, seed=count).molecule)
    torsions = symmetries.shape.torsions
    rotamers = product((-60, 60, 180), repeat=len(torsions))
    x = np.array([turned(molecule, torsions, each).GetConformer().GetPositions() / 10 for each in rotamers]).repeat(
        99, 0
    )
    frames = torch.as_tensor(x + np.random.default_rng(0).normal(0, 0.004, x.shape))
    assert len(Census(symmetries, frames, np.arange(len(x)) % 3, 9.0).rough.f) == count


def test_a_ring_flips_to_two_rows_with_the_free_energy_between_its_regions(tmp_path, capsys):
    prmtop, inpcrd = map(str, examples.files("methylcyclohexanone"))
    arguments = ["conformers", prmtop, "--coordinates", inpcrd, "--json", "-o", str(tmp_path)]
    assert main(arguments) == 0
    rows = json.loads(capsys.readouterr().out)
    assert rows[0]["dg_kcal_mol"] == 0 and [row["conformer"] for row in rows] == list(range(1, len(rows) + 1))
    assert sum(row["population"] for row in rows) + rows[0]["left_over"] == pytest.approx(1)
    assert rows[1]["dg_kcal_mol"] == pytest.approx(KCAL * math.log(rows[0]["population"] / rows[1]["population"]))

    structures = list(Chem.SDMolSupplier(str(tmp_path / "conformers.sdf")))
    assert [float(mol.GetProp("population")) for mol in structures] == [row["population"] for row in rows]
    assert {Chem.MolToSmiles(mol) for mol in structures} == {rows[0]["smiles"]} == {"C[C@@H]1CCCC(=O)C1"}
    signs = [rdMolTransforms.GetDihedralDeg(mol.GetConformer(), 1, 2, 3, 4) > 0 for mol in structures]
    assert signs[0] != signs[1]
    halves = ([0, 180], [-180, 0])[:: 1 if signs[0] else -1]
    options = {"solvent": "obc2", "temperature": 298.15}
    chairs = [
        examples.state("methylcyclohexanone", region=examples.window([1, 2, 3, 4], *h), **options) for h in halves
    ]
    share = sum(row["population"] for row, sign in zip(rows, signs, strict=True) if sign == signs[0])
    error = rows[0]["population_error"] / share / (1 - share)
    assert examples.agrees(feat.free_energy(*chairs, method="transport"), math.log(share / (1 - share)), error)

    saved = feat.load_samples(tmp_path / "molecule", "obc2")
    mean = saved.average(lambda t: dihedrals(torch.as_tensor(t.xyz), torch.tensor([[1, 2, 3, 4]])).gt(0) == signs[0])
    assert mean.value == pytest.approx(share, abs=0.02)
    assert (tmp_path / "report.html").read_text().count("<svg") == 1 + len(rows)
    assert "<figcaption>2: " in (tmp_path / "molecule/report.html").read_text()
    assert main(arguments) == 0
    assert json.loads(capsys.readouterr().out) == rows


@pytest.fixture
def stored(monkeypatch):
    """Butynol's parameters in place of AmberTools; a pose gives the coordinates."""

    def files_in(compound, folder, charges):
        prmtop, inpcrd = examples.files("butynol")
        if compound.pose:
            folder.mkdir(parents=True, exist_ok=True)
            x = Chem.MolFromMolBlock(compound.pose, removeHs=False).GetConformer().GetPositions().ravel()
            numbers = "".join(f"{value:12.7f}" + "\n" * (k % 6 == 5) for k, value in enumerate(x))
            (inpcrd := folder / "pose.inpcrd").write_text(f"pose\n{len(x) // 3:5}\n{numbers}\n")
        return {"topology": prmtop, "coordinates": inpcrd}

    monkeypatch.setattr(Compound, "files_in", files_in)
    monkeypatch.setattr(base, "search_path", lambda: "")


def test_strain_is_the_log_of_the_share_of_free_frames_near_the_pose(stored, tmp_path):
    molecule = examples.molecule("butynol")
    atoms = lewis_structure(molecule).GetSubstructMatch(Chem.MolFromSmarts("[CX2]CCO"))
    with Chem.SDWriter(str(tmp_path / "poses.sdf")) as file:
        file.write(Chem.RemoveHs(turned(molecule, [atoms], [60])))
        file.write(turned(molecule, [atoms], [115]))
        file.write(Chem.MolFromSmiles("C#CCCO"))
    *rows, flat = feat.strain(tmp_path / "poses.sdf", "vacuum")
    assert "flat drawing" in flat["reasons"][0]

    listed = feat.conformers(["C#CCCO", "C1CC", "OCCC#C"], "vacuum", output=tmp_path / "free", error=0.04)
    structures = list(Chem.SDMolSupplier(str(tmp_path / "free/conformers.sdf")))
    assert [mol.GetProp("_Name") for mol in structures] == [row["name"] for row in listed if row["name"] != "C1CC"]
    free = feat.load_samples(tmp_path / "free" / listed[0]["folder"], "vacuum")
    for row, pose in zip(rows, np.radians([60, 115]), strict=True):
        near = free.average(
            lambda t, pose=pose: (dihedrals(torch.as_tensor(t.xyz), torch.tensor([atoms])) - pose).cos() > 0.75**0.5
        )
        error = math.hypot(row["error_kcal_mol"], KCAL * near.error / near.value)
        assert row["verdict"] == "reliable" and abs(row["dg_kcal_mol"] + KCAL * math.log(near.value)) < 4 * error


@needs_amber
def test_strain_counts_each_equal_form_of_a_pose_once(tmp_path):
    """A phenyl group has two forms. Butane's two ends give one, and its mirror image is another pose."""
    for smiles, atoms, angle, forms in (("CCc1ccccc1", (0, 1, 2, 3), 90, (90, -90)), ("CCCC", (0, 1, 2, 3), 65, (65,))):
        free = feat.State.from_smiles(smiles, temperature=298.15)
        Chem.MolToMolFile(Chem.RemoveHs(turned(free.molecule, [atoms], [angle])), str(tmp_path / "pose.mol"))
        (row,) = feat.strain(tmp_path / "pose.mol", "vacuum")
        held = feat.State.from_smiles(smiles, temperature=298.15, region=examples.window(atoms, angle - 30, angle + 30))
        one = feat.free_energy(free, held, seed=1)
        assert examples.agrees(one, row["dg_kcal_mol"] / KCAL + math.log(len(forms)), row["error_kcal_mol"] / KCAL)


def test_a_solvent_that_sees_no_charge_hardly_moves_a_choice_between_polar_conformers(monkeypatch):
    """Hexane has no charges, and packing is worth about 0.1 kcal/mol."""
    monkeypatch.setattr(counting, "COUNTING", replace(counting.COUNTING, window=4.0))
    prmtop, inpcrd = examples.files("butynol")
    gas, liquid = (feat.conformers(prmtop, each, coordinates=inpcrd, error=0.3) for each in ("vacuum", "hexane"))
    assert {gas[0]["torsions"].count(" "), liquid[0]["torsions"].count(" ")} == {1}
    error = math.hypot(gas[0]["population_error"], liquid[0]["population_error"])
    assert (
        liquid[0]["verdict"] != "unreliable" and abs(gas[0]["population"] - liquid[0]["population"]) < 4 * error < 0.4
    )


@pytest.mark.parametrize("arguments", [["CCO"], ["a.smi"], ["a.prmtop", "--coordinates", "a.inpcrd"]])
def test_strain_needs_poses(arguments, tmp_path, capsys):
    assert main(["strain", *arguments, "-o", str(tmp_path)]) == 2
    assert "poses" in capsys.readouterr().err
