"""Whether two molecules are the same compound, and a compound's symmetry number.

feat samples molecules whose atoms are labelled, so it counts each real structure once for every relabelling that keeps
the bonds and the configuration. That count is the symmetry number σ, and the compound's free energy is f + ln σ.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence

import networkx as nx
import torch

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
        graph, self._x = bond_graph(molecule), torch.as_tensor(molecule.positions)[None]
        terminal = defaultdict(list)
        for atom, symbol in graph.nodes(data="symbol"):
            if graph.degree[atom] == 1:
                terminal[next(iter(graph[atom])), symbol].append(atom)
        self._twins = [atoms for atoms in terminal.values() if len(atoms) > 1]
        for atom, symbol in graph.nodes(data="symbol"):
            graph.nodes[atom]["label"] = symbol, *sorted(graph.nodes[k]["symbol"] for k in graph[atom])
        counted = {atom for atoms in self._twins for atom in atoms}
        self._all_windows = configuration(graph, molecule.positions)
        self._windows = [restraint for restraint in self._all_windows if counted.isdisjoint(restraint.atoms)]
        self._skeleton = nx.Graph(graph.subgraph(set(graph) - counted))

    def same(self, other: "Compound") -> bool:
        return self._maps_onto(other, {}, {}, self._windows)

    def same_bonds(self, other: "Compound") -> bool:
        return self._maps_onto(other, {}, {}, [])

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

        # The order of a group is the product of the orbits' sizes, as one atom after another is held fixed.
        marks: dict[int, Hashable] = dict(roles)
        colours = _colours(self._skeleton, marks)
        for atom in self._skeleton:
            if alike := [k for k in self._skeleton if k != atom and colours[k] == colours[atom]]:
                held = marks | {atom: ("held", atom)}
                number *= 1 + sum(self._maps_onto(self, held, marks | {k: held[atom]}, self._windows) for k in alike)
                marks, colours = held, _colours(self._skeleton, held)
        return number

    def _maps_onto(
        self,
        other: "Compound",
        marks: Mapping[int, Hashable],
        theirs: Mapping[int, Hashable],
        kept: Sequence[Restraint],
    ) -> bool:
        """Whether the other's atoms can be so numbered that it has these bonds, marks and restraints."""
        a, b = self._skeleton, other._skeleton
        ours, others = _colours(a, marks), _colours(b, theirs)
        if (counts := Counter(ours.values())) != Counter(others.values()):
            return False
        starts = (min(part, key=lambda atom: counts[ours[atom]]) for part in nx.connected_components(a))
        order = [atom for start in starts for atom in nx.bfs_tree(a, start)]
        place, due = {atom: k for k, atom in enumerate(order)}, defaultdict(list)
        for restraint in kept:
            due[max(restraint.atoms, key=place.__getitem__)].append(restraint)

        def holds(restraint: Restraint, image: dict[int, int]) -> bool:
            angle = dihedrals(other._x, torch.tensor([[image[atom] for atom in restraint.atoms]]))
            return math.cos(float(angle) - restraint.middle) > 0

        def extends(image: dict[int, int]) -> bool:
            if len(image) == len(order):
                return True
            atom = order[len(image)]
            placed = [set(b[image[k]]) for k in a[atom] if k in image]
            for match in (set.intersection(*placed) if placed else set(b)) - set(image.values()):
                longer = image | {atom: match}
                if others[match] == ours[atom] and all(holds(restraint, longer) for restraint in due[atom]):  # noqa: SIM102
                    if extends(longer):
                        return True
            return False

        return extends({})
