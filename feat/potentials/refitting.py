"""Refits a force field to a better potential, so that the one can stand in for the other.

It adds terms that the kernel already has, and that are linear in their coefficients: so the fit is least squares.
"""

import copy
import math
from collections.abc import Callable, Collection, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import networkx as nx
import numpy as np
import openmm
import torch
from torch import Tensor

from feat.molecules.molecule import Molecule
from feat.molecules.parameters.born import COULOMB
from feat.molecules.parameters.forces import read_system
from feat.molecules.parameters.tables import PAIR_BOND, SKEWED_BOND, UnsupportedForce
from feat.potentials.least_squares import Basis, Gaps, Model, Terms, measure, solved

ORDERS = torch.tensor([1, 2, 3])


@dataclass(frozen=True)
class FitSettings:
    """The first six are how large coefficients are expected to be, in kT, which keeps them tame where no frame is.

    A spring has one for each power of its stretch, in units of its spread. Last comes the least spread that it is
    given, so that a ring's tight angles cannot get a curvature that outweighs the force field's.
    """

    bond: tuple[float, ...] = (4.0, 0.2, 0.1, 0.004)
    angle: tuple[float, ...] = (1.5, 0.3, 0.11)
    brace: tuple[float, ...] = (0.3, 0.2, 0.007)  # a spring across two or three bonds, which couples them
    torsion: tuple[float, ...] = (0.5, 2.0, 0.5)  # by order: the second also makes a ring or a trigonal atom flat
    coulomb: float = 0.3  # times 1 nm
    softening: float = 0.5  # the share of a wall that is softened
    softest: float = 0.85  # and the most, since only what is left of it keeps two atoms apart
    outlier: float = 4.0  # kT of misfit, at which a frame counts half


FIT = FitSettings()
Atoms = list[tuple[int, ...]]


class _Kind(NamedTuple):
    """`forces` makes the terms from their coefficients (terms, functions) in kJ/mol. Terms with equal `labels` share
    theirs."""

    terms: Terms
    sizes: tuple[float, ...]
    forces: Callable[[np.ndarray], list[openmm.Force]]
    labels: Sequence[Hashable] = ()
    limit: float = math.inf  # on the size of a coefficient


def _springs(atoms: Atoms, sizes: tuple[float, ...], x: Tensor, kt: float) -> _Kind:
    values, powers = measure(x[:, torch.tensor(atoms)])[..., None], torch.arange(1, len(sizes))
    centres, widths = values.mean(0), values.std(0)
    spreads = widths.clamp(min=sizes[-1])

    def forces(coefficients: np.ndarray) -> list[openmm.Force]:
        force = openmm.HarmonicBondForce() if len(atoms[0]) == 2 else openmm.HarmonicAngleForce()
        add, skewed = force.addBond if len(atoms[0]) == 2 else force.addAngle, openmm.CustomBondForce(SKEWED_BOND)
        for name in ("r0", "k", "a"):
            skewed.addPerBondParameter(name)
        shapes = torch.cat([centres, spreads, kt / widths**2], 1).tolist()
        for own, (linear, quadratic, *cubic), (centre, spread, k) in zip(atoms, coefficients, shapes, strict=True):
            # Two springs with different rest values make any parabola, also one with no curvature.
            add(*own, centre - spread, linear / spread**2)
            add(*own, centre, (2 * quadratic - linear) / spread**2 - k * len(cubic))
            if cubic:  # with the bond's own stiffness, its quartic term is just enough to keep a single well
                skewed.addBond(*own, [centre, k, -2 * cubic[0] / k / spread**3])
        return [force, skewed]

    return _Kind(Terms(torch.tensor(atoms), lambda value: ((value - centres) / spreads) ** powers), sizes[:-1], forces)


def harmonics(angle: Tensor) -> Tensor:
    return torch.cat([(angle * ORDERS).cos(), (angle * ORDERS).sin()], -1)


def _torsions(atoms: Atoms) -> _Kind:
    def forces(coefficients: np.ndarray) -> list[openmm.Force]:
        force = openmm.PeriodicTorsionForce()
        for four, row in zip(atoms, coefficients, strict=True):
            for order, cos, sin in zip(ORDERS.tolist(), *row.reshape(2, -1), strict=True):
                force.addTorsion(*four, order, np.arctan2(sin, cos), np.hypot(cos, sin))
        return [force]

    return _Kind(Terms(torch.tensor(atoms), harmonics), 2 * FIT.torsion, forces)


def _charges(atoms: Atoms, count: int) -> _Kind:
    def forces(coefficients: np.ndarray) -> list[openmm.Force]:
        force = openmm.NonbondedForce()
        for _ in range(count):
            force.addParticle(0, 1, 0)
        for pair, (product,) in zip(atoms, coefficients, strict=True):
            force.addException(*pair, product / COULOMB, 1, 0)
        return [force]

    return _Kind(Terms(torch.tensor(atoms), torch.reciprocal), (FIT.coulomb,), forces)


def _walls(atoms: Atoms, graph: nx.Graph, repulsions: np.ndarray, kt: float) -> _Kind:
    """Real atoms are softer than r⁻¹². This trades that for r⁻⁶, which is as high where the wall reaches one kT."""
    sixths = np.sqrt([repulsions[pair] / kt for pair in atoms])

    def forces(coefficients: np.ndarray) -> list[openmm.Force]:
        force = openmm.CustomBondForce(PAIR_BOND)
        for name in ("C", "A"):
            force.addPerBondParameter(name)
        for pair, sixth, (share,) in zip(atoms, sixths, coefficients, strict=True):
            force.addBond(*pair, [-share * sixth, -share * sixth**2])
        return [force]

    def softening(distance: Tensor) -> Tensor:
        power = torch.as_tensor(sixths)[:, None] / distance**6
        return power - power**2

    labels = [elements_of(graph, pair) for pair in atoms]
    return _Kind(Terms(torch.tensor(atoms), softening), (FIT.softening,), forces, labels, FIT.softest)


def elements_of(graph: nx.Graph, pair: tuple[int, ...]) -> Hashable:
    """What contacts have in common that are likely to be wrong alike. An end atom goes by its neighbour too."""
    groups = ([atom, *graph[atom]] if graph.degree[atom] == 1 else [atom] for atom in pair)
    names = ((*(graph.nodes[atom]["symbol"] for atom in group), str(graph.degree[group[0]])) for group in groups)
    return *sorted(names), any(graph.has_edge(a, b) for a in graph[pair[0]] for b in graph[pair[1]])


class Internals(NamedTuple):
    """A molecule's internal coordinates, and its pairs of atoms that come close across three bonds or more."""

    bonds: Atoms
    angles: Atoms
    chains: Atoms  # of three bonds
    torsions: Atoms  # of those, and out of a trigonal atom's plane, unless an angle in them is straight
    contacts: Atoms

    @staticmethod
    def of(graph: nx.Graph, x: Tensor, reach: float) -> "Internals":
        angles: Atoms = [(a, centre, b) for centre in graph for a, b in combinations(graph[centre], 2)]
        lines = {angle[1] for angle in angles if measure(x[:, None, angle]).mean() > 2.7}
        chains: Atoms = [
            (a, i, j, d) for i, j in graph.edges for a in graph[i] for d in graph[j] if len({a, i, j, d}) == 4
        ]
        wags = [(a, b, centre, c) for centre in graph if graph.degree[centre] == 3 for a, b, c in [graph[centre]]]
        near, steps = torch.cdist(x, x).amin(0) < reach, dict(nx.all_pairs_shortest_path_length(graph, 2))
        contacts: Atoms = [(i, j) for i, j in combinations(graph, 2) if j not in steps[i] and near[i, j]]
        torsions = [four for four in chains + wags if not lines & set(four[1:3])]
        return Internals(list(graph.edges), angles, chains, torsions, contacts)


def _kinds(graph: nx.Graph, supple: Collection[int], repulsions: np.ndarray, x: Tensor, kt: float) -> list[_Kind]:
    """No spring reaches across `supple` atoms, where it would stop a hot replica from bending."""
    own = Internals.of(graph, x, 0.4)
    ends = {
        tuple(sorted((a, b))) for a, *between, b in own.angles + own.chains if not any(k in supple for k in between)
    }
    braces = sorted(pair for pair in ends if not graph.has_edge(*pair))
    springs = (own.bonds, FIT.bond), (own.angles, FIT.angle), (braces, FIT.brace)
    kinds = [_springs(atoms, sizes, x, kt) for atoms, sizes in springs if atoms]
    kinds += [_torsions(own.torsions)] if own.torsions else []
    kinds += [_charges(own.contacts, len(graph))] if own.contacts else []
    walled: Atoms = [pair for pair in own.contacts if repulsions[pair] > 0]
    return kinds + ([_walls(walled, graph, repulsions, kt)] if walled else [])


def _model(kinds: list[_Kind], x: Tensor) -> tuple[Model, Tensor, Tensor]:
    """And each coefficient's expected size and its limit."""
    basis, numbers = Basis([kind.terms for kind in kinds], x), dict[tuple[float, float, Hashable], int]()
    owners = [
        numbers.setdefault((size, kind.limit, (label, k)), len(numbers))
        for kind, columns in zip(kinds, basis.columns, strict=True)
        for label in kind.labels or columns[:, 0].tolist()
        for k, size in enumerate(kind.sizes)
    ]
    columns = torch.arange(1, basis.size)
    sizes, limits = torch.tensor([key[:2] for key in numbers]).double().T
    return Model(basis, columns, 0 * columns, torch.tensor(owners)), sizes, limits


def _prior(basis: Basis, sizes: Tensor, graph: nx.Graph, supple: Collection[int]) -> Tensor:
    """The coefficients' inverse covariance.

    The angles around an atom or a flat ring have a fixed sum, to first order. A pull on that sum would do the work of
    a torsion near the frames, and dig a deep well far from them, so it is ruled out.
    """
    prior, angles = torch.eye(len(sizes)), basis.terms[1].atoms.tolist()
    groups = [
        [k for k, own in enumerate(angles) if own[1] == atom]
        for atom in graph
        if atom not in supple and graph.degree[atom] > 2
    ]
    rings = (set(ring) for ring in nx.simple_cycles(graph, 6) if not any(atom in supple for atom in ring))
    for group in groups + [[k for k, own in enumerate(angles) if ring.issuperset(own)] for ring in rings]:
        linear = basis.columns[1][group, 0] - 1
        prior[linear[:, None], linear] += 1000
    return prior.double() / sizes / sizes[:, None]


def refitted(
    molecule: Molecule, graph: nx.Graph, supple: Collection[int], gaps: Gaps, kt: float, caution: float
) -> Molecule:
    """The molecule with the terms that best close the gaps. A `caution` above one keeps the terms smaller.

    A second pass takes weight from frames that fit badly, and holds at its limit each coefficient that passed it.
    """
    gaps, repulsions = Gaps(*(each.double().cpu() for each in gaps)), np.zeros((len(graph), len(graph)))
    with suppress(UnsupportedForce):
        repulsions = read_system(molecule.system).pairs[:, :, 0]
    kinds, weights = _kinds(graph, supple, repulsions, gaps.x, kt), gaps.weights
    model, sizes, limits = _model(kinds, gaps.x)
    table, prior = model.table(gaps.x), caution * _prior(model.basis, sizes, graph, supple)
    solution = torch.zeros_like(sizes)
    for _ in range(2):
        normal, right = model.force_equations(gaps._replace(weights=weights))
        held = 1e9 * (solution.abs() == limits)
        solution, misfits = solved(normal + prior + held.diag(), right + held * solution, table, gaps.energies, weights)
        solution, weights = solution.clamp(-limits, limits), gaps.weights / (1 + (misfits / FIT.outlier) ** 2)
    system = copy.deepcopy(molecule.system)
    for kind, columns in zip(kinds, model.basis.columns, strict=True):
        for force in kind.forces(kt * solution[model.owners[columns - 1]].numpy()):
            system.addForce(force)
    return replace(molecule, system=system)
