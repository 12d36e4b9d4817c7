"""A PDB file with OpenMM force-field XML files, none of which may run code."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import openmm
from openmm import app, unit
from openmm.app.forcefield import _getDataDirectories

from feat.errors import InputError
from feat.molecules.files.reading import FLEXIBLE, existing_file, read_text, reading

PREPARE = "For a molecule that is not a standard peptide or nucleic acid, make parameters with `feat prepare`."


def read_pdb(path: Path, forcefield: Sequence[str | Path]) -> tuple[openmm.System, app.Topology]:
    """The System, with whatever solvent the force-field files bring."""
    if not forcefield:
        raise InputError(f"{path} holds no parameters. Add `forcefield: [amber14-all.xml]`, or others. {PREPARE}")
    with reading(path, "a PDB file"):
        topology = app.PDBFile(io.StringIO(pdb_text(path))).topology
    files = list(dict.fromkeys(_locate(str(name)) for name in forcefield))
    seen: set[Path] = set()
    for file in files:
        _refuse_code(file, seen)
    with reading(Path(", ".join(map(str, forcefield))), "an OpenMM force field"):
        field = app.ForceField(*map(str, files))
    with reading(path, "a molecule of this force field", "Check that the force-field files belong together."):
        try:
            return field.createSystem(topology, **FLEXIBLE), topology
        except ValueError as error:
            if "No template found" not in str(error):
                raise
            raise InputError(_unmatched(path, field, topology, str(error))) from error


def pdb_text(path: Path) -> str:
    """The file's text, once it is known to hold atoms."""
    text = read_text(path)
    if not re.search(r"^(ATOM  |HETATM)", text, re.MULTILINE):
        raise InputError(f"{path} has no ATOM or HETATM records. Check that it is a PDB file.")
    return text


def format_pdb(topology: app.Topology, positions: np.ndarray) -> str:
    """One structure, in nm, as the text of a PDB file."""
    text = io.StringIO()
    numbered = all(residue.id.isdigit() for residue in topology.residues())
    app.PDBFile.writeFile(topology, positions * unit.nanometer, text, keepIds=numbered)
    return text.getvalue()


def _unmatched(path: Path, field: app.ForceField, topology: app.Topology, detail: str) -> str:
    residue = field.getUnmatchedResidues(topology)[0]
    start = f"The force field has no template for residue {residue.name}{residue.id} of {path}"
    if residue.name == "HOH":
        return f"{start}, which is water. Remove water and ions, and use an implicit solvent such as obc2."
    add = "Add the hydrogens first, with PDBFixer or OpenMM's Modeller.addHydrogens."
    if not any(atom.element is app.element.hydrogen for atom in residue.atoms()):
        return f"{start}, which has no hydrogens. {add} {PREPARE}"
    reason = " ".join(detail.partition(").")[2].partition("For more information")[0].split())
    if re.search(r"is missing \d+ H atoms?\.", reason):
        return f"{start}, which lacks some hydrogens. {reason} {add}"
    return f"{start}. {reason} Complete the residue, or list a force-field file that has it. {PREPARE}"


def _locate(name: str, beside: Path = Path()) -> Path:
    """The file that OpenMM would open for `name`: beside the including file, from here, or among its own."""
    for folder in (beside, Path(), *map(Path, _getDataDirectories())):
        if (folder / name).is_file():
            return existing_file(folder / name, "force-field")
    raise InputError(
        f"The force-field file {name} does not exist, and is not one that comes with OpenMM (such as "
        "amber14-all.xml or charmm36.xml). Check the name."
    )


def _refuse_code(path: Path, seen: set[Path]) -> None:
    """OpenMM executes scripts, and evaluates one attribute, in a force field and in all that it includes."""
    # A link's includes are sought beside the link, so only the folder is resolved.
    place = path.parent.resolve() / path.name
    if place in seen or any(place.is_relative_to(Path(folder).resolve()) for folder in _getDataDirectories()):
        return
    seen.add(place)
    with reading(path, "an OpenMM force field"):
        root = ElementTree.parse(path).getroot()
    for element in root.iter():
        evaluated = element.get("useDispersionCorrection", "True")
        if element.tag in ("Script", "InitializationScript") or evaluated not in ("True", "False", "0", "1"):
            raise InputError(
                f"The force-field file {path} holds Python code in <{element.tag}>, and feat runs no code from "
                "input files. If you trust it, build the System with OpenMM and give that as a serialised .xml."
            )
    for include in root.findall("Include"):
        _refuse_code(_locate(include.get("file", ""), path.parent), seen)
