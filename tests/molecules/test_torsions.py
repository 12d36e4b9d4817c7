import mdtraj
import numpy as np
import pytest
from openmm import app

from feat.errors import InputError
from feat.molecules.torsions import named_torsions, resolve_torsion
from tests.molecules.files.samples import BENCHMARKS, dipeptide


def topology_of(name):
    return app.AmberPrmtopFile(str(BENCHMARKS / name / f"{name}.prmtop")).topology


@pytest.mark.parametrize(
    "spec", ["phi", "phi:2", "PHI 2", " Phi: ala2 ", "phi ALA 2", [4, 6, 8, 14], np.array([4, 6, 8, 14])]
)
def test_ways_to_say_phi(spec):
    assert resolve_torsion(dipeptide().topology, spec) == (4, 6, 8, 14)


@pytest.mark.parametrize("name", ["tripeptide", "proline"])
@pytest.mark.parametrize("kind", ["phi", "psi", "chi1"])
def test_names_agree_with_mdtraj(name, kind):
    topology = topology_of(name)
    frame = mdtraj.Trajectory(np.zeros((1, topology.getNumAtoms(), 3)), mdtraj.Topology.from_openmm(topology))
    expected = getattr(mdtraj, f"compute_{kind}")(frame)[0].tolist()
    assert [list(atoms) for label, atoms in named_torsions(topology).items() if label.startswith(kind)] == expected


def test_omega_is_the_bond_before_the_residue():
    topology = topology_of("proline")
    atoms = [list(topology.atoms())[i] for i in resolve_torsion(topology, "omega:PRO2")]
    assert [(a.residue.name, a.name) for a in atoms] == [("ACE", "CH3"), ("ACE", "C"), ("PRO", "N"), ("PRO", "CA")]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("phi", "ambiguous.*phi:ALA2, phi:PHE3, phi:SER4"),
        ("chi1:2", "no torsion.*chi1:PHE3"),
        ("phi:GLY2", "no torsion"),
        ([0, 1, 2, 53], "out of range"),
        ([-1, 1, 2, 3], "out of range"),
        ([0, 1, 2, 1], "repeats"),
        ([0, 1, 2], "four whole"),
        ([0, 1, 2, 3.5], "four whole"),
        (4, "four whole"),
    ],
)
def test_bad_torsions(spec, message):
    with pytest.raises(InputError, match=message):
        resolve_torsion(topology_of("tripeptide"), spec)


def test_a_molecule_without_residues_needs_indices():
    with pytest.raises(InputError, match="four atom indices"):
        resolve_torsion(topology_of("paracetamol"), "phi")
