"""The family N(z) exp(−λΦ) from a reference to its target: exact moves within it, and a schedule through it."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from feat.core.schedules import even_steps
from feat.core.smc import run_smc
from feat.core.task import Task
from feat.mcmc.exchange import ReplicaExchange
from feat.mcmc.integrators import Leapfrog, leapfrog
from feat.mcmc.moves import Moves
from feat.potentials.base import Part, Point, Potential
from feat.samplers.references import Reference
from feat.samplers.target import WALL

LEAPFROG_STEPS = 10  # at most
_DURATION = 1.4  # of a trajectory: near a quarter period of the reference, after which z is forgotten
_KEPT = 0.9  # the share of the effective sample size that one step in λ keeps
_SHORT = 3.0  # a long step over a short one
_KICK, _CORE = 1.2, 3.5  # changes of velocity in one step: the most that is applied, and one that is left out
_MAX_STEPS = 2000
_KNOTS = 256


class ExcessPotential(Potential):
    """u = |z|²/2 + λ Φ as two parts. A configuration is z followed by its label, which trajectories leave alone."""

    parts = Part("reference"), Part("excess")

    def __init__(self, reference: Reference) -> None:
        self.reference, self.device = reference, reference.target.device

    def split(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x[:, : self.reference.dim], x[:, self.reference.dim :]

    @staticmethod
    def point_at(z: Tensor, labels: Tensor, phi: Tensor) -> Point:
        parts = torch.stack([z.square().sum(1, dtype=torch.float64) / 2, phi.clamp(max=WALL)], dim=1)
        return Point(torch.cat([z, labels], dim=1), parts, z.new_zeros(len(z)))

    def evaluate(self, x: Tensor, weights: Tensor | None = None) -> tuple[Point, Tensor]:
        z, labels = self.split(x)
        phi, force = self.reference.excess(labels)(z)
        return self.point_at(z, labels, phi), (force if weights is None else weights[:, 1:] * force) - z

    def positions(self, exchange: ReplicaExchange) -> Tensor:
        return self.reference.decode(*self.split(exchange.point.x))

    def relabel(self, exchange: ReplicaExchange) -> None:
        """A Gibbs move. A label's law given x is the same at every λ, and Φ does not depend on it."""
        if self.reference.ambiguous:
            new = self.reference.encode(self.positions(exchange), exchange.generator)
            exchange.point.take(self.point_at(*new, exchange.point.parts[:, 1]))

    def moves(self, soft: bool = True) -> Moves:
        return Moves.of(self, integrator=_ReferenceLeapfrog(self, soft))


class _ReferenceLeapfrog(Leapfrog):
    """Moves z alone, and stops early once the typical row has run for `_DURATION`.

    With `soft` kicks, it passes through a hard core that it would otherwise stick to. Any force leaves it exact.
    """

    potential: ExcessPotential

    def __init__(self, potential: ExcessPotential, soft: bool) -> None:
        self.potential, self._soft = potential, soft

    def advance(self, x: Tensor, v: Tensor, weights: Tensor, size: Tensor, steps: int) -> tuple[Point, Tensor]:
        (z, labels), (v, idle), size = (
            self.potential.split(x),
            self.potential.split(v),
            size.clamp(max=_DURATION)[:, None],
        )
        excess, pull = self.potential.reference.excess(labels), size * weights[:, 1:]
        steps = min(steps, math.ceil(_DURATION / max(float(size.median()), 1e-9) - 0.3))

        def kicked(z: Tensor, v: Tensor, share: float, force: Tensor) -> Tensor:
            kick = pull * force
            kick = kick.clamp(-_KICK, _KICK).mul_(kick.abs() < _CORE) if self._soft else kick
            return v.add(kick.addcmul_(size, z, value=-1), alpha=share)

        z, v = leapfrog(
            z,
            v,
            lambda z, v, share: kicked(z, v, share, excess(z)[1]),
            lambda z, v, _: (z.addcmul(size, v), v),
            [1] * steps,
        )
        phi, force = excess(z)
        return self.potential.point_at(z, labels, phi), torch.cat([kicked(z, v, 0.5, force), idle], dim=1)


class Population:
    """Sequential Monte Carlo from the reference to the target, in steps that each lose the same share of the weight."""

    def __init__(self, reference: Reference, count: int, generator: torch.Generator) -> None:
        self.potential, self.generator = ExcessPotential(reference), generator
        starts = torch.cat(reference.draw(count, generator, even=True), dim=1)
        self.exchange = ReplicaExchange(self.potential.moves(), starts[None], torch.tensor([1.0, 0.0]), generator)
        self.exchange.step_sizes.fill_(reference.dim**-0.25)
        self.exchange.adaptation.fill_(0.8)
        self._sweep = self.exchange.sweeper(LEAPFROG_STEPS)
        self.history: list[tuple[float, ...]] = []  # λ, the step's length, the step size, a typical Φ, and `size`

    @property
    def x(self) -> Tensor:
        return self.potential.positions(self.exchange)

    @property
    def size(self) -> float:
        """The root mean square of z."""
        return float(self.potential.split(self.exchange.point.x)[0].square().mean().sqrt())

    def move(self, sweeps: int) -> None:
        for _ in range(sweeps):
            self.potential.relabel(self.exchange)
            self._sweep()
            self.exchange.step_sizes.clamp_(max=1.0)

    def roam(self, rounds: int) -> None:
        """Equilibrate with long and short steps in turn, which reach the tails and necks that the reference lacks."""
        exchange, adaptation = self.exchange, float(self.exchange.adaptation)
        for _ in range(rounds):
            self.move(2)
            exchange.step_sizes /= _SHORT
            exchange.adaptation.zero_()
            self.move(1)
            exchange.step_sizes *= _SHORT
            exchange.adaptation.fill_(adaptation)

    @property
    def length(self) -> float:
        return sum(row[1] for row in self.history)

    def anneal(self) -> "Population":
        exchange, log_weights = self.exchange, torch.zeros_like(self.exchange.point.parts[:, 1])

        def steps() -> Iterator[tuple[Tensor, float]]:
            self._note(lam := 0.0, 0.0)
            while lam < 1:
                phi = exchange.point.parts[:, 1]
                step, kept = _next_step(phi, log_weights, min(1 - lam, 3 * lam or 1))  # copies of one walker allow any
                before, lam = lam, 1.0 if step >= 1 - lam or len(self.history) >= _MAX_STEPS else lam + step
                yield (before - lam) * (phi - phi.min()), math.inf if lam == 1 else 1 / 1.5
                exchange.weights[0, 1] = lam
                for _ in range(5):  # until the step size has caught up
                    size = float(exchange.step_sizes)
                    self.move(1)
                    if abs(math.log(float(exchange.step_sizes) / size)) < 0.06:
                        break
                self._note(lam, math.sqrt(max(-math.log(kept), 1e-8)))

        run_smc(steps(), exchange.point.select, log_weights[None], self.generator)
        return self

    def _note(self, lam: float, length: float) -> None:
        typical = self.exchange.point.parts[:, 1].median()
        self.history.append((lam, length, float(self.exchange.step_sizes), float(typical), self.size))


def _next_step(phi: Tensor, log_weights: Tensor, most: float) -> tuple[float, float]:
    """The longest step in λ that keeps the share `_KEPT` of the effective sample size; and the share that it keeps."""
    inside = (phi < WALL) | (phi.min() >= WALL)
    phi, weights = (phi[inside] - phi.min()), log_weights[inside].softmax(0)
    step = most
    for factor in (16.0, 2**0.125):  # a coarse search, and then a fine one below the last failure
        steps = step * factor ** -torch.arange(33, device=phi.device, dtype=phi.dtype)
        odds = (-steps[:, None] * phi).clamp_(min=-60).exp_()
        kept = (odds @ weights).square() / (odds.square() @ weights)
        first = min(int((~(kept >= _KEPT)).sum()), 32)
        step = float(steps[max(first - 1, 0)])
    return float(steps[first]), max(float(kept[first].nan_to_num(0.0)), 1e-3)


class AnnealingSchedule(Task):
    """λ against a time t in which the thermodynamic length grows evenly, measured on one annealed population."""

    def __init__(self, reference: Reference, walkers: int, generator: torch.Generator) -> None:
        super().__init__(1, generator)
        self._reference, self._walkers = reference, walkers
        self._table = torch.zeros(3, _KNOTS, dtype=torch.float64)  # ln λ, the step size and a typical Φ
        self._length = torch.zeros((), dtype=torch.float64)
        self._log_times = np.log(np.arange(1, _KNOTS + 1) / _KNOTS)

    def tensors(self) -> dict[str, Tensor]:
        return {"table": self._table, "length": self._length}

    @property
    def length(self) -> float:
        """The thermodynamic length: n steps with perfect mixing leave the work a variance of length² / n."""
        return float(self._length)

    def work(self, index: int) -> None:
        population = Population(self._reference, self._walkers, self.generator).anneal()
        lam, lengths, sizes, typical, _ = np.array(population.history).T
        times, knots = lengths.cumsum() / lengths.sum(), np.exp(self._log_times)
        log_lam = _power_law(self._log_times, np.log(times[1:]), np.log(lam[1:]))
        rows = [log_lam, np.interp(knots, times[1:], sizes[1:]), np.interp(knots, times, typical)]
        self._table.copy_(torch.as_tensor(np.stack(rows)))
        self._length.fill_(lengths.sum())

    def grid(self, steps: int, lengths: Sequence[float] = (1.0,)) -> tuple[Tensor, ...]:
        """λ, a leapfrog step size and a typical Φ at `steps` + 1 times, in float64.

        Equal stretches of time share the steps in proportion to their measured `lengths`.
        """
        log_times = np.log(even_steps(lengths, np.arange(steps + 1).clip(min=0.5) / steps))
        log_lam, *rest = self._table.numpy()
        lam = np.exp(_power_law(log_times, self._log_times, log_lam))
        lam[0], lam[-1] = 0.0, 1.0
        return tuple(map(torch.as_tensor, [lam, *(np.interp(log_times, self._log_times, row) for row in rest)]))


def _power_law(at: np.ndarray, log_times: np.ndarray, log_lam: np.ndarray) -> np.ndarray:
    """Interpolate between logs, and go on towards t = 0 with the first slope. Hard cores make λ ∝ t⁴ or so there."""
    slope = (log_lam[1] - log_lam[0]) / (log_times[1] - log_times[0]) if len(log_lam) > 1 else 1.0
    return np.interp(at, log_times, log_lam) + np.clip(slope, 1, 6) * np.minimum(at - log_times[0], 0)
