"""A molecule's tautomers, and the stereoisomers that each of them stands for."""

from rdkit import Chem, rdBase
from rdkit.Chem.MolStandardize import rdMolStandardize
from rdkit.Chem.rdMolDescriptors import CalcMolFormula

from feat.errors import InputError
from feat.molecules.chemistry import skeleton_of, smiles_of
from feat.molecules.prepare.structure import mirrored, stereoisomers

MOST_TAUTOMERS, MOST_FORMS = 100, 16


def enumerated(smiles: str) -> list[str]:
    """By RDKit's rules. A centre or a double bond that takes part in the change loses its given configuration."""
    enumerator = rdMolStandardize.TautomerEnumerator()
    enumerator.SetMaxTautomers(MOST_TAUTOMERS + 1)
    enumerator.SetMaxTransforms(100 * MOST_TAUTOMERS)
    with rdBase.BlockLogs():
        found = enumerator.Enumerate(Chem.MolFromSmiles(smiles))
    if found.status != rdMolStandardize.TautomerEnumeratorStatus.Completed:
        raise InputError(f"{smiles} has over {MOST_TAUTOMERS} tautomers. Give those to compare, as several SMILES.")
    return sorted({smiles_of(each) for each in found})


def require_isomers(several: list[str]) -> None:
    formulas = [CalcMolFormula(Chem.MolFromSmiles(smiles)) for smiles in several]
    for k, (smiles, formula) in enumerate(zip(several, formulas, strict=True)):
        if formula != formulas[0]:
            raise InputError(f"{several[0]} is {formulas[0]} and {smiles} is {formula}, so they are not tautomers.")
        if smiles in several[:k]:
            raise InputError(f"Two of these SMILES are the same tautomer, {smiles}. Give it once.")


def opened(several: list[str]) -> dict[str, str]:
    """Each tautomer without the marks of those centres and double bonds that another of them lacks.

    The equilibrium itself scrambles these, so both of their forms are there, whichever was drawn. Stereoisomers that
    are given side by side keep their marks.
    """
    mols, found = [Chem.RemoveAllHs(Chem.MolFromSmiles(smiles)) for smiles in several], {}
    for smiles, mol in zip(several, mols, strict=True):
        loose = Chem.Mol(mol)
        for other in mols:
            if not (places := _places(mol, other)):
                continue
            for atom in loose.GetAtoms():
                if other.GetAtomWithIdx(places[atom.GetIdx()]).GetTotalDegree() < atom.GetTotalDegree():
                    atom.SetChiralTag(Chem.ChiralType.CHI_UNSPECIFIED)
            for bond in loose.GetBonds():
                theirs = other.GetBondBetweenAtoms(places[bond.GetBeginAtomIdx()], places[bond.GetEndAtomIdx()])
                bond.SetBondDir(Chem.BondDir.NONE)
                if theirs.GetBondType() == Chem.BondType.SINGLE:
                    bond.SetStereo(Chem.BondStereo.STEREONONE)
        Chem.SetDoubleBondNeighborDirections(loose)
        found[smiles] = smiles_of(loose)
    every = list(found.values())
    return {smiles: loose if every.count(loose) == 1 else smiles for smiles, loose in found.items()}


def _places(mol: Chem.Mol, other: Chem.Mol) -> tuple[int, ...]:
    """Where each heavy atom is in the other, with the fewest hydrogens moved; nothing if their skeletons differ."""
    if mol.GetNumBonds() != other.GetNumBonds():
        return ()
    ours, theirs = ([atom.GetTotalNumHs() for atom in each.GetAtoms()] for each in (mol, other))
    matches = skeleton_of(other).GetSubstructMatches(skeleton_of(mol), uniquify=False)
    return min(matches, key=lambda match: sum(own != theirs[k] for own, k in zip(ours, match, strict=True)), default=())


def forms(smiles: str) -> dict[str, int]:
    """The stereoisomers that the SMILES leaves open. Two enantiomers are one entry, whose count is 2."""
    counts: dict[str, int] = {}
    with rdBase.BlockLogs():
        for isomer in stereoisomers(Chem.AddHs(Chem.MolFromSmiles(smiles))):
            image = smiles_of(mirrored(isomer))
            counts[image if image in counts else smiles_of(isomer)] = 1 + (image in counts)
            if len(counts) > MOST_FORMS:
                raise InputError(
                    f"{smiles} could be over {MOST_FORMS} stereoisomers. Mark its centres and double bonds."
                )
    return counts or {smiles: 1}
