"""Implicit solvents that lack parameters for an atom are repaired or refused."""

import numpy as np
import openmm
import pytest
from openmm import app

import feat
from feat.molecules.files import load_molecule
from tests import examples
from tests.examples import FAULTS
from tests.molecules.files.samples import energy
from tests.programs import needs_amber, sander_solvation

ZERO = FAULTS / "zero-radii/zero.prmtop", FAULTS / "zero-radii/zero.inpcrd"
PHOSPHATE = [FAULTS / f"phosphate/trimethylphosphate.{kind}" for kind in ("prmtop", "inpcrd")]


def test_zero_radii_give_way_to_the_models_own():
    result = feat.free_energy(feat.State.from_files(*ZERO), feat.State.from_files(*ZERO, solvent="hct"))
    assert examples.agrees(result, -5.212, 0.006)
    assert any("Born radii" in note for note in result.notes)


@pytest.mark.parametrize(("files", "message"), [(PHOSPHATE, "phosphorus"), (examples.files("tolbutamide"), "sulfur")])
def test_gbn2_is_refused_for_what_it_was_not_fitted_to(files, message):
    with pytest.raises(feat.InputError, match=f"gbn2 has no sound parameters.*{message}.*obc2"):
        load_molecule(*files, solvent="gbn2")
    load_molecule(*files, solvent="obc2")


@pytest.mark.parametrize("solvent", ["hct", "obc2", "gbn", "gbn2"])
def test_bromine_has_bondis_radius_as_if_the_file_gave_it(tmp_path, solvent):
    prmtop, inpcrd = examples.files("halothane")
    parsed = app.AmberPrmtopFile(str(prmtop))
    (bromine,) = [atom.index for atom in parsed.topology.atoms() if atom.element.symbol == "Br"]
    parsed._prmtop._raw_data["RADII"][bromine] = "1.85"
    system = parsed.createSystem(
        implicitSolvent={"hct": app.HCT, "obc2": app.OBC2, "gbn": app.GBn}.get(solvent, app.GBn2)
    )
    molecule = load_molecule(prmtop, inpcrd, solvent=solvent)
    assert energy(molecule) == pytest.approx(energy(feat.State.from_openmm(system, molecule.positions).molecule))
    assert "Br has Bondi's" in molecule.notes[0]


@pytest.mark.filterwarnings("ignore:Non-optimal GB")
@pytest.mark.parametrize(("files", "message"), [(ZERO, "radius is 0"), (examples.files("halothane"), "0.185 nm")])
def test_a_systems_own_unsound_solvent_is_refused_and_never_changed(files, message):
    prmtop, positions = app.AmberPrmtopFile(str(files[0])), app.AmberInpcrdFile(str(files[1])).positions
    with pytest.raises(feat.InputError, match=message):
        feat.State.from_openmm(prmtop.createSystem(implicitSolvent=app.OBC2), positions, topology=prmtop.topology)


def polar_solvation(files, solvent):
    whole, surface = (load_molecule(*files, solvent=solvent, polar_solvation=polar) for polar in (True, False))
    return energy(whole) - energy(surface)


@needs_amber
@pytest.mark.parametrize(("solvent", "igb"), [("obc2", 5), ("gbn", 7), ("gbn2", 8)])
def test_a_thiol_has_sanders_energy(tmp_path, solvent, igb):
    files = examples.files("hydrogen-sulfide")
    assert polar_solvation(files, solvent) == pytest.approx(sander_solvation(*files, igb, tmp_path), abs=0.005)


def test_sulfur_screens_its_neighbours_in_gbn2_whichever_file_brings_the_model(tmp_path):
    pdb = examples.ROOT / "tests/data/gly-cys-asn-trp.pdb"
    added = load_molecule(pdb, forcefield=["amber14-all.xml"], solvent="gbn2")
    brought = load_molecule(pdb, forcefield=["amber14-all.xml", "implicit/gbn2.xml"])
    assert energy(brought) == pytest.approx(energy(added))
    system = app.ForceField("amber14-all.xml", "implicit/gbn2.xml").createSystem(added.topology)
    (tmp_path / "system.xml").write_text(openmm.XmlSerializer.serialize(system))
    assert not np.isclose(energy(load_molecule(tmp_path / "system.xml", pdb)), energy(added), atol=0.5)
