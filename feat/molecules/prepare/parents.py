"""The one molecule that an entry of a list stands for, and what had to be changed to get it."""

from functools import cache

from rdkit import Chem, rdBase
from rdkit.Chem import SaltRemover
from rdkit.Chem.MolStandardize import rdMolStandardize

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


def _neutral(mol: Chem.Mol) -> Chem.Mol:
    return rdMolStandardize.Uncharger().uncharge(mol) if Chem.GetFormalCharge(mol) else mol
