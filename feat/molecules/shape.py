"""The torsions that set a molecule's shape, and how its symmetry exchanges them."""

from collections.abc import Iterator
from itertools import groupby

import networkx as nx
import numpy as np
import torch
from torch import Tensor

from feat.core.batches import in_batches
from feat.errors import InputError
from feat.molecules import graph as bonds
from feat.molecules.double_bonds import straight
from feat.molecules.geometry import dihedrals
from feat.molecules.isomers import Compound
from feat.molecules.molecule import Molecule

MOST_SYMMETRIES = 20_000


class Shape:
    """A torsion for each rotatable bond and each bond of a ring that can pucker, and last an improper for each amine.

    Tops such as CH3, CF3 and tert-butyl have none. Hydrogens on carbon never count, and the others only with
    `hydrogens`. A row of `torsions` is (a, i, j, d, a', d'): the angle about i–j from a − a' to d − d'. Usually a' is
    i, which is the plain torsion. With `hydrogens`, a' is a's twin if it has one, so that exchanging the two turns the
    angle by exactly 180°.
    """

    def __init__(self, molecule: Molecule, hydrogens: bool) -> None:
        self._graph, self._compound = bonds.bond_graph(molecule), Compound(molecule)
        self._kinds, self._hydrogens = self._compound.kinds(), hydrogens
        symbols = dict(self._graph.nodes(data="symbol"))
        self._counted = {
            atom
            for atom, symbol in symbols.items()
            if symbol != "H" or (hydrogens and any(symbols[k] != "C" for k in self._graph[atom]))
        }
        rows = list(self._of_rings())
        rotors = bonds.rotors(self._graph)
        for i, j, *turning in rotors[rotors[:, 2:].sum(axis=1).argsort(kind="stable")].tolist():
            kinds = [self._kinds[k] for k in self._graph[j] if k != i]
            top = len(kinds) == 3 and len(set(kinds)) == 1 and not any(turning[row[1]] for row in rows)
            if not (top or any(straight(self._graph, molecule.positions, end) for end in (i, j))):
                rows += self._about(i, j, self._counted)
        self.bonds = len(rows)
        for atom, symbol in symbols.items():
            if symbol == "N" and len(corners := sorted(self._counted.intersection(self._graph[atom]))) == 3:
                rows += [[*corners, atom, *corners[1:]]] * (self._graph.degree[atom] == 3)
        self.torsions = np.array(rows, dtype=np.int64).reshape(-1, 6)

    def _of_rings(self) -> Iterator[list[int]]:
        for system in bonds.puckering_rings(self._graph):
            rings = bonds.folding(self._graph, system)
            edges = {tuple(sorted(pair)) for ring in rings for pair in nx.utils.pairwise(ring, cyclic=True)}
            for i, j in sorted(edges):
                yield from self._about(i, j, set().union(*system))

    def _about(self, i: int, j: int, allowed: set[int]) -> list[list[int]]:
        """The bond's row, if it has one. The choice of atoms rests on their kinds alone, which symmetry keeps."""
        ends = []
        for centre in (i, j):
            shared = {i, j} | (set(self._graph[i]) & set(self._graph[j]))
            others = sorted(allowed.intersection(self._graph[centre]) - shared, key=lambda k: (self._kinds[k], k))
            if not others:
                return []
            groups = [list(group) for _, group in groupby(others, self._kinds.__getitem__)]
            first, *twins = min(groups, key=lambda group: (len(group), -self._graph.degree[group[0]]))
            ends.append((first, twins[0] if len(twins) == 1 and self._hydrogens else centre))
        return [[ends[0][0], i, j, ends[1][0], ends[0][1], ends[1][1]]]

    def images(self, mirrors: bool) -> tuple[np.ndarray, np.ndarray]:
        """The same torsions under every relabelling that leaves the compound as it is, the identity first:
        (images, torsions, 6). Then whether each image is mirrored, which `mirrors` allows, and negates its angles."""
        generators = [(order, False) for order in self._compound.relabellings()]
        if mirrors and (order := self._compound.mirroring()) is not None:
            generators.append((order, True))
        found, seen = [(self.torsions, False)], {(self.torsions.tobytes(), False)}
        for torsions, mirrored in found:
            for order, flips in generators:
                if (key := (order[torsions].tobytes(), mirrored != flips)) not in seen:
                    seen.add(key)
                    found.append((order[torsions], mirrored != flips))
            if len(found) > MOST_SYMMETRIES:
                raise InputError(f"This molecule has over {MOST_SYMMETRIES:,} equal forms of a conformer, the limit.")
        return np.stack([torsions for torsions, _ in found]), np.array([mirrored for _, mirrored in found])


def angles(x: Tensor, torsions: np.ndarray) -> np.ndarray:
    """In radians, (frames, torsions), for rows as `Shape` has them."""
    a, i, j, d, before, after = torch.as_tensor(torsions).T
    corners = torch.arange(4 * len(torsions)).view(4, -1).T

    def of(x: Tensor) -> Tensor:
        x = x.float()
        ends = x[:, i] + x[:, a] - x[:, before], x[:, j] + x[:, d] - x[:, after]
        return dihedrals(torch.cat([ends[0], x[:, i], x[:, j], ends[1]], dim=1), corners)

    return in_batches(of, x.cpu()).numpy()


def distinct(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different rows among `Shape.images`, and each image's as indices into them (images, torsions)."""
    rows, places = np.unique(images.reshape(-1, 6), axis=0, return_inverse=True)
    return rows, places.reshape(images.shape[:2])
