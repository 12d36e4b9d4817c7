import numpy as np
import pytest

from feat.errors import InputError
from feat.molecules.chemistry import smiles_of
from tests.molecules.files.samples import write

Chem = pytest.importorskip("rdkit.Chem")
from rdkit.Chem import rdDepictor  # noqa: E402

from feat.molecules.prepare.structure import read_structure  # noqa: E402

CHIRAL = "C/C=C\\[C@H]([NH3+])C(=O)[O-]"
FORMATE = """@<TRIPOS>MOLECULE
formate
4 3 1 0 0
SMALL
USER_CHARGES

@<TRIPOS>ATOM
1 C1  0.00  0.00 0.1 C.2   1 MOL  0.9
2 O1  1.14  0.53 0.2 O.co2 1 MOL -0.8
3 O2 -1.14  0.53 0.0 O.co2 1 MOL {}
4 H1  0.00 -1.12 0.1 H     1 MOL -0.3
@<TRIPOS>BOND
1 1 2 ar
2 1 3 ar
3 1 4 1
"""


def smiles_from_coordinates(mol):
    mol = Chem.Mol(mol)
    Chem.RemoveStereochemistry(mol)
    Chem.AssignStereochemistryFrom3D(mol)
    return smiles_of(mol)


@pytest.mark.parametrize("smiles", [CHIRAL, "C/C=C/[C@@H](N)CO", "COP(=O)([O-])OCC", "C1CN2CCC1CC2", "CCNC"])
def test_the_structure_has_the_stereochemistry_of_the_smiles(smiles):
    mol = read_structure(smiles)
    assert smiles_from_coordinates(mol) == Chem.CanonSmiles(smiles)
    assert mol.GetNumAtoms() == Chem.AddHs(Chem.MolFromSmiles(smiles)).GetNumAtoms()


def test_a_3d_file_keeps_its_conformer_and_gains_its_hydrogens(tmp_path):
    heavy = Chem.RemoveHs(read_structure(CHIRAL))
    (tmp_path / "a.SDF").write_text(Chem.MolToMolBlock(heavy) + "$$$$\n\n", newline="\r\n")
    mol = read_structure(str(tmp_path / "a.SDF"))
    assert smiles_from_coordinates(mol) == Chem.CanonSmiles(CHIRAL)
    np.testing.assert_allclose(mol.GetConformer().GetPositions()[:8], heavy.GetConformer().GetPositions(), atol=1e-4)


def test_a_drawing_needs_its_wedges(tmp_path):
    def drawing(smiles):
        mol = Chem.MolFromSmiles(smiles)
        rdDepictor.Compute2DCoords(mol)
        return str(write(tmp_path / "a.mol", Chem.MolToMolBlock(mol)))

    assert smiles_from_coordinates(read_structure(drawing(CHIRAL))) == Chem.CanonSmiles(CHIRAL)
    with pytest.raises(InputError, match="unspecified"):
        read_structure(drawing("CCC(C)O"))


def test_a_mol2_files_charge_is_inferred_and_cross_checked(tmp_path):
    assert smiles_of(read_structure(str(write(tmp_path / "a.mol2", FORMATE.format(-0.8))))) == "O=C[O-]"
    with pytest.raises(InputError, match=r"sum to \+0.10"):
        read_structure(str(write(tmp_path / "a.mol2", FORMATE.format(0.3))))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("CCC(C)O", "stereochemistry .* unspecified"),
        ("CC(N)=N", "stereochemistry .* unspecified"),
        ("CC=CC", "stereochemistry .* unspecified"),
        ("CC1CCC(C)CC1", "stereochemistry .* unspecified"),
        ("CC(=O)[O-].[Na+]", "no finite free energy"),
        ("CC O", "neither valid SMILES"),
        ("ethanol", "neither valid SMILES"),
        ("C(C)(C)(C)(C)C", "valence"),
        ("[CH3]", "radical"),
        ("C[Se]C", "GAFF2's elements"),
        ("Cl", "2 atoms"),
        ("C" * 60, "182 atoms"),
        ("absent.sdf", "does not exist"),
    ],
)
def test_refusals(source, message):
    with pytest.raises(InputError, match=message):
        read_structure(source)


def test_a_library_of_molecules_is_refused(tmp_path):
    record = Chem.MolToMolBlock(read_structure("CO")) + "$$$$\n"
    with pytest.raises(InputError, match="holds 2 complete molecules"):
        read_structure(str(write(tmp_path / "a.sdf", 2 * record)))
