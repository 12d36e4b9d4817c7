"""The folder that `feat prepare` writes."""

import os
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from feat.errors import InputError
from feat.molecules.connectivity import bond_pairs
from feat.molecules.files import load_molecule
from feat.molecules.files.pdb import format_pdb
from feat.molecules.prepare import ambertools
from feat.storage import write_atomic

JOB = """\
# {smiles}
# GAFF2 with AM1-BCC charges, net charge {charge}. The result is the hydration free energy in implicit solvent.
molecule:
  topology: "{name}.prmtop"
  coordinates: "{name}.inpcrd"
  temperature: 300
states:
  vacuum: {{solvent: vacuum}}
  water: {{solvent: obc2}}
target_error: 0.05
"""


@dataclass(frozen=True)
class Prepared:
    """What was prepared, and where it is."""

    smiles: str
    atoms: int
    charge: int
    prmtop: Path
    inpcrd: Path
    pdb: Path
    job: Path


def prepare(source: str, output: str | Path) -> Prepared:
    """Write parameters, coordinates and a job file into the folder `output`, for SMILES or an SDF or MOL2 file.

    Nothing is overwritten, and nothing is written unless the result loads as the molecule that was asked for.
    """
    if find_spec("rdkit") is None:
        raise InputError("This needs RDKit. Install it with `pip install rdkit`, or as feat's `prepare` extra.")
    from rdkit import Chem

    from feat.molecules.prepare.canonical import canonical
    from feat.molecules.prepare.structure import bonds_of, read_structure, smiles_of

    output = Path(output)
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", output.resolve().name).strip("_") or "molecule"
    paths = [*(output / f"{name}.{suffix}" for suffix in ("prmtop", "inpcrd", "pdb")), output / "job.yaml"]
    _require_room(output, paths)
    mol = read_structure(source)
    mol.SetProp("_Name", "MOL")
    smiles, charge = smiles_of(mol), Chem.GetFormalCharge(mol)
    standard = canonical(mol, source)
    types, charges = ambertools.types_and_charges(Chem.MolToMolBlock(standard.mol), charge, bonds_of(standard.mol))
    types, charges = [types[k] for k in standard.places], charges[standard.places]
    averaged = [float(charges[np.equal(standard.classes, own)].mean()) for own in standard.classes]
    with TemporaryDirectory() as scratch:
        prmtop, inpcrd = ambertools.parametrise(Path(scratch), Chem.MolToMolBlock(mol), types, averaged)
        try:
            molecule = load_molecule(prmtop, inpcrd, solvent="obc2")
        except InputError as error:
            raise InputError(str(error).replace(str(inpcrd), source).replace(str(prmtop), source)) from error
        contents = [prmtop.read_text(), inpcrd.read_text()]
    same_atoms = [a.element.symbol for a in molecule.topology.atoms()] == [a.GetSymbol() for a in mol.GetAtoms()]
    # Coordinates that have not moved have kept their stereochemistry.
    if not (
        same_atoms
        and bond_pairs(molecule.topology) == bonds_of(mol)
        and abs(10 * molecule.positions - mol.GetConformer().GetPositions()).max() < 0.01
    ):
        raise InputError(f"AmberTools changed the atoms, bonds or structure of {source}. Bring your own prmtop.")

    contents += [format_pdb(molecule.topology, molecule.positions), JOB.format(smiles=smiles, charge=charge, name=name)]
    _require_room(output, paths)  # again, since the charges can take minutes
    for path, content in zip(paths, contents, strict=True):
        write_atomic(path, content)
    return Prepared(smiles, mol.GetNumAtoms(), charge, *paths)


def _require_room(output: Path, paths: list[Path]) -> None:
    if taken := [path for path in paths if os.path.lexists(path)]:
        raise InputError(f"{taken[0]} already exists, and is never overwritten. Choose another --output.")
    nearest = next(folder for folder in (output, *output.absolute().parents) if os.path.lexists(folder))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"Cannot write in {output}: {nearest} is not a writable folder. Choose another --output.")
