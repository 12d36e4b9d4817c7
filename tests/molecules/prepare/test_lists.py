import pytest

from feat.errors import InputError

Chem = pytest.importorskip("rdkit.Chem")
from feat.molecules.prepare import lists  # noqa: E402
from feat.molecules.prepare.structure import from_smiles  # noqa: E402
from feat.questions.compounds import read_compounds  # noqa: E402

BOTH = [("ethanol", "CCO"), ("acetic acid", "CC(=O)O")]


def read(folder, name, text):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_compounds(folder / name, {})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "name,smiles\nethanol,CCO\nacetic acid,CC(=O)O\n"),
        ("a.CSV", '\ufeffsep=;\r\nMy list;;\r\n;;\r\nSMILES ; Name;\r\nOCC;ethanol;\r\n;;\r\n"OC(C)=O";"acetic acid";'),
        ("a.csv", "Canonical_SMILES\tID\nCCO\tethanol\n\nCanonical_SMILES\tID\nCC(=O)O\tacetic acid\n"),
        ("a.smi", "# smiles of some acids\nCCO ethanol\n\n  CC(=O)O\tacetic acid  \n"),
        ("a.smi", "SMILES Name\nCCO ethanol\n# no more\nCC(=O)O acetic acid"),
        ("a.smi", "smiles\nCCO ethanol\nCC(=O)O acetic acid"),
        ("a.smi", "CCO,ethanol\r[CH3:1]C(=O)O,acetic acid\r"),
        ("a.txt", "name\tsmiles\nethanol\tCCO\nacetic acid\tCC(=O)O\n"),
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, name, text):
    found = read(tmp_path, name, text)
    assert [(each.name, each.smiles, each.problem) for each in found] == [(*pair, None) for pair in BOTH]


def test_an_sdf_keeps_its_names_tags_and_stereochemistry(tmp_path):
    blocks = [Chem.MolToMolBlock(from_smiles(smiles)) for smiles in ("C[C@H](O)CC", "CCO")]
    text = f"first{blocks[0]}> <pIC50>\n7.1\n\n$$$$\nbroken\n\n\n  9  9  0 V2000\nM  END\n$$$$\n\n{blocks[1]}$$$$\n\n"
    first, broken, last = read(tmp_path, "a.sdf", text.replace("\n", "\r\n"))
    assert (first.name, first.smiles, first.columns) == ("first", "CC[C@H](C)O", {"pIC50": "7.1"})
    assert "molecule 2 of" in broken.problem
    assert (last.name, last.smiles) == ("molecule 3", "CCO")


@pytest.mark.parametrize(
    ("given", "taken"),
    [
        ("CCN.Cl", "CCN"),
        ("CC[NH3+].[Cl-]", "CCN"),
        ("[Na+].CC(=O)[O-]", "CC(=O)O"),
        ("CCN.CCN.OS(=O)(=O)O", "CCN"),
        ("[NH3+]CC(=O)[O-].O", "[NH3+]CC(=O)[O-]"),
    ],
)
def test_a_salt_gives_its_parent_and_says_so(given, taken):
    (found,) = read_compounds(given, {})
    assert (found.name, found.smiles) == (given, taken)
    assert f"taken as {taken}" in found.notes[0]


def test_bad_rows_fail_alone_and_a_lone_ion_keeps_its_charge(tmp_path):
    text = "smiles,name\nC1CC,ring\n,blank\nOCCO,1,2-ethanediol\nCCO.c1ccccc1,mixture\nC[Sn](C)C,tin\nCC[NH3+],ion\n"
    *bad, ion = read(tmp_path, "a.csv", text)
    causes = ["valid SMILES", "Row 3", "more cells", "2 molecules", "Sn"]
    assert [cause in each.problem for cause, each in zip(causes, bad, strict=True)] == [True] * 5
    assert (ion.smiles, ion.notes, ion.problem) == ("CC[NH3+]", [], None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,structure\na,CCO\n", "no column called smiles"),
        ("smiles,SMILES\nCCO,CCC\n", "2 columns of SMILES"),
        ("smiles,x,x\nCCO,1,2\n", "two columns called 'x'"),
        ('smiles,name\nCCO,"a\nCCC,b\n', "quotation mark"),
        ("smiles,name\n", "no molecule"),
        ("smiles\nCCO\n".encode("utf-16"), "UTF-8"),
        ("smiles\n" + "CCO\n" * 11, "over 10 molecules"),
    ],
)
def test_an_ambiguous_file_is_refused(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr(lists, "MAX_COMPOUNDS", 10)
    with pytest.raises(InputError, match=message):
        read(tmp_path, "a.csv", text)


def test_a_racemate_may_take_either_hand_but_diastereomers_may_not():
    assert from_smiles("CCC(C)O", either_hand=True).GetNumAtoms() == 15
    for smiles in ("CC(O)C(C)N", "CC=CC", "C[C@H](O)C(C)N"):
        with pytest.raises(InputError, match="unspecified"):
            from_smiles(smiles, either_hand=True)
