"""The path on which a solute takes its place in an explicit solvent, from λ = 0 to λ = 1."""

from collections.abc import Sequence
from dataclasses import dataclass

import networkx as nx
import numpy as np
import torch
from torch import Tensor

from feat.core.batches import spread
from feat.molecules.graph import atom_kinds, rotors
from feat.molecules.parameters.tables import Tables
from feat.potentials.boxes import Coupling
from feat.potentials.force_field import KernelPotential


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
    flattening: Sequence[float] = (0, 0.1, 0.25, 0.5, 0.75, 0.9, 0.96, 1, 1, 1, 1, 1, 1, 0.9, 0.75, 0.48, 0)
    slowness: Sequence[float] = (1, 2, 2, 1.5, 1, 1, 1, 1, 1)  # the root of the solvent's relaxation time
    barrier: float = 2.5  # kT that flattening leaves: less mixes faster, and lets a molecule stray from its wells
    reach: float = 10.0  # kT that a rigid half turn may cost: more mixes rarer conformers, and each bond slows the run

    def at(self, name: str, lam: Tensor) -> Tensor:
        values = getattr(self, name)
        return torch.as_tensor(np.interp(lam.numpy(), np.linspace(0, 1, len(values)), values))

    def __call__(self, lam: Tensor) -> Coupling:
        return Coupling(*(self.at(name, lam) for name in Coupling._fields))

    def barriers(self, solute: KernelPotential, graph: nx.Graph, frames: Tensor, kt: float) -> Tables:
        """What flattening takes from the torsion terms. Those of order one stay, since they set cis against trans.

        A bond is left alone if its barrier is low anyway, or if nothing lies beyond it that could matter: an equivalent
        conformer, or one that is far higher in all of these equilibrium `frames`.
        """
        tables, taken, frames = solute.tables, Tables(solute.tables.n), spread(frames, 256)
        kinds = atom_kinds(graph)
        for i, j, *turning in rotors(graph).tolist():
            own = {atoms: series[3:] for atoms, series in tables.series.items() if set(atoms[1:3]) == {i, j}}
            height = sum(2 * np.hypot(series[::2], series[1::2]).sum() for series in own.values()) / kt
            sides = [[kinds[k] for k in graph[end] if k not in (i, j)] for end in (i, j)]
            if height < 2 * self.barrier or any(len(side) > 1 and len(set(side)) == 1 for side in sides):
                continue
            before, after = solute.point(frames), solute.point(_half_turned(frames, i, j, turning))
            if ((after.parts - before.parts).sum(1) < self.reach * kt).logical_and(after.outside == 0).any():
                taken.series |= {
                    atoms: np.pad(series, (3, 0)) * (1 - self.barrier / height) for atoms, series in own.items()
                }
        return taken


def _half_turned(x: Tensor, i: int, j: int, turning: list[int]) -> Tensor:
    axis, offsets = torch.nn.functional.normalize(x[:, j] - x[:, i], dim=-1)[:, None], x - x[:, j, None]
    across = offsets - (offsets * axis).sum(-1, keepdim=True) * axis
    return x - 2 * across * torch.tensor(turning).to(x)[:, None]


PATH = CouplingPath()
