"""From SMILES, SDF or MOL2 to GAFF2 parameters and a job file. RDKit and AmberTools are optional until it is called."""

from feat.molecules.prepare.folder import Prepared, prepare

__all__ = ["Prepared", "prepare"]
