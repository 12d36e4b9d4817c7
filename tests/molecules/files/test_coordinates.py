import mdtraj
import numpy as np
import openmm
import pytest

from feat.errors import InputError
from feat.molecules.files import load_molecule
from tests.molecules.files.samples import CRD, PRMTOP, dipeptide, pdb_records, write

TRUE = dipeptide()
RECORDS = pdb_records(TRUE)


def save(path, positions, box=None):
    cell = {} if box is None else {"unitcell_lengths": np.full((1, 3), box), "unitcell_angles": np.full((1, 3), 90)}
    mdtraj.Trajectory(positions, mdtraj.Topology.from_openmm(TRUE.topology), **cell).save(str(path))
    return path


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["rst7", "ncrst", "gro", "pdb"])
def test_a_molecule_split_across_its_box_is_made_whole(tmp_path, suffix):
    positions = load_molecule(PRMTOP, save(tmp_path / f"a.{suffix}", (TRUE.positions - 0.4) % 2, box=2.0)).positions
    np.testing.assert_allclose(positions - positions[0], TRUE.positions - TRUE.positions[0], atol=1.1e-3)


def test_openmm_state(tmp_path):
    context = openmm.Context(TRUE.system, openmm.VerletIntegrator(1), openmm.Platform.getPlatformByName("Reference"))
    context.setPositions(TRUE.positions)
    state = write(tmp_path / "a.xml", openmm.XmlSerializer.serialize(context.getState(getPositions=True)))
    np.testing.assert_allclose(load_molecule(PRMTOP, state).positions, TRUE.positions)


@pytest.mark.parametrize(
    "records",
    [
        RECORDS[::-1],
        sorted(RECORDS, key=lambda record: record[12] == "H"),
        [record.replace(" H    ALA", " HN   ALA").replace(" CB  ", " cb  ") for record in RECORDS[::-1]],
        [f"{record[:12]} {record[12]}   MOL A   1{record[26:]}" for record in RECORDS],
        ["CRYST1    1.000    1.000    1.000  90.00  90.00  90.00 P 1           1", *RECORDS],
    ],
    ids=["reversed", "hydrogens last", "other spellings", "elements for names", "placeholder box"],
)
def test_atoms_find_their_place(tmp_path, records):
    np.testing.assert_allclose(
        load_molecule(PRMTOP, write(tmp_path / "a.pdb", records)).positions, TRUE.positions, atol=1e-4
    )


@pytest.mark.parametrize(
    ("positions", "message"),
    [
        (TRUE.positions[[*range(9), 10, 9, *range(11, 22)]], "do not fit the topology: the bond between"),
        (TRUE.positions * 10, "21 of 21 bonds"),
    ],
    ids=["two atoms swapped", "wrong unit"],
)
def test_nameless_coordinates_that_do_not_fit(tmp_path, positions, message):
    with pytest.raises(InputError, match=message):
        load_molecule(PRMTOP, save(tmp_path / "a.rst7", positions))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.pdb", RECORDS[:-1], "has 21 atoms but the topology has 22"),
        ("a.pdb", [record.replace(" O   ", " F   ") for record in RECORDS], "has F in the place of atom 5"),
        ("a.pdb", "REMARK nothing", "no ATOM or HETATM"),
        ("a.crd", CRD.read_text().replace("2.0000010", "      NaN"), "not finite, at atom 0"),
        ("a.crd", CRD.read_text()[:400], "as AMBER coordinates"),
        ("a.crd", "* a title\n*\n", "no coordinates"),
    ],
    ids=["count", "element", "no atoms", "nan", "truncated", "title only"],
)
def test_bad_coordinates(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        load_molecule(PRMTOP, write(tmp_path / name, text))
