"""The folder that `feat prepare` writes."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from feat.errors import InputError
from feat.molecules.chemistry import require_rdkit, smiles_of
from feat.molecules.liquids import MAX_SOLUTE_ATOMS
from feat.molecules.prepare.ambertools import charge_model
from feat.storage import write_atomic

JOB = """\
# {smiles}
# {force_field}, net charge {charge}. The result is the hydration free energy {where}.
molecule:
  topology: "{name}.prmtop"
  coordinates: "{name}.inpcrd"
  temperature: 298.15
states:
  vacuum: {{solvent: vacuum}}
  water: {{solvent: {solvent}}}
"""
_WHERE = {"water": "in a box of TIP3P", "obc2": "in implicit solvent, as no box of water can hold this molecule"}


@dataclass(frozen=True)
class Prepared:
    """What was prepared, and where it is."""

    smiles: str
    atoms: int
    charge: int
    force_field: str
    prmtop: Path
    inpcrd: Path
    pdb: Path
    job: Path


def prepare(source: str, output: str | Path, charges: str = "abcg2") -> Prepared:
    """Write parameters, coordinates and a job file into the folder `output`, for SMILES or an SDF or MOL2 file.

    Nothing is overwritten, and nothing is written unless the result loads as the molecule that was asked for.
    """
    require_rdkit()
    from rdkit import Chem

    from feat.molecules.prepare.parameters import Files, parameters
    from feat.molecules.prepare.structure import read_structure

    output = Path(output)
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", output.resolve().name).strip("_") or "molecule"
    paths = [*(output / f"{name}.{suffix}" for suffix in Files._fields), output / "job.yaml"]
    _require_room(output, paths)
    mol = read_structure(source)
    made = Prepared(
        smiles_of(mol), mol.GetNumAtoms(), Chem.GetFormalCharge(mol), charge_model(charges).force_field, *paths
    )
    solvent = "obc2" if made.charge or made.atoms > MAX_SOLUTE_ATOMS else "water"
    job = JOB.format(**vars(made), name=name, solvent=solvent, where=_WHERE[solvent])
    contents = [*parameters(mol, source, charges), job]
    _require_room(output, paths)  # again, since the charges can take minutes
    for path, content in zip(paths, contents, strict=True):
        write_atomic(path, content)
    return made


def _require_room(output: Path, paths: list[Path]) -> None:
    if taken := [path for path in paths if os.path.lexists(path)]:
        raise InputError(f"{taken[0]} already exists, and is never overwritten. Choose another --output.")
    nearest = next(folder for folder in (output, *output.absolute().parents) if os.path.lexists(folder))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"Cannot write in {output}: {nearest} is not a writable folder. Choose another --output.")
