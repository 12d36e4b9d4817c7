"""Annealed importance sampling from a reference, with Hamiltonian moves. Nothing is trained.

Where independent paths would have to be long, small independent populations are resampled on the way instead. That
reaches the same error for about the same work, and a trustworthy one for several times less.
"""

import math

import torch
from torch import Tensor, nn

from feat.core.device import Replayed
from feat.core.schedules import steps_for
from feat.mcmc.annealing import Annealing
from feat.mcmc.exchange import ReplicaExchange
from feat.samplers.references import Reference
from feat.samplers.sampler import Sampler, Trials, batch_size
from feat.samplers.target import WALL
from feat.samplers.tempering import LEAPFROG_STEPS, AnnealingSchedule, ExcessPotential

_FEWEST_STEPS, _MOST_STEPS = 24, 50_000
_CAUTION = 0.85  # times the step sizes that were tuned on a population, from which stragglers had been removed
_VARIANCE = 0.7  # of the works. Below it, twice the steps do little more for the error than twice the paths.
_LONG = 256  # steps, from which populations are resampled
_STRETCHES = 12  # of the way, each with its own share of the steps
_POPULATION, _RESAMPLED_VARIANCE = 64, 6.0


class _Relabelling(Annealing):
    """Annealing whose move redraws the mixture label and then runs a trajectory; reverse paths swap the two."""

    def __init__(self, potential: ExcessPotential, lam: Tensor, sizes: Tensor, generator: torch.Generator) -> None:
        weights = torch.stack([torch.ones_like(lam), lam], dim=1)
        super().__init__(potential.moves(), weights, sizes.float(), LEAPFROG_STEPS, generator)
        self._potential = potential

    def walkers(self, x: Tensor, direction: int) -> tuple[ReplicaExchange, Replayed[None]]:
        exchange, trajectory = super().walkers(x, direction)

        def move() -> None:
            for part in (lambda: self._potential.relabel(exchange), trajectory)[::direction]:
                part()

        return exchange, Replayed(move, self.generator, capturable=False)


class AIS(Sampler):
    def __init__(self, reference: Reference, schedule: AnnealingSchedule, steps: int | None = None) -> None:
        super().__init__()
        self.reference, self._schedule, self._fixed = reference, schedule, steps is not None
        self.batch = batch_size(reference.dim)
        self._lengths = nn.Buffer(torch.ones(_STRETCHES, dtype=torch.float64))
        self._population = nn.Buffer(torch.tensor(1))
        self._steps = nn.Buffer(torch.tensor(steps or steps_for(schedule.length**2, 4, _FEWEST_STEPS)))

    @property
    def steps(self) -> int:  # type: ignore[override]
        return int(self._steps)

    @property
    def population(self) -> int:  # type: ignore[override]
        return int(self._population)

    def _run(self, start: tuple[Tensor, Tensor], direction: int, rng: torch.Generator) -> tuple[Tensor, Tensor]:
        potential, (lam, sizes, _) = (
            ExcessPotential(self.reference),
            self._schedule.grid(self.steps, self._lengths.tolist()),
        )
        annealing = _Relabelling(potential, lam, _CAUTION * sizes, rng)
        works, ends = annealing.members(torch.cat(start, dim=1), direction, self.population if direction > 0 else 1)
        works = torch.where(works < math.sqrt(WALL), works, math.inf)
        return works.flatten(), self.reference.decode(*potential.split(ends))

    def forward_paths(self, n: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        return self._run(self.reference.draw(n, generator), 1, generator)

    def reverse_paths(self, x: Tensor, generator: torch.Generator) -> Tensor:
        return self._run(self.reference.encode(x, generator), -1, generator)[0]

    def _measure_lengths(self, generator: torch.Generator) -> None:
        """Measure each stretch's thermodynamic length on trial paths, so that slow stretches get more steps."""
        each, potential = math.ceil(self.steps / _STRETCHES), ExcessPotential(self.reference)
        lam, sizes, _ = self._schedule.grid(each * _STRETCHES)
        x = torch.cat(self.reference.draw(self.batch // 8, generator), dim=1)
        for k in range(_STRETCHES):
            stretch = slice(k * each, (k + 1) * each + 1)
            works, x = _Relabelling(potential, lam[stretch], _CAUTION * sizes[stretch], generator).run(x, 1)
            self._lengths[k] = works.clamp(max=float(works.median()) + 8).std().nan_to_num(1.0) + 0.1

    def tune(self, trials: Trials) -> None:
        """Choose the steps, and whether to resample, from the variance of trial works, which falls as 1 / steps."""
        if self.steps > 2 * _FEWEST_STEPS:
            self._measure_lengths(trials.generator)
        while not self._fixed and len(works := (found := trials.works())[found.isfinite()]):
            low, high = works.quantile(torch.tensor([0.05, 0.8]).to(works))
            variance = float((high - low) / 2.49) ** 2
            if variance < _VARIANCE:  # then the weights themselves can be trusted, and they show a heavy tail
                variance = max(variance, 3 * float((-works).softmax(0).square().sum().mul(len(works)).log()))
            resampled = steps_for(self.steps * variance, _VARIANCE) > _LONG
            aim = _RESAMPLED_VARIANCE if resampled else _VARIANCE
            wanted = steps_for(self.steps * variance, aim, self.steps, _MOST_STEPS * 8) / self.steps
            factor = trials.affordable(min(wanted if wanted < 8 else 4, _MOST_STEPS / self.steps))
            self._steps.fill_(math.ceil(self.steps * factor - 1e-9))
            if wanted < 8 or factor < 4:
                self._population.fill_(_POPULATION if resampled else 1)
                return
