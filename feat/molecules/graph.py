"""What a molecule's bonds say about how it can move: rotors, rings, and the configurations that it must keep."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import networkx as nx
import numpy as np
import torch

from feat.core.potential import Jumps
from feat.molecules.double_bonds import double_bonds, straight
from feat.molecules.geometry import dihedrals
from feat.molecules.molecule import Molecule

_TETRAHEDRAL = {"B", "C", "N", "Si"}
_STABLE_PYRAMIDS = {"S", "P", "Se", "As"}  # with three neighbours these are stereocentres, unlike an amine
_PYRAMID = 0.5  # the triple product of three bonds' directions: 0.77 at tetrahedral angles, and 0 in a plane
_LARGE = 60  # atoms


@dataclass(frozen=True)
class Window:
    """What lies within `half_width` of `middle`: of a torsion in radians, or of two atoms' distance in nm."""

    atoms: tuple[int, ...]
    middle: float
    half_width: float


def bond_graph(molecule: Molecule) -> nx.Graph:
    """Atoms with their `symbol`, and bonds with `double` set where they are more than single."""
    graph = nx.Graph()
    for atom in molecule.topology.atoms():
        graph.add_node(atom.index, symbol=atom.element.symbol if atom.element else "")
    graph.add_edges_from(((a.index, b.index) for a, b in molecule.topology.bonds()), double=False)
    graph.add_edges_from(double_bonds(molecule, graph), double=True)
    return graph


def configuration(graph: nx.Graph, positions: np.ndarray) -> list[Window]:
    """Windows that hold each stereocentre and each double bond in the configuration that `positions` has."""
    x = torch.as_tensor(positions)[None]

    def angle(atoms: tuple[int, ...]) -> float:
        return float(dihedrals(x, torch.tensor([atoms])))

    windows = []
    for centre, symbol in graph.nodes(data="symbol"):
        corners = tuple(graph[centre])
        if len(corners) == 3 and symbol in _STABLE_PYRAMIDS:
            corners = (*corners, centre)
        # The corners' dihedral has the sign of their tetrahedron's volume. A square-planar metal has none to keep.
        if len(corners) == 4 and (symbol in _TETRAHEDRAL or abs(math.sin(angle(corners))) > 0.2):
            windows.append(Window(corners, math.copysign(math.pi / 2, angle(corners)), math.pi / 2))
    doubles = nx.Graph((i, j) for i, j, double in graph.edges(data="double") if double)
    for run in nx.connected_components(doubles):  # one double bond, or several in a line
        ends = sorted(atom for atom in run if not straight(graph, positions, atom))
        if len(ends) == 2 and all(set(graph[end]) - run for end in ends):
            atoms = (min(set(graph[ends[0]]) - run), *ends, min(set(graph[ends[1]]) - run))
            twist = len(run) % 2 * math.pi / 2  # an allene's ends stand at right angles
            windows.append(Window(atoms, twist if math.cos(angle(atoms) - twist) > 0 else twist + math.pi, math.pi / 2))
    return windows


def rotors(graph: nx.Graph) -> np.ndarray:
    """A row for each bond that can turn freely: its two atoms, then a flag for each atom that turns with the second."""
    rows = []
    for i, j in nx.bridges(graph):
        degrees = graph.degree[i], graph.degree[j]
        # Force fields let the groups at the ends of an alkyne or an allene turn, whatever the bonds' orders.
        if min(degrees) > 1 and not (graph.edges[i, j]["double"] and min(degrees) > 2):
            side = nx.node_connected_component(nx.restricted_view(graph, [], [(i, j)]), j)
            if 2 * len(side) > len(graph):
                i, j, side = j, i, set(graph) - side
            rows.append([i, j, *(atom in side and atom != j for atom in range(len(graph)))])
    return np.array(rows, dtype=np.int32).reshape(len(rows), 2 + len(graph))


def _held(rows: np.ndarray, region: Sequence[Window]) -> np.ndarray:
    """Which rotors a window keeps to half a circle or less."""
    held = {frozenset(w.atoms[1:3]) for w in region if len(w.atoms) == 4 and w.half_width < math.pi / 2 + 1e-6}
    return np.array([frozenset(row[:2]) in held for row in rows.tolist()], dtype=bool)


def confined(graph: nx.Graph, region: Sequence[Window]) -> bool:
    """Whether the region holds a large molecule in one conformer: every rotor larger than a methyl group has a narrow
    window, and no ring that can pucker has more than five atoms."""
    rows = rotors(graph)
    large = _held(rows, region)[rows[:, 2:].sum(axis=1) > 3]
    if len(graph) <= _LARGE or not len(large) or not large.all():
        return False
    return all(len(ring) <= 5 for ring, _ in _puckering(graph))


def _puckering(graph: nx.Graph) -> Iterator[tuple[set[int], int]]:
    """Each ring system that can pucker, and the size of its largest ring.

    Fused rings make one system, while spiro rings are separate. Flat systems of small unsaturated rings are left out.
    """
    for ring in (atoms for atoms in nx.biconnected_components(graph) if len(atoms) > 3):
        size = max(map(len, nx.minimum_cycle_basis(graph.subgraph(ring))))
        if size > 6 or any(graph.degree[atom] > 3 for atom in ring) or _has_pyramid(graph, ring):
            yield ring, size


def puckering_rings(graph: nx.Graph) -> np.ndarray:
    """(ring systems, atoms, 3): for each atom, the ring atom that it hangs on and two of that one's ring neighbours."""
    systems = []
    for ring, _ in _puckering(graph):
        anchors = {atom: path[0] for atom, path in nx.multi_source_dijkstra_path(graph, ring).items()}
        systems.append([[anchors[atom], *sorted(set(graph[anchors[atom]]) & ring)[:2]] for atom in range(len(graph))])
    return np.array(systems, dtype=np.int64).reshape(len(systems), len(graph), 3)


def jumps(graph: nx.Graph, positions: np.ndarray, region: Sequence[Window] = ()) -> Jumps:
    """The rotors worth turning: all, unless the region confines the molecule. And the flips: rings, then amines."""
    rows = rotors(graph)
    free = rows[~_held(rows, region)] if confined(graph, region) else rows
    return Jumps(free, np.concatenate([puckering_rings(graph), _amines(graph, positions)]))


def _amines(graph: nx.Graph, positions: np.ndarray) -> np.ndarray:
    """A row like those of `puckering_rings` for each pyramidal nitrogen.

    It swings the nitrogen's smallest free substituent across the plane of the other two, which inverts it.
    """
    rows = []
    for centre in (atom for atom, symbol in graph.nodes(data="symbol") if symbol == "N" and graph.degree[atom] == 3):
        bonds = positions[list(graph[centre])] - positions[centre]
        cut = nx.restricted_view(graph, [centre], [])
        sides = {atom: nx.node_connected_component(cut, atom) for atom in sorted(graph[centre])}
        free = [atom for atom, side in sides.items() if len(side & sides.keys()) == 1]
        if free and abs(np.linalg.det(bonds)) > _PYRAMID * np.linalg.norm(bonds, axis=1).prod():
            swung = min(free, key=lambda atom: len(sides[atom]))
            hinge, other = sorted(sides.keys() - {swung})
            rows.append(np.array([[centre, hinge, swung if k in sides[swung] else other] for k in range(len(graph))]))
    return np.array(rows, dtype=np.int64).reshape(len(rows), len(graph), 3)


def ring_sizes(graph: nx.Graph) -> list[int]:
    """For each system of rings that can pucker, the atoms of its largest single ring."""
    return [size for _, size in _puckering(graph)]


def _has_pyramid(graph: nx.Graph, ring: set[int]) -> bool:
    """Whether a six-ring or larger has an atom that may fold it, as sulfur does in a phenothiazine."""
    return len(ring) > 5 and any(graph.nodes[atom]["symbol"] not in ("C", "N") for atom in ring)


def torsions(graph: nx.Graph) -> list[tuple[int, ...]]:
    """One torsion about each inner bond, rings included, through the most substituted neighbours."""

    def outer(atom: int, partner: int) -> int:
        return max(sorted(set(graph[atom]) - {partner}), key=graph.degree)

    found = [(outer(i, j), i, j, outer(j, i)) for i, j in graph.edges if min(graph.degree[i], graph.degree[j]) > 1]
    return [atoms for atoms in found if atoms[0] != atoms[3]]
