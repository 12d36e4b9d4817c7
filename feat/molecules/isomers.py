"""Whether two molecules are the same compound, and a compound's symmetry number.

feat samples molecules whose atoms are labelled, so it counts each real structure once for every relabelling that keeps
the bonds and the configuration. That count is the symmetry number σ, and the compound's free energy is f + ln σ.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from copy import copy

import networkx as nx
import numpy as np
import torch
from torch import Tensor

from feat.molecules.geometry import dihedrals
from feat.molecules.graph import Restraint, bond_graph, configuration
from feat.molecules.molecule import Molecule


def _colours(graph: nx.Graph, marks: Mapping[int, Hashable]) -> dict[int, int]:
    """A number for each atom, which only atoms with the same surroundings share (Weisfeiler–Lehman refinement)."""
    colours, count = {atom: hash((label, marks.get(atom))) for atom, label in graph.nodes(data="label")}, 0
    while count < (count := len(set(colours.values()))):
        colours = {atom: hash((colours[atom], *sorted(colours[k] for k in graph[atom]))) for atom in graph}
    return colours


class Compound:
    """A molecule's bonds and configuration. Like terminal atoms on one atom, as in CH3 or NO2, are only counted."""

    def __init__(self, molecule: Molecule) -> None:
        self._graph = graph = bond_graph(molecule)
        self._x = torch.as_tensor(molecule.positions)[None]
        terminal = defaultdict(list)
        for atom in graph:
            if graph.degree[atom] == 1:
                terminal[self._place(atom)].append(atom)
        self._twins = [atoms for atoms in terminal.values() if len(atoms) > 1]
        for atom, symbol in graph.nodes(data="symbol"):
            graph.nodes[atom]["label"] = symbol, *sorted(graph.nodes[k]["symbol"] for k in graph[atom])
        counted = {atom for atoms in self._twins for atom in atoms}
        self._all_windows = configuration(graph, molecule.positions)
        self._windows = [restraint for restraint in self._all_windows if counted.isdisjoint(restraint.atoms)]
        self._skeleton = nx.Graph(graph.subgraph(set(graph) - counted))

    def same(self, other: "Compound") -> bool:
        return self._map_onto(other, {}, {}, self._windows) is not None

    def same_bonds(self, other: "Compound") -> bool:
        return self._map_onto(other, {}, {}, []) is not None

    def kinds(self) -> list[int]:
        """For each atom, the first one with the same bonds all around."""
        colours = _colours(self._graph, {})
        first = {colours[atom]: atom for atom in sorted(self._graph, reverse=True)}
        return [first[colours[atom]] for atom in range(len(colours))]

    def relabellings(self) -> list[np.ndarray]:
        """Orders of the atoms in which any structure is still this compound. All others are products of these,
        apart from turns of tops such as CH3."""
        found = [self._order(image, self._x) for orbit in self._orbits({}) for image in orbit]
        held = {atom for restraint in self._all_windows for atom in restraint.atoms}
        for first, second, *_ in filter(held.isdisjoint, self._twins):
            found.append(np.arange(len(self._graph)))
            found[-1][[first, second]] = second, first
        return found

    def mirroring(self) -> np.ndarray | None:
        """An order of the atoms in which a structure's mirror image is this compound; None if it is chiral."""
        other = copy(self)
        other._x = -self._x
        image = self._map_onto(other, {}, {}, self._windows)
        return None if image is None else self._order(image, other._x)

    def _order(self, image: dict[int, int], x: Tensor) -> np.ndarray:
        """A map of the skeleton, with the terminal twins added so that they keep their configuration in x."""
        image, places = dict(image), {self._place(atoms[0]): atoms for atoms in self._twins}
        for (centre, symbol), atoms in places.items():
            image |= zip(atoms, places[image[centre], symbol], strict=True)
        for restraint in self._all_windows:
            if not _holds(restraint, image, x):
                first, second, *_ = next(atoms for atoms in self._twins if set(atoms) & set(restraint.atoms))
                image[first], image[second] = image[second], image[first]
        return np.array([image[atom] for atom in range(len(image))])

    def _place(self, terminal: int) -> tuple[int, str]:
        return next(iter(self._graph[terminal])), self._graph.nodes[terminal]["symbol"]

    def symmetry_number(self, region: Sequence[Restraint] = ()) -> int:
        """A `region` tells its atoms from those that it does not name."""
        roles: dict[int, tuple] = defaultdict(tuple)
        for restraint in sorted(region, key=lambda restraint: (restraint.middle, restraint.half_width)):
            for atom in restraint.atoms:
                roles[atom] += (restraint.middle, restraint.half_width, atom in restraint.atoms[1:-1])
        groups = [Counter(roles.get(atom) for atom in atoms).values() for atoms in self._twins]
        swaps = math.prod(math.factorial(count) for counts in groups for count in counts)
        free = {atom for atoms, counts in zip(self._twins, groups, strict=True) if max(counts) > 1 for atom in atoms}
        number = swaps >> sum(
            not free.isdisjoint(restraint.atoms) for restraint in self._all_windows
        )  # half would invert
        return number * math.prod(1 + len(orbit) for orbit in self._orbits(roles))

    def _orbits(self, roles: Mapping[int, Hashable]) -> Iterator[list[dict[int, int]]]:
        """As one atom after another is held fixed, a map of the skeleton for each other place that it can take.

        The order of a group is the product of these orbits' sizes, and the maps generate it.
        """
        marks = dict(roles)
        colours = _colours(self._skeleton, marks)
        for atom in self._skeleton:
            if alike := [k for k in self._skeleton if k != atom and colours[k] == colours[atom]]:
                held = marks | {atom: ("held", atom)}
                images = (self._map_onto(self, held, marks | {k: held[atom]}, self._windows) for k in alike)
                yield [image for image in images if image]
                marks, colours = held, _colours(self._skeleton, held)

    def _map_onto(
        self,
        other: "Compound",
        marks: Mapping[int, Hashable],
        theirs: Mapping[int, Hashable],
        kept: Sequence[Restraint],
    ) -> dict[int, int] | None:
        """The other's atom for each of the skeleton's, so that it has these bonds, marks and restraints; or None."""
        a, b = self._skeleton, other._skeleton
        ours, others = _colours(a, marks), _colours(b, theirs)
        if (counts := Counter(ours.values())) != Counter(others.values()):
            return None
        starts = (min(part, key=lambda atom: counts[ours[atom]]) for part in nx.connected_components(a))
        order = [atom for start in starts for atom in nx.bfs_tree(a, start)]
        place, due = {atom: k for k, atom in enumerate(order)}, defaultdict(list)
        for restraint in kept:
            due[max(restraint.atoms, key=place.__getitem__)].append(restraint)

        def extended(image: dict[int, int]) -> dict[int, int] | None:
            if len(image) == len(order):
                return image
            atom = order[len(image)]
            placed = [set(b[image[k]]) for k in a[atom] if k in image]
            for match in (set.intersection(*placed) if placed else set(b)) - set(image.values()):
                longer = image | {atom: match}
                fits = others[match] == ours[atom] and all(_holds(each, longer, other._x) for each in due[atom])
                if fits and (whole := extended(longer)):
                    return whole
            return None

        return extended({})


def _holds(restraint: Restraint, image: dict[int, int], x: Tensor) -> bool:
    angle = dihedrals(x, torch.tensor([[image[atom] for atom in restraint.atoms]]))
    return math.cos(float(angle) - restraint.middle) > 0
