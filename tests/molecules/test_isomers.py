import math

import numpy as np
import openmm
import pytest
from rdkit import Chem
from rdkit.Chem import rdDistGeom

import feat
from feat.molecules.graph import Restraint
from feat.molecules.isomers import Compound
from tests.examples import agrees

CHIRAL, MESO = "F[C@H](Cl)[C@H](F)Cl", "F[C@H](Cl)[C@@H](F)Cl"


def state(smiles, seed=0):
    """Shuffled atoms under bonds, angles and double bonds' torsions, which do not tell stereoisomers apart."""
    mol = Chem.AddHs(Chem.MolFromSmiles(smiles))
    mol = Chem.RenumberAtoms(mol, np.random.default_rng(seed).permutation(mol.GetNumAtoms()).tolist())
    rdDistGeom.EmbedMolecule(mol, randomSeed=seed + 1)
    system, x = openmm.System(), mol.GetConformer().GetPositions() / 10
    bonds, angles, torsions = openmm.HarmonicBondForce(), openmm.HarmonicAngleForce(), openmm.PeriodicTorsionForce()
    for atom in mol.GetAtoms():
        system.addParticle(atom.GetMass())
        around = [other.GetIdx() for other in atom.GetNeighbors()]
        for k, i in enumerate(around):
            for j in around[:k]:
                angles.addAngle(i, atom.GetIdx(), j, math.radians(109.5 if len(around) > 3 else 120), 400)
    for bond in mol.GetBonds():
        i, j = bond.GetBeginAtom(), bond.GetEndAtom()
        bonds.addBond(i.GetIdx(), j.GetIdx(), 0.17 if 17 in (i.GetAtomicNum(), j.GetAtomicNum()) else 0.13, 2e5)
        if bond.GetBondTypeAsDouble() == 2:
            for a in {n.GetIdx() for n in i.GetNeighbors()} - {j.GetIdx()}:
                for b in {n.GetIdx() for n in j.GetNeighbors()} - {i.GetIdx()}:
                    torsions.addTorsion(a, i.GetIdx(), j.GetIdx(), b, 2, math.pi, 28)
    for force in (bonds, angles, torsions):
        system.addForce(force)
    return feat.State.from_openmm(system, x)


def compound(smiles, seed=0):
    return Compound(state(smiles, seed).molecule)


@pytest.mark.parametrize(
    ("smiles", "number"),
    [
        ("O", 2),
        ("C", 12),
        ("CC", 18),
        ("C=C", 4),
        ("c1ccccc1", 12),
        ("Cc1ccccc1", 6),
        ("C1CCCCC1", 12),  # the chair's six, and its inversion
        ("CC(C)(C)C", 972),
        ("C1C2CC3CC1CC(C2)C3", 12),
        ("F/C=C/F", 2),
        (CHIRAL, 2),
        (MESO, 1),
        ("O[C@H]1[C@H](O)[C@@H](O)[C@H](O)[C@@H](O)[C@@H]1O", 6),  # scyllo-inositol
        ("CC(C)(C)C(C(C)(C)C)(C(C)(C)C)C(C)(C)C", 12 * 81**4),
    ],
)
def test_symmetry_numbers_are_the_textbooks(smiles, number):
    assert [compound(smiles, seed).symmetry_number() for seed in (0, 1)] == [number] * 2


def test_a_region_tells_its_atoms_apart():
    molecule = state("c1ccccc1").molecule
    a, b = next((a, b) for a, b in molecule.topology.bonds() if a.element != b.element)
    assert Compound(molecule).symmetry_number([Restraint((a.index, b.index), 0.1, 0.1)]) == 2


def test_compounds_are_known_whatever_their_atom_order():
    assert compound(CHIRAL).same(compound(CHIRAL, 1)) and not compound(CHIRAL).same(compound(MESO))
    assert compound(CHIRAL).same_bonds(compound(MESO, 1)) and not compound("CCO").same_bonds(compound("COC"))
    assert not compound("C1CCCCC1C1CCCC1").same_bonds(compound("C1CCC2CCCCCC2C1"))


def test_an_enantiomer_lies_ln_2_above_a_meso_form_of_the_same_energy():
    result = feat.free_energy(state(MESO), state(CHIRAL, 1))
    assert agrees(result, math.log(2)) and "symmetry numbers" in result.notes[1]
    assert result.states["B"].delta_f == pytest.approx(result.estimates["crooks"].delta_f)
