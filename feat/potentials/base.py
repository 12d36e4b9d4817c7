"""A potential gives energies and forces, and declares what they cost. The moves that sample it are in `mcmc`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

WALL, SLOPE = 1e3, 50.0  # kT for violating the restraints, and kT per radian of the violation
Energy = Callable[[Tensor], Tensor]
"""A torch function from a batch of configurations to their energies (n,)."""


class Point(NamedTuple):
    """Configurations x (n, ...), the parts of their energy (n, parts), and by how much they violate the state's
    flat-bottom restraints (n,), which is zero inside its region."""

    x: Tensor
    parts: Tensor
    outside: Tensor

    def rise(self, proposal: "Point", weights: Tensor) -> Tensor:
        """The proposal's energy less this one's in kT, with the penalty for being outside."""
        rise = ((proposal.parts - self.parts) * weights).sum(1).add(proposal.outside - self.outside, alpha=SLOPE)
        return rise.add(proposal.outside.sign() - self.outside.sign(), alpha=WALL)

    def accept(self, proposal: "Point", weights: Tensor, allowed: Tensor) -> Tensor:
        """The Metropolis test: move, in place, the rows whose energy rises by less than `allowed`. NaN never does."""
        accepted = self.rise(proposal, weights) < allowed
        torch.where(accepted.view(-1, *[1] * (self.x.ndim - 1)), proposal.x, self.x, out=self.x)
        torch.where(accepted[:, None], proposal.parts, self.parts, out=self.parts)
        torch.where(accepted, proposal.outside, self.outside, out=self.outside)
        return accepted

    def take(self, other: "Point") -> None:
        for tensor, new in zip(self, other, strict=True):
            tensor.copy_(new)

    def select(self, rows: Tensor) -> None:
        """Replace the rows, in place, by those with these indices."""
        self.take(Point(*(tensor[rows] for tensor in self)))


class Part(NamedTuple):
    """A named term of a potential."""

    name: str
    exponent: float = 1.0  # a replica at the scale s of a tempering ladder weights this part by s to this power
    cost: float = 0.0  # microseconds on one core, for one configuration


class Potential(ABC):
    """An energy in `parts`. Each configuration has its own weights on them, and Σ weights · parts is its u in kT."""

    device: torch.device
    parts: tuple[Part, ...] = (Part("energy"),)
    capturable = False  # whether its calls can be recorded in a CUDA graph
    translation_invariant = False  # whether x is atoms, which may be moved together at no cost

    @abstractmethod
    def evaluate(self, x: Tensor, weights: Tensor | None = None) -> tuple[Point, Tensor]:
        """The energies, and the forces of the weighted parts; by default each weight is one."""

    def point(self, x: Tensor) -> Point:
        """The energies alone, which may be quicker."""
        return self.evaluate(x)[0]

    def forces(self, x: Tensor, weights: Tensor) -> Tensor:
        """The forces that drive a trajectory. Outside the region they may also push towards it."""
        return self.evaluate(x, weights)[1]

    @property
    def cost(self) -> float:
        return sum(part.cost for part in self.parts)


def curvature(score: Callable[[Tensor], Tensor], y: Tensor, generator: torch.Generator) -> Tensor:
    """The mean Hessian of the energy (d, d), from the scores' response to small shakes.

    It equals E[score scoreᵀ], but has no sampling noise for harmonic wells.
    """
    scores = score(y)
    shake = (
        0.2 * scores.square().mean().rsqrt() * torch.randn(y.shape, generator=generator, device=generator.device).to(y)
    )
    shake, change = shake.double().cpu(), (scores - score(y + shake)).double().cpu()
    usual = change.norm(dim=1) < 30 * change.norm(dim=1).quantile(0.9)  # not across a wall
    hessian = torch.linalg.lstsq(shake[usual], change[usual]).solution
    return (hessian + hessian.T) / 2
