"""The switches that count: one each way in a slice, under a protocol that no longer changes."""

from collections import Counter
from collections.abc import Sequence

import networkx as nx
import numpy as np
import openmm
import torch
from torch import Tensor

from feat.mcmc.diagnostics import disagreement, torsion_moments
from feat.mcmc.dynamics.tasks import CHAINS, Trajectories, switch_pair
from feat.mcmc.starts import warm_up
from feat.methods.collection import Collection
from feat.molecules.connectivity import HEAVIEST_HYDROGEN, bond_graph, masses, stiffest_springs
from feat.molecules.geometry import dihedrals
from feat.states.parameter_paths import ParameterPath

_LARGEST_SOLUTE = 150  # atoms. A protein's side chains never all converge, and few of them matter.


class Switches(Collection):
    escorted = False
    analysed = 0  # the slices of the last analysis

    def __init__(self, ends: Sequence[Trajectories], protocol: ParameterPath, generator: torch.Generator) -> None:
        super().__init__(ends, [], generator)
        self._ends, self._protocol, self._torsions = ends, protocol, solute_torsions(ends[0].state.system)

    def work(self, index: int) -> None:
        works = switch_pair(self._ends, self._protocol, index, self.generator.initial_seed()).sum(axis=1)
        for side, (name, end) in enumerate(zip(("forward", "reverse"), self._ends, strict=True)):
            self._keep(name, [torch.tensor([works[side]])])
            self._keep(f"torsions{side}", list(dihedrals(end.x[index % CHAINS][None], self._torsions)))

    def works(self, slices: int) -> dict[str, np.ndarray]:
        self.analysed = slices
        return super().works(slices)

    def blown_up(self, slices: int) -> int:
        return sum(int(self._first(name, slices).isinf().sum()) for name in ("forward", "reverse"))

    def exhausted(self, slices: int) -> bool:
        return False

    def frames(self, side: int, slices: int) -> Tensor:
        """None are kept: they would be mostly solvent."""
        return self._ends[side].x[None][:0]

    def disagreement(self, side: int, slices: int) -> tuple[float, str]:
        if not (rounds := slices // CHAINS):
            return 0.0, ""
        angles = self._first(f"torsions{side}", rounds * CHAINS).view(rounds, 1, CHAINS, len(self._torsions))
        share, torsion = disagreement(torch.stack([torsion_moments(each) for each in angles[warm_up(rounds) :]]))
        return share, f"the torsion {self._torsions[torsion].tolist()}" if share else ""


def solute_torsions(system: openmm.System) -> Tensor:
    """(m, 4) atoms: a torsion of heavy atoms about each bond of the small molecules that the System has one of."""
    molecules = list(nx.connected_components(bond_graph(system.getNumParticles(), stiffest_springs(system))))
    copies, heavy = Counter(map(len, molecules)), masses(system) >= HEAVIEST_HYDROGEN
    watched = {k for atoms in molecules if copies[len(atoms)] == 1 and len(atoms) <= _LARGEST_SOLUTE for k in atoms}
    found = {}
    for force in system.getForces():
        if isinstance(force, openmm.PeriodicTorsionForce | openmm.RBTorsionForce | openmm.CustomTorsionForce):
            for atoms in (force.getTorsionParameters(k)[:4] for k in range(force.getNumTorsions())):
                if all(atom in watched and heavy[atom] for atom in atoms):
                    found[frozenset(atoms[1:3])] = atoms
    return torch.tensor(list(found.values()), dtype=torch.long).view(-1, 4)
