"""Independent chains of replica exchange, moved by Hamiltonian Monte Carlo, turns about bonds and flips.

Every move has a Metropolis test, so the first rung samples the state exactly, with no time-step bias. Higher rungs
scale down the torsion and nonbonded energy, and the supple angles more so, until all barriers are low.
"""

from functools import partial

import torch
from torch import Tensor

from feat.core.device import Replayed
from feat.core.potential import Point, Potential
from feat.sampling.jumping import Jumper

STEPS = 20  # of leapfrog, in a trajectory
SCATTER = 0.03  # a scale at which any ring flips and any amide turns; no exponent takes a part below it
_ACCEPTANCE = 0.7
_FIRST_STEP = 4e-4  # nm, for unit masses and energies in kT; well below the stability limit of a covalent bond


class Replicas:
    """Ladders of replicas, one for each chain, stored rung after rung.

    `starts` is (rungs, chains, ...). Rung r weights the potential's parts by weights[r] · scales[r]^exponents.
    """

    def __init__(
        self, potential: Potential, starts: Tensor, weights: Tensor, generator: torch.Generator, steps: int = STEPS
    ) -> None:
        self.potential, self.generator, device = potential, generator, potential.device
        self.rungs, self.chains = starts.shape[:2]
        self.point = Point(*(t.clone() for t in potential.point(self._centred(starts.flatten(0, 1)))))
        self.weights = weights.to(device, torch.float32).expand(self.rungs, len(potential.exponents)).clone()
        self.scales = torch.ones(self.rungs, device=device)
        self.step_sizes = torch.full((self.rungs,), _FIRST_STEP, device=device)
        self.adaptation = torch.zeros((), device=device)  # how fast step sizes adapt; zero for exact sampling
        self.swap_losses = torch.zeros(self.rungs - 1, device=device)  # summed rejection rates between neighbours
        self._exponents = torch.tensor(potential.exponents, device=device)
        self.jumper = Jumper(potential, generator)
        self.rushed = False  # whether the burn-in was cut short
        self.sweep = self.sweeper(steps)
        self.stir = self.sweeper(2 * steps)  # for scattering, in which slow collective motions matter most

    def take_tuning(self, tensors: dict[str, Tensor]) -> None:
        """Copy whichever of `tensors()` these have, other than the replicas themselves."""
        for name, tensor in self.tensors().items():
            if name in tensors and name not in Point._fields:
                tensor.copy_(tensors[name])

    def sweeper(self, steps: int, backwards: bool = False) -> Replayed[None]:
        """One of each move, with trajectories of `steps` steps; `backwards` gives that sweep's time reversal."""

        def sweep() -> None:
            ladder = self._ladder()
            weights, jump = ladder.repeat_interleave(self.chains, dim=0), partial(self.jumper, self.point)
            for move in (jump, partial(self._hamiltonian, steps=steps))[:: -1 if backwards else 1]:
                move(weights)
            for parity in (0, 1)[: self.rungs - 1]:
                self._swap(ladder, parity)

        return Replayed(sweep, self.generator, self.potential.capturable)

    def _ladder(self) -> Tensor:
        return self.weights * (self.scales[:, None] ** self._exponents).maximum(self.scales[:, None].clamp(max=SCATTER))

    def tune_jumps(self) -> None:
        self.jumper.tune(self.point, self._ladder().repeat_interleave(self.chains, dim=0))

    def tensors(self) -> dict[str, Tensor]:
        ladder = {"scales": self.scales, "step_sizes": self.step_sizes, "swap_losses": self.swap_losses}
        return self.point._asdict() | ladder | self.jumper.tensors()

    def rung(self, index: int = 0) -> Point:
        return Point(*(t[index * self.chains : (index + 1) * self.chains] for t in self.point))

    def place(self, x: Tensor) -> None:
        """Put the first rung at x."""
        self.rung().take(self.potential.point(x))

    def _centred(self, x: Tensor) -> Tensor:
        return x - x.mean(1, keepdim=True) if self.potential.floating else x

    def _uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, device=self.generator.device)

    def _normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.generator.device)

    def _hamiltonian(self, weights: Tensor, steps: int) -> None:
        x, count = self._centred(self.point.x), len(weights)
        v = self._normal(*x.shape)
        size = self.step_sizes.repeat_interleave(self.chains) * (0.7 + 0.6 * self._uniform(count))
        proposal, credit = self.potential.trajectory(x, v, weights, size, steps)
        # A shorter step would not stop a sound trajectory from ending just outside the region.
        grazed = (proposal.outside > 0) & (((proposal.parts - self.point.parts) * weights).sum(1) - credit).abs().lt(3)
        accepted = self.point.accept(proposal, weights, credit - self._uniform(count).log())
        rate = torch.where(grazed & ~accepted, _ACCEPTANCE, accepted.float()).view(self.rungs, -1).mean(1)
        self.step_sizes *= (self.adaptation * (rate - _ACCEPTANCE)).exp()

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
