"""AMBER prmtop files."""

from pathlib import Path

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
