"""Fits sums of functions of a molecule's internal coordinates, and of their products, to energies and forces."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from feat.molecules.geometry import dihedrals

FORCE_NOISE = 30.0  # kT/nm that count as much as one kT of energy
CHUNK = 256  # frames whose products are held at once
_STEP = 1e-6  # nm or radians, for slopes


class Gaps(NamedTuple):
    """A better potential less a force field at the frames x, in kT and kT/nm, and how much each frame counts."""

    x: Tensor
    energies: Tensor
    forces: Tensor
    weights: Tensor


def measure(corners: Tensor) -> Tensor:
    """The lengths, angles or torsions of (frames, terms, 2 to 4 atoms, 3)."""
    arm = corners[:, :, 0] - corners[:, :, 1]
    if corners.shape[2] == 2:
        return arm.norm(dim=-1)
    if corners.shape[2] == 3:
        other = corners[:, :, 2] - corners[:, :, 1]
        return torch.atan2(torch.linalg.cross(arm, other).norm(dim=-1), (arm * other).sum(-1))
    return dihedrals(corners.flatten(0, 1), torch.arange(4)[None]).view(corners.shape[:2])


class Terms(NamedTuple):
    """Lengths, angles or torsions. `functions` takes their values (frames, terms, 1) to (frames, terms, functions)."""

    atoms: Tensor
    functions: Callable[[Tensor], Tensor]

    def __call__(self, x: Tensor) -> Tensor:
        return self.functions(measure(x[:, self.atoms])[..., None])


class Basis:
    """A table with a column for each function of each term, after one that is constant."""

    def __init__(self, terms: Sequence[Terms], x: Tensor) -> None:
        self.terms, shapes = terms, [own(x[:1]).shape[1:] for own in terms]
        self.size = 1 + sum(shape.numel() for shape in shapes)
        numbers = torch.arange(1, self.size).split([shape.numel() for shape in shapes])
        self.columns = [own.view(shape) for own, shape in zip(numbers, shapes, strict=True)]

    def __call__(self, x: Tensor) -> Tensor:
        return torch.cat([x.new_ones(len(x), 1), *(own(x).flatten(1) for own in self.terms)], 1)

    def gradients(self, x: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """For each atom, the few columns that it moves, and their gradients as (frames, 3, those columns)."""
        found = []
        for own in self.terms:
            with torch.enable_grad():
                value = measure(corners := x[:, own.atoms].double().requires_grad_())
                (gradient,) = torch.autograd.grad(value.sum(), corners)
            above, below = (own.functions(value.detach()[..., None] + step) for step in (_STEP, -_STEP))
            found.append((gradient.to(x), ((above - below) / (2 * _STEP)).to(x)))
        for atom in range(x.shape[1]):
            moved, blocks = [], []
            for own, columns, (gradient, slopes) in zip(self.terms, self.columns, found, strict=True):
                term, corner = (own.atoms == atom).nonzero().T
                moved.append(columns[term].flatten())
                blocks.append((gradient[:, term, corner].mT[..., None] * slopes[:, None, term]).flatten(2))
            yield torch.cat(moved), torch.cat(blocks, 2)


class Model(NamedTuple):
    """A sum of products of two columns of a `Basis`. Each product has the coefficient with its number in `owners`."""

    basis: Basis
    first: Tensor
    second: Tensor
    owners: Tensor

    @property
    def size(self) -> int:
        return int(self.owners.max()) + 1

    def table(self, x: Tensor) -> Tensor:
        """What each coefficient multiplies, in each frame."""
        table = x.new_zeros(len(x), self.size)
        for rows, frames in zip(table.split(CHUNK), x.split(CHUNK), strict=True):
            values = self.basis(frames).T.contiguous()
            products = values[self.first] * values[self.second]
            rows += x.new_zeros(self.size, len(frames)).index_add_(0, self.owners, products).T
        return table

    def force_equations(self, gaps: Gaps) -> tuple[Tensor, Tensor]:
        """The forces' part of the normal equations."""
        values, scale = self.basis(gaps.x).T.contiguous(), gaps.weights.sqrt()[:, None] / FORCE_NOISE
        normal, right = torch.zeros(self.size, self.size).double(), torch.zeros(self.size).double()
        for atom, (moved, gradients) in enumerate(self.basis.gradients(gaps.x)):
            place, gradients = torch.full([len(values)], -1), (gradients * scale[..., None]).permute(2, 1, 0)
            place[moved] = torch.arange(len(moved))
            owners = self.owners[(place[self.first] >= 0) | (place[self.second] >= 0)].unique()
            rows = gradients.new_zeros(len(owners), *gradients.shape[1:])
            for own, other in ((self.first, self.second), (self.second, self.first)):
                chosen = place[own] >= 0
                products = gradients[place[own[chosen]]] * values[other[chosen], None]
                rows.index_add_(0, torch.searchsorted(owners, self.owners[chosen]), products)
            rows = rows.flatten(1)
            normal[owners[:, None], owners] += rows @ rows.T
            right[owners] -= rows @ (gaps.forces[:, atom] * scale).T.flatten().to(rows)
        return normal, right


def solved(normal: Tensor, right: Tensor, table: Tensor, energies: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The best coefficients once these energies join the equations, up to a constant; and the misfit of each."""
    table, energies = (each - weights @ each / weights.sum() for each in (table, energies))
    weighted = table.T * weights
    root = torch.linalg.cholesky(normal + weighted @ table)
    solution = torch.cholesky_solve((right + weighted @ energies)[:, None], root)[:, 0].to(table)
    return solution, energies - table @ solution
