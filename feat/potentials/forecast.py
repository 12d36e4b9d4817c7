"""A learned guess of what a refitted force field still gets wrong: mostly how its internal coordinates are coupled.

It only chooses the structures on which a potential is called. So it needs no forces and no bounds, and cannot bias.
"""

from collections.abc import Callable, Hashable, Iterator
from itertools import combinations, product

import networkx as nx
import torch
from torch import Tensor

from feat.molecules.graph import atom_kinds
from feat.potentials.least_squares import CHUNK, Basis, Gaps, Model, Terms, measure, solved
from feat.potentials.refitting import ORDERS, Internals, elements_of, harmonics

# How large each kind of coefficient is expected to be, in kT.
_SIZES = {"linear": 0.3, "square": 0.1, "springs": 0.15, "far springs": 0.07, "torsion": 0.3, "torsion spring": 0.15}
_SIZES |= {"twists": 0.5, "charge": 0.5, "elements": 0.5, "contact": 0.2}
_REACH, _WIDTH = 0.5, 0.06  # nm: of a contact, and of each of the shells in which it is learned
_SHELLS = torch.tensor([0.13, 0.18, 0.23, 0.28, 0.33, 0.38, 0.45], dtype=torch.float32)
_SATURATION = 6.0  # spreads of a spring, past which nothing is extrapolated
Product = tuple[str, Hashable, int, int]
"""Its kind; what it shares with all products that have the same coefficient; and its two columns."""


def _stretches(atoms: Tensor, x: Tensor) -> Terms:
    values = measure(x[:, atoms])[..., None]
    centres, limits = values.mean(0), _SATURATION * values.std(0)
    return Terms(atoms, lambda value: _SATURATION * ((value - centres) / limits).tanh())


def _shells(distance: Tensor) -> Tensor:
    return torch.cat([0.3 / distance, (-((distance - _SHELLS) / _WIDTH).square().clamp(max=30)).exp()], -1)


def _products(graph: nx.Graph, own: Internals, columns: list[list[list[int]]]) -> Iterator[Product]:
    """Atoms that the bonds make equal share their coefficients, so each of those is seen more often."""
    kinds = atom_kinds(graph)

    def like(*terms: tuple[int, ...]) -> Hashable:
        ways = (sum(way, ()) for order in (terms, terms[::-1]) for way in product(*((t, t[::-1]) for t in order)))
        return min(tuple((kinds[atom], way.index(atom)) for atom in way) for way in ways)

    springs = {atoms: column for atoms, (column,) in zip(own.bonds + own.angles, columns[0] + columns[1], strict=True)}
    for atoms, column in springs.items():
        yield from (("linear", atoms, column, 0), ("square", like(atoms), column, column))
    for first, second in combinations(springs, 2):
        here, there = ({*atoms[1:-1]} or {*atoms} for atoms in (first, second))
        if here & there:
            yield "springs", like(first, second), springs[first], springs[second]
        elif any(graph.has_edge(*pair) for pair in product(here, there)):
            facing = first[1] in second and second[1] in first
            if facing if len(first) == 3 else all(graph.degree[atom] > 1 for atom in here | there):
                yield "far springs", like(first, second), springs[first], springs[second]
    torsions = dict(zip(own.torsions, columns[2], strict=True))
    for four, waves in torsions.items():
        yield from (("torsion", (four, column), column, 0) for column in waves)
        for atoms in (way for part in (four[1:3], four[:3], four[1:]) for way in (part, part[::-1]) if way in springs):
            for order in range(len(ORDERS)):
                yield "torsion spring", (like(four, atoms), order), waves[order], springs[atoms]
    flat = [four for four in torsions if max(graph.degree[atom] for atom in four[1:3]) < 4]
    for first, second in combinations(flat, 2):
        if len({*first} & {*second}) > 2:  # through sin 2φ, which is how far each is out of plane
            yield "twists", (first, second), torsions[first][len(ORDERS) + 1], torsions[second][len(ORDERS) + 1]
    for pair, (charge, *shells) in zip(own.contacts, columns[3], strict=True):
        kind, elements = like(pair), elements_of(graph, pair)
        yield "charge", kind, charge, 0
        yield from (("elements", (elements, k), column, 0) for k, column in enumerate(shells))
        yield from (("contact", (kind, k), column, 0) for k, column in enumerate(shells[2:5]))


class Forecast:
    """Learns from the energies and forces of some `gaps`, and later from more energies."""

    def __init__(self, graph: nx.Graph, gaps: Gaps) -> None:
        x, own = gaps.x, Internals.of(graph, gaps.x, _REACH)
        bonds, angles, torsions, contacts = (
            torch.tensor(atoms, dtype=torch.int64).view(-1, size)
            for atoms, size in ((own.bonds, 2), (own.angles, 3), (own.torsions, 4), (own.contacts, 2))
        )
        basis = Basis(
            [_stretches(bonds, x), _stretches(angles, x), Terms(torsions, harmonics), Terms(contacts, _shells)], x
        )
        numbers = dict[tuple[str, Hashable], int]()
        products = _products(graph, own, [columns.tolist() for columns in basis.columns])
        rows = [(first, second, numbers.setdefault((kind, key), len(numbers))) for kind, key, first, second in products]
        self._model, self._gaps = Model(basis, *torch.tensor(rows).T), gaps
        self._normal, self._right = self._model.force_equations(gaps)
        self._normal.diagonal().add_(torch.tensor([_SIZES[kind] ** -2 for kind, _ in numbers]))

    def fitted(self, x: Tensor, energies: Tensor) -> Callable[[Tensor], Tensor]:
        """From structures to their gaps in kT, up to a constant, once it has also seen these."""
        model, own = self._model, self._gaps
        table, weights = model.table(torch.cat([own.x, x])).double(), torch.cat([own.weights, torch.ones(len(x))])
        solution, _ = solved(self._normal, self._right, table, torch.cat([own.energies, energies]), weights.double())
        return lambda x: torch.cat([model.table(part) @ solution.float() for part in x.split(CHUNK)])
