"""A small molecule's hydration free energy in implicit solvent, checked by a second route.

    python workflows/hydration.py [molecule.prmtop molecule.inpcrd]

`feat prepare` makes the two files from a SMILES string. Without them, the molecule is butyronitrile.
"""

import sys
from pathlib import Path

import feat
from feat.report.summary import summary

EXAMPLE = Path(__file__).parent / "benchmarks/molecules/butyronitrile/butyronitrile"


def hydration(topology: str = f"{EXAMPLE}.prmtop", coordinates: str = f"{EXAMPLE}.inpcrd") -> feat.Result:
    gas = feat.State.from_files(topology, coordinates, solvent="vacuum", name="gas")
    water = feat.State.from_files(topology, coordinates, solvent="obc2", name="water")
    return feat.free_energy(gas, water, method="transport", cross_check=True)


if __name__ == "__main__":
    print(summary(hydration(*sys.argv[1:])))
