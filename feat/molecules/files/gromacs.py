"""GROMACS top files."""

from itertools import groupby
from pathlib import Path

import openmm
from openmm import app

from feat.errors import InputError
from feat.molecules.files.reading import FLEXIBLE, reading


def read_gromacs(path: Path, include_dir: str | Path | None) -> tuple[openmm.System, app.Topology]:
    """The System in vacuum. Included files are sought beside `path`, then in `include_dir`."""
    if include_dir is not None and not Path(include_dir).is_dir():
        raise InputError(f"include_dir {include_dir} is not a folder. Give the one that holds the *.ff folders.")
    advice = "Check that it is complete; for a missing #include, set `include_dir` to GROMACS's share/gromacs/top."
    with reading(path, "a GROMACS topology", advice):
        top = app.GromacsTopFile(str(path), includeDir=None if include_dir is None else str(include_dir))
        if not top.topology.getNumAtoms():
            raise InputError(f"{path} lists no [ molecules ]. Give the whole .top file, not an included .itp.")
        system = top.createSystem(**FLEXIBLE)
        _restore_what_openmm_drops(top)
    return system, top.topology


def _restore_what_openmm_drops(top: app.GromacsTopFile) -> None:
    """Put back the file's residue numbers, and correct elements guessed from a name's first letter (Br as boron)."""
    rows = [row for name, count in top._molecules for _ in range(count) for row in top._moleculeTypes[name].atoms]
    for residue, atoms in groupby(top.topology.atoms(), key=lambda atom: atom.residue):
        residue.id = rows[next(atoms).index][2]
    for atom, row in zip(top.topology.atoms(), rows, strict=True):
        if top._atomTypes[row[1]][2] is None and atom.name.upper().startswith(("BR", "SI")):
            atom.element = app.Element.getBySymbol(atom.name[:2])
