"""A molecule as a chemist draws it, with bond orders and formal charges. RDKit is optional until it is called."""

from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np
import openmm

from feat.errors import InputError
from feat.molecules.connectivity import bond_pairs
from feat.molecules.molecule import Molecule

if TYPE_CHECKING:
    from rdkit import Chem

MOST_PERCEIVED = 150  # atoms, above which bond orders are not sought
_MOST_TRIALS = 10_000  # of valences
_RESONANT_CENTRE = "[P,S;$(*(=[OX1])[OX1-])]"  # whose two bare oxygens differ only in how the structure is drawn


def require_rdkit() -> None:
    if find_spec("rdkit") is None:
        raise InputError("This needs RDKit. Install it with `pip install rdkit`, or as feat's `prepare` extra.")


def smiles_of(mol: "Chem.Mol") -> str:
    """Canonical SMILES, with stereochemistry."""
    from rdkit import Chem, rdBase

    with rdBase.BlockLogs():
        mol = Chem.RemoveHs(mol)
    for (centre,) in mol.GetSubstructMatches(Chem.MolFromSmarts(_RESONANT_CENTRE)):
        mol.GetAtomWithIdx(centre).SetChiralTag(Chem.ChiralType.CHI_UNSPECIFIED)
    return str(Chem.CanonSmiles(Chem.MolToSmiles(mol)))


def bonds_of(mol: "Chem.Mol") -> list[tuple[int, int]]:
    """Ordered pairs of atom indices, in order."""
    ends = ((bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in mol.GetBonds())
    return sorted((min(pair), max(pair)) for pair in ends)


def skeleton(numbers: list[int], bonds: list[tuple[int, int]]) -> "Chem.Mol":
    """Atoms with these atomic numbers and their bonds, without bond orders or charges."""
    from rdkit import Chem

    mol = Chem.RWMol()
    for number in numbers:
        atom = Chem.Atom(number)
        atom.SetNoImplicit(True)
        mol.AddAtom(atom)
    for i, j in bonds:
        mol.AddBond(i, j, Chem.BondType.SINGLE)
    mol.UpdatePropertyCache(strict=False)
    return mol.GetMol()


def skeleton_of(mol: "Chem.Mol") -> "Chem.Mol":
    return skeleton([atom.GetAtomicNum() for atom in mol.GetAtoms()], bonds_of(mol))


def lewis_structure(molecule: Molecule) -> "Chem.Mol":
    """With the molecule's atoms in their order, each with its `name`, and its structure.

    Bond orders are those of the SMILES that it was made from, or else follow from its hydrogens and net charge.
    """
    require_rdkit()
    from rdkit import Chem, rdBase

    numbers = atomic_numbers(molecule)
    bare, conformer = skeleton(numbers, bond_pairs(molecule.topology)), Chem.Conformer(len(numbers))
    conformer.SetPositions(10 * molecule.positions.astype(float))
    bare.AddConformer(conformer)
    with rdBase.BlockLogs():
        mol = _from_smiles(bare, molecule.smiles) or _perceived(bare, net_charge(molecule.system))
        mol.RemoveAllConformers()
        mol.AddConformer(conformer)
        Chem.AssignStereochemistryFrom3D(mol)
    for atom, named in zip(mol.GetAtoms(), molecule.topology.atoms(), strict=True):
        atom.SetProp("name", named.name)
    return mol


def sdf_records(mol: "Chem.Mol", structures: np.ndarray) -> Iterator[str]:
    """The molecule at each of these positions in nm, laid over the first."""
    from rdkit import Chem
    from rdkit.Chem import rdMolAlign

    mol = Chem.Mol(mol, quickCopy=True)
    for x in structures:
        (conformer := Chem.Conformer(len(x))).SetPositions(10 * x.astype(float))
        mol.AddConformer(conformer, assignId=True)
    rdMolAlign.AlignMolConformers(mol, [atom.GetIdx() for atom in mol.GetAtoms() if atom.GetAtomicNum() > 1])
    return (f"{Chem.MolToMolBlock(mol, confId=k)}$$$$\n" for k in range(len(structures)))


def known_structure(molecule: Molecule) -> "Chem.Mol | None":
    """The same, where it is only shown and can be done without."""
    with suppress(InputError):
        return lewis_structure(molecule)
    return None


def _from_smiles(bare: "Chem.Mol", smiles: str | None) -> "Chem.Mol | None":
    from rdkit import Chem

    if not smiles or (template := Chem.MolFromSmiles(smiles)) is None:
        return None
    template = Chem.AddHs(template)
    if (template.GetNumAtoms(), template.GetNumBonds()) != (bare.GetNumAtoms(), bare.GetNumBonds()):
        return None
    places = skeleton_of(template).GetSubstructMatch(bare)
    return Chem.RenumberAtoms(template, places) if places else None


def _perceived(mol: "Chem.Mol", charge: int) -> "Chem.Mol":
    from rdkit.Chem import rdDetermineBonds

    if mol.GetNumAtoms() <= MOST_PERCEIVED and all(atom.GetAtomicNum() for atom in mol.GetAtoms()):
        with suppress(ValueError, RuntimeError, IndexError):
            rdDetermineBonds.DetermineBondOrders(mol, charge=charge, maxIterations=_MOST_TRIALS)
            # United atoms leave carbons with charges or unpaired electrons.
            odd = (a.GetNumRadicalElectrons() or (a.GetSymbol() == "C" and a.GetFormalCharge()) for a in mol.GetAtoms())
            if not any(odd):
                return mol
    raise InputError(f"Cannot tell the bond orders: that takes every hydrogen, and at most {MOST_PERCEIVED} atoms.")


def atomic_numbers(molecule: Molecule) -> list[int]:
    """Zero for an atom that is no element."""
    return [atom.element.atomic_number if atom.element else 0 for atom in molecule.topology.atoms()]


def net_charge(system: openmm.System) -> int:
    forces = [force for force in system.getForces() if isinstance(force, openmm.NonbondedForce)]
    return round(sum(f.getParticleParameters(k)[0]._value for f in forces for k in range(f.getNumParticles())))
