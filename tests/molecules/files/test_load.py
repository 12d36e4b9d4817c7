import pytest
from openmm import CMMotionRemover, app

from feat.errors import InputError
from feat.molecules.files import load_molecule
from tests.molecules.files.samples import CRD, PRMTOP, dipeptide, energy, write

MODELS = {"vacuum": None, "HCT": app.HCT, "obc1": app.OBC1, "Obc2": app.OBC2, "GBn": app.GBn, "gbn2": app.GBn2}


@pytest.mark.filterwarnings("ignore:Non-optimal GB")
@pytest.mark.parametrize("solvent", MODELS)
def test_amber_energy_is_openmms(solvent, capfd):
    molecule = load_molecule(PRMTOP, CRD, solvent=solvent)
    assert energy(molecule) == pytest.approx(energy(dipeptide(implicitSolvent=MODELS[solvent])), abs=1e-6)
    assert not any(isinstance(force, CMMotionRemover) for force in molecule.system.getForces())
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("solvent", ["obc1", "Obc2"])
def test_without_polar_solvation_the_surface_term_stays(solvent):
    model = MODELS[solvent]
    surface = energy(dipeptide(implicitSolvent=model)) - energy(dipeptide(implicitSolvent=model, gbsaModel=None))
    molecule = load_molecule(PRMTOP, CRD, solvent=solvent, polar_solvation=False)
    assert surface > 10
    assert energy(molecule) == pytest.approx(energy(dipeptide()) + surface, abs=1e-6)


@pytest.mark.parametrize("solvent", ["obc1", "Obc2"])
def test_a_solvent_takes_another_dielectric_constant(solvent):
    molecule = load_molecule(PRMTOP, CRD, solvent=solvent, dielectric=4.8)
    theirs = dipeptide(implicitSolvent=MODELS[solvent], solventDielectric=4.8)
    assert energy(molecule) == pytest.approx(energy(theirs), abs=1e-6)
    with pytest.raises(InputError, match="only with an implicit solvent"):
        load_molecule(PRMTOP, CRD, dielectric=4.8)


@pytest.mark.parametrize(("topology", "coordinates"), [("a.PARM7", "a.RST7"), ("a.top", "a.restrt")])
def test_files_as_people_save_them(tmp_path, topology, coordinates):
    for name, original in ((topology, PRMTOP), (coordinates, CRD)):
        (tmp_path / name).write_text(original.read_text() + "\n\n", encoding="utf-8-sig", newline="\r\n")
    assert energy(load_molecule(tmp_path / topology, tmp_path / coordinates)) == pytest.approx(energy(dipeptide()))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.prmtop", "", "is empty"),
        ("a.prmtop", PRMTOP.read_text()[:5000], "as an AMBER prmtop"),
        ("a.txt", "hello", "Cannot tell the format"),
        ("a.sdf", "hello", "feat prepare"),
        ("a.top", "[ atoms ]\nnonsense", "moleculetype . must come first"),
        ("a.xml", "<System", "as a serialised OpenMM System"),
        ("a.xml", "<ForceField/>", "goes under `forcefield`"),
        ("a.psf", "PSF", "under `parameters`"),
        ("a.pdb", "ATOM", "forcefield: "),
    ],
    ids=lambda value: value[:12],
)
def test_bad_topology(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        load_molecule(write(tmp_path / name, text), CRD)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"coordinates": None}, "holds no coordinates"),
        ({"coordinates": "absent.crd"}, "does not exist"),
        ({"coordinates": CRD.parent}, "is not a file"),
        ({"solvent": "water"}, "Unknown solvent"),
        ({"forcefield": ["amber14-all.xml"]}, "`forcefield` is for a PDB topology"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        load_molecule(PRMTOP, **{"coordinates": CRD, **arguments})
