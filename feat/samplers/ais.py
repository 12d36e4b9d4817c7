"""Annealed importance sampling from a reference, with Hamiltonian moves. Nothing is trained."""

import math

import torch
from torch import Tensor, nn

from feat.core.device import Replayed
from feat.samplers.references import Reference
from feat.samplers.sampler import Sampler, Trials
from feat.samplers.target import WALL
from feat.samplers.tempering import LEAPFROG_STEPS, Schedule, Tempered
from feat.sampling.annealing import Annealing
from feat.sampling.bridges import Bridge
from feat.sampling.replicas import Replicas

_FEWEST_STEPS = 24
_VARIANCE = 0.7  # of the works. Below it, twice the steps do little more for the error than twice the paths.


class _Relabelling(Annealing):
    """Each move is a new label and then a trajectory, or on the way back the reverse."""

    def __init__(self, potential: Tempered, lam: Tensor, sizes: Tensor, generator: torch.Generator) -> None:
        bridge = Bridge(potential, lambda at: torch.stack([torch.ones_like(at), at], dim=1))
        super().__init__(bridge, lam, sizes.float(), "hmc", generator)
        self._potential, self._steps = potential, LEAPFROG_STEPS

    def walkers(self, x: Tensor, direction: int) -> tuple[Replicas, Replayed[None]]:
        replicas, trajectory = super().walkers(x, direction)

        def move() -> None:
            for part in (lambda: self._potential.relabel(replicas), trajectory)[::direction]:
                part()

        return replicas, Replayed(move, self.generator, capturable=False)


class AIS(Sampler):
    def __init__(self, reference: Reference, schedule: Schedule, steps: int | None = None) -> None:
        super().__init__()
        self.reference, self._schedule, self._fixed = reference, schedule, steps is not None
        self._steps = nn.Buffer(torch.tensor(steps or max(_FEWEST_STEPS, math.ceil(schedule.length**2 / 4))))

    @property
    def steps(self) -> int:  # type: ignore[override]
        return int(self._steps)

    @property
    def batch(self) -> int:  # type: ignore[override]
        return max(128, min(2048, 2**24 // (self.steps * self.reference.dim)))

    def _run(self, z: Tensor, labels: Tensor, direction: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        potential, (lam, sizes, _) = Tempered(self.reference), self._schedule.grid(self.steps)
        works, ends = _Relabelling(potential, lam, sizes, generator).run(torch.cat([z, labels], dim=1), direction)
        return torch.where(works < math.sqrt(WALL), works, math.inf), self.reference.decode(*potential.split(ends))

    def forward_paths(self, n: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        return self._run(*self.reference.draw(n, generator), 1, generator)

    def reverse_paths(self, x: Tensor, generator: torch.Generator) -> Tensor:
        return self._run(*self.reference.encode(x, generator), -1, generator)[0]

    def tune(self, trials: Trials) -> None:
        """The works' variance falls as one over the steps."""
        if not self._fixed and len(works := (found := trials.works())[found.isfinite()]):
            low, high = works.quantile(torch.tensor([0.05, 0.8]).to(works))
            variance = float((high - low) / 2.49) ** 2
            if variance < _VARIANCE:  # then the weights themselves can be trusted, and they show a heavy tail
                variance = max(variance, 3 * float((-works).softmax(0).square().sum().mul(len(works)).log()))
            self._steps.fill_(math.ceil(self.steps * trials.affordable(min(max(variance / _VARIANCE, 1), 64))))
