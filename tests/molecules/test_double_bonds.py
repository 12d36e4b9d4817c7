import math

import numpy as np
import openmm
import pytest
from rdkit import Chem
from rdkit.Chem import AllChem

import feat
from feat.molecules import checks, graph
from tests.examples import agrees, chain


def skeleton(smiles):
    """The molecule with springs at its embedded lengths, and no bond orders."""
    mol = Chem.AddHs(Chem.MolFromSmiles(smiles))
    AllChem.EmbedMolecule(mol, randomSeed=1)
    AllChem.UFFOptimizeMolecule(mol)
    x, system, springs = mol.GetConformer().GetPositions() / 10, openmm.System(), openmm.HarmonicBondForce()
    for atom in mol.GetAtoms():
        system.addParticle(atom.GetMass())
    for i, j in ((bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in mol.GetBonds()):
        springs.addBond(i, j, np.linalg.norm(x[i] - x[j]), 3e5)
    system.addForce(springs)
    return checks.from_openmm(system, x)


@pytest.mark.parametrize(
    ("smiles", "held"),
    [
        ("C/C=C/C", [(1, 2)]),
        ("C=C/C=C/C(C)=S", [(0, 1), (2, 3)]),
        ("C/C=[NH+]/C", [(1, 2)]),
        ("C/C=[N+](/C)[O-]", [(1, 2)]),
        ("C/N=[N+](/C)[O-]", [(1, 2)]),
        ("C/C=N/O", [(1, 2)]),
        ("C/N=C(/C)N", [(1, 2)]),
        ("CC=C=CC", [(1, 3)]),
        ("C1CCC/C=C/CC1", [(4, 5)]),
        ("CC(=O)NC", []),
        ("CNC(N)=[NH2+]", []),
        ("CN(C)N=O", []),
        ("C[N+](=O)[O-]", []),
        ("CC#CC", []),
        ("c1ccccc1-c1ccccn1", []),
        ("Nc1cccc[nH+]1", []),
    ],
)
def test_the_bonds_that_are_held(smiles, held):
    molecule = skeleton(smiles)
    bonds = graph.bond_graph(molecule)
    windows = graph.configuration(bonds, molecule.positions)
    assert sorted(w.atoms[1:3] for w in windows if bonds.has_edge(*w.atoms[:2])) == held


def test_united_atoms_go_by_the_force_fields_barrier():
    system, positions = chain(barrier=0.0)
    system.getForce(2).setTorsionParameters(1, 0, 1, 2, 3, 2, math.pi, 110.0)
    state = feat.State.from_openmm(system, positions)
    trans = [{"torsion": [0, 1, 2, 3], "degrees": [90, -90]}]
    result = feat.free_energy(state, feat.State.from_openmm(system, positions, region=trans), device="cpu")
    assert agrees(result, 0.0) and 4 * result.error < math.log(2)
    assert any("1=2" in note for note in result.notes)
