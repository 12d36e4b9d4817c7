"""Corrects a conformer free energy from the force field to a better, slower potential.

    python workflows/potential_correction.py

`better` stands in for a machine-learned potential: put any torch function from positions (n, atoms, 3) in nm to
energies (n,) in kJ/mol in its place. Here it is the same molecule under OpenMM's GBn2 solvent, so that the kernel
can also compute the answer directly.
"""

from pathlib import Path

import torch

import feat
from feat.molecules.files import load_molecule
from feat.potentials.context import ContextEnergy

STEM = Path(__file__).parent / "benchmarks/molecules/butynol/butynol"
FILES = f"{STEM}.prmtop", f"{STEM}.inpcrd"
REGIONS = {"anti": [125, -125], "gauche": [-125, 125]}

solvated = ContextEnergy(load_molecule(*FILES, solvent="gbn2").system)


def better(x: torch.Tensor) -> torch.Tensor:
    energy, forces = solvated(x)
    return energy - ((x - x.detach()) * forces).sum((1, 2))  # the second term is zero, and carries the gradient


def conformers(**options: object) -> feat.Result:
    states = [
        feat.State.from_files(*FILES, region=[{"torsion": [1, 2, 3, 4], "degrees": degrees}], name=name, **options)
        for name, degrees in REGIONS.items()
    ]
    return feat.free_energy(*states)


if __name__ == "__main__":
    for label, options in (("force field", {}), ("corrected", {"potential": better}), ("direct", {"solvent": "gbn2"})):
        result = conformers(**options)
        print(f"{label:12} {result.delta_f:.3f} ± {result.error:.3f} kT, {result.verdict}", *result.notes[-1:])
