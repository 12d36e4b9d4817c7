"""What a molecule's bonds say about how it can move: rotors, rings, and the configurations that it must keep."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import networkx as nx
import numpy as np
import torch

from feat.molecules.double_bonds import double_bonds, straight
from feat.molecules.geometry import dihedrals
from feat.molecules.molecule import Molecule

_TETRAHEDRAL = {"B", "C", "N", "Si"}
_STABLE_PYRAMIDS = {"S", "P", "Se", "As"}  # with three neighbours these are stereocentres, unlike an amine
_LARGE = 60  # atoms


@dataclass(frozen=True)
class Restraint:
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


def atom_kinds(graph: nx.Graph) -> dict[int, str]:
    """A label for each atom, which is the same for those that the bonds do not tell apart."""
    hashes = nx.weisfeiler_lehman_subgraph_hashes(graph, node_attr="symbol", iterations=len(graph) // 2)
    return {atom: own[-1] for atom, own in hashes.items()}


def keeps_handedness(graph: nx.Graph, atom: int) -> bool:
    """Whether the atom cannot invert, as a flat one or an amine's nitrogen can."""
    return graph.degree[atom] > 3 or (graph.degree[atom] == 3 and graph.nodes[atom]["symbol"] in _STABLE_PYRAMIDS)


def configuration(graph: nx.Graph, positions: np.ndarray) -> list[Restraint]:
    """Windows that hold each stereocentre and each double bond in the configuration that `positions` has."""
    x = torch.as_tensor(positions)[None]

    def angle(atoms: tuple[int, ...]) -> float:
        return float(dihedrals(x, torch.tensor([atoms])))

    restraints = []
    for centre, symbol in graph.nodes(data="symbol"):
        corners = tuple(graph[centre])
        if len(corners) == 3 and symbol in _STABLE_PYRAMIDS:
            corners = (*corners, centre)
        # The corners' dihedral has the sign of their tetrahedron's volume. A square-planar metal has none to keep.
        if len(corners) == 4 and (symbol in _TETRAHEDRAL or abs(math.sin(angle(corners))) > 0.2):
            restraints.append(Restraint(corners, math.copysign(math.pi / 2, angle(corners)), math.pi / 2))
    doubles = nx.Graph((i, j) for i, j, double in graph.edges(data="double") if double)
    for run in nx.connected_components(doubles):  # one double bond, or several in a line
        ends = sorted(atom for atom in run if not straight(graph, positions, atom))
        if len(ends) == 2 and all(set(graph[end]) - run for end in ends):
            atoms = (min(set(graph[ends[0]]) - run), *ends, min(set(graph[ends[1]]) - run))
            twist = len(run) % 2 * math.pi / 2  # an allene's ends stand at right angles
            restraints.append(
                Restraint(atoms, twist if math.cos(angle(atoms) - twist) > 0 else twist + math.pi, math.pi / 2)
            )
    return restraints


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


def _held(rows: np.ndarray, region: Sequence[Restraint]) -> np.ndarray:
    """Which rotors a restraint keeps to half a circle or less."""
    held = {frozenset(w.atoms[1:3]) for w in region if len(w.atoms) == 4 and w.half_width < math.pi / 2 + 1e-6}
    return np.array([frozenset(row[:2]) in held for row in rows.tolist()], dtype=bool)


def confined(graph: nx.Graph, region: Sequence[Restraint]) -> bool:
    """Whether the region holds a large molecule in one conformer: every rotor larger than a methyl group has a narrow
    restraint, and no ring that can pucker has more than five atoms."""
    rows = rotors(graph)
    large = _held(rows, region)[rows[:, 2:].sum(axis=1) > 3]
    if len(graph) <= _LARGE or not len(large) or not large.all():
        return False
    return all(len(set().union(*system)) <= 5 for system in puckering_rings(graph))


def free_rotors(graph: nx.Graph, region: Sequence[Restraint]) -> np.ndarray:
    """The rotors worth turning: all, unless the region confines the molecule."""
    rows = rotors(graph)
    return rows[~_held(rows, region)] if confined(graph, region) else rows


def ring_systems(graph: nx.Graph) -> list[list[list[int]]]:
    """Each system of fused or bridged rings, as its rings with their atoms in order. Spiro rings are separate."""
    return [
        [[i for i, _ in nx.find_cycle(graph.subgraph(ring))] for ring in nx.minimum_cycle_basis(graph.subgraph(atoms))]
        for atoms in nx.biconnected_components(graph)
        if len(atoms) > 3
    ]


def folds(graph: nx.Graph, rings: list[list[int]]) -> bool:
    """Whether a ring system can pucker. One of small unsaturated rings is flat, unless it is crowded."""
    return any(puckers(graph, ring) for ring in rings) or _has_pyramid(graph, set().union(*rings))


def puckering_rings(graph: nx.Graph) -> list[list[list[int]]]:
    return [rings for rings in ring_systems(graph) if folds(graph, rings)]


def folding(graph: nx.Graph, system: list[list[int]]) -> list[list[int]]:
    """Those rings of such a system that pucker, or all if only the whole folds."""
    return [ring for ring in system if puckers(graph, ring)] or system


def ring_sizes(graph: nx.Graph) -> list[list[int]]:
    return [list(map(len, folding(graph, system))) for system in puckering_rings(graph)]


def puckers(graph: nx.Graph, ring: Collection[int]) -> bool:
    return len(ring) > 6 or any(graph.degree[atom] > 3 for atom in ring) or _has_pyramid(graph, ring)


def _has_pyramid(graph: nx.Graph, ring: Collection[int]) -> bool:
    """Whether a six-ring or larger has an atom that may fold it, as sulfur does in a phenothiazine."""
    return len(ring) > 5 and any(graph.nodes[atom]["symbol"] not in ("C", "N") for atom in ring)


def torsions(graph: nx.Graph) -> list[tuple[int, ...]]:
    """One torsion about each inner bond, rings included, through the most substituted neighbours."""

    def outer(atom: int, partner: int) -> int:
        return max(sorted(set(graph[atom]) - {partner}), key=graph.degree)

    found = [(outer(i, j), i, j, outer(j, i)) for i, j in graph.edges if min(graph.degree[i], graph.degree[j]) > 1]
    return [atoms for atoms in found if atoms[0] != atoms[3]]
