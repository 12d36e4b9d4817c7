"""Potentials that are torch functions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from feat.potentials.base import Energy, Part, Point, Potential

EXPENSIVE = 200.0  # microseconds a structure, from which a force field is sampled in a potential's place
_BATCH = 128  # the most structures that a molecule's function is given at once


@dataclass(frozen=True)
class TorchEnergy:
    """A molecule's energy as a torch function from CPU positions (n, atoms, 3) in nm to energies (n,) in kJ/mol."""

    function: Energy
    cost: float = 1e4  # microseconds a structure; by default, as for a neural network

    def __call__(self, x: Tensor, forces: bool = True) -> tuple[Tensor, Tensor]:
        energies, pulls = [], []
        for batch in x.detach().cpu().split(_BATCH):
            with torch.enable_grad():
                energy = self.function(batch := batch.clone().requires_grad_(forces))
                pulls.append(-torch.autograd.grad(energy.sum(), batch)[0] if forces else batch)
            energies.append(energy.detach().double())
        energy = torch.cat(energies).to(x.device)
        return energy if self.cost >= EXPENSIVE else energy.to(x), torch.cat(pulls).to(x.device)


class EnergyFunction(Protocol):
    def energy(self, q: Tensor) -> tuple[Tensor, Tensor]: ...

    def score(self, q: Tensor) -> Tensor: ...


class Functions(Potential):
    """One part for each of some energies in kT. An infinite one becomes a wall, which a weight of zero removes."""

    def __init__(self, functions: Sequence[EnergyFunction], device: torch.device) -> None:
        self._functions, self.device = functions, device
        self.parts = tuple(Part(f"function {k}") for k in range(len(functions)))

    def evaluate(self, x: Tensor, weights: Tensor | None = None) -> tuple[Point, Tensor]:
        x = x.double()
        parts = torch.stack([each.energy(x)[0] for each in self._functions], dim=1).clamp(max=1e30)
        return Point(x, parts, x.new_zeros(len(x))), torch.zeros_like(x) if weights is None else self.forces(x, weights)

    def forces(self, x: Tensor, weights: Tensor) -> Tensor:
        forces = torch.zeros_like(x)
        for k, each in enumerate(self._functions):
            forces += weights[:, k, None] * each.score(x).nan_to_num(0.0)
        return forces
