"""The path on which a solute takes its place in an explicit solvent, from λ = 0 to λ = 1."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from feat.molecules.parameters.tables import Tables
from feat.potentials.boxes import Coupling


@dataclass(frozen=True)
class CouplingPath:
    """Each field holds its values at evenly spaced λ, and is linear in between.

    A soft core first opens the cavity. The charges come once the core is hard, along with the rest of the repulsion,
    whose fluctuations cancel some of theirs. In between, the barriers of torsions are low, so that conformers mix.
    """

    repulsion: Sequence[float] = (0.0, 0.06, 0.15, 0.28, 0.4, 0.6, 0.8, 0.9, 1.0)
    attraction: Sequence[float] = (0.0, 0.06, 0.15, 0.28, 0.4, 0.6, 0.8, 0.9, 1.0)
    softness: Sequence[float] = (0.5, 0.4, 0.3, 0.15, 0.0, 0.0, 0.0, 0.0, 0.0)
    charge: Sequence[float] = (0.0, 0.0, 0.0, 0.0, 0.0, 0.35, 0.7, 0.85, 1.0)
    flattening: Sequence[float] = (0.0, 0.6, 1.0, 1.0, 1.0, 1.0, 1.0, 0.7, 0.0)
    slowness: Sequence[float] = (1.0, 2.0, 2.0, 1.5, 1.0, 1.0, 1.0, 1.0, 1.0)  # the root of the solvent's relaxation time
    barrier: float = 2.5  # kT that flattening leaves: less mixes faster, and lets a molecule stray from its wells

    def at(self, name: str, lam: Tensor) -> Tensor:
        values = getattr(self, name)
        return torch.as_tensor(np.interp(lam.numpy(), np.linspace(0, 1, len(values)), values))

    def __call__(self, lam: Tensor) -> Coupling:
        return Coupling(*(self.at(name, lam) for name in Coupling._fields))

    def barriers(self, solute: Tables, rotors: np.ndarray, kt: float) -> Tables:
        """What flattening takes from the torsions about these bonds. Terms of order one stay: they set cis against trans."""
        taken = Tables(solute.n)
        for bond in rotors[:, :2].tolist():
            own = {atoms: series[3:] for atoms, series in solute.series.items() if set(atoms[1:3]) == set(bond)}
            height = sum(2 * np.hypot(series[::2], series[1::2]).sum() for series in own.values()) / kt
            for atoms, series in own.items() if height > 2 * self.barrier else ():
                taken.series[atoms] = np.pad(series, (3, 0)) * (1 - self.barrier / height)
        return taken


PATH = CouplingPath()
