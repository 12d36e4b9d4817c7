"""RDKit's part: one molecule with all its hydrogens, its charge, its stereochemistry and a 3D structure."""

import re
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import rdDistGeom, rdForceFieldHelpers, rdMolTransforms

from feat.errors import InputError
from feat.molecules.chemistry import smiles_of
from feat.molecules.files.reading import existing_file, read_text
from feat.molecules.prepare.ambertools import with_sybyl_types

MAX_ATOMS = 150
ELEMENTS = ("H", "C", "N", "O", "F", "P", "S", "Cl", "Br", "I")
CONFORMERS = 10
SEED = 1
MOST_ISOMERS = 1024  # that are tried when stereochemistry is left open
SDF_SUFFIXES = (".sdf", ".sd", ".mol")
ACID = Chem.MolFromSmarts("O=CO[#1]")


def read_structure(source: str) -> Chem.Mol:
    """The molecule in a SMILES string or an SDF, MOL or MOL2 file, with hydrogens and one conformer.

    The file's atoms keep their order, and a 3D file its conformer; added hydrogens come last.
    """
    suffix = Path(source).suffix.lower()
    if suffix not in (*SDF_SUFFIXES, ".mol2"):
        return from_smiles(source)
    text = read_text(existing_file(source, "structure"))
    count = len(re.findall("@<TRIPOS>MOLECULE" if suffix == ".mol2" else "(?m)^M  END", text))
    if count != 1:
        raise InputError(f"{source} holds {count} complete molecules. Give a file with exactly one.")
    return _completed((parse_mol2 if suffix == ".mol2" else parse_sdf)(text, source), source, either_hand=False)


def from_smiles(smiles: str, either_hand: bool = False) -> Chem.Mol:
    return _completed(parse_smiles(smiles), smiles, either_hand)


def _completed(mol: Chem.Mol, source: str, either_hand: bool) -> Chem.Mol:
    with rdBase.BlockLogs():
        check(mol, source)
        return posed(mol) or embedded(_only_isomer(Chem.AddHs(mol), source, either_hand), source)


def posed(mol: Chem.Mol) -> Chem.Mol | None:
    """If the molecule has 3D coordinates: with all its hydrogens, and the stereochemistry that those show."""
    if not mol.GetNumConformers() or np.ptp(mol.GetConformer().GetPositions()[:, 2]) <= 1e-3:
        return None
    mol.GetConformer().Set3D(True)
    mol = Chem.AddHs(mol, addCoords=True)
    Chem.AssignStereochemistryFrom3D(mol)
    return mol


def parse_smiles(source: str) -> Chem.Mol:
    with rdBase.BlockLogs():
        # RDKit stops reading at a space or a foreign character, and would take "CC O" for ethane.
        smiles = source.strip()
        if not re.fullmatch(r"[!-~]+", smiles) or (unchecked := Chem.MolFromSmiles(smiles, sanitize=False)) is None:
            raise InputError(
                f"{source!r} is neither valid SMILES nor a known kind of file. Quote SMILES, without spaces."
            )
        return _sane(Chem.MolFromSmiles(smiles), unchecked, source)


def parse_sdf(text: str, source: str) -> Chem.Mol:
    with rdBase.BlockLogs():
        return _sane(Chem.MolFromMolBlock(text, removeHs=False), Chem.MolFromMolBlock(text, sanitize=False), source)


def parse_mol2(text: str, source: str) -> Chem.Mol:
    rows = [line.split() for line in text.partition("@<TRIPOS>ATOM")[2].partition("@")[0].splitlines()]
    if any(len(row) > 5 and row[5].islower() for row in rows):  # GAFF's types, in which ca is not calcium
        text = with_sybyl_types(text)
    with rdBase.BlockLogs():
        mol = _sane(Chem.MolFromMol2Block(text, removeHs=False), None, source)
    # MOL2 has no formal charges: RDKit infers them from the hydrogens, and the partial charges must agree.
    way_out = "Give an SDF file or SMILES, which state the charge."
    if any(atom.GetTotalNumHs() or atom.GetNumRadicalElectrons() for atom in mol.GetAtoms()):
        raise InputError(f"{source} lacks hydrogens, so its charge is unknown. Add them all. {way_out}")
    try:
        partial = [float(row[8]) for row in rows if len(row) > 8]
    except ValueError as error:
        raise InputError(f"{source} has a partial charge that is not a number ({error}). {way_out}") from error
    if any(partial) and abs(sum(partial) - Chem.GetFormalCharge(mol)) > 0.5:
        raise InputError(
            f"The partial charges in {source} sum to {sum(partial):+.2f}, but its bonds and hydrogens imply "
            f"{Chem.GetFormalCharge(mol):+d}. {way_out}"
        )
    return mol


def _sane(mol: Chem.Mol | None, unchecked: Chem.Mol | None, source: str) -> Chem.Mol:
    if mol is not None:
        return mol
    problems = Chem.DetectChemistryProblems(unchecked) if unchecked is not None else ()
    reason = problems[0].Message().strip() if problems else "its layout, atom types or bonds make no sense to RDKit"
    raise InputError(f"Cannot read {source} as a molecule: {reason}. Check its bond orders, charges and hydrogens.")


def check(mol: Chem.Mol, source: str) -> None:
    if (parts := len(Chem.GetMolFrags(mol))) > 1:
        raise InputError(
            f"{source} holds {parts} molecules that are not bonded to each other, and so has no finite free energy. "
            "Keep one, without counter-ions or water."
        )
    atoms = Chem.AddHs(mol).GetNumAtoms()
    if not 3 <= atoms <= MAX_ATOMS:
        raise InputError(
            f"{source} has {atoms} atoms with its hydrogens. Give a molecule of 3 to {MAX_ATOMS}; for a longer "
            "peptide, use a PDB file with `forcefield`."
        )
    for atom in mol.GetAtoms():
        which = f"Atom {atom.GetIdx()} ({atom.GetSymbol()}) of {source}"
        if atom.GetSymbol() not in ELEMENTS:
            raise InputError(f"{which} is not among GAFF2's elements, {', '.join(ELEMENTS)}. Bring your own prmtop.")
        if atom.GetNumRadicalElectrons():
            raise InputError(f"{which} is a radical, which GAFF2 does not cover. Check its hydrogens and charge.")
        if atom.GetIsotope():
            raise InputError(f"{which} is an isotope. Masses do not change this free energy, so remove the label.")


def _completions(mol: Chem.Mol) -> Iterator[Chem.Mol]:
    """The molecule with each choice for the centres and double bonds that it leaves open; nothing if there are none."""
    unset = [each for each in Chem.FindPotentialStereo(mol) if each.specified != Chem.StereoSpecified.Specified]
    for choices in product((False, True), repeat=len(unset)) if unset else ():
        isomer = Chem.Mol(mol)
        for each, first in zip(unset, choices, strict=True):
            if each.type == Chem.StereoType.Atom_Tetrahedral:
                tag = Chem.ChiralType.CHI_TETRAHEDRAL_CW if first else Chem.ChiralType.CHI_TETRAHEDRAL_CCW
                isomer.GetAtomWithIdx(each.centeredOn).SetChiralTag(tag)
            elif each.type == Chem.StereoType.Bond_Double:
                bond = isomer.GetBondWithIdx(each.centeredOn)
                bond.SetStereoAtoms(each.controllingAtoms[0], each.controllingAtoms[2])
                bond.SetStereo(Chem.BondStereo.STEREOCIS if first else Chem.BondStereo.STEREOTRANS)
        Chem.SetDoubleBondNeighborDirections(isomer)
        Chem.AssignStereochemistry(isomer, cleanIt=True, force=True)
        yield isomer


def mirrored(mol: Chem.Mol) -> Chem.Mol:
    image = Chem.Mol(mol)
    for atom in image.GetAtoms():
        atom.InvertChirality()
    return image


def _can_be_built(mol: Chem.Mol) -> bool:
    return rdDistGeom.EmbedMolecule(Chem.Mol(mol), maxAttempts=20, randomSeed=SEED) >= 0


def stereoisomers(mol: Chem.Mol) -> Iterator[Chem.Mol]:
    """The different ones that the input leaves open; a bridgehead that can only point one way is no choice."""
    seen = set()
    for isomer in islice(_completions(mol), MOST_ISOMERS):
        if (smiles := smiles_of(isomer)) not in seen and _can_be_built(isomer):
            seen.add(smiles)
            yield isomer


def _only_isomer(mol: Chem.Mol, source: str, either_hand: bool) -> Chem.Mol:
    isomers: dict[str, Chem.Mol] = {}
    for isomer in stereoisomers(mol):
        if not (either_hand and smiles_of(mirrored(isomer)) in isomers):
            isomers[smiles_of(isomer)] = isomer
        if len(isomers) > 1:
            raise InputError(
                f"The stereochemistry of {source} is unspecified: it could be {' or '.join(isomers)}. Give SMILES "
                "with every stereocentre (@, @@) and double bond (/, \\) marked, or a file with 3D coordinates."
            )
    return next(iter(isomers.values()), mol)


def embedded(mol: Chem.Mol, source: str) -> Chem.Mol:
    """The lowest in MMFF94 energy of a few conformers, in which carboxylic acids are syn."""
    for from_random, flat_rings in ((False, True), (True, True), (True, False)):
        ids = rdDistGeom.EmbedMultipleConfs(
            mol, CONFORMERS, maxAttempts=20, randomSeed=SEED, useRandomCoords=from_random, useBasicKnowledge=flat_rings
        )
        if ids:
            break
    else:
        raise InputError(
            f"No 3D structure fits {source}. Check its stereochemistry, or give a file with 3D coordinates."
        )
    # MMFF94 has its own idea of aromaticity and writes it on the molecule, so it works on a copy.
    relaxed = Chem.Mol(mol)
    for conformer in relaxed.GetConformers():
        for oxo, carbon, hydroxyl, hydrogen in mol.GetSubstructMatches(ACID):
            rdMolTransforms.SetDihedralDeg(conformer, oxo, carbon, hydroxyl, hydrogen, 0.0)
    energies = [energy for _, energy in rdForceFieldHelpers.MMFFOptimizeMoleculeConfs(relaxed, maxIters=2000)]
    mol.RemoveAllConformers()
    mol.AddConformer(relaxed.GetConformer(ids[int(np.argmin(energies))]), assignId=True)
    built = Chem.Mol(mol)
    Chem.AssignStereochemistryFrom3D(built)
    if not Chem.RemoveHs(built).HasSubstructMatch(Chem.RemoveHs(mol), useChirality=True):
        raise InputError(f"RDKit could not build {source} with its stereochemistry. Give a file with 3D coordinates.")
    return mol
