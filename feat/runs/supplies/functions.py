"""States that are torch functions."""

from functools import partial

import torch
from torch import Tensor

from feat.core.task import derive_seed
from feat.estimators import verdict as policy
from feat.runs.probes import around
from feat.runs.stages import Stages
from feat.runs.supplies.base import Supply
from feat.sampling.basins import missed_basins
from feat.sampling.bridges import Functions
from feat.sampling.replicas import Replicas
from feat.sampling.stages import BurnIn, Production
from feat.sampling.starts import ChainStarts, DrawnStarts, Starts, StoredStarts
from feat.states.models import ModelState
from feat.states.space import FunctionSpace, Space
from feat.states.state import FunctionState
from feat.states.symmetry import Particles

_STRETCHES = 20  # a function's samples are cut into this many; two in every five are held out
_MODEL_SWEEPS, _MODEL_STRIDE, _MODEL_STEP = 200, 8, 0.01


class _Functional(Supply):
    def __init__(self, state: FunctionState, device: torch.device) -> None:
        super().__init__(device)
        self.starts = self.breadth.batch // (16 if isinstance(state.symmetry, Particles) else 2)  # their paths are slow
        self._space = FunctionSpace(state.energy, state.samples, device, state.symmetry)

    def energy(self, x: Tensor) -> Tensor:
        return self._space.energy(x)[0]


class FunctionSupply(_Functional):
    """The user's own samples."""

    renewable = False

    def __init__(self, state: FunctionState, device: torch.device) -> None:
        super().__init__(state, device)
        self._samples = state.samples.to(device)
        self._held = (torch.arange(len(state.samples), device=device) * _STRETCHES // len(state.samples)) % 5 % 2 == 1
        self.state, self._remarks = state, list[str]()

    def prepare(self, stages: Stages, generator: torch.Generator) -> None:
        if function := self.state.function():
            stages.keep_probes(function, around(self.state.samples))
        if isinstance(self.state.symmetry, Particles):
            self._remarks = ["No other basins were searched for, as every relabelling of the particles would be one."]
            return

        def energy(x: Tensor, score: bool) -> tuple[Tensor, Tensor]:
            return self.state.energy(x.to(self.state.samples)).detach(), self._space.score(x) if score else x

        found = missed_basins(energy, self._samples, generator.manual_seed(derive_seed(stages.seed, "basins")))
        self.doubts = policy.missed_basin_reasons(float(found.weights.sum()), found.minima[:1].flatten().tolist())
        self._remarks = [policy.search_note(found.rays, found.reach)]

    def remarks(self) -> list[str]:
        return self._remarks

    def sampled(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Tensor:
        return self._samples[~self._held][: 0 if level else None]

    def space(self, frames: Tensor, chart: Tensor | None = None) -> Space:
        return self._space

    def held_out(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Starts:
        return StoredStarts(self._samples[self._held], self.starts)

    def untrained_starts(self, stages: Stages, key: str, generator: torch.Generator) -> Starts:
        return StoredStarts(self._samples, self.starts)


class ModelSupply(_Functional):
    """Exact samples where the model has them, and otherwise Hamiltonian Monte Carlo."""

    renewable = True

    def __init__(self, state: ModelState, device: torch.device) -> None:
        super().__init__(state, device)
        self.state = state

    def _equilibrated(self, stages: Stages, key: str, level: int, chains: int, generator: torch.Generator) -> Replicas:
        starts = self.state.samples.to(self.device).expand(1, chains, -1)
        potential = Functions([self._space], self.device)
        replicas = Replicas(potential, starts, torch.ones(()), generator)
        replicas.step_sizes.fill_(_MODEL_STEP)
        burn_in = BurnIn(replicas, _MODEL_SWEEPS * 3**level, torch.ones(1))
        replicas.rushed = stages.complete(key, "sampling (burn-in)", burn_in, share=0.2)
        return replicas

    def sampled(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Tensor:
        if self.state.draw:
            return self.state.draw(self.breadth.frames * 2**level, generator.manual_seed(derive_seed(stages.seed, key)))
        replicas = self._equilibrated(stages, f"{key}-burn-in", level, self.breadth.training_chains, generator)
        production = Production(replicas, _MODEL_SWEEPS * 3**level // 2, 2)
        stages.complete(key, "sampling", production, share=0.25)
        return production.frames.flatten(0, 1).float()

    def space(self, frames: Tensor, chart: Tensor | None = None) -> Space:
        return FunctionSpace(self.state.energy, frames.float(), self.device, self.state.symmetry)

    def held_out(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Starts:
        if draw := self.state.draw:
            return DrawnStarts(partial(draw, self.starts, generator))
        chains = min(self.starts, self.breadth.held_out_chains)
        starts = ChainStarts(self._equilibrated(stages, key, level, chains, generator))
        starts.stride = _MODEL_STRIDE // (1 if isinstance(self.state.symmetry, Particles) else 4)
        return starts
