"""Annealed importance sampling: switches whose every move has a Metropolis test."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from feat.core.device import Replayed
from feat.core.schedules import even_steps, steps_for
from feat.core.smc import run_smc
from feat.core.task import Task, WhenLate
from feat.mcmc.exchange import ReplicaExchange
from feat.mcmc.moves import Moves
from feat.mcmc.torsion_moves import TorsionMoves
from feat.potentials.base import WALL
from feat.states.transformations import Transformation

TRAJECTORY_STEPS = {"hmc": 12, "mala": 1, "long": 20}
_PILOT_STEPS = 24


class Annealing:
    """Switches through the `weights` (steps + 1, parts) of a transformation, with a leapfrog step size for each."""

    def __init__(
        self, moves: Moves, weights: Tensor, step_sizes: Tensor, trajectory_steps: int, generator: torch.Generator
    ) -> None:
        self.moves, self.generator, self._steps = moves, generator, trajectory_steps
        self.weights, self.step_sizes = weights.to(generator.device), step_sizes.to(generator.device)
        self.torsion_moves = TorsionMoves(moves.jump_maker, generator)
        self._walkers: dict[int, tuple[ReplicaExchange, dict[int, Replayed[None]]]] = {}

    @property
    def steps(self) -> int:
        return len(self.weights) - 1

    def walkers(self, x: Tensor, direction: int) -> tuple[ReplicaExchange, Replayed[None]]:
        """Chains at x, and their move. A reverse path must make the forward path's moves in the opposite order."""
        if len(x) not in self._walkers:
            exchange = ReplicaExchange(self.moves, x[None], self.weights[0], self.generator)
            exchange.torsion_moves = self.torsion_moves
            self._walkers[len(x)] = exchange, {way: exchange.sweeper(self._steps, way < 0) for way in (1, -1)}
        exchange, moves = self._walkers[len(x)]
        exchange.place(x)
        return exchange, moves[direction]

    def run(self, x: Tensor, direction: int, population: int = 1) -> tuple[Tensor, Tensor]:
        """The works from x at λ = 0 (direction 1) or λ = 1 (direction −1), and the end points.

        With a `population`, each so many consecutive starts are resampled among themselves whenever half of their
        effective number is lost. They then give one work, −ln of their mean weight, which obeys Jarzynski's equality.
        """
        works, ends = self.members(x, direction, population)
        return math.log(population) - (-works).logsumexp(1), ends

    def members(self, x: Tensor, direction: int, population: int) -> tuple[Tensor, Tensor]:
        """As `run`, but with −ln of each member's own weight, (populations, members)."""
        exchange, move = self.walkers(x, direction)
        order = list(range(len(self.weights)))[::direction]

        def steps() -> Iterator[tuple[Tensor, float]]:
            for here, there in pairwise(order):
                if here != order[0]:
                    exchange.weights.copy_(self.weights[here])
                    exchange.step_sizes.copy_(self.step_sizes[here])
                    move()
                work = exchange.point.parts.double() @ (self.weights[there] - self.weights[here])
                yield -work, 0.5 * (population > 1 and there != order[-1])

        log_weights = x.new_zeros(len(x) // population, population, dtype=torch.float64)
        return -run_smc(steps(), exchange.point.select, log_weights, self.generator), exchange.point.x.clone()


class SwitchPilot(Task):
    """Trial switches both ways on an even schedule. They tune the step sizes and show where the work is dissipated."""

    when_late = WhenLate.FINISH

    def __init__(
        self, transformation: Transformation, moves: Moves, starts: list[Tensor], kernel: str, rng: torch.Generator
    ) -> None:
        super().__init__(2, rng)
        self._transformation, steps = transformation, _PILOT_STEPS * (4 if transformation.steered else 1)
        self._starts, self._grid = starts, torch.linspace(0, 1, steps + 1, dtype=torch.float64)
        weights = transformation.weights(self._grid)
        self._annealing = Annealing(moves, weights, torch.zeros(steps + 1), TRAJECTORY_STEPS[kernel], rng)
        self._spreads = torch.zeros(2, steps, dtype=torch.float64)  # of each step's work
        self._sizes = torch.zeros(2, steps + 1)
        self._variances = torch.zeros(2, dtype=torch.float64)  # of the whole work

    def tensors(self) -> dict[str, Tensor]:
        return {
            "spreads": self._spreads,
            "sizes": self._sizes,
            "variances": self._variances,
        } | self._annealing.torsion_moves.tensors()

    def work(self, index: int) -> None:
        annealing, direction = self._annealing, (1, -1)[index]
        exchange, move = annealing.walkers(self._starts[index], direction)
        exchange.step_sizes.fill_(self._transformation.step_size or 1e-3)
        exchange.adaptation.fill_(0.5)
        order, total = list(range(len(self._grid)))[::direction], torch.zeros(())
        for here, there in zip(order, [*order[1:], None], strict=True):
            exchange.weights.copy_(annealing.weights[here])
            for _ in range(10 if here == order[0] else 1):
                move()
            if not index and here == len(order) // 2 and not self._transformation.steered:
                exchange.tune_jumps()
            self._sizes[index, here] = exchange.step_sizes[0]
            if there is not None:
                step = (exchange.point.parts.double() @ (annealing.weights[there] - annealing.weights[here])).cpu()
                self._spreads[index, min(here, there)] = _spread(step)
                total = total + step
        self._variances[index] = _spread(total) ** 2

    @property
    def length(self) -> float:
        """The thermodynamic length: n steps with perfect mixing leave the work a variance of length² / n."""
        return float(self._spreads.mean(0).sum())

    def steps(self, variance: float) -> int:
        """About as many steps as bring the work's variance down to this."""
        return steps_for(max(float(self._variances.mean()) * (len(self._grid) - 1), self.length**2), variance)

    def schedule(self, steps: int) -> tuple[Tensor, Tensor]:
        """λ for steps that each dissipate alike, and a step size for each."""
        lam = even_steps(self._spreads.mean(0), np.linspace(0, 1, steps + 1), floor=0.1)
        return torch.as_tensor(lam), torch.as_tensor(np.interp(lam, self._grid, self._sizes.amin(0))).float()

    def annealing(self, steps: int, kernel: str) -> Annealing:
        """Switches of so many steps, with all that has been tuned."""
        lam, sizes = self.schedule(steps)
        weights = self._transformation.weights(lam)
        annealing = Annealing(self._annealing.moves, weights, sizes, TRAJECTORY_STEPS[kernel], self.generator)
        annealing.torsion_moves = self._annealing.torsion_moves
        return annealing


def _spread(works: Tensor) -> Tensor:
    """The works' standard deviation from two quantiles, so that walls and outliers do not enter it."""
    free = works[(works - works.min()) < WALL / 2]
    low, high = free.quantile(torch.tensor([0.05, 0.95], dtype=free.dtype)) if len(free) else torch.zeros(2)
    return (high - low) / 3.29
