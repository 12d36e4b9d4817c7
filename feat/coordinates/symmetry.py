"""Symmetries of an energy function. A network that shares one has far less to learn."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import ClassVar

import torch
from torch import Tensor

from feat.errors import InputError


def _whole(*numbers: object, least: int) -> bool:
    return all(isinstance(number, Integral) and int(number) >= least for number in numbers)


@dataclass(frozen=True)
class Particles:
    """Identical particles in open space, as flat coordinates x₁ y₁ z₁ x₂ …, with an energy that no shift, rotation
    or relabelling changes. The free energy is that of labelled particles about their centre of mass."""

    count: int
    dimensions: int = 3

    MOST: ClassVar[int] = 500

    def __post_init__(self) -> None:
        if not (_whole(self.count, least=2) and _whole(self.dimensions, least=1)):
            raise InputError(f"Particles takes a count of 2 or more and the dimensions of space, not {self}.")
        if self.count > self.MOST:
            raise InputError(f"The limit is {self.MOST} particles, and this is {self.count:,}.")

    @property
    def size(self) -> int:
        return self.count * self.dimensions

    def free(self, x: Tensor) -> Tensor:
        """Orthonormal coordinates (n, size − dimensions) without the centre of mass, by a Householder reflection."""
        x, root = x.reshape(-1, self.count, self.dimensions), math.sqrt(self.count)
        return (x[:, :-1] - (root * x.mean(1, keepdim=True) - x[:, -1:]) / (root - 1)).flatten(1)

    def full(self, q: Tensor) -> Tensor:
        """The centred positions (n, size) that have these free coordinates."""
        q, root = q.reshape(-1, self.count - 1, self.dimensions), math.sqrt(self.count)
        last = q.sum(1, keepdim=True) / root
        return torch.cat([q - last / (root - 1), last], dim=1).flatten(1)

    def averaged(self, matrix: Tensor) -> Tensor:
        """A covariance of the free coordinates, averaged over the symmetry."""
        return matrix.diagonal().mean() * torch.eye(len(matrix)).to(matrix)

    def centre(self, mean: Tensor) -> Tensor:
        """The coordinates' mean, averaged over the symmetry."""
        return torch.zeros_like(mean)

    def images(self, x: Tensor) -> dict[str, Tensor]:
        """By name, copies of x (n, size) that must have its energies."""
        x = x.view(len(x), self.count, self.dimensions)
        turn = torch.randn(self.dimensions, self.dimensions, generator=torch.Generator().manual_seed(0)).double()
        found = {"shifted": x + x.std(), "rotated": x @ (turn - turn.T).matrix_exp().to(x), "relabelled": x.roll(1, 1)}
        return {name: image.flatten(1) for name, image in found.items()}


@dataclass(frozen=True)
class Lattice:
    """One number at each site of a periodic grid, flattened row by row, with an energy that no shift changes."""

    shape: tuple[int, ...]

    def __post_init__(self) -> None:
        if not (isinstance(self.shape, tuple | list) and 0 < len(self.shape) <= 3 and _whole(*self.shape, least=2)):
            raise InputError(f"A Lattice takes one to three lengths of 2 or more, as (16, 16), not {self.shape!r}.")
        object.__setattr__(self, "shape", tuple(self.shape))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def averaged(self, matrix: Tensor) -> Tensor:
        """A covariance of the sites, averaged over all shifts."""
        offsets = torch.zeros_like(matrix, dtype=torch.long)
        sites = torch.unravel_index(torch.arange(self.size, device=matrix.device), self.shape)
        for place, length in zip(sites, self.shape, strict=True):
            offsets = offsets * length + (place[:, None] - place) % length
        return matrix.gather(1, offsets.argsort(1)).mean(0)[offsets]

    def centre(self, mean: Tensor) -> Tensor:
        """The same for their mean."""
        return mean.mean().expand_as(mean)

    def images(self, x: Tensor) -> dict[str, Tensor]:
        """By name, copies of x (n, size) that must have its energies."""
        grid = x.view(len(x), *self.shape)
        return {f"shifted along axis {k}": grid.roll(1, k + 1).flatten(1) for k in range(len(self.shape))}


Symmetry = Particles | Lattice


def require_size(symmetry: object, size: int | None, name: str) -> int:
    """The symmetry's number of coordinates, or InputError if it is no symmetry or that is not `size`."""
    if not isinstance(symmetry, Symmetry):
        raise InputError(f"symmetry must be a feat.Particles or a feat.Lattice, not {symmetry!r}.")
    if size not in (None, symmetry.size):
        raise InputError(f"{symmetry} has {symmetry.size} coordinates, but {name} is {size}.")
    return symmetry.size
