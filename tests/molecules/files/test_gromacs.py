import shutil

import pytest
from openmm import app

from feat.errors import InputError
from feat.molecules.connectivity import bond_pairs
from feat.molecules.files import load_molecule
from tests import examples
from tests.examples import FAULTS
from tests.molecules.files.samples import energy, energy_at, write
from tests.programs import gromacs_energy, needs_gromacs, run

# Hypobromous acid with made-up parameters, and a Urey-Bradley term.
TYPES = """[ defaults ]
1 2 yes 0.5 0.8333
[ atomtypes ]
br 79.904 0 A 0.36 1.7
oh 16.00 0 A 0.31 0.9
ho 1.008 0 A 0.05 0.02
"""
TOP = """#include "types.itp"
[ moleculetype ]
HOB 3
[ atoms ]
1 br 7 HOB BR 1 0.1 79.904
2 oh 7 HOB O 1 -0.5 16.00
3 ho 7 HOB H 1 0.4 1.008
[ bonds ]
1 2 1 0.183 200000
2 3 1 0.096 450000
[ angles ]
1 2 3 5 102 400 0.22 60000
[ system ]
one molecule
[ molecules ]
HOB {count}
"""
GRO = """one molecule
    3
    7HOB     BR    1   1.180   1.000   1.000
    7HOB      O    2   1.000   1.000   1.000
    7HOB      H    3   0.975   1.095   1.000
   3.00000   3.00000   3.00000
"""


@pytest.fixture
def files(tmp_path):
    (tmp_path / "include").mkdir()
    write(tmp_path / "include" / "types.itp", TYPES)
    return write(tmp_path / "a.top", TOP.format(count=1)), write(tmp_path / "a.gro", GRO), tmp_path / "include"


def test_energy_bonds_elements_and_residue_numbers(files):
    top, gro, include = files
    molecule = load_molecule(top, gro, include_dir=include)
    system = app.GromacsTopFile(str(top), includeDir=str(include)).createSystem()
    assert energy(molecule) == pytest.approx(energy_at(system, app.GromacsGroFile(str(gro)).positions))
    assert bond_pairs(molecule.topology) == [(0, 1), (1, 2)]
    assert [(a.element.symbol, a.residue.id) for a in molecule.topology.atoms()] == [
        ("Br", "7"),
        ("O", "7"),
        ("H", "7"),
    ]


def test_a_missing_include_names_the_option(files):
    with pytest.raises(InputError, match=r"types\.itp.*`include_dir`"):
        load_molecule(*files[:2])


def test_a_box_of_molecules_is_refused(files):
    top, gro, include = files
    with pytest.raises(InputError, match=r"700 molecules .* no finite free energy"):
        load_molecule(write(top, TOP.format(count=700)), gro, include_dir=include)


def test_a_name_that_starts_like_another_element_does_not_outweigh_the_mass(files):
    top, gro, include = files
    top, gro = write(top, TOP.format(count=1).replace("HOB O ", "HOB NAB ")), write(gro, GRO.replace("  O ", "NAB "))
    atoms = load_molecule(top, gro, include_dir=include).topology.atoms()
    assert [atom.element.symbol for atom in atoms] == ["Br", "O", "H"]


def test_restraints_are_refused_unless_they_are_switched_off(files):
    top, gro, include = files

    def load(section):
        return load_molecule(
            write(top, TOP.format(count=1).replace("[ system ]", f"{section}[ system ]")), gro, include_dir=include
        )

    section = "[ distance_restraints ]\n1 3 0 1 0 0.1 0.2 1\n"
    assert energy(load(f"#ifdef DISRES\n{section}#endif\n")) == energy(load(""))
    with pytest.raises(InputError, match="distance_restraints"):
        load(section)


@pytest.mark.parametrize(
    ("top", "gro", "truth"),
    [
        ("missing-pairs/nopairs", "missing-pairs/nopairs", 12.767),
        ("pair-overrides/nbfix3", "pair-overrides/nbfix3", 6.685),
        ("gromos/gromos", "gromos/gromos", 53.907),
        ("chain/control", "chain/m", -1.693),
        ("chain/nrexcl2", "chain/m", 6.420),
        ("chain/one_wildcard_before_two", "chain/m", 11.475),
        ("chain/pairs_nb", "chain/m", 76.122),
    ],
)
def test_energies_that_gromacs_2026_gave(top, gro, truth):
    assert energy(load_molecule(FAULTS / f"{top}.top", FAULTS / f"{gro}.gro")) == pytest.approx(truth, abs=1e-3)


def edited_chain(folder, *changes):
    text = (FAULTS / "chain/control.top").read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    return write(folder / "a.top", text), FAULTS / "chain/m.gro"


OVERRIDE = "[ dihedraltypes ]", "[ nonbond_params ]\nCA CB 1 0.3 2.0\nCA CA 1 -0.35 1.0\n[ dihedraltypes ]"


@needs_gromacs
@pytest.mark.parametrize(
    "changes",
    [
        [("MOL 3", "MOL 1")],
        [("MOL 3", "MOL 4")],
        [("1 4 1\n", "1 4 1\n4 1 1 0.3 2.0\n1 5 1\n")],
        [("1 4 1\n", "1 4 2 0.7 0.3 -0.4 0.3 2.0\n")],
        [OVERRIDE],
        [OVERRIDE, ("1 2 yes", "1 3 yes")],
        [("1 2 yes 0.5", "1 1 yes 0.3"), ("0.375 0.815", "0.009 2.6e-5"), ("0.395 0.382", "0.006 2.2e-5")],
        [("[ dihedraltypes ]", "[ pairtypes ]\nCB CA 1 0.33 0.9\n[ dihedraltypes ]"), ("yes", "no")],
        [("X CB CB X 9 0 2.0 3", "CB CB 9 0 2.0 3\nCB CB 9 40 5.0 1\nCB CB 9 40 5.0 1\nCB CB 9 30 1.0 0")],
        [("X CB CB X 9 0 2.0 3", "X CB CB X 1 0 2.0 3\nX CB CB X 1 70 4.0 2")],
        [("X CA CB X 9 0 2.0 3", "X CB CB CA 9 10 7.0 2\nCA CB X CB 9 0 3.0 1")],
        [("[ moleculetype ]", "CA CB 2 200 30\n[ moleculetype ]"), ("2 3 4 5 9", "2 3 4 5 2")],
        [("1 2 3 4 9", "1 2 3 4 5 1 2 3 4\n1 2 3 4 3 1 2 3 4 5 6\n1 2 3 4 4 25 3 2\n1 2 3 4 1 25 3 -2")],
        [("1 2 1 0.153 2e5", "1 2 2 0.15 7e6\n1 5 6 0.4 100"), ("1 2 3 1 112 500", "1 2 3 5 112 500 0.24 9000")],
        [("[ system ]", "[ exclusions ]\n1 5\n[ system ]"), ("2 3 4 1 112 500", "2 3 4 2 100 500")],
        [("[ atoms ]", "#define SOFT 0.15 1e5\n[ Atoms ]"), ("2 3 1 0.153 2e5", "2 3 1 SOFT ; a macro")],
    ],
)
def test_against_gromacs(tmp_path, changes):
    top, gro = edited_chain(tmp_path, *changes)
    assert energy(load_molecule(top, gro)) == pytest.approx(gromacs_energy(top, gro, tmp_path), abs=2e-3, rel=1e-5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[ system ]", "[ polarization ]\n1 2 1 0.001\n[ system ]", r"line \d+, in \[ polarization \]"),
        ("[ system ]", "[ virtual_sitesn ]\n5 1 1 2\n[ system ]", "virtual_sitesn"),
        ("MOL 1\n", "MOL 1\n[ intermolecular_interactions ]\n[ bonds ]\n1 5 6 0.4 9\n", r"\[ bonds \]: this section"),
        ("1 2 1 0.153 2e5", "1 2 3 0.153 400 20", "function 3 is not supported"),
        ("1 2 yes", "2 2 yes", "Buckingham"),
        ("1 2 yes", "1 2 no", "not in .* pairtypes"),
        ("X CB CB X 9 0 2.0 3\n", "", "CA CB CB CB have no parameters"),
        ("4 5 1 0.153", "4 6 1 0.153", "no atom 6"),
        ("[ system ]", "[ constraints ]\n1 3 2 0.25\n[ system ]", "constraints"),
    ],
)
def test_what_has_no_energy_here_is_refused_by_name(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load_molecule(*edited_chain(tmp_path, (old, new)))


@needs_gromacs
@pytest.mark.parametrize("field", ["amber19sb", "amber14sb", "amber99sb-ildn", "charmm27", "oplsaa", "gromos54a7"])
def test_raw_output_of_pdb2gmx_has_gromacss_energy_and_runs_in_the_kernel(tmp_path, field):
    shutil.copy(examples.ROOT / "tests/data/gly-cys-asn-trp.pdb", tmp_path / "in.pdb")
    run(tmp_path, "gmx", "pdb2gmx", "-f", "in.pdb", "-ff", field, "-water", "none", "-ignh")
    top, gro = tmp_path / "topol.top", tmp_path / "conf.gro"
    molecule = load_molecule(top, gro)
    assert energy(molecule) == pytest.approx(gromacs_energy(top, gro, tmp_path), abs=0.01)
    assert examples.potential(molecule).capturable
