"""Refits a force field to a better potential, so that the one can stand in for the other.

It adds terms that the kernel already has, and that are linear in their coefficients: so the fit is least squares.
"""

import copy
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import networkx as nx
import numpy as np
import openmm
import torch
from torch import Tensor

from feat.molecules.geometry import dihedrals
from feat.molecules.molecule import Molecule
from feat.molecules.parameters.born import COULOMB

_ORDERS = (1, 2, 3)


@dataclass(frozen=True)
class FitSettings:
    """The first five are how large coefficients are expected to be, in kT, which keeps them tame where no frame is.

    A spring has a linear and a quadratic one, in units of its spread. Third comes the least spread that it is given,
    so that a ring's tight angles cannot get a curvature that outweighs the force field's.
    """

    bond: tuple[float, ...] = (4.0, 0.2, 0.004)
    angle: tuple[float, ...] = (1.5, 0.3, 0.11)
    brace: tuple[float, ...] = (0.3, 0.2, 0.007)  # a spring across two or three bonds, which couples them
    torsion: tuple[float, ...] = (0.5, 2.0, 0.5)  # by order: the second also makes a ring or a trigonal atom flat
    coulomb: float = 0.3  # times 1 nm
    force_noise: float = 30.0  # kT/nm that count as much as one kT of energy
    outlier: float = 4.0  # kT of misfit, at which a frame counts half


FIT = FitSettings()


class Gaps(NamedTuple):
    """The better potential less the force field at the frames x, in kT and kT/nm, and how much each frame counts."""

    x: Tensor
    energies: Tensor
    forces: Tensor
    weights: Tensor


def _measure(corners: Tensor) -> Tensor:
    """The lengths, angles or torsions of (frames, terms, 2 to 4 atoms, 3)."""
    arm = corners[:, :, 0] - corners[:, :, 1]
    if corners.shape[2] == 2:
        return arm.norm(dim=-1)
    if corners.shape[2] == 3:
        other = corners[:, :, 2] - corners[:, :, 1]
        return torch.atan2(torch.linalg.cross(arm, other).norm(dim=-1), (arm * other).sum(-1))
    return dihedrals(corners.flatten(0, 1), torch.arange(4)[None]).view(corners.shape[:2])


class _Terms:
    """Of one kind. `basis` and `slopes` are (frames, terms, functions), each scaled to its expected size."""

    def __init__(self, atoms: list[tuple[int, ...]], sizes: tuple[float, ...], x: Tensor) -> None:
        sizes, least = (sizes[:2], sizes[2]) if len(sizes) == 3 else (sizes, 0.0)
        self.atoms, self._sizes = torch.tensor(atoms), torch.tensor(sizes, dtype=x.dtype)
        with torch.enable_grad():
            value = _measure(corners := x[:, self.atoms].requires_grad_())
            (self.gradients,) = torch.autograd.grad(value.sum(), corners)
        value = value.detach()[..., None]
        self._centres, self._spreads = value.mean(0), value.std(0).clamp(min=least)
        if self.atoms.shape[1] == 4:
            orders = torch.tensor(_ORDERS)
            cos, sin = (value * orders).cos(), (value * orders).sin()
            basis, slopes = torch.cat([cos, sin], -1), torch.cat([-orders * sin, orders * cos], -1)
        elif len(sizes) == 2:
            z = (value - self._centres) / self._spreads
            basis, slopes = torch.cat([z, z**2], -1), torch.cat([z**0, 2 * z], -1) / self._spreads
        else:
            basis, slopes = 1 / value, -1 / value**2
        self.basis, self.slopes = basis * self._sizes, slopes * self._sizes

    def force(self, coefficients: Tensor, atoms: int) -> openmm.Force:
        """From the coefficients of `basis` in kJ/mol, for a molecule of so many atoms."""
        rows = list(
            zip(self.atoms.tolist(), (coefficients.view(len(self.atoms), -1) * self._sizes).numpy(), strict=True)
        )
        if self.atoms.shape[1] == 4:
            force = openmm.PeriodicTorsionForce()
            for four, row in rows:
                for order, cos, sin in zip(_ORDERS, *row.reshape(2, -1), strict=True):
                    force.addTorsion(*four, order, np.arctan2(sin, cos), np.hypot(cos, sin))
        elif len(self._sizes) == 2:
            force = openmm.HarmonicBondForce() if self.atoms.shape[1] == 2 else openmm.HarmonicAngleForce()
            add = force.addBond if self.atoms.shape[1] == 2 else force.addAngle
            shapes = zip(self._centres[:, 0].tolist(), self._spreads[:, 0].tolist(), strict=True)
            for (own, (linear, quadratic)), (centre, spread) in zip(rows, shapes, strict=True):
                # Two springs with different rest values make any parabola, also one with no curvature.
                add(*own, centre - spread, linear / spread**2)
                add(*own, centre, (2 * quadratic - linear) / spread**2)
        else:
            force = openmm.NonbondedForce()
            for _ in range(atoms):
                force.addParticle(0, 1, 0)
            for pair, (product,) in rows:
                force.addException(*pair, product / COULOMB, 1, 0)
        return force


def _all_terms(graph: nx.Graph, supple: Collection[int], x: Tensor) -> list[_Terms]:
    """No spring reaches across `supple` atoms, where it would stop a hot replica from bending."""
    angles = [(a, centre, b) for centre in graph for a, b in combinations(graph[centre], 2)]
    straight = (_measure(x[:, torch.tensor(angles)]).mean(0) > 2.7).tolist()
    lines = {angle[1] for angle, flag in zip(angles, straight, strict=True) if flag}
    chains = [(a, i, j, d) for i, j in graph.edges for a in graph[i] for d in graph[j] if len({a, i, j, d}) == 4]
    wags = [(a, b, centre, c) for centre in graph if graph.degree[centre] == 3 for a, b, c in [graph[centre]]]
    braces = {frozenset((path[0], path[-1])) for path in angles + chains if not any(k in supple for k in path[1:-1])}
    near = x[:, :, None].sub(x[:, None]).norm(dim=-1).amin(0) < 0.4
    steps = dict(nx.all_pairs_shortest_path_length(graph, 2))
    kinds: list[tuple[list, tuple[float, ...]]] = [
        (list(graph.edges), FIT.bond),
        (angles, FIT.angle),
        (sorted(tuple(sorted(pair)) for pair in braces if not graph.has_edge(*pair)), FIT.brace),
        ([four for four in chains + wags if not lines & set(four[1:3])], 2 * FIT.torsion),
        ([(i, j) for i, j in combinations(graph, 2) if j not in steps[i] and near[i, j]], (FIT.coulomb,)),
    ]
    return [_Terms(atoms, sizes, x) for atoms, sizes in kinds if atoms]


def _prior(terms: list[_Terms], graph: nx.Graph, supple: Collection[int]) -> Tensor:
    """The coefficients' inverse covariance.

    The angles around an atom or a flat ring have a fixed sum, to first order. A pull on that sum would do the work of
    a torsion near the frames, and dig a deep well far from them, so it is ruled out.
    """
    prior, angles = torch.eye(sum(own.basis[0].numel() for own in terms)), terms[1].atoms.tolist()
    groups = [
        [k for k, own in enumerate(angles) if own[1] == atom]
        for atom in graph
        if atom not in supple and graph.degree[atom] > 2
    ]
    rings = (set(ring) for ring in nx.simple_cycles(graph, 6) if not any(atom in supple for atom in ring))
    for group in groups + [[k for k, own in enumerate(angles) if ring.issuperset(own)] for ring in rings]:
        linear = terms[0].basis[0].numel() + 2 * torch.tensor(group)
        prior[linear[:, None], linear] += 1000
    return prior


def _solved(terms: list[_Terms], table: Tensor, gaps: Gaps, prior: Tensor) -> Tensor:
    """The most likely coefficients of the columns of `table`. An atom's forces involve only a few of those."""
    weighted = table * gaps.weights[:, None]
    normal, right = weighted.T @ table + prior, weighted.T @ gaps.energies
    columns = torch.arange(table.shape[1]).split([own.basis[0].numel() for own in terms])
    scale = gaps.weights.sqrt()[:, None] / FIT.force_noise
    for atom in range(gaps.x.shape[1]):
        blocks, chosen = [], []
        for own, numbers in zip(terms, columns, strict=True):
            term, corner = (own.atoms == atom).nonzero().T
            blocks.append((own.gradients[:, term, corner].mT[..., None] * own.slopes[:, None, term]).flatten(2))
            chosen.append(numbers.view(len(own.atoms), -1)[term].flatten())
        rows, places = (torch.cat(blocks, 2) * scale[..., None]).flatten(0, 1), torch.cat(chosen)
        normal[places[:, None], places] += rows.T @ rows
        right[places] -= rows.T @ (gaps.forces[:, atom] * scale).flatten()
    return torch.cholesky_solve(right[:, None], torch.linalg.cholesky(normal))[:, 0]


def refitted(
    molecule: Molecule, graph: nx.Graph, supple: Collection[int], gaps: Gaps, kt: float, caution: float
) -> Molecule:
    """The molecule with the terms that best close the gaps. A second pass takes weight from frames that fit badly.

    A `caution` above one keeps the terms smaller.
    """
    gaps = Gaps(*(each.double().cpu() for each in gaps))
    terms, weights = _all_terms(graph, supple, gaps.x), gaps.weights
    table, prior = torch.cat([own.basis.flatten(1) for own in terms], 1), caution * _prior(terms, graph, supple)
    for _ in range(2):
        table, energies = (each - weights @ each / weights.sum() for each in (table, gaps.energies))
        solution = _solved(terms, table, gaps._replace(energies=energies, weights=weights), prior)
        weights = gaps.weights / (1 + ((energies - table @ solution) / FIT.outlier) ** 2)
    system = copy.deepcopy(molecule.system)
    for own, coefficients in zip(terms, solution.split([own.basis[0].numel() for own in terms]), strict=True):
        system.addForce(own.force(kt * coefficients, len(graph)))
    return replace(molecule, system=system)
