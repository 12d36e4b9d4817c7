"""The one structure from which a compound's atom types and charges are computed.

The charges depend on the conformer, and antechamber's types on the atom order and the Lewis structure. So all are
chosen here from the bond graph alone. Stereoisomers get the same parameters, which lets their energies be compared.
"""

from dataclasses import dataclass

from rdkit import Chem, rdBase

from feat.molecules.chemistry import skeleton_of
from feat.molecules.prepare.structure import embedded

_MOST_RESONANCE_FORMS = 200


@dataclass(frozen=True)
class Canonical:
    mol: Chem.Mol
    """With hydrogens and one conformer."""
    places: list[int]
    """For each atom of the given molecule, its index in `mol`."""
    classes: list[int]
    """For each atom of the given molecule, a label that it shares with the atoms that the bond graph makes equal."""


def canonical(given: Chem.Mol, source: str) -> Canonical:
    with rdBase.BlockLogs():
        flat = Chem.Mol(given)
        Chem.RemoveStereochemistry(flat)
        forms = {Chem.MolToSmiles(Chem.RemoveHs(form)): form for form in _resonance_forms(flat)}
        smiles = min(forms)
        mol = embedded(Chem.AddHs(Chem.MolFromSmiles(smiles)), source)
    places = list(mol.GetSubstructMatch(forms[smiles]))
    return Canonical(mol, places, list(Chem.CanonicalRankAtoms(skeleton_of(flat), breakTies=False)))


def _resonance_forms(mol: Chem.Mol) -> list[Chem.Mol]:
    """An ion's charge may be drawn on any of several atoms, as in a tetrazolide or an imidazolium."""
    if not any(atom.GetFormalCharge() for atom in mol.GetAtoms()):
        return [mol]
    forms = [Chem.Mol(form) for form in Chem.ResonanceMolSupplier(mol, maxStructs=_MOST_RESONANCE_FORMS) if form]
    sane = [form for form in forms if not Chem.SanitizeMol(form, catchErrors=True)]
    return [form for form in sane if _charged_elements(form) == _charged_elements(mol)] or [mol]


def _charged_elements(mol: Chem.Mol) -> list[tuple[str, int]]:
    return sorted((atom.GetSymbol(), atom.GetFormalCharge()) for atom in mol.GetAtoms() if atom.GetFormalCharge())
