"""Equilibrium samples of a state that is a torch function."""

from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from feat.coordinates.spaces import FunctionSpace, Space
from feat.coordinates.symmetry import Particles
from feat.core.probes import around
from feat.core.stages import Stages
from feat.core.task import derive_seed
from feat.estimators import verdict as policy
from feat.mcmc.basins import missed_basins
from feat.mcmc.equilibrium.base import Ensemble, EquilibriumSampler
from feat.mcmc.exchange import ReplicaExchange
from feat.mcmc.moves import Moves
from feat.mcmc.starts import ChainStarts, DrawnStarts, Starts, StoredStarts
from feat.mcmc.tasks import BurnIn, Production
from feat.potentials.functions import Functions
from feat.states.functions import Function
from feat.states.state import State


@dataclass(frozen=True)
class FunctionSettings:
    stretches: int = 20  # of a user's samples, two in five held out: more cover drift better, and correlate more
    sweeps: int = 200  # of a model's burn-in: more forget the start better, and delay every result
    stride: int = 8  # sweeps between a cluster's paths, or a quarter for a field: more make the works less correlated
    first_step: float = 0.01  # of leapfrog, which the burn-in adapts


FUNCTION = FunctionSettings()


class _FunctionSampler(EquilibriumSampler):
    def __init__(self, state: State, device: torch.device) -> None:
        super().__init__(state, device)
        function = state.components
        assert isinstance(function, Function)
        self.function, self._particles = function, isinstance(function.symmetry, Particles)
        self.starts = self.sizes.batch // (16 if self._particles else 2)  # the paths of particles are slow
        self._space = FunctionSpace(function.energy, function.samples, device, function.symmetry)

    def energy(self, x: Tensor) -> Tensor:
        return self._space.energy(x)[0]


class StoredSampler(_FunctionSampler):
    """The user's own samples."""

    renewable = False

    def __init__(self, state: State, device: torch.device) -> None:
        super().__init__(state, device)
        self._samples, count = self.function.samples.to(device), len(self.function.samples)
        self._held = (torch.arange(count, device=device) * FUNCTION.stretches // count) % 5 % 2 == 1

    def prepare(self, stages: Stages) -> Ensemble:
        """Search for basins that the samples miss."""
        energy = self.state.own_code()
        assert energy is not None
        stages.keep_probes(energy, around(self.function.samples))
        if self._particles:
            return Ensemble(notes=("No other basins were searched for, as every relabelling of the particles is one.",))
        generator = torch.Generator(self.device).manual_seed(derive_seed(stages.seed, "basins"))
        found = missed_basins(
            lambda x, score: (energy(x).detach(), self._space.score(x) if score else x), self._samples, generator
        )
        doubts = policy.missed_basin_reasons(float(found.weights.sum()), found.minima[:1].flatten().tolist())
        return Ensemble(doubts=tuple(doubts), notes=(policy.search_note(found.rays, found.reach),))

    def sample(self, stages: Stages, key: str, level: int) -> Ensemble:
        return replace(self.pilot, frames=self._samples[~self._held][: 0 if level else None])

    def space(self, frames: Tensor, zmatrix: Tensor | None = None) -> Space:
        return self._space

    def held_out(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Starts:
        return StoredStarts(self._samples[self._held], self.starts)

    def untrained_starts(self, stages: Stages, key: str, generator: torch.Generator) -> Starts:
        return StoredStarts(self._samples, self.starts)


class ModelSampler(_FunctionSampler):
    """Exact samples where the model has them, and otherwise Hamiltonian Monte Carlo."""

    def _burnt_in(self, stages: Stages, key: str, level: int, chains: int, rng: torch.Generator) -> ReplicaExchange:
        starts = self.function.samples.to(self.device).expand(1, chains, -1)
        exchange = ReplicaExchange(Moves.of(Functions([self._space], self.device)), starts, torch.ones(()), rng)
        exchange.step_sizes.fill_(FUNCTION.first_step)
        burn_in = BurnIn(exchange, FUNCTION.sweeps * 3**level, torch.ones(1))
        exchange.shortened = stages.complete(key, "sampling (burn-in)", burn_in, share=0.2)
        return exchange

    def sample(self, stages: Stages, key: str, level: int) -> Ensemble:
        generator = torch.Generator(self.device).manual_seed(derive_seed(stages.seed, key))
        if self.function.draw:
            return Ensemble(self.function.draw(self.sizes.frames * 2**level, generator))
        exchange = self._burnt_in(stages, f"{key}-burn-in", level, self.sizes.training_chains, generator)
        production = Production(exchange, FUNCTION.sweeps * 3**level // 2, 2)
        stages.complete(key, "sampling", production, share=0.25)
        return Ensemble(production.frames.flatten(0, 1).float())

    def space(self, frames: Tensor, zmatrix: Tensor | None = None) -> Space:
        return FunctionSpace(self.function.energy, frames.float(), self.device, self.function.symmetry)

    def held_out(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Starts:
        if draw := self.function.draw:
            return DrawnStarts(partial(draw, self.starts, generator))
        chains = min(self.starts, self.sizes.held_out_chains)
        starts = ChainStarts(self._burnt_in(stages, key, level, chains, generator))
        starts.stride = FUNCTION.stride // (1 if self._particles else 4)
        return starts
