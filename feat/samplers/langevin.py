"""Escorted Langevin annealing through u_t = |z|²/2 + λ(t) Φ, which CMCD and NETS train in different ways.

The drift is v − ε ∇u_t forward and v + ε ∇u_t backward. Its −εz part is integrated exactly.
"""

import math
from abc import abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from feat.core.paths import Fields, GaussianKernels, retrace, walk
from feat.samplers.diffusions import Diffusion, clipped
from feat.samplers.references import Excess, Reference
from feat.samplers.sampler import Trials, dissipation
from feat.samplers.tempering import AnnealingSchedule

_NOISES = (0.01, 0.04, 0.15, 0.4)  # a step's ε h, in squares of the step size that leapfrog bears


class Trace(NamedTuple):
    """Paths in order of rising time, whichever way they were drawn."""

    z: Tensor  # (N + 1, n, d)
    phi: Tensor  # (N + 1, n)
    force: Tensor  # (N + 1, n, d): −∇Φ
    features: Tensor  # (n, features)

    def rows(self, chosen: Tensor) -> "Trace":
        return Trace(self.z[:, chosen], self.phi[:, chosen], self.force[:, chosen], self.features[chosen])

    def joined(self, other: "Trace") -> "Trace":
        return Trace(*(torch.cat(pair, dim) for *pair, dim in zip(self, other, (1, 1, 1, 0), strict=True)))


class Langevin(Diffusion):
    def __init__(
        self, reference: Reference, schedule: AnnealingSchedule, known: Tensor, loss: str, steps: int | None
    ) -> None:
        super().__init__(reference, schedule, known, loss, steps)
        self.noise = nn.Buffer(torch.tensor(_NOISES[2]))

    @abstractmethod
    def velocity(self, z: Tensor, t: Tensor, features: Tensor, hint: Tensor) -> Tensor:
        """The escort. `hint` is the force −∇Φ, brought to a size of about one."""

    def grid(self) -> tuple[Tensor, ...]:
        """t, λ, the leapfrog step size and a typical Φ at each point of a path."""
        times = torch.linspace(0, 1, self.steps + 1)
        return tuple(t.to(self.noise) for t in (times, *self.schedule.grid(self.steps)))

    def kernels(self) -> list[GaussianKernels]:
        times, _, sizes, _ = self.grid()

        def along(times: Tensor, spread: Tensor) -> GaussianKernels:
            gains = torch.stack([times.diff(), -(-spread).expm1()], dim=1)
            return GaussianKernels(times[:-1], (-spread).exp(), gains, (-(-2 * spread).expm1()).sqrt())

        spread = self.noise * sizes[1:] * sizes[:-1]
        return [along(times, spread), along(times.flip(0), spread.flip(0))]

    def pull(self, force: Tensor, lam: Tensor, size: Tensor) -> Tensor:
        """The force −λ ∇Φ, clipped where a step along it would overshoot."""
        return clipped(lam * force, 3 * math.sqrt(self.reference.dim) / size)

    def _values(self, z: Tensor, force: Tensor, features: Tensor, t: Tensor, lam: Tensor, size: Tensor) -> Tensor:
        hint = clipped(force * size, 2 * math.sqrt(self.reference.dim))
        return torch.stack([self.velocity(z, t[:, 0], features, hint), self.pull(force, lam, size)], dim=1)

    def field(self, labels: Tensor, excess: Excess | None = None) -> Fields:
        features, excess = self.reference.describe(labels), excess or self.reference.excess(labels)
        table, steps = torch.stack(self.grid()[:3])[..., None], self.steps
        return lambda z, t: self._values(z, excess(z)[1], features, *table[:, (t * steps).round().long()])

    @torch.no_grad()
    def trace(self, n: int, direction: int, generator: torch.Generator) -> Trace:
        """Fresh paths with all their points, for training. Paths that blew up are left out."""
        (z, labels), seen = self.starts(self.fewer(n), direction, generator), []
        excess = self.reference.excess(labels)

        def watched(z: Tensor) -> tuple[Tensor, Tensor]:
            seen.append((z, *excess(z)))
            return seen[-1][1:]

        onward, back = self.kernels()[::direction]
        walk(z, self.field(labels, watched), onward, back, generator)
        z, phi, force = (torch.stack(column) for column in zip(*seen[::direction], strict=True))
        sound = phi[-1].isfinite() & z.isfinite().all(2).all(0)
        return Trace(z, phi, force, self.reference.describe(labels)).rows(sound | ~sound.any())

    def step_ratios(self, trace: Trace, kernels: list[GaussianKernels], grid: tuple[Tensor, ...]) -> Tensor:
        """Each step's log-ratio (N, n) under today's parameters."""
        points, count, dim = trace.z.shape
        at = (column.repeat_interleave(count)[:, None] for column in grid[:3])
        values = self._values(trace.z.flatten(0, 1), trace.force.flatten(0, 1), trace.features.repeat(points, 1), *at)
        return retrace(trace.z, values.view(points, count, 2, dim), *kernels)

    def _choose_noise(self, trials: Trials, choices: tuple[float, ...]) -> Tensor:
        found = {}
        for noise in choices:
            self.noise.fill_(noise)
            found[noise] = trials.works()
        self.noise.fill_(best := min(found, key=lambda noise: dissipation(found[noise])))
        return found[best]

    def prepare(self, generator: torch.Generator) -> None:
        self._choose_noise(Trials(self, {}, math.inf, generator), _NOISES)

    def adjust(self, trials: Trials) -> Tensor:
        return self._choose_noise(trials, (float(self.noise), float(self.noise) / 2.5))
