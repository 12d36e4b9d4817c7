"""Independent chains of replica exchange, moved by Hamiltonian Monte Carlo, turns about bonds and flips.

Every move has a Metropolis test, so a chain's first replica samples the state exactly, with no time-step bias. Its
other replicas scale down the torsion and nonbonded energy, and the angles of rings more so, until all barriers are low.
"""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from feat.core.device import Replayed
from feat.mcmc.moves import Moves
from feat.mcmc.torsion_moves import TorsionMoves
from feat.potentials.base import Point


@dataclass(frozen=True)
class HamiltonianSettings:
    steps: int = 20  # of a trajectory: more go farther for each Metropolis test, and cost in proportion
    acceptance: float = 0.7  # what step sizes adapt to: longer steps go farther, and are refused more often
    first_step: float = 4e-4  # nm, for unit masses and u in kT: safe for any covalent bond, and soon adapted
    hottest: float = 0.03  # a scale at which any ring flips and any amide turns; lower would tangle the molecule


HMC = HamiltonianSettings()


class ReplicaExchange:
    """`starts` is (replicas, chains, ...), and `point` holds all chains' first replicas, then their second, and so on.

    Replica r weights each part of the potential by weights[r] · scales[r] ** exponent.
    """

    def __init__(
        self, moves: Moves, starts: Tensor, weights: Tensor, generator: torch.Generator, steps: int = HMC.steps
    ) -> None:
        self.moves, self.potential, self.generator = moves, moves.potential, generator
        self.replicas, self.chains = starts.shape[:2]
        potential, device = moves.potential, moves.potential.device
        self.point = Point(*(t.clone() for t in potential.point(self._centred(starts.flatten(0, 1)))))
        self.weights = weights.to(device, torch.float32).expand(self.replicas, len(potential.parts)).clone()
        self.scales = torch.ones(self.replicas, device=device)
        self.step_sizes = torch.full((self.replicas,), HMC.first_step, device=device)
        self.adaptation = torch.zeros((), device=device)  # how fast step sizes adapt; zero for exact sampling
        self.swap_losses = torch.zeros(self.replicas - 1, device=device)  # summed rejection rates between neighbours
        self._exponents = torch.tensor([part.exponent for part in potential.parts], device=device)
        self.torsion_moves = TorsionMoves(moves.jump_maker, generator)
        self.shortened = False  # whether the burn-in was cut short
        self.sweep = self.sweeper(steps)
        self.hot_sweep = self.sweeper(2 * steps)  # longer, as slow collective motions matter most when hot

    def take_tuning(self, tensors: dict[str, Tensor]) -> None:
        """Copy the scales, step sizes and jump tables out of another ladder's `tensors()`."""
        for name, tensor in self.tensors().items():
            if name in tensors and name not in Point._fields:
                tensor.copy_(tensors[name])

    def sweeper(self, steps: int, backwards: bool = False) -> Replayed[None]:
        """A function that makes each move once, with trajectories of `steps`; `backwards`, in the reverse order."""

        def sweep() -> None:
            ladder = self._ladder()
            weights, jump = ladder.repeat_interleave(self.chains, dim=0), partial(self.torsion_moves, self.point)
            for move in (jump, partial(self._hamiltonian, steps=steps))[:: -1 if backwards else 1]:
                move(weights)
            for parity in (0, 1)[: self.replicas - 1]:
                self._swap(ladder, parity)

        return Replayed(sweep, self.generator, self.potential.capturable)

    def jump_first(self) -> None:
        """Offer a sweep's jumps to the first replica alone."""
        self.torsion_moves(self.replica(), self._ladder()[0].expand(self.chains, -1))

    def _ladder(self) -> Tensor:
        return self.weights * (self.scales[:, None] ** self._exponents).maximum(
            self.scales[:, None].clamp(max=HMC.hottest)
        )

    def tune_jumps(self) -> None:
        self.torsion_moves.tune(self.point, self._ladder().repeat_interleave(self.chains, dim=0))

    def tensors(self) -> dict[str, Tensor]:
        ladder = {"scales": self.scales, "step_sizes": self.step_sizes, "swap_losses": self.swap_losses}
        return self.point._asdict() | ladder | self.torsion_moves.tensors()

    def replica(self, index: int = 0) -> Point:
        return Point(*(t[index * self.chains : (index + 1) * self.chains] for t in self.point))

    def place(self, x: Tensor) -> None:
        """Put the first replica at x."""
        self.replica().take(self.potential.point(x))

    def _centred(self, x: Tensor) -> Tensor:
        return x - x.mean(1, keepdim=True) if self.potential.translation_invariant else x

    def _uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, device=self.generator.device)

    def _normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.generator.device)

    def _hamiltonian(self, weights: Tensor, steps: int) -> None:
        x, count = self._centred(self.point.x), len(weights)
        v = self._normal(*x.shape)
        size = self.step_sizes.repeat_interleave(self.chains) * (0.7 + 0.6 * self._uniform(count))
        proposal, credit = self.moves.integrator(x, v, weights, size, steps)
        # A shorter step would not stop a sound trajectory from ending just outside the region.
        grazed = (proposal.outside > 0) & (((proposal.parts - self.point.parts) * weights).sum(1) - credit).abs().lt(3)
        accepted = self.point.accept(proposal, weights, credit - self._uniform(count).log())
        rate = torch.where(grazed & ~accepted, HMC.acceptance, accepted.float()).view(self.replicas, -1).mean(1)
        self.step_sizes *= (self.adaptation * (rate - HMC.acceptance)).exp()

    def _swap(self, ladder: Tensor, parity: int) -> None:
        low, high = slice(parity, self.replicas - 1, 2), slice(parity + 1, self.replicas, 2)
        parts = self.point.parts.view(self.replicas, self.chains, -1)
        gain = ((ladder[low] - ladder[high])[:, None] * (parts[low] - parts[high])).sum(-1)
        self.swap_losses[low] += 1 - gain.clamp(max=0).exp().mean(1)
        swapped = self._uniform(*gain.shape).log() < gain
        order = torch.arange(len(self.point.x), device=gain.device).view(self.replicas, self.chains)
        order[low] += self.chains * swapped
        order[high] -= self.chains * swapped
        self.point.select(order.flatten())
