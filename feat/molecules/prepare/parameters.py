"""From a molecule with hydrogens and a structure to the text of its AMBER files."""

from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from rdkit import Chem

from feat.errors import InputError
from feat.molecules.chemistry import bonds_of, smiles_of
from feat.molecules.connectivity import bond_pairs
from feat.molecules.files import load_molecule
from feat.molecules.files.amber import with_origin
from feat.molecules.files.pdb import format_pdb
from feat.molecules.prepare import ambertools
from feat.molecules.prepare.canonical import canonical
from feat.molecules.prepare.structure import from_smiles, parse_sdf


class Files(NamedTuple):
    """Each field is named after its suffix."""

    prmtop: str
    inpcrd: str
    pdb: str


def parameters(mol: Chem.Mol, source: str, charges: str) -> Files:
    """Raises InputError unless the files load as the molecule that was asked for. `source` names it in messages."""
    mol.SetProp("_Name", "MOL")
    standard, model = canonical(mol, source), ambertools.charge_model(charges)
    types, values = ambertools.types_and_charges(
        Chem.MolToMolBlock(standard.mol), Chem.GetFormalCharge(mol), tuple(bonds_of(standard.mol)), model
    )
    types, values = [types[k] for k in standard.places], values[standard.places]
    averaged = [float(values[np.equal(standard.classes, own)].mean()) for own in standard.classes]
    with TemporaryDirectory() as scratch:
        prmtop, inpcrd = ambertools.parametrise(Path(scratch), Chem.MolToMolBlock(mol), types, averaged)
        try:
            molecule = load_molecule(prmtop, inpcrd, solvent="obc2")
        except InputError as error:
            raise InputError(str(error).replace(str(inpcrd), source).replace(str(prmtop), source)) from error
        texts = with_origin(prmtop.read_text(), smiles_of(mol), model.force_field), inpcrd.read_text()
    same_atoms = [a.element.symbol for a in molecule.topology.atoms()] == [a.GetSymbol() for a in mol.GetAtoms()]
    # Coordinates that have not moved have kept their stereochemistry.
    if not (
        same_atoms
        and bond_pairs(molecule.topology) == bonds_of(mol)
        and abs(10 * molecule.positions - mol.GetConformer().GetPositions()).max() < 0.01
    ):
        raise InputError(f"AmberTools changed the atoms, bonds or structure of {source}. Bring your own prmtop.")
    return Files(*texts, format_pdb(molecule.topology, molecule.positions))


@lru_cache(maxsize=16)  # the states of a job share their molecule
def of_smiles(smiles: str, charges: str, either_hand: bool = False) -> Files:
    """With `either_hand`, a racemate is taken as one of its enantiomers."""
    return parameters(from_smiles(smiles, either_hand), smiles, charges)


def of_pose(mol_block: str, source: str, charges: str) -> Files:
    return parameters(parse_sdf(mol_block, source), source, charges)
