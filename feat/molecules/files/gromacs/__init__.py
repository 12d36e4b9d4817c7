"""GROMACS top files, read as grompp reads them.

OpenMM's own reader gives another energy for unlisted pairs, `nrexcl`, wildcards and `[ nonbond_params ]`, and skips
the sections that it does not know. Here whatever has no energy term is refused by name.
"""

from feat.molecules.files.gromacs.system import read_gromacs

__all__ = ["read_gromacs"]
