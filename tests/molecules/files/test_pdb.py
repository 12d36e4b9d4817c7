import pytest
from openmm import app

from feat.errors import InputError
from feat.molecules.files import SOLVENTS, load_molecule
from tests.molecules.files.samples import dipeptide, energy, energy_at, pdb_records, write

RECORDS = pdb_records(dipeptide())
FIELD = "amber99sbildn.xml"


@pytest.fixture
def pdb(tmp_path):
    return write(tmp_path / "a.pdb", RECORDS)


@pytest.mark.parametrize("solvent", SOLVENTS[1:])
def test_a_solvent_is_the_one_in_openmms_own_file(pdb, solvent):
    files, structure = [FIELD, f"implicit/{solvent}.xml"], app.PDBFile(str(pdb))
    expected = energy_at(app.ForceField(*files).createSystem(structure.topology), structure.positions)
    assert energy(load_molecule(pdb, forcefield=FIELD, solvent=solvent)) == pytest.approx(expected, abs=1e-6)
    assert energy(load_molecule(pdb, forcefield=files)) == pytest.approx(expected, abs=1e-6)
    assert energy(load_molecule(pdb, forcefield=files, solvent=solvent)) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("files", "solvent", "message"),
    [
        (["amber99_obc.xml"], "vacuum", "already brings obc2"),
        (["implicit/obc1.xml"], "obc2", "already brings obc1"),
        (["amber99_obc.xml", "implicit/obc2.xml"], None, "2 solvent models"),
        (["absent.xml"], None, "absent.xml does not exist"),
    ],
)
def test_force_fields_that_do_not_go_together(pdb, files, solvent, message):
    with pytest.raises(InputError, match=message):
        load_molecule(pdb, forcefield=[FIELD, *files], solvent=solvent)


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([record for record in RECORDS if record[12] != "H"], "ACE1 .* has no hydrogens"),
        ([record for record in RECORDS if "HB1" not in record], "ALA2 .* lacks some hydrogens"),
        ([record.replace("ALA", "XYZ") for record in RECORDS], "no template .* `feat prepare`"),
    ],
)
def test_missing_hydrogens_and_templates(tmp_path, records, message):
    with pytest.raises(InputError, match=message):
        load_molecule(write(tmp_path / "a.pdb", records), forcefield=[FIELD])


@pytest.mark.parametrize("included", [False, True])
@pytest.mark.parametrize(
    "element",
    [
        "<Script>{}</Script>",
        "<InitializationScript>{}</InitializationScript>",
        '<NonbondedForce coulomb14scale="0.833333" lj14scale="0.5" useDispersionCorrection="{}"/>',
    ],
)
def test_a_force_field_runs_no_code(tmp_path, pdb, element, included):
    marker = tmp_path / "ran"
    field = write(tmp_path / "a.xml", f"<ForceField>{element.format(f'open({str(marker)!r}, chr(119))')}</ForceField>")
    if included:
        field = write(tmp_path / "b.xml", '<ForceField><Include file="a.xml"/></ForceField>')
    with pytest.raises(InputError, match="runs no code"):
        load_molecule(pdb, forcefield=[FIELD, field])
    assert not marker.exists()


def test_a_users_file_may_include_openmms(tmp_path, pdb):
    includes = f'<ForceField><Include file="{FIELD}"/><Include file="implicit/obc2.xml"/></ForceField>'
    molecule = load_molecule(pdb, forcefield=[write(tmp_path / "mine.xml", includes)])
    assert energy(molecule) == pytest.approx(energy(load_molecule(pdb, forcefield=[FIELD], solvent="obc2")))
