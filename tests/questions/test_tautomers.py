import json

import pytest

import feat
from feat.cli.main import main
from feat.molecules.prepare.tautomers import enumerated, forms, opened
from tests.programs import needs_amber


@pytest.mark.parametrize(
    ("smiles", "counts"),
    [
        ("CC(=O)C", [1]),
        ("CC=CO", [1, 1]),
        ("C/C=C/O", [1]),
        ("CC(C)=N", [1]),
        ("CCC(C)=N", [1, 1]),
        ("CCC(C)C=O", [2]),
        ("CC[C@H](C)C=O", [1]),
        ("CC(O)C(C)O", [1, 2]),
    ],
)
def test_open_stereochemistry_is_counted(smiles, counts):
    assert sorted(forms(smiles).values()) == counts


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("CCC=O C/C=C/O", "CCC=O CC=CO"),
        ("CCC=O C/C=C/O C/C=C\\O", "CCC=O C/C=C/O C/C=C\\O"),
        ("C/C=C/CCC=O C/C=C/C/C=C/O", "C/C=C/CCC=O C/C=C/CC=CO"),
        ("CC[C@H](C)C=O CCC(C)=CO", "CCC(C)C=O CCC(C)=CO"),
        ("C[C@H](O)CC=O C[C@H](O)C=CO", "C[C@H](O)CC=O C[C@H](O)C=CO"),
        ("CNc1ccccn1 C/N=c1\\cccc[nH]1", "CNc1ccccn1 CN=c1cccc[nH]1"),
        ("C[C@H]1CCC[C@@H](C)C1=O CC1=C(O)[C@@H](C)CCC1", "CC1CCCC(C)C1=O CC1=C(O)C(C)CCC1"),
        ("[H]/N=C/CC CC=CN", "CCC=N CC=CN"),
        ("C/C=C/O C1CCO1", "C/C=C/O C1COC1"),
    ],
)
def test_a_mark_that_the_equilibrium_scrambles_is_opened(given, expected):
    assert list(opened(given.split()).values()) == expected.split()


def test_every_tautomer_gives_the_same_list():
    found = enumerated("Oc1ccccn1")
    assert "O=c1cccc[nH]1" in found and all(enumerated(each) == found for each in found)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["CC=O", "C=CCO"], "not tautomers"),
        (["CC=O", "O=CC"], "same tautomer"),
        (["CC=O", "C1=C"], "valid SMILES"),
        (["CC=O", "C=CO", "sed=1"], "Did you mean seed"),
        (["CC=O", "--potential", "openmm"], "cannot rank"),
    ],
)
def test_bad_input_gets_one_message(arguments, message, tmp_path, capsys):
    assert main(["tautomers", *arguments, "-o", str(tmp_path)]) == 2
    assert message in capsys.readouterr().err


@needs_amber
def test_rigid_tautomers_have_the_free_energy_of_the_harmonic_gas(tmp_path, capsys):
    """1H- and 2H-1,2,3-triazole, whose symmetry numbers are 1 and 2. Anharmonicity is worth under 0.1 kcal/mol."""
    from ase import Atoms
    from ase.optimize import BFGS
    from ase.thermochemistry import IdealGasThermo
    from ase.vibrations import Vibrations
    from tblite.ase import TBLite

    pair, harmonic = ["c1c[nH]nn1", "c1cn[nH]n1"], []
    assert main(["tautomers", *pair, "--solvent=vacuum", "--potential=gfn2-xtb", "--json", f"output={tmp_path}"]) == 0
    rows = json.loads(capsys.readouterr().out)
    for symmetry, smiles in enumerate(pair, 1):
        molecule = feat.State.from_smiles(smiles).molecule
        atoms = Atoms([a.element.symbol for a in molecule.topology.atoms()], 10 * molecule.positions)
        atoms.calc = TBLite(verbosity=0)
        BFGS(atoms, logfile=None).run(1e-3)
        (modes := Vibrations(atoms, name=str(tmp_path / f"modes{symmetry}"))).run()
        gas = IdealGasThermo(modes.get_energies()[6:], "nonlinear", atoms.get_potential_energy(), atoms, symmetry, 0)
        harmonic.append(23.0605 * gas.get_gibbs_energy(298.15, 1e5, verbose=False))
    assert abs(rows[1]["dg_kcal_mol"] - (harmonic[1] - harmonic[0])) < 0.1 + 3 * rows[1]["error_kcal_mol"]
    assert rows[1]["symmetry_kcal_mol"] == pytest.approx(0.411, abs=1e-3)
    assert [row["smiles"] for row in rows] == pair and sum(row["population"] for row in rows) == pytest.approx(1)
