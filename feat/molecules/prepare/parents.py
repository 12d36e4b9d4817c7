"""The one molecule that an entry of a list stands for, and what had to be changed to get it."""

from functools import cache

from rdkit import Chem, rdBase
from rdkit.Chem import SaltRemover
from rdkit.Chem.MolStandardize import rdMolStandardize

from feat.errors import InputError
from feat.molecules.chemistry import smiles_of
from feat.molecules.prepare.structure import check, posed

_remover = cache(SaltRemover.SaltRemover)


def parent(given: Chem.Mol, source: str) -> tuple[str, list[str]]:
    """Its canonical SMILES, and notes. A salt or a hydrate gives its neutral parent; a mixture is refused."""
    with rdBase.BlockLogs():
        whole, notes = Chem.Mol(given), []
        for atom in whole.GetAtoms():
            atom.SetAtomMapNum(0)
        mol = whole = Chem.MolFromSmiles(smiles_of(posed(whole) or whole))
        if len(Chem.GetMolFrags(whole)) > 1:
            parts = Chem.GetMolFrags(_remover().StripMol(whole, dontRemoveEverything=True), asMols=True)
            neutral = {smiles_of(_neutral(part)) for part in parts}
            if len(neutral) == 1:
                mol = Chem.MolFromSmiles(neutral.pop())
                notes.append(f"It was given as the salt or solvate {smiles_of(whole)}, and taken as {smiles_of(mol)}.")
        check(mol, source)
        return smiles_of(mol), notes


def pose_of(given: Chem.Mol, source: str) -> str:
    """In MOL format with all hydrogens, and with nothing but the structure. A pose is never changed."""
    with rdBase.BlockLogs():
        check(given, source)
        if (mol := posed(given)) is None:
            raise InputError(f"{source} is a flat drawing. Give a pose with 3D coordinates.")
        mol.SetProp("_Name", "")
        return str(Chem.MolToMolBlock(mol))


def _neutral(mol: Chem.Mol) -> Chem.Mol:
    return rdMolStandardize.Uncharger().uncharge(mol) if Chem.GetFormalCharge(mol) else mol
