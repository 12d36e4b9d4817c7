"""The moves by which a molecule crosses a barrier in one step: turns about its rotors, and flips.

A flip mirrors some atoms in a plane, and carries each other atom along with the corner that it hangs on, so that every
substituent keeps its handedness. It is its own inverse. As a table it has a row for each atom: the three atoms of
that corner, centre first, and whether the atom is mirrored. A last row (a, i, j, b) gives the plane, which holds the
line i–j and comes as close as it can to a and b.
"""

from collections.abc import Collection, Iterator, Sequence

import networkx as nx
import numpy as np

from feat.core.potential import Jumps
from feat.molecules.graph import Window, free_rotors, puckering_rings, puckers

_PYRAMID = 0.5  # the triple product of three bonds' directions: 0.77 at tetrahedral angles, and 0 in a plane
_LONGEST_FLAP = 4  # atoms


def jumps_of(graph: nx.Graph, positions: np.ndarray, region: Sequence[Window] = ()) -> Jumps:
    """The flips turn an amine or a whole ring system inside out, as from chair to chair, or flap a part of a ring."""
    flips, ring_atoms = list(_amines(graph, positions)), frozenset[int]()
    flaps: list[list[list[int]]] = []
    for rings in puckering_rings(graph):
        atoms = set().union(*rings)
        anchors = {atom: path[0] for atom, path in nx.multi_source_dijkstra_path(graph, atoms).items()}
        corners = [[anchors[atom], *sorted(set(graph[anchors[atom]]) & atoms)[:2]] for atom in range(len(graph))]
        i, a, j = rings[0][:3]
        flips.append(_flip(corners, atoms - {i, a, j}, (a, i, j, a)))
        if found := [_flip(corners, *flap) for ring in rings for flap in _flaps(graph, atoms, ring)]:
            flaps, ring_atoms = flaps + found, ring_atoms | atoms
    tables = np.array(flips + flaps, dtype=np.int32).reshape(-1, len(graph) + 1, 4)
    return Jumps(free_rotors(graph, region), tables, len(flaps), ring_atoms)


def _flip(corners: list[list[int]], mirrored: Collection[int], plane: Sequence[int]) -> list[list[int]]:
    return [*([*corner, atom in mirrored] for atom, corner in enumerate(corners)), list(plane)]


def _flaps(graph: nx.Graph, system: set[int], ring: list[int]) -> Iterator[tuple[list[int], list[int]]]:
    """Stretches of a ring, each with the two atoms on either side. Where those four are nearly in a plane, mirroring
    the stretch in it strains nothing. Rings of five atoms or fewer need no such help."""
    if len(ring) > 5 and puckers(graph, ring):
        for length in range(1, min(len(ring) // 2 - 1, _LONGEST_FLAP) + 1):
            for start in range(len(ring)):
                a, i, *stretch, j, b = (2 * ring)[start : start + length + 4]
                if all(len(system.intersection(graph[atom])) == 2 for atom in stretch):
                    yield stretch, [a, i, j, b]


def _amines(graph: nx.Graph, positions: np.ndarray) -> Iterator[list[list[int]]]:
    """A pyramidal nitrogen inverts when its smallest free substituent swings across the plane of the other two."""
    for centre in (atom for atom, symbol in graph.nodes(data="symbol") if symbol == "N" and graph.degree[atom] == 3):
        bonds = positions[list(graph[centre])] - positions[centre]
        cut = nx.restricted_view(graph, [centre], [])
        sides = {atom: nx.node_connected_component(cut, atom) for atom in sorted(graph[centre])}
        free = [atom for atom, side in sides.items() if len(side & sides.keys()) == 1]
        if free and abs(np.linalg.det(bonds)) > _PYRAMID * np.linalg.norm(bonds, axis=1).prod():
            swung = min(free, key=lambda atom: len(sides[atom]))
            hinge, other = sorted(sides.keys() - {swung})
            corners = [[centre, hinge, swung if atom in sides[swung] else other] for atom in range(len(graph))]
            yield _flip(corners, [swung], (other, centre, hinge, other))
