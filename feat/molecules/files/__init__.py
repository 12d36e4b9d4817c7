"""A molecule from the files of AMBER, GROMACS, CHARMM or OpenMM."""

from feat.molecules.files.load import load_molecule
from feat.molecules.solvent import SOLVENTS

__all__ = ["SOLVENTS", "load_molecule"]
