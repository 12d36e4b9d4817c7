"""The moves by which a molecule crosses a barrier in one step: turns about its rotors, and flips.

A flip mirrors some atoms in a plane, and carries each other atom along with the corner that it hangs on, so that every
substituent keeps its handedness. It is its own inverse. As a table it has a row for each atom: the three atoms of
that corner, centre first, and whether the atom is mirrored. A last row (a, i, j, b) gives the plane, which holds the
line i–j and comes as close as it can to a and b.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np

from feat.molecules.double_bonds import straight
from feat.molecules.graph import Restraint, folds, free_rotors, keeps_handedness, puckers, ring_systems

_PYRAMID = 0.5  # the triple product of three bonds' directions: 0.77 at tetrahedral angles, and 0 in a plane
_LONGEST_FLAP = 4  # atoms


class Jumps(NamedTuple):
    """A molecule's rotors and flips, which are numbered in this order."""

    rotors: np.ndarray = np.zeros((0, 2), np.int32)  # as `graph.rotors` gives them
    flips: np.ndarray = np.zeros((0, 0, 4), np.int32)
    flaps: int = 0  # how many of the flips, at their end, mirror only a part of a ring
    ring_atoms: frozenset[int] = frozenset()  # of the ring systems that have such flaps
    amines: frozenset[int] = frozenset()  # the nitrogens that a flip inverts


def jumps_of(graph: nx.Graph, positions: np.ndarray, region: Sequence[Restraint] = ()) -> Jumps:
    """The flips turn an amine or a whole ring system inside out, as from chair to chair, or flap a part of a ring."""
    flips, ring_atoms = list(_amines(graph, positions)), frozenset[int]()
    amines = frozenset(flip[-1][1] for flip in flips)
    flaps: list[list[list[int]]] = []
    mirrored: set[frozenset[int]] = set()
    for rings in ring_systems(graph):
        atoms = frozenset().union(*rings)
        skeletons, (i, a, j) = [atoms] * folds(graph, rings), rings[0][:3]
        if len(atoms) > 6:  # which may be twisted or bowl-shaped, with its substituents bent out of the way
            skeletons += _skeletons(graph, positions, atoms)
        for skeleton in (each for each in dict.fromkeys(skeletons) if each not in mirrored):
            mirrored.add(skeleton)
            flips.append(_flip(_corners(graph, skeleton), skeleton - {i, a, j}, (a, i, j, a)))
        corners = _corners(graph, atoms)
        if found := [_flip(corners, *flap) for ring in rings for flap in _flaps(graph, atoms, ring)]:
            flaps, ring_atoms = flaps + found, ring_atoms | atoms
    tables = np.array(flips + flaps, dtype=np.int32).reshape(-1, len(graph) + 1, 4)
    return Jumps(free_rotors(graph, region), tables, len(flaps), ring_atoms, amines)


def _skeletons(graph: nx.Graph, positions: np.ndarray, system: frozenset[int]) -> list[frozenset[int]]:
    """Two sets of atoms to mirror: the ring system with the first atoms that hang on it, and as much as can be.

    An atom that keeps its handedness takes only two of its bonds along, and its other two substituents change places.
    Where those are alike, the second set gives the exact mirror image, which is always accepted.
    """
    rings = [atoms for atoms in nx.biconnected_components(graph) if len(atoms) > 2]
    rigid = {atom for atoms in rings if any(keeps_handedness(graph, k) for k in atoms) for atom in atoms} - system

    def onward(atom: int) -> list[int]:
        others = sorted(set(graph[atom]) - reached)
        if atom in rigid or graph.degree[atom] > 4 or straight(graph, positions, atom):
            return []
        if not keeps_handedness(graph, atom):
            return others
        rest = nx.restricted_view(graph, [atom], [])
        return [] if atom in system else [max(others, key=lambda other: len(nx.node_connected_component(rest, other)))]

    reached = set(system)
    queue = [other for atom in sorted(system) for other in onward(atom)]
    near = system.union(queue)
    reached.update(queue)
    for atom in queue:
        queue += (found := onward(atom))
        reached.update(found)
    return [near, frozenset(reached)]


def _corners(graph: nx.Graph, skeleton: frozenset[int]) -> list[list[int]]:
    """For each atom, the nearest one of the skeleton and two more that fix a frame there."""

    def corner(anchor: int) -> list[int]:
        first, *others = sorted(skeleton.intersection(graph[anchor]))
        return [anchor, first, others[0] if others else min(skeleton.intersection(graph[first]) - {anchor})]

    paths = nx.multi_source_dijkstra_path(graph, set(skeleton))
    return [corner(paths[atom][0]) for atom in range(len(graph))]


def _flip(corners: list[list[int]], mirrored: Collection[int], plane: Sequence[int]) -> list[list[int]]:
    return [*([*corner, atom in mirrored] for atom, corner in enumerate(corners)), list(plane)]


def _flaps(graph: nx.Graph, system: frozenset[int], ring: list[int]) -> Iterator[tuple[list[int], list[int]]]:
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
