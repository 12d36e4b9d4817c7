"""A molecule as OpenMM defines it."""

from dataclasses import dataclass

import numpy as np
import openmm
import openmm.app


@dataclass(frozen=True)
class Molecule:
    """A System with a topology that has its bonds, and one structure: `positions` is (atoms, 3) in nm."""

    system: openmm.System
    topology: openmm.app.Topology
    positions: np.ndarray
    notes: tuple[str, ...] = ()
    """What was changed when it was loaded."""
    with_sites: "Molecule | None" = None
    """The molecule as its files have it, if its lone pairs have since become terms of the energy."""
    smiles: str | None = None
    force_field: str | None = None
    """These two are known if feat made its parameters."""
