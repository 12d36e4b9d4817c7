"""A molecule's tautomers, and the stereoisomers that each of them stands for."""

import networkx as nx
from rdkit import Chem, rdBase
from rdkit.Chem.MolStandardize import rdMolStandardize
from rdkit.Chem.rdMolDescriptors import CalcMolFormula

from feat.errors import InputError
from feat.molecules.chemistry import bonds_of, skeleton_of, smiles_of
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
        loose, scrambled = Chem.Mol(mol), _scrambled(mol, mols)
        for atom in loose.GetAtoms():
            if frozenset([atom.GetIdx()]) in scrambled:
                atom.SetChiralTag(Chem.ChiralType.CHI_UNSPECIFIED)
        for bond in loose.GetBonds():
            bond.SetBondDir(Chem.BondDir.NONE)
            if frozenset([bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()]) in scrambled:
                bond.SetStereo(Chem.BondStereo.STEREONONE)
        Chem.SetDoubleBondNeighborDirections(loose)
        found[smiles] = smiles_of(loose)
    every = list(found.values())
    return {smiles: loose if every.count(loose) == 1 else smiles for smiles, loose in found.items()}


def _scrambled(mol: Chem.Mol, tautomers: list[Chem.Mol]) -> set[frozenset[int]]:
    """The molecule's atoms and bonds that differ in some tautomer, and all that symmetry in any makes equal to them."""
    changed, equal = set[frozenset[int]](), nx.Graph()
    parts = [(atom.GetIdx(),) for atom in mol.GetAtoms()] + bonds_of(mol)
    for number, other in enumerate(tautomers):
        if not (places := _places(mol, other)):
            continue
        other = Chem.RenumberAtoms(other, places)
        changed |= {frozenset(part) for part in parts if _form(mol, part) != _form(other, part)}
        ranks = Chem.CanonicalRankAtoms(other, breakTies=False, includeChirality=False)
        equal.add_edges_from((frozenset(part), (number, *sorted(ranks[k] for k in part))) for part in parts)
    return {each for part in changed for each in nx.node_connected_component(equal, part)}


def _form(mol: Chem.Mol, part: tuple[int, ...]) -> int:
    """An atom's number of neighbours, or whether a bond can turn."""
    if part[1:]:
        return bool(mol.GetBondBetweenAtoms(*part).GetBondType() == Chem.BondType.SINGLE)
    return int(mol.GetAtomWithIdx(part[0]).GetTotalDegree())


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
