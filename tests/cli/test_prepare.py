import numpy as np
import openmm
import pytest
import yaml

from feat.cli.main import main
from feat.molecules import chemistry
from feat.molecules.files import load_molecule
from feat.molecules.prepare import ambertools, folder
from tests.examples import FAULTS
from tests.programs import needs_amber

pytest.importorskip("rdkit")


def charges(molecule):
    force = next(force for force in molecule.system.getForces() if isinstance(force, openmm.NonbondedForce))
    return np.array([force.getParticleParameters(i)[0]._value for i in range(force.getNumParticles())])


@needs_amber
def test_the_job_file_loads_with_the_exact_charge(tmp_path, capsys, caplog):
    output = tmp_path / "my acetate; $x"
    assert main(["prepare", "CC(=O)[O-]", "--output", str(output)]) == 0
    assert "net charge -1" in capsys.readouterr().out
    job = yaml.safe_load((output / "job.yaml").read_text())
    assert [state["solvent"] for state in job["states"].values()] == ["vacuum", "obc2"]
    prmtop = output / job["molecule"]["topology"]
    molecule = load_molecule(prmtop, output / job["molecule"]["coordinates"], solvent="obc2")
    assert charges(molecule).sum() == pytest.approx(-1, abs=1e-7)
    assert charges(molecule)[2] == charges(molecule)[3]
    assert "mbondi2" in prmtop.read_text()
    assert "GB parameters" not in caplog.text
    np.testing.assert_allclose(
        load_molecule(prmtop, prmtop.with_suffix(".pdb")).positions, molecule.positions, atol=1e-4
    )


@needs_amber
def test_a_mol2_file_with_gaff_types(tmp_path):
    from rdkit import Chem

    from feat.molecules.prepare.structure import read_structure

    Chem.MolToMolFile(read_structure("COc1ccccc1"), str(tmp_path / "a.sdf"))
    command = ["antechamber", "-i", "a.sdf", "-fi", "sdf", "-o", "a.mol2", "-fo", "mol2", "-at", "gaff2"]
    assert folder.prepare(str(ambertools.run(tmp_path, command, "a.mol2")), tmp_path / "out").smiles == "COc1ccccc1"


@needs_amber
def test_a_zwitterion_keeps_its_proton(tmp_path):
    made = folder.prepare("[NH3+]CCC(=O)[O-]", tmp_path)
    assert charges(load_molecule(made.prmtop, made.inpcrd))[3:6].sum() < -0.6  # the carboxylate


def test_nothing_is_overwritten(tmp_path, capsys):
    (tmp_path / "job.yaml").write_text("mine")
    assert main(["prepare", "CCO", "--output", str(tmp_path)]) == 2
    assert "already exists" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_without_ambertools(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("AMBERHOME", raising=False)
    assert main(["prepare", "CCO", "--output", str(tmp_path / "out")]) == 2
    assert "conda-forge ambertools" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_without_rdkit(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(chemistry, "find_spec", lambda name: None)
    assert main(["prepare", "CCO", "--output", str(tmp_path)]) == 2
    assert "pip install rdkit" in capsys.readouterr().err


def prepared_atoms(source, output):
    """The types and charges of a prepared molecule, in an order that does not depend on the atoms'."""
    made = folder.prepare(str(source), output, "am1bcc")
    types = openmm.app.AmberPrmtopFile(str(made.prmtop))._prmtop.getAtomTypes()
    return sorted(types), np.sort(charges(load_molecule(made.prmtop, made.inpcrd)))


@needs_amber
def test_charges_depend_on_neither_conformer_nor_atom_order(tmp_path):
    from rdkit import Chem

    anti = Chem.MolFromMolFile(str(FAULTS / "anti-acid/acetic_anti.sdf"), removeHs=False)
    Chem.MolToMolFile(Chem.RenumberAtoms(anti, [7, 2, 5, 0, 3, 6, 1, 4]), str(tmp_path / "shuffled.sdf"))
    sources = ["OC(C)=O", *sorted(FAULTS.glob("anti-acid/*.sdf")), tmp_path / "shuffled.sdf"]
    first, *others = (prepared_atoms(source, tmp_path / str(k)) for k, source in enumerate(sources))
    assert first[1].max() > 0.6 and first[1][-2] > 0.43  # the syn form's acid hydrogen; the anti form's has 0.42
    for types, found in others:
        assert types == first[0]
        np.testing.assert_allclose(found, first[1], atol=1e-8)


@needs_amber
@pytest.mark.parametrize("forms", [("Cc1nnn[n-]1", "Cc1nn[n-]n1"), ("c1nc[n-]n1", "c1nnc[n-]1")])
def test_an_azolide_has_one_set_of_parameters_however_it_is_drawn(tmp_path, forms):
    first, second = (prepared_atoms(smiles, tmp_path / str(k)) for k, smiles in enumerate(forms))
    assert first[0] == second[0] and "n1" not in first[0]
    assert first[1].sum() == pytest.approx(-1, abs=1e-7)
    np.testing.assert_allclose(first[1], second[1], atol=1e-8)
