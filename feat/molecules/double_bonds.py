"""Finds the double bonds of a molecule whose files give no bond orders."""

from collections import Counter

import networkx as nx
import numpy as np
import openmm

from feat.molecules.connectivity import Pair, stiffest_springs
from feat.molecules.molecule import Molecule

_LONGEST = 0.144  # nm: conjugated single bonds between carbons are longer
_BARRIER = 120.0  # kJ/mol: above any amide's, and below any alkene's
# For (element, neighbours): how many π bonds it can take, and how much it needs each one.
_APPETITE = {("C", 3): (1, 100), ("C", 2): (2, 100), ("N", 2): (1, 10), ("N", 1): (2, 10), ("N", 3): (1, 0)}
_APPETITE |= {(symbol, 1): (1, 10) for symbol in ("O", "S", "Se")}
_OXIDE = (1, 5)  # an oxygen on nitrogen, which would rather be O⁻ than leave a carbon or nitrogen without its π bond


def straight(graph: nx.Graph, positions: np.ndarray, atom: int) -> bool:
    """Whether the atom lies on a line between its only two neighbours."""
    if graph.degree[atom] != 2:
        return False
    a, b = (positions[other] - positions[atom] for other in graph[atom])
    return bool(a @ b < -0.94 * np.linalg.norm(a) * np.linalg.norm(b))


def _twofold_barriers(system: openmm.System) -> Counter[frozenset[int]]:
    barriers: Counter[frozenset[int]] = Counter()
    for force in system.getForces():
        if isinstance(force, openmm.PeriodicTorsionForce | openmm.RBTorsionForce):
            for _, i, j, _, *values in map(force.getTorsionParameters, range(force.getNumTorsions())):
                if len(values) > 3:
                    barriers[frozenset((i, j))] -= values[2]._value
                elif values[0] == 2:
                    barriers[frozenset((i, j))] -= 2 * values[2]._value * np.cos(values[1]._value)
    return barriers


def _pairing(candidates: nx.Graph) -> tuple[set[Pair], int]:
    matched = nx.max_weight_matching(candidates)
    return {(a[0], b[0]) for a, b in matched}, sum(candidates.edges[edge]["weight"] for edge in matched)


def double_bonds(molecule: Molecule, graph: nx.Graph) -> list[Pair]:
    """The bonds outside small rings that are double in every best Lewis structure.

    One that resonance can move, as in an amidinium ion, is left out and so is free to turn, as an amide is. Where
    valence says nothing, as for united atoms, the force field's own barrier decides.
    """
    symbols, x, springs = dict(graph.nodes(data="symbol")), molecule.positions, stiffest_springs(molecule.system)
    united = {
        a for a in graph if not symbols[a] or ((symbols[a], graph.degree[a]) == ("C", 2) and not straight(graph, x, a))
    }

    def appetite(atom: int) -> tuple[int, int]:
        if graph.degree[atom] == 1 and symbols[atom] == "O" and symbols[next(iter(graph[atom]))] == "N":
            return _OXIDE
        return (0, 0) if atom in united else _APPETITE.get((symbols[atom], graph.degree[atom]), (0, 0))

    candidates, inner = nx.Graph(), {edge for edge in graph.edges if min(map(graph.degree, edge)) > 1}
    for i, j in graph.edges:
        length = springs.get((min(i, j), max(i, j)), (np.linalg.norm(x[i] - x[j]),))[0]
        (slots_i, need_i), (slots_j, need_j) = appetite(i), appetite(j)
        if need_i + need_j and (length < _LONGEST or (i, j) not in inner):
            pairs = (((i, a), (j, b)) for a in range(slots_i) for b in range(slots_j))
            candidates.add_edges_from(pairs, weight=need_i + need_j)
    matched, best = _pairing(candidates)
    small_rings = {frozenset(bond) for ring in nx.simple_cycles(graph, 7) for bond in nx.utils.pairwise(ring, True)}
    barriers, found = _twofold_barriers(molecule.system) if united else Counter(), []
    for i, j in sorted(edge for edge in inner if frozenset(edge) not in small_rings):
        if united & {i, j}:
            if barriers[frozenset((i, j))] > _BARRIER:
                found.append((i, j))
        elif matched & {(i, j), (j, i)}:
            without = nx.restricted_view(candidates, [], [((i, a), (j, b)) for a in (0, 1) for b in (0, 1)])
            if _pairing(nx.Graph(without))[1] < best:
                found.append((i, j))
    return found
