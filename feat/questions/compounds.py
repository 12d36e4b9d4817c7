"""What a question is asked of: SMILES, a list of molecules, or a topology with its own parameters."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from feat.errors import InputError
from feat.molecules.chemistry import known_structure, require_rdkit, smiles_of
from feat.molecules.files.load import FORMATS, load_molecule
from feat.storage import digest, write_atomic

FILE_KEYS = ("coordinates", "forcefield", "parameters", "include_dir")


@dataclass(frozen=True)
class Compound:
    """Plain data, so that it can be sent to another machine. One with a `problem` cannot be calculated."""

    name: str
    smiles: str | None
    files: dict[str, Any] | None = None  # the arguments of `State.from_files`, if the user gave them
    problem: str | None = None
    notes: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    pose: str | None = None  # in MOL format with all hydrogens, where the 3D structure matters

    @property
    def folder(self) -> str:
        """Named after the structure alone, so that a list may be edited, and a repeat is calculated once."""
        return "molecule" if self.files else f"molecules/{digest(str(self.pose or self.smiles).encode())}"

    def files_in(self, folder: Path, charges: str) -> dict[str, Any]:
        """The arguments of `State.from_files`. Parameters are made once, and kept in this folder."""
        if self.files:
            return self.files
        from feat.molecules.prepare.parameters import of_pose, of_smiles

        paths = {suffix: folder / f"molecule.{suffix}" for suffix in ("inpcrd", "prmtop")}
        if not all(path.exists() for path in paths.values()):
            smiles = str(self.smiles)
            made = of_pose(self.pose, self.name, charges) if self.pose else of_smiles(smiles, charges, either_hand=True)
            for suffix, path in paths.items():
                write_atomic(path, getattr(made, suffix))
        return {"topology": paths["prmtop"], "coordinates": paths["inpcrd"]}


def read_compounds(source: Any, files: dict[str, Any], posed: bool = False) -> list[Compound]:
    """`source` is SMILES, a list of them, or a path. `files` holds any of FILE_KEYS, for a topology."""
    single = isinstance(source, str | os.PathLike)
    if single and (files or Path(source).suffix.lower() in FORMATS) and not posed:
        return [_of_topology(Path(source), files)]
    if files:
        raise InputError(
            f"{min(files)} goes with a topology file, not with {'poses' if posed else 'a list of SMILES'}."
        )
    require_rdkit()
    from feat.molecules.prepare.lists import STRUCTURES, listed, read_list
    from feat.molecules.prepare.parents import parent, pose_of

    if posed and not (single and Path(source).suffix.lower() in STRUCTURES):
        raise InputError(f"{str(source)[:200]} holds no poses. Give an SDF or MOL2 file with 3D coordinates.")
    compounds = []
    for entry in read_list(os.fspath(source)) if single else listed(source):
        try:
            smiles, notes = parent(mol := entry.read(), entry.smiles or entry.name)
            pose = pose_of(mol, entry.name) if posed else None
            compounds.append(Compound(entry.name, smiles, notes=notes, columns=entry.columns, pose=pose))
        except InputError as error:
            compounds.append(Compound(entry.name, entry.smiles, problem=str(error), columns=entry.columns))
    return compounds


def together(compounds: list[Compound]) -> Compound:
    """Tautomers as one compound, whose SMILES has spaces between theirs."""
    from feat.molecules.prepare.tautomers import require_isomers

    if problem := next((each.problem for each in compounds if each.problem), None):
        raise InputError(problem)
    require_isomers(several := [str(each.smiles) for each in compounds])
    return Compound(compounds[0].name, " ".join(several), notes=[note for each in compounds for note in each.notes])


def _of_topology(path: Path, files: dict[str, Any]) -> Compound:
    if "coordinates" not in files and FORMATS.get(path.suffix.lower(), "PDB") != "PDB":
        raise InputError(f"{path} holds no coordinates. Give a file with one structure, as --coordinates FILE.")
    given = {key: _absolute(value) for key, value in ({"topology": path} | files).items()}
    structure = known_structure(load_molecule(**given))
    return Compound(path.stem, structure and smiles_of(structure), given)


def _absolute(value: Any) -> Any:
    """A force field's name may be no path, and stays."""
    if isinstance(value, list | tuple):
        return [_absolute(each) for each in value]
    return os.path.abspath(value) if os.path.exists(value) else os.fspath(value)
