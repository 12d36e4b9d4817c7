from dataclasses import replace

import pytest
from openmm import app

import feat
from feat.errors import InputError
from feat.molecules.chemistry import known_structure, lewis_structure, smiles_of
from feat.molecules.files import load_molecule
from feat.molecules.files.amber import with_origin
from feat.molecules.torsions import atom_names, resolve_torsion
from tests import examples

pytest.importorskip("rdkit")
PARACETAMOL = "CC(=O)Nc1ccc(O)cc1"


@pytest.mark.parametrize("smiles", [None, "Oc1ccc(NC(C)=O)cc1", "CCO", "?"])
def test_bond_orders_come_from_the_smiles_if_it_fits_and_else_from_the_hydrogens(smiles):
    molecule = replace(examples.molecule("paracetamol"), smiles=smiles)
    mol = lewis_structure(molecule)
    assert smiles_of(mol) == PARACETAMOL
    assert [a.GetSymbol() for a in mol.GetAtoms()] == [a.element.symbol for a in molecule.topology.atoms()]


def test_a_model_without_hydrogens_has_no_structure():
    assert known_structure(feat.State.from_openmm(*examples.chain()).molecule) is None


def test_a_prmtop_keeps_a_long_smiles_in_comments_that_openmm_skips(tmp_path):
    (prmtop, inpcrd), smiles = examples.files("paracetamol"), "C/C=C\\C-c1ccccc1" * 9
    (tmp_path / "a.prmtop").write_text(with_origin(prmtop.read_text(), smiles, "GAFF2/AM1-BCC"))
    assert app.AmberPrmtopFile(str(tmp_path / "a.prmtop")).topology.getNumAtoms() == 20
    molecule = load_molecule(tmp_path / "a.prmtop", inpcrd)
    assert (molecule.smiles, molecule.force_field) == (smiles, "GAFF2/AM1-BCC")


@pytest.mark.parametrize(
    "spec",
    [["C1", "C2", "N1", "C3"], "c1-c2-n1-c3", "C1–C2–N1–C3", "C1 C2 N1 C3", "[CH3]CNc", "[c:4][NH:3][C:2](=O)[C:1]"],
)
def test_a_torsion_by_names_or_by_smarts(spec):
    molecule = examples.molecule("paracetamol")
    found = [atom_names(molecule.topology)[k] for k in resolve_torsion(molecule.topology, spec, molecule)]
    assert found in (["C1", "C2", "N1", "C3"], ["C3", "N1", "C2", "C1"])


def test_the_two_sides_of_a_symmetric_ring_are_one_torsion():
    molecule = examples.molecule("paracetamol")
    assert resolve_torsion(molecule.topology, "CNcc", molecule)[:3] == (1, 3, 4)


@pytest.mark.parametrize(
    ("name", "spec", "message"),
    [
        ("paracetamol", "cccc", "several torsions.*C3-"),
        ("paracetamol", "[#6,#8]~CNc", "several torsions"),
        ("butynol", "[#1]CO[#1]", "several torsions"),
        ("paracetamol", "CCCC", "matches nothing"),
        ("paracetamol", "CN", "four atoms"),
        ("paracetamol", "C1-C2-N1-C9", "no atom called 'C9'"),
        ("tripeptide", ["N", "CA", "C", "O"], "Several atoms.*ALA2:N"),
    ],
)
def test_an_ambiguous_or_absent_torsion_is_refused(name, spec, message):
    molecule = examples.molecule(name)
    with pytest.raises(InputError, match=message):
        resolve_torsion(molecule.topology, spec, molecule)
