"""AMBER prmtop files."""

from pathlib import Path

import openmm
from openmm import app

from feat.molecules.files.reading import FLEXIBLE, read_text, reading, text_file
from feat.molecules.files.solvent import implicit_solvent


def read_amber(path: Path, solvent: str | None) -> tuple[openmm.System, app.Topology]:
    """The System with its solvent, which takes its radii from the file."""
    with reading(path, "an AMBER prmtop"):
        text = read_text(path)
        with text_file(text[text.find("%") :]) as name:
            prmtop = app.AmberPrmtopFile(name)
        return prmtop.createSystem(implicitSolvent=implicit_solvent(solvent), **FLEXIBLE), prmtop.topology
