"""What a sampler needs of an energy."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

WALL, SLOPE = 1e3, 50.0  # kT for being outside the windows, and kT per radian of the distance to them


class Point(NamedTuple):
    """Replicas after a move: x (n, ...), the parts of their energy (n, parts), and how far outside the state's
    windows they lie (n,), which is zero inside."""

    x: Tensor
    parts: Tensor
    outside: Tensor

    def rise(self, proposal: "Point", weights: Tensor) -> Tensor:
        """In kT, with the penalty for being outside."""
        rise = ((proposal.parts - self.parts) * weights).sum(1).add(proposal.outside - self.outside, alpha=SLOPE)
        return rise.add(proposal.outside.sign() - self.outside.sign(), alpha=WALL)

    def accept(self, proposal: "Point", weights: Tensor, budget: Tensor) -> Tensor:
        """Move, in place, the replicas whose energy rises by less than `budget`. NaN is never accepted."""
        accepted = self.rise(proposal, weights) < budget
        torch.where(accepted.view(-1, *[1] * (self.x.ndim - 1)), proposal.x, self.x, out=self.x)
        torch.where(accepted[:, None], proposal.parts, self.parts, out=self.parts)
        torch.where(accepted, proposal.outside, self.outside, out=self.outside)
        return accepted

    def take(self, other: "Point") -> None:
        for tensor, new in zip(self, other, strict=True):
            tensor.copy_(new)


class Jumps(NamedTuple):
    """A molecule's rotors and flips, as `feat.molecules.jumps` describes them. They are numbered in this order."""

    rotors: np.ndarray = np.zeros((0, 2), np.int32)
    flips: np.ndarray = np.zeros((0, 0, 4), np.int32)
    flaps: int = 0  # how many of the flips, at their end, move only a part of a ring
    ring_atoms: frozenset[int] = frozenset()  # of the ring systems that have such flaps


class Potential(ABC):
    """An energy in parts. Each replica has its own weights on them, and Σ weights · parts is its energy in kT."""

    device: torch.device
    exponents: tuple[float, ...]  # a rung that scales the soft energy by λ scales each part by λ to this power
    jumps = Jumps()
    capturable = True  # whether its moves can be recorded in a CUDA graph
    floating = True  # whether x is atoms, which may be moved together at no cost

    @abstractmethod
    def evaluate(self, x: Tensor, weights: Tensor | None = None) -> tuple[Point, Tensor]:
        """The replicas as they are, and the forces of the weighted parts; by default each weight is one."""

    def forces(self, x: Tensor, weights: Tensor) -> Tensor:
        """What drives a trajectory. Outside the state's windows it may be anything that helps."""
        return self.evaluate(x, weights)[1]

    def point(self, x: Tensor) -> Point:
        """Without the forces, which may be quicker."""
        return self.evaluate(x)[0]

    def moved(self, x: Tensor, jump: Tensor, directions: Tensor) -> Tensor:
        """x after a jump: two rotors' numbers, or a flip's twice. `directions` (n, 4): each turn's cosine and sine."""
        raise NotImplementedError

    def jump(self, point: Point, weights: Tensor, jumps: Tensor, draws: Tensor) -> None:
        """Offer the replicas each of `jumps` (k, 2) in turn. `draws` (n, k, 5) are its directions and its budget."""
        for jump, draw in zip(jumps, draws.unbind(1), strict=True):
            point.accept(self.point(self.moved(point.x, jump, draw[:, :4])), weights, draw[:, 4])

    def leapfrog(self, x: Tensor, v: Tensor, weights: Tensor, size: Tensor, steps: int) -> tuple[Point, Tensor]:
        """A reversible, volume-preserving trajectory with unit masses: its end, and the velocities there."""
        size = size.view(-1, *[1] * (x.ndim - 1))
        for step in range(steps):
            v = torch.addcmul(v, size, self.forces(x, weights), value=1 if step else 0.5)
            x = torch.addcmul(x, size, v)
        point, forces = self.evaluate(x, weights)
        return point, torch.addcmul(v, size, forces, value=0.5)

    def trajectory(self, x: Tensor, v: Tensor, weights: Tensor, size: Tensor, steps: int) -> tuple[Point, Tensor]:
        """A proposal from standard normal v, and the rise in energy that it pays for, in kT."""
        point, v_end = self.leapfrog(x, v, weights, size, steps)
        return point, 0.5 * (v.square() - v_end.square()).flatten(1).sum(1)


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
