"""Finds a target's place, scale and modes from its energy alone, and leaves rough samples of it.

Scouts fall in from many distances and are never resampled, so a narrow mode is found as easily as a wide one with the
same basin. A search along rays adds the basins that are too small for that. A mixture is fitted to the scouts, and
annealing from that mixture then gives each mode its weight.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from feat.coordinates.symmetry import Particles
from feat.core.batches import draw, spread
from feat.core.smc import systematic
from feat.core.task import Task, WhenLate
from feat.errors import InputError
from feat.mcmc.basins import missed_basins
from feat.mcmc.exchange import ReplicaExchange
from feat.mcmc.moves import Moves
from feat.potentials.base import Point, Potential
from feat.samplers.fitting import fit_mixture
from feat.samplers.references import Isotropic, Reference
from feat.samplers.target import WALL, FunctionTarget
from feat.samplers.tempering import ExcessPotential, Population

_WAVES = 4  # of scouts; each but the first sets out from where the earlier ones came to rest
_SNAPSHOTS = 4  # of the last population
_RAYS = 2048
_RUNAWAY = 1e12


class TargetPotential(Potential):
    """The target's energy as a potential for Hamiltonian Monte Carlo."""

    def __init__(self, target: FunctionTarget) -> None:
        self._target, self.device = target, target.device

    def evaluate(self, x: Tensor, weights: Tensor | None = None) -> tuple[Point, Tensor]:
        u, score = self._target(x)
        return Point(x, u.clamp(max=WALL)[:, None], x.new_zeros(len(x))), score


class _Scouts(ReplicaExchange):
    """Independent walkers that fall into the nearest mode, each with its own step size. They do not sample exactly."""

    def _swap(self, ladder: Tensor, parity: int) -> None:
        pass

    @classmethod
    def settled(cls, moves: Moves, x: Tensor, sizes: Tensor, count: int, rng: torch.Generator) -> "_Scouts":
        scouts = cls(moves, x[:, None], torch.tensor(1.0), rng)
        scouts.step_sizes.copy_(sizes)
        move = scouts.sweeper(8)
        for done in range(count):
            scouts.adaptation.fill_(2.0 if done < count / 2 else 0.7)
            move()
        return scouts


def walker_count(target: FunctionTarget) -> int:
    """How many walkers a search uses: many to fit a mixture, and few for the one width of a round Gaussian."""
    return max(128, min(2048, 2**15 // target.dim)) if isinstance(target.symmetry, Particles) else 4096


class ModeSearch(Task):
    """The search as a task. Given earlier searches to merge, it only anneals, which weighs all their modes."""

    when_late = WhenLate.SKIP_TO_END

    def __init__(
        self, target: FunctionTarget, components: int, generator: torch.Generator, merged: Sequence["ModeSearch"] = ()
    ) -> None:
        self._target, self._components, count = target, components, walker_count(target)
        self.flexible = not isinstance(target.symmetry, Particles)  # whether the reference is a mixture
        relaxations, annealings = (3, 2) if self.flexible else (0, 1)
        self._plan = (
            [] if merged else [self._scout] * _WAVES + [self._probe] * self.flexible + [self._relax] * relaxations
        )
        self._plan += [self._anneal] * annealings
        super().__init__(len(self._plan), generator)
        self._x = torch.zeros(count, target.dim, device=target.device)  # the scouts
        self._u = self._x.new_full((count,), WALL, dtype=torch.float64)
        self._sizes = self._x.new_ones(count)
        self.samples = self._x.new_full((_SNAPSHOTS * count, target.dim), math.nan)
        self._swelling = self._x.new_ones(1)  # of the samples on their way from a round Gaussian
        self.searched = self._x.new_zeros(2)  # the rays of the search for narrow basins, and their reach
        if merged:
            for own, *theirs in zip(*(each.tensors().values() for each in (self, *merged)), strict=True):
                own.copy_(spread(torch.cat(theirs), len(own)))

    def tensors(self) -> dict[str, Tensor]:
        scouts = {"x": self._x, "u": self._u, "sizes": self._sizes, "searched": self.searched}
        return scouts | {"samples": self.samples, "swelling": self._swelling}

    def work(self, index: int) -> None:
        self._plan[index](index)

    def reference(self) -> Reference:
        """A reference fitted to the samples, with tails over the scouts; or to the scouts, before there are samples."""
        scouts = self._x[self._promising()]
        x, outposts = (scouts, None) if bool(self.samples.isnan().any()) else (self.samples, scouts)
        if not self.flexible:
            # Repulsion sets in first and swells a cluster, which is then slow to condense. A tighter start holds it.
            return Isotropic(self._target, x, float(self._swelling) ** 1.5)
        return fit_mixture(self._target, x, self._components, self.generator, outposts)

    def _promising(self) -> Tensor:
        """The scouts low enough that their mode could have weight, and at least the lower half."""
        if not bool((inside := self._u < WALL).any()):
            raise InputError("No point of finite energy was found. Give starts=, some points at which it is finite.")
        u = self._u[inside]
        if float(u.min()) < -_RUNAWAY or float(self._x[inside].abs().amax(1).median()) > _RUNAWAY:
            raise improper()
        return (self._u <= torch.maximum(u.min() + 30 + 6 * self._target.dim, u.median())).nonzero()[:, 0]

    def _scout(self, wave: int) -> None:
        count, generator = len(self._x) // _WAVES, self.generator
        if wave:
            rows = self._promising()
            centres, widths = draw(count, generator, self._x[rows], 10 * self._sizes[rows])
        else:
            centres, widths = draw(count, generator, self._target.starts)[0], self._x.new_ones(count)
        scales = widths * torch.logspace(-1, 2, count, device=widths.device)
        x = centres + scales[:, None] * torch.randn(centres.shape, generator=generator, device=generator.device)
        self._settle(slice(wave * count, (wave + 1) * count), x, 0.1 * scales.minimum(widths))

    def _settle(self, rows: slice | Tensor, x: Tensor, sizes: Tensor) -> None:
        scouts = _Scouts.settled(Moves.of(TargetPotential(self._target)), x, sizes, 40, self.generator)
        self._x[rows], self._u[rows], self._sizes[rows] = scouts.point.x, scouts.point.parts[:, 0], scouts.step_sizes

    def _probe(self, index: int) -> None:
        """Search along rays for basins too narrow for the scouts to hit, and move the highest scouts there."""
        found = missed_basins(
            lambda x, score: self._target(x.float(), score), self._x[self._promising()], self.generator, _RAYS
        )
        self.searched.copy_(torch.tensor([found.rays, found.reach]))
        if len(found.minima):
            rows = self._u.topk(len(self._x) // 8).indices
            x, widths = draw(len(rows), self.generator, found.minima.float(), found.widths.float())
            self._settle(rows, x, 0.3 * widths)

    def _relax(self, index: int) -> None:
        """Let the scouts fall further, in each cluster's whitened coordinates, with more copies of small clusters."""
        x, reference = self._x[self._promising()], self.reference()
        z, labels = reference.encode(x, self.generator)
        _, cluster, sizes = labels.unique(dim=0, return_inverse=True, return_counts=True)
        odds = torch.nn.functional.pad(sizes[cluster].double().rsqrt(), (0, len(self._x) - len(x)))
        parents = systematic(odds[None] / odds.sum(), self.generator)[0].clamp(max=len(x) - 1)
        potential, starts = ExcessPotential(reference), torch.cat([z, labels], dim=1)[parents]
        scouts = _Scouts.settled(potential.moves(soft=False), starts, torch.tensor(0.3), 12, self.generator)
        self._x.copy_(potential.positions(scouts))
        self._u.copy_(self._target(self._x, score=False)[0].clamp(max=WALL))

    def _anneal(self, index: int) -> None:
        require_confined(self._target, self._x[self._promising()])
        population = Population(self.reference(), len(self._x), self.generator).anneal()
        population.roam(round(5 * min(population.length, 1.0)))
        for snapshot in self.samples.chunk(_SNAPSHOTS):
            population.roam(1 if self.flexible else 2)
            snapshot.copy_(population.x)
        self._swelling.fill_(max(row[-1] for row in population.history) / population.size).clamp_(1, 1.25)


def improper() -> InputError:
    return InputError(
        "The energy does not confine its samples: it stays level or falls along some direction, so Z is infinite. "
        "If it ignores a shift of all particles, give symmetry=feat.Particles(...); otherwise add a restraint."
    )


def require_confined(target: FunctionTarget, x: Tensor) -> None:
    """Raise InputError unless the energy rises far from the samples x: outward, and where they feel least force."""
    x = spread(x, max(512, 2 * target.dim))
    (u, score), widths = target(x), x.std(0)
    pull = (score * widths).double()
    pull /= pull.norm(dim=1, keepdim=True) + 1e-30
    softest = torch.linalg.eigh(pull.T @ pull)[1][:, 0].float() * widths
    for direction in (softest, -softest, x - x.mean(0)):
        if direction.abs().max() > 0 and float((target(x + 100 * direction, score=False)[0] - u).median()) < 1:
            raise improper()


def uncovered(reference: Reference, own: Tensor, others: Tensor, generator: torch.Generator) -> float:
    """The share of `others` that the reference covers worse than any of its `own` samples: a sign of a new mode."""

    def excess(x: Tensor) -> Tensor:
        z, labels = reference.encode(spread(x, 4096), generator)
        return reference.excess(labels)(z)[0]

    return float((excess(others) < excess(own).min() - 1).double().mean())
