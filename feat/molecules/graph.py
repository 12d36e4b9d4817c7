"""What a molecule's bonds say about how it can move: rotors, rings, and the configurations that it must keep."""

import math
from dataclasses import dataclass

import networkx as nx
import numpy as np
import openmm
import torch

from feat.molecules.geometry import dihedrals
from feat.molecules.molecule import Molecule

# A bond between two unsaturated atoms is double if its rest length (nm) is below this. Atoms: (element, neighbours).
# Conjugated single bonds are longer, and amides and amidinium ions (0.133 nm and up) are free to turn.
_DOUBLE = {
    (("C", 3), ("C", 3)): 0.141,
    (("C", 3), ("N", 2)): 0.1325,
    (("N", 2), ("N", 2)): 0.132,
    (("N", 2), ("N", 3)): 0.129,
    (("C", 3), ("N", 3)): 0.130,
}
_TETRAHEDRAL = {"B", "C", "N", "Si"}
_STABLE_PYRAMIDS = {"S", "P", "Se", "As"}  # with three neighbours these are stereocentres, unlike an amine


@dataclass(frozen=True)
class Window:
    """The angles of a torsion that lie within `half_width` of `middle`, in radians."""

    atoms: tuple[int, ...]
    middle: float
    half_width: float


def bond_graph(molecule: Molecule) -> nx.Graph:
    """Atoms with their `symbol`, and bonds with `double` set where they cannot turn."""
    graph = nx.Graph()
    for atom in molecule.topology.atoms():
        graph.add_node(atom.index, symbol=atom.element.symbol if atom.element else "")
    graph.add_edges_from((a.index, b.index) for a, b in molecule.topology.bonds())
    rest = {}
    for force in molecule.system.getForces():
        if isinstance(force, openmm.HarmonicBondForce):
            for i, j, length, _ in map(force.getBondParameters, range(force.getNumBonds())):
                rest[frozenset((i, j))] = length.value_in_unit(openmm.unit.nanometer)
    for i, j, bond in graph.edges(data=True):
        first, second = sorted((graph.nodes[atom]["symbol"], graph.degree[atom]) for atom in (i, j))
        length = rest.get(frozenset((i, j)), np.linalg.norm(molecule.positions[i] - molecule.positions[j]))
        bond["double"] = length < _DOUBLE.get((first, second), 0.0)
    return graph


def configuration(graph: nx.Graph, positions: np.ndarray) -> list[Window]:
    """Windows that hold each stereocentre and each double bond in the configuration that `positions` has."""
    x = torch.as_tensor(positions)[None]

    def angle(atoms: tuple[int, ...]) -> float:
        return float(dihedrals(x, torch.tensor([atoms])))

    def bent(centre: int) -> bool:
        a, b = (positions[other] - positions[centre] for other in list(graph[centre])[:2])
        return bool(a @ b > -0.94 * np.linalg.norm(a) * np.linalg.norm(b))

    windows = []
    for centre, symbol in graph.nodes(data="symbol"):
        corners = tuple(graph[centre])
        if len(corners) == 3 and symbol in _STABLE_PYRAMIDS:
            corners = (*corners, centre)
        # The corners' dihedral has the sign of their tetrahedron's volume. A square-planar metal has none to keep.
        if len(corners) == 4 and (symbol in _TETRAHEDRAL or abs(math.sin(angle(corners))) > 0.2):
            windows.append(Window(corners, math.copysign(math.pi / 2, angle(corners)), math.pi / 2))
    small_rings = {frozenset(bond) for ring in nx.simple_cycles(graph, 7) for bond in nx.utils.pairwise(ring, True)}
    for i, j, double in graph.edges(data="double"):
        if double and frozenset((i, j)) not in small_rings and bent(i) and bent(j):
            atoms = (min(set(graph[i]) - {j}), i, j, min(set(graph[j]) - {i}))
            windows.append(Window(atoms, 0.0 if math.cos(angle(atoms)) > 0 else math.pi, math.pi / 2))
    return windows


def rotors(graph: nx.Graph) -> np.ndarray:
    """A row for each bond that can turn freely: its two atoms, then a flag for each atom that turns with the second."""
    rows = []
    for i, j in nx.bridges(graph):
        if min(graph.degree[i], graph.degree[j]) > 1 and not graph.edges[i, j]["double"]:
            side = nx.node_connected_component(nx.restricted_view(graph, [], [(i, j)]), j)
            if 2 * len(side) > len(graph):
                i, j, side = j, i, set(graph) - side
            rows.append([i, j, *(atom in side and atom != j for atom in range(len(graph)))])
    return np.array(rows, dtype=np.int32).reshape(len(rows), 2 + len(graph))


def puckering_rings(graph: nx.Graph) -> np.ndarray:
    """(ring systems, atoms, 3): for each atom, the ring atom that it hangs on and two of that one's ring neighbours.

    Fused rings make one system, while spiro rings are separate. Flat systems of small unsaturated rings are left out.
    """
    systems = []
    for ring in nx.biconnected_components(graph):
        if len(ring) < 4:
            continue
        sizes = [len(cycle) for cycle in nx.minimum_cycle_basis(graph.subgraph(ring))]
        if max(sizes) <= 6 and all(graph.degree[atom] < 4 for atom in ring) and not _has_pyramid(graph, ring):
            continue
        anchors = {atom: path[0] for atom, path in nx.multi_source_dijkstra_path(graph, ring).items()}
        systems.append([[anchors[atom], *sorted(set(graph[anchors[atom]]) & ring)[:2]] for atom in range(len(graph))])
    return np.array(systems, dtype=np.int64).reshape(len(systems), len(graph), 3)


def _has_pyramid(graph: nx.Graph, ring: set[int]) -> bool:
    """Whether a six-ring or larger has an atom that may fold it, as sulfur does in a phenothiazine."""
    return len(ring) > 5 and any(graph.nodes[atom]["symbol"] not in ("C", "N") for atom in ring)


def torsions(graph: nx.Graph) -> list[tuple[int, ...]]:
    """One torsion about each inner bond, rings included, through the most substituted neighbours."""

    def outer(atom: int, partner: int) -> int:
        return max(sorted(set(graph[atom]) - {partner}), key=graph.degree)

    found = [(outer(i, j), i, j, outer(j, i)) for i, j in graph.edges if min(graph.degree[i], graph.degree[j]) > 1]
    return [atoms for atoms in found if atoms[0] != atoms[3]]
