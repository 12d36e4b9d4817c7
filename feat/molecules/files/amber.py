"""AMBER prmtop files."""

import re
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
import openmm
from openmm import app

from feat.molecules.files.reading import FLEXIBLE, read_text, reading, text_file
from feat.molecules.solvent import SMALLEST_RADIUS, implicit_solvent


def read_amber(path: Path, solvent: str | None) -> tuple[openmm.System, app.Topology]:
    """The System with its solvent, which takes its radii from the file; or in vacuum if the file has none to give."""
    with reading(path, "an AMBER prmtop"):
        text = read_text(path)
        with text_file(text[text.find("%") :]) as name:
            prmtop = app.AmberPrmtopFile(name)
        radii, screening = (np.array(prmtop._prmtop._raw_data.get(key, [0]), float) for key in ("RADII", "SCREEN"))
        model = implicit_solvent(solvent) if radii.min() / 10 >= SMALLEST_RADIUS and screening.all() else None
        return prmtop.createSystem(implicitSolvent=model, **FLEXIBLE), prmtop.topology


def with_origin(prmtop: str, smiles: str, force_field: str) -> str:
    """The text with comments on what it was made from, which AMBER's programs skip."""
    fields = {"smiles": smiles, "force_field": force_field}
    parts = ((key, part) for key, text in fields.items() for part in textwrap.wrap(text, 50))
    comments = "".join(f"\n%COMMENT feat {key}: {part}" for key, part in parts)
    return re.sub(r"(?m)^%FLAG POINTERS *$", lambda flag: flag[0] + comments, prmtop, count=1)


def read_origin(path: Path) -> dict[str, Any]:
    """The `smiles` and `force_field` of `with_origin`, if the file has them."""
    found: dict[str, str] = {}
    for key, part in re.findall(r"(?m)^%COMMENT feat (smiles|force_field): (.*?) *$", read_text(path)):
        found[key] = found.get(key, "") + part
    return found
