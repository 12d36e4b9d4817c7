"""Annealed importance sampling: switches whose every move has a Metropolis test."""

import math
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from feat.core.device import Replayed
from feat.core.potential import WALL
from feat.core.resampling import systematic
from feat.core.task import Task
from feat.sampling.bridges import Bridge
from feat.sampling.jumping import Jumper
from feat.sampling.replicas import Replicas

TRAJECTORY_STEPS = {"hmc": 12, "mala": 1, "long": 20}
_PILOT_STEPS = 24


class Annealing:
    """Switches along `schedule` (λ, from 0 to 1), with a leapfrog step size for each λ."""

    def __init__(
        self, bridge: Bridge, schedule: Tensor, step_sizes: Tensor, kernel: str, generator: torch.Generator
    ) -> None:
        self.bridge, self.generator, self._steps = bridge, generator, TRAJECTORY_STEPS[kernel]
        self.weights = bridge.weights(schedule.double()).to(generator.device)
        self.step_sizes = step_sizes.to(generator.device)
        self.jumper = Jumper(bridge.potential, generator)
        self._walkers: dict[int, tuple[Replicas, dict[int, Replayed[None]]]] = {}

    def walkers(self, x: Tensor, direction: int) -> tuple[Replicas, Replayed[None]]:
        """Replicas at x, and their move. A reverse path must make the forward path's moves in the opposite order."""
        if len(x) not in self._walkers:
            replicas = Replicas(self.bridge.potential, x[None], self.weights[0], self.generator)
            replicas.jumper = self.jumper
            self._walkers[len(x)] = replicas, {way: replicas.sweeper(self._steps, way < 0) for way in (1, -1)}
        replicas, moves = self._walkers[len(x)]
        replicas.place(x)
        return replicas, moves[direction]

    def _set(self, replicas: Replicas, k: int) -> None:
        replicas.weights.copy_(self.weights[k])
        replicas.step_sizes.copy_(self.step_sizes[k])

    def run(self, x: Tensor, direction: int, population: int = 1) -> tuple[Tensor, Tensor]:
        """The works from x at λ = 0 (direction 1) or λ = 1 (direction −1), and the end points.

        With a `population`, each so many consecutive starts are resampled among themselves whenever half of their
        effective number is lost. They then give one work, −ln of their mean weight, which obeys Jarzynski's equality.
        """
        works, ends = self.members(x, direction, population)
        return math.log(population) - (-works).logsumexp(1), ends

    def members(self, x: Tensor, direction: int, population: int) -> tuple[Tensor, Tensor]:
        """As `run`, but with −ln of each member's own weight, (populations, members)."""
        replicas, move = self.walkers(x, direction)
        order = list(range(len(self.weights)))[::direction]
        works = x.new_zeros(len(x) // population, population, dtype=torch.float64)
        for here, there in pairwise(order):
            works += (replicas.point.parts.double() @ (self.weights[there] - self.weights[here])).view(works.shape)
            if there != order[-1]:
                if population > 1:
                    works = self._resampled(replicas, works)
                self._set(replicas, there)
                move()
        return works, replicas.point.x.clone()

    def _resampled(self, replicas: Replicas, works: Tensor) -> Tensor:
        weights, size = (-works).softmax(1), works.shape[1]
        thin = weights.square().sum(1, keepdim=True) > 2 / size
        own = torch.arange(works.numel(), device=works.device).view(works.shape)
        parents = torch.where(thin, own[:, :1] + systematic(weights, self.generator), own).flatten()
        for tensor in replicas.point:
            tensor.copy_(tensor[parents])
        return torch.where(thin, math.log(size) - (-works).logsumexp(1, keepdim=True), works)


class Pilot(Task):
    """Trial switches both ways on an even schedule. They tune the step sizes and show where the work is dissipated."""

    def __init__(self, bridge: Bridge, starts: list[Tensor], kernel: str, generator: torch.Generator) -> None:
        super().__init__(2, generator)
        steps = _PILOT_STEPS * (4 if bridge.steered else 1)
        self._starts, self._grid = starts, torch.linspace(0, 1, steps + 1, dtype=torch.float64)
        self._annealing = Annealing(bridge, self._grid, torch.zeros(steps + 1), kernel, generator)
        self._spreads = torch.zeros(2, steps, dtype=torch.float64)  # of each step's work
        self._sizes = torch.zeros(2, steps + 1)
        self._variances = torch.zeros(2, dtype=torch.float64)  # of the whole work

    def tensors(self) -> dict[str, Tensor]:
        return {
            "spreads": self._spreads,
            "sizes": self._sizes,
            "variances": self._variances,
        } | self._annealing.jumper.tensors()

    def hurry(self, used: float) -> None:
        """Both directions are needed."""

    def work(self, index: int) -> None:
        annealing, direction = self._annealing, (1, -1)[index]
        replicas, move = annealing.walkers(self._starts[index], direction)
        replicas.step_sizes.fill_(annealing.bridge.step_size or 1e-3)
        replicas.adaptation.fill_(0.5)
        order, total = list(range(len(self._grid)))[::direction], torch.zeros(())
        for here, there in zip(order, [*order[1:], None], strict=True):
            replicas.weights.copy_(annealing.weights[here])
            for _ in range(10 if here == order[0] else 1):
                move()
            if not index and here == len(order) // 2 and not annealing.bridge.steered:
                replicas.tune_jumps()
            self._sizes[index, here] = replicas.step_sizes[0]
            if there is not None:
                step = (replicas.point.parts.double() @ (annealing.weights[there] - annealing.weights[here])).cpu()
                self._spreads[index, min(here, there)] = _spread(step)
                total = total + step
        self._variances[index] = _spread(total) ** 2

    @property
    def length(self) -> float:
        """The thermodynamic length: n steps with perfect mixing leave the work a variance of length² / n."""
        return float(self._spreads.mean(0).sum())

    def steps(self, variance: float) -> int:
        """About as many steps as bring the work's variance down to this."""
        return math.ceil(max(float(self._variances.mean()) * (len(self._grid) - 1), self.length**2, 1e-9) / variance)

    def schedule(self, steps: int) -> tuple[Tensor, Tensor]:
        """λ for steps that each dissipate alike, and a step size for each."""
        spreads = self._spreads.mean(0).numpy()
        covered = np.cumsum([0.0, *(spreads + 0.1 * spreads.mean() + 1e-9)])
        lam = np.interp(np.linspace(0, covered[-1], steps + 1), covered, self._grid)
        return torch.as_tensor(lam), torch.as_tensor(np.interp(lam, self._grid, self._sizes.amin(0))).float()

    def annealing(self, steps: int, kernel: str) -> Annealing:
        """Switches of so many steps, with all that has been tuned."""
        annealing = Annealing(self._annealing.bridge, *self.schedule(steps), kernel, self.generator)
        annealing.jumper = self._annealing.jumper
        return annealing


def _spread(works: Tensor) -> Tensor:
    """A standard deviation that walls and stragglers do not spoil."""
    free = works[(works - works.min()) < WALL / 2]
    low, high = free.quantile(torch.tensor([0.05, 0.95], dtype=free.dtype)) if len(free) else torch.zeros(2)
    return (high - low) / 3.29
