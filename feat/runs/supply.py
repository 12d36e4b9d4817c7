"""For each kind of state: samples to train on, the space that they live in, and held-out starts for paths."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from feat.molecules import graph
from feat.molecules.chart import Chart
from feat.molecules.potential import make_potential
from feat.runs.effort import Breadth, Sampling
from feat.runs.stages import Stages
from feat.sampling.replicas import Replicas
from feat.sampling.stages import BurnIn, Production
from feat.sampling.starts import ChainStarts, Starts, StoredStarts
from feat.states.space import FunctionSpace, MolecularSpace, Space
from feat.states.state import FunctionState, MolecularState, State

_STRETCHES = 20  # the user's samples are cut into this many; two in every five are held out


class Supply(ABC):
    renewable: bool  # whether more samples can be made

    def __init__(self, device: torch.device) -> None:
        self.device, self.breadth = device, Breadth.of(device)
        self.notes: list[str] = []

    @abstractmethod
    def training_frames(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Tensor:
        """Configurations (n, ...) to add to those that earlier levels trained on."""

    @abstractmethod
    def space(self, frames: Tensor) -> Space: ...

    @abstractmethod
    def held_out(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Starts: ...


class FunctionSupply(Supply):
    renewable = False

    def __init__(self, state: FunctionState, device: torch.device) -> None:
        super().__init__(device)
        self._state, samples = state, state.samples.to(device)
        held = (torch.arange(len(samples), device=device) * _STRETCHES // len(samples)) % 5 % 2 == 1
        self._training, self._held_out = samples[~held], samples[held]

    def training_frames(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Tensor:
        return self._training[: 0 if level else None]

    def space(self, frames: Tensor) -> Space:
        return FunctionSpace(self._state.energy, self._state.samples, self.device)

    def held_out(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Starts:
        return StoredStarts(self._held_out, self.breadth.batch // 2)


class MolecularSupply(Supply):
    renewable = True

    def __init__(self, state: MolecularState, device: torch.device) -> None:
        super().__init__(device)
        self.state, self.graph = state, graph.bond_graph(state.molecule)
        self.rotors, self.rings = graph.rotors(self.graph), graph.puckering_rings(self.graph)
        self.windows = [*state.region, *graph.configuration(self.graph, state.molecule.positions)]
        self.potential = make_potential(state.molecule, self.windows, self.rotors, device)

    def equilibrated(self, stages: Stages, key: str, level: int, chains: int, generator: torch.Generator) -> Replicas:
        effort = Sampling.of(self.rotors, self.rings, level)
        start = torch.as_tensor(self.state.molecule.positions, device=self.device).expand(chains, -1, -1)
        replicas = Replicas(self.potential, self.rings, start, self.state.kt, effort.rungs, generator)
        stages.complete(key, "sampling (burn-in)", BurnIn(replicas, effort.burn_in), share=0.15)
        return replicas

    def training_frames(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Tensor:
        chains, sweeps = self.breadth.training_chains, Sampling.of(self.rotors, self.rings, level).production
        replicas = self.equilibrated(stages, f"{key}-burn-in", level, chains, generator)
        stride = -(-sweeps * chains // (self.breadth.frames * 2**level))
        production = Production(replicas, sweeps // stride, stride)
        stages.complete(key, "sampling", production, share=0.25)
        return production.frames.flatten(0, 1)

    def space(self, frames: Tensor) -> Space:
        return MolecularSpace(Chart.plan(self.graph, frames), self.potential, self.state.kt)

    def held_out(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Starts:
        return ChainStarts(self.equilibrated(stages, key, level, self.breadth.held_out_chains, generator))


def supply_for(state: State, device: torch.device) -> Supply:
    if isinstance(state, MolecularState):
        return MolecularSupply(state, device)
    assert isinstance(state, FunctionState)
    return FunctionSupply(state, device)
