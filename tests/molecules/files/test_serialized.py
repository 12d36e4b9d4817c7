import openmm
import pytest
from openmm import app, unit

from feat.errors import InputError
from feat.molecules.connectivity import bond_pairs
from feat.molecules.files import load_molecule
from feat.molecules.torsions import resolve_torsion
from tests.molecules.files.samples import CRD, dipeptide, energy, pdb_records, write


def save(folder, **options):
    return write(folder / "system.xml", openmm.XmlSerializer.serialize(dipeptide(**options).system))


def test_elements_and_bonds_come_from_the_system_even_with_heavy_hydrogens(tmp_path):
    molecule, true = load_molecule(save(tmp_path, hydrogenMass=3 * unit.amu), CRD, solvent="obc2"), dipeptide()
    assert [atom.element for atom in molecule.topology.atoms()] == [atom.element for atom in true.topology.atoms()]
    assert bond_pairs(molecule.topology) == bond_pairs(true.topology)
    assert energy(molecule) == pytest.approx(energy(dipeptide(implicitSolvent=app.OBC2)), abs=1e-3)


def test_names_come_from_the_coordinates(tmp_path):
    molecule = load_molecule(save(tmp_path), write(tmp_path / "a.pdb", pdb_records(dipeptide())))
    assert resolve_torsion(molecule.topology, "phi:ALA2") == (4, 6, 8, 14)


def test_the_systems_own_solvent_stays_and_cannot_be_contradicted(tmp_path):
    system = save(tmp_path, implicitSolvent=app.OBC1)
    assert energy(load_molecule(system, CRD)) == pytest.approx(energy(dipeptide(implicitSolvent=app.OBC1)))
    with pytest.raises(InputError, match="already brings obc1"):
        load_molecule(system, CRD, solvent="vacuum")


def test_a_pickled_force_is_refused_unread(tmp_path):
    text = save(tmp_path).read_text().replace("<Forces>", "<Forces><Force type='PythonForce' version='1'/>")
    with pytest.raises(InputError, match="runs no code"):
        load_molecule(write(tmp_path / "system.xml", text), CRD)
