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
