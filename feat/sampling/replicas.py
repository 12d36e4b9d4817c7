"""Independent chains of replica exchange, moved by Hamiltonian Monte Carlo, turns about bonds and ring flips.

Every move has a Metropolis test, so the first rung samples the state exactly, with no time-step bias. Higher rungs
scale down the torsion and nonbonded energy, and the angles less so, until rings flip and rotors turn freely.
"""

import math

import numpy as np
import torch
from torch import Tensor

from feat.core.device import Replayed
from feat.molecules.potential import Point, Potential
from feat.sampling.rings import flipped

_STEPS = 10
_ACCEPTANCE = 0.7
_FIRST_STEP = 4e-4  # nm, for unit masses and energies in kT; well below the stability limit of a covalent bond
_WALL, _SLOPE = 1e3, 50.0  # kT for being outside the windows, and kT per radian of the distance to them


def _turn_choices(rotors: np.ndarray) -> tuple[Tensor, Tensor]:
    """Pairs of rotors to turn together, and how often to try each.

    Neighbouring rotors are paired, since one often moves only if the other gives way. Methyl groups matter least.
    """
    axes, moving = rotors[:, :2], rotors[:, 2:].astype(bool)
    size = moving.sum(axis=1)
    touching = (axes[:, None, :, None] == axes[None, :, None, :]).any(axis=(2, 3))
    near = (touching.astype(int) @ touching.astype(int)) > 0
    weight = np.where(size > 3, 1.0, 0.25)
    pairs = np.argwhere(near)
    odds = weight[pairs[:, 0]] * weight[pairs[:, 1]] / (near * weight).sum(axis=1)[pairs[:, 0]]
    return torch.as_tensor(pairs), torch.as_tensor(np.cumsum(odds) / odds.sum() if len(odds) else odds).float()


class Replicas:
    """A ladder of `rungs` replicas for each row of `starts` (chains, atoms, 3), stored rung after rung."""

    def __init__(
        self, potential: Potential, rings: np.ndarray, starts: Tensor, kt: float, rungs: int, generator: torch.Generator
    ) -> None:
        self.potential, self.kt, self.chains, self.rungs = potential, kt, len(starts), rungs
        self.generator, device = generator, potential.device
        point, _ = potential.evaluate(starts - starts.mean(1, keepdim=True))
        self.point = Point(*(torch.cat([t] * rungs) for t in point))
        self.scales = torch.ones(rungs, device=device)  # λ of each rung
        self.step_sizes = torch.full((rungs,), _FIRST_STEP, device=device)
        self.adaptation = torch.zeros((), device=device)  # how fast step sizes adapt; zero for exact sampling
        self.swap_losses = torch.zeros(rungs - 1, device=device)  # summed rejection rates between neighbours
        self._exponents = torch.tensor(potential.exponents, device=device)
        self._pairs, self._odds = (t.to(device) for t in _turn_choices(potential.rotors))
        self.turns = min(10, math.ceil(0.6 * len(potential.rotors)))
        self._centres = torch.tensor([0, 0, math.pi, 2 * math.pi / 3, -2 * math.pi / 3, 0], device=device)
        self._widths = torch.tensor([0.5, 10.0, 0.15, 0.25, 0.25, 10.0], device=device)
        self._rings = torch.as_tensor(rings, device=device)
        self.sweep = Replayed(lambda: self._sweep(_STEPS), generator, potential.capturable)
        # A ring changes shape by a slow collective motion, which short trajectories only diffuse along.
        long_steps = round(20 * math.sqrt(starts.shape[1])) if len(rings) else 2 * _STEPS
        self.stir = Replayed(lambda: self._sweep(long_steps), generator, potential.capturable)

    def tensors(self) -> dict[str, Tensor]:
        ladder = {"scales": self.scales, "step_sizes": self.step_sizes, "swap_losses": self.swap_losses}
        return self.point._asdict() | ladder

    @property
    def cold(self) -> Point:
        """The replicas that sample the state itself."""
        return Point(*(t[: self.chains] for t in self.point))

    def move_cold(self, x: Tensor) -> None:
        """Put the first rung at x, the outcome of some other move that keeps the state's distribution."""
        for tensor, new in zip(self.cold, self.potential.evaluate(x)[0], strict=True):
            tensor.copy_(new)

    def _uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, device=self.generator.device)

    def _normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.generator.device)

    def _sweep(self, steps: int) -> None:
        ladder = self.scales[:, None] ** self._exponents / self.kt
        weights = ladder.repeat_interleave(self.chains, dim=0)
        self._jump(weights)
        self._flip(weights)
        self._hamiltonian(weights, steps)
        for parity in (0, 1):
            self._swap(ladder, parity)

    def _accept(self, proposal: Point, weights: Tensor, budget: Tensor) -> Tensor:
        """Move the replicas whose energy rises by less than `budget`, in kT. NaN is never accepted."""
        old = self.point
        rise = ((proposal.parts - old.parts) * weights).sum(1) + _SLOPE * (proposal.outside - old.outside)
        accepted = rise + _WALL * (proposal.outside.sign() - old.outside.sign()) < budget
        torch.where(accepted[:, None, None], proposal.x, old.x, out=old.x)
        torch.where(accepted[:, None], proposal.parts, old.parts, out=old.parts)
        torch.where(accepted, proposal.outside, old.outside, out=old.outside)
        return accepted

    def _hamiltonian(self, weights: Tensor, steps: int) -> None:
        x, count = self.point.x, len(weights)
        x -= x.mean(1, keepdim=True)
        v = self._normal(*x.shape)
        size = self.step_sizes.repeat_interleave(self.chains) * (0.7 + 0.6 * self._uniform(count))
        proposal, v_end = self.potential.leapfrog(x, v, weights, size, steps)
        budget = 0.5 * (v.square() - v_end.square()).sum((1, 2)) - self._uniform(count).log()
        rate = self._accept(proposal, weights, budget).view(self.rungs, -1).float().mean(1)
        self.step_sizes *= (self.adaptation * (rate - _ACCEPTANCE)).exp()

    def _jump(self, weights: Tensor) -> None:
        """Turn a rotor, half the time with a neighbour, by a small angle, a third or half of a circle, or any angle."""
        if not self.turns:
            return
        shape = self.turns, len(weights), 2
        pairs = self._pairs[torch.searchsorted(self._odds, self._uniform(self.turns)).clamp(max=len(self._odds) - 1)]
        kinds = (self._uniform(*shape) * (len(self._centres) - 1e-3)).long()
        angles = self._centres[kinds] + self._widths[kinds] * self._normal(*shape)
        angles[:, :, 1] *= self._uniform(*shape[:2]) < 0.4
        directions = torch.stack([angles.cos(), angles.sin()], dim=-1).flatten(2)
        budgets = -self._uniform(*shape[:2]).log()
        for k in range(self.turns):
            self._accept(self.potential.turn(self.point.x, pairs[k], directions[k]), weights, budgets[k])

    def _flip(self, weights: Tensor) -> None:
        """Offer half of the replicas the mirror image of one ring system."""
        if len(self._rings):
            planes = self._rings[(self._uniform(1) * (len(self._rings) - 1e-3)).long()][0]
            budget, offered = self._uniform(2, len(weights))
            proposal, _ = self.potential.evaluate(flipped(self.point.x, planes))
            self._accept(proposal, weights, torch.where(offered < 0.5, -budget.log(), -math.inf))

    def _swap(self, ladder: Tensor, parity: int) -> None:
        low, high = slice(parity, self.rungs - 1, 2), slice(parity + 1, self.rungs, 2)
        parts = self.point.parts.view(self.rungs, self.chains, -1)
        gain = ((ladder[low] - ladder[high])[:, None] * (parts[low] - parts[high])).sum(-1)
        self.swap_losses[low] += 1 - gain.clamp(max=0).exp().mean(1)
        swapped = self._uniform(*gain.shape).log() < gain
        order = torch.arange(len(self.point.x), device=gain.device).view(self.rungs, self.chains)
        order[low] += self.chains * swapped
        order[high] -= self.chains * swapped
        for tensor in self.point:
            tensor.copy_(tensor[order.flatten()])
