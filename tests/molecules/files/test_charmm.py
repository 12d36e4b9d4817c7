import pytest
from openmm import app

from feat.errors import InputError
from feat.molecules.connectivity import bond_pairs
from feat.molecules.files import load_molecule
from tests.molecules.files.samples import energy, energy_at, write

# Hypofluorous acid with made-up parameters, and a Urey-Bradley term.
PSF = """PSF

       1 !NTITLE
* one molecule

       3 !NATOM
       1 A    1    HOF  F    FX    -0.100000       18.9984           0
       2 A    1    HOF  O    OX    -0.300000       15.9990           0
       3 A    1    HOF  H    HX     0.400000       1.00800           0

       2 !NBOND: bonds
       1       2       2       3

       1 !NTHETA: angles
       1       2       3

       0 !NPHI: dihedrals


       0 !NIMPHI: impropers


       0 !NDON: donors


       0 !NACC: acceptors


       0 !NNB

       0       0       0

       1       0 !NGRP
       0       0       0
"""
RTF = "* types\n*\n36 1\nMASS 1 FX 18.9984 F\nMASS 2 OX 15.999 O\nMASS 3 HX 1.008 H\nEND\n"
PRM = """* parameters
*
BONDS
FX OX 300.0 1.44
OX HX 500.0 0.96
ANGLES
FX OX HX 50.0 98.0 30.0 1.85
NONBONDED
FX 0.0 -0.1 1.6
OX 0.0 -0.15 1.77
HX 0.0 -0.05 0.22
END
"""
CRD = """* one molecule
*
    3
    1    1 HOF  {}
    2    1 HOF  O      0.00000   0.00000   0.00000 A    1      0.00000
    3    1 HOF  {}
"""
ENDS = [
    "F      1.40000   0.00000   0.00000 A    1      0.00000",
    "H     -0.20000   0.95000   0.00000 A    1      0.00000",
]


@pytest.mark.parametrize(("solvent", "model"), [(None, None), ("obc2", app.OBC2)])
def test_energy_is_openmms_whatever_the_order_of_atoms_and_files(tmp_path, solvent, model):
    psf, rtf, prm = write(tmp_path / "a.psf", PSF), write(tmp_path / "a.rtf", RTF), write(tmp_path / "a.prm", PRM)
    system = app.CharmmPsfFile(str(psf)).createSystem(app.CharmmParameterSet(str(rtf), str(prm)), implicitSolvent=model)
    expected = energy_at(system, app.CharmmCrdFile(str(write(tmp_path / "a.crd", CRD.format(*ENDS)))).positions)

    swapped = write(tmp_path / "b.crd", CRD.format(*ENDS[::-1]))
    molecule = load_molecule(psf, swapped, parameters=[write(tmp_path / "B.PRM", PRM), rtf], solvent=solvent)
    assert energy(molecule) == pytest.approx(expected)
    assert bond_pairs(molecule.topology) == [(0, 1), (1, 2)]


def test_a_missing_parameter_is_named(tmp_path):
    parameters = [write(tmp_path / "a.rtf", RTF), write(tmp_path / "a.prm", PRM.replace("OX HX 500.0 0.96\n", ""))]
    with pytest.raises(InputError, match=r"Missing bond type.*`parameters`"):
        load_molecule(
            write(tmp_path / "a.psf", PSF), write(tmp_path / "a.crd", CRD.format(*ENDS)), parameters=parameters
        )
