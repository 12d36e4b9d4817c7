"""For each kind of state: samples to train on, the space that they live in, and held-out starts for paths."""

import math
from abc import ABC, abstractmethod
from functools import partial

import torch
from torch import Tensor

from feat.core.task import derive_seed
from feat.molecules import graph
from feat.molecules.chart import Chart
from feat.molecules.potential import make_potential
from feat.runs.effort import Breadth, Sampling
from feat.runs.stages import Stages
from feat.sampling import trajectories
from feat.sampling.bridges import NO_RINGS, Functions
from feat.sampling.preconditioning import Preconditioned, mean_hessian
from feat.sampling.replicas import Replicas
from feat.sampling.stages import BurnIn, Production
from feat.sampling.starts import ChainStarts, DrawnStarts, Starts, StoredStarts
from feat.states.models import ModelState
from feat.states.space import FunctionSpace, MolecularSpace, Space
from feat.states.state import FunctionState, MolecularState
from feat.states.symmetry import Particles
from feat.transport.batches import in_batches, spread

_STRETCHES = 20  # a function's samples are cut into this many; two in every five are held out
_TRAJECTORY_FRAMES = 4096  # the most of a user's trajectory that are trained on
_CONFINED_RUNG = 0.85  # the scale of one rung over that of the one below
_CONFINED_STRIDE = 10  # sweeps between paths, which are slow there and too seldom good to move a chain
_MODEL_SWEEPS, _MODEL_STRIDE, _MODEL_STEP = 200, 8, 0.01


class Supply(ABC):
    renewable: bool  # whether more samples can be made
    confined = False  # whether a region holds a large molecule near one structure
    thrifty = False  # whether the energy is so slow that each call counts

    def __init__(self, device: torch.device) -> None:
        self.device, self.breadth = device, Breadth.of(device)
        self.starts = self.breadth.held_out_chains  # the most reverse paths in one iteration
        self.pilot = torch.zeros(0)  # the first level's frames, once they are drawn

    def training_frames(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Tensor:
        """Configurations (n, ...) to add to those that earlier levels trained on. All legs share the first level's."""
        if level:
            return self.sampled(stages, key, level, generator)
        if not len(self.pilot):
            self.prepare(stages, generator)
            self.pilot = self.sampled(stages, key, 0, generator)
        return self.pilot

    def prepare(self, stages: Stages, generator: torch.Generator) -> None:  # noqa: B027
        """Whatever must come before any sampling."""

    @abstractmethod
    def sampled(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Tensor: ...

    @abstractmethod
    def space(self, frames: Tensor, chart: Tensor | None = None) -> Space:
        """Coordinates that suit these frames, or those of a stored `chart`."""

    @abstractmethod
    def energy(self, x: Tensor) -> Tensor:
        """In kT, whatever the region."""

    @abstractmethod
    def held_out(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Starts: ...

    def untrained_starts(self, stages: Stages, key: str, generator: torch.Generator) -> Starts:
        """Starts for a route that has learned nothing from the samples."""
        return self.held_out(stages, key, 0, generator)

    def remarks(self) -> list[str]:
        return []


def _function_space(state: FunctionState, like: Tensor, device: torch.device) -> Space:
    return FunctionSpace(state.energy, like, device, state.symmetry)


def _function_starts(state: FunctionState, breadth: Breadth) -> int:
    return breadth.batch // (16 if isinstance(state.symmetry, Particles) else 2)  # their paths are slow


class FunctionSupply(Supply):
    renewable = False

    def __init__(self, state: FunctionState, device: torch.device) -> None:
        super().__init__(device)
        self.starts = _function_starts(state, self.breadth)
        self._samples, self._space = state.samples.to(device), _function_space(state, state.samples, device)
        self._held = (torch.arange(len(state.samples), device=device) * _STRETCHES // len(state.samples)) % 5 % 2 == 1

    def sampled(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Tensor:
        return self._samples[~self._held][: 0 if level else None]

    def space(self, frames: Tensor, chart: Tensor | None = None) -> Space:
        return self._space

    def energy(self, x: Tensor) -> Tensor:
        return self._space.energy(x)[0]

    def held_out(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Starts:
        return StoredStarts(self._samples[self._held], self.starts)

    def untrained_starts(self, stages: Stages, key: str, generator: torch.Generator) -> Starts:
        return StoredStarts(self._samples, self.starts)


class ModelSupply(Supply):
    """Exact samples where the model has them, and otherwise Hamiltonian Monte Carlo."""

    renewable = True

    def __init__(self, state: ModelState, device: torch.device) -> None:
        super().__init__(device)
        self.starts = _function_starts(state, self.breadth)
        self.state, self._space = state, _function_space(state, state.samples, device)

    def _equilibrated(self, stages: Stages, key: str, level: int, chains: int, generator: torch.Generator) -> Replicas:
        starts = self.state.samples.to(self.device).expand(1, chains, -1)
        potential = Functions([self._space], self.device)
        replicas = Replicas(potential, NO_RINGS, starts, torch.ones(()), generator)
        replicas.step_sizes.fill_(_MODEL_STEP)
        burn_in = BurnIn(replicas, _MODEL_SWEEPS * 3**level)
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
        return _function_space(self.state, frames.float(), self.device)

    def energy(self, x: Tensor) -> Tensor:
        return self._space.energy(x)[0]

    def held_out(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Starts:
        if draw := self.state.draw:
            return DrawnStarts(partial(draw, self.starts, generator))
        chains = min(self.starts, self.breadth.held_out_chains)
        starts = ChainStarts(self._equilibrated(stages, key, level, chains, generator))
        starts.stride = _MODEL_STRIDE // (1 if isinstance(self.state.symmetry, Particles) else 4)
        return starts


class MolecularSupply(Supply):
    """A user's trajectory adds to the state's own sampling and never replaces it: it may have missed a conformer."""

    renewable = True

    def __init__(self, state: MolecularState, device: torch.device) -> None:
        super().__init__(device)
        self.state, self.graph = state, graph.bond_graph(state.molecule)
        self.rotors, self.rings = graph.free_rotors(self.graph, state.region), graph.puckering_rings(self.graph)
        self.windows = [*state.region, *graph.configuration(self.graph, state.molecule.positions)]
        self.potential = make_potential(state.molecule, self.windows, self.rotors, device)
        self.confined = graph.confined(self.graph, state.region)
        self.metric: tuple[Chart, Tensor] | None = None  # what preconditions a confined state's trajectories
        self._remarks: list[str] = []
        if held := [w.atoms[1:3] for w in self.windows[len(state.region) :] if w.middle in (0, math.pi)]:
            bonds = ", ".join(f"{i}={j}" for i, j in held)
            self._remarks.append(f"These double bonds keep the configuration of the coordinates: {bonds}.")
        self._stretches: tuple[Tensor, ...] = ()
        if state.frames is not None:
            self._take_trajectory(torch.as_tensor(state.frames, dtype=torch.float32, device=device))

    def _take_trajectory(self, frames: Tensor) -> None:
        inside = in_batches(lambda x: self.potential.evaluate(x)[0].outside, frames) == 0
        if lost := int((~inside).sum()):
            self._remarks.append(
                f"{lost:,} of the trajectory's {len(frames):,} frames lie outside the state's region, or have another "
                "configuration than its coordinates, and are not used."
            )
        if all(map(len, stretches := trajectories.stretches(frames[inside]))):
            self._stretches = stretches
        else:
            self._remarks.append("The trajectory has too few frames of this state to be of use.")

    def plan(self, level: int = 0) -> Sampling:
        return Sampling.of(self.rotors, self.rings, level, self.confined)

    def _burnt_in(self, stages: Stages, key: str, plan: Sampling, chains: int, generator: torch.Generator) -> Replicas:
        starts = torch.as_tensor(self.state.molecule.positions, device=self.device).expand(plan.rungs, chains, -1, -1)
        potential = Preconditioned(self.potential, *self.metric) if self.metric else self.potential
        replicas = Replicas(potential, self.rings, starts, torch.tensor(1 / self.state.kt), generator)
        scales = _CONFINED_RUNG ** torch.arange(plan.rungs) if plan.confined else None
        burn_in = BurnIn(replicas, plan.burn_in, scales, plan.scatter)
        replicas.rushed = stages.complete(key, "sampling (burn-in)", burn_in, share=0.2)
        return replicas

    def equilibrated(self, stages: Stages, key: str, level: int, chains: int, generator: torch.Generator) -> Replicas:
        plan = self.plan(level)
        if plan.confined and self.metric is None:
            x = self._burnt_in(stages, "metric", Sampling(1, 100, 0, confined=True), 16, generator).rung().x
            chart, seeded = Chart.plan(self.graph, x), generator.manual_seed(derive_seed(stages.seed, "metric"))
            self.metric = chart, mean_hessian(self.potential, chart, x, self.state.kt, seeded)
        return self._burnt_in(stages, key, plan, chains, generator)

    def sampled(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Tensor:
        chains, sweeps = self.breadth.training_chains, self.plan(level).production
        replicas = self.equilibrated(stages, f"{key}-burn-in", level, chains, generator)
        stride = -(-sweeps * chains // (self.breadth.frames * 2**level))
        production = Production(replicas, sweeps // stride, stride)
        stages.complete(key, "sampling", production, share=0.25)
        frames = production.frames.flatten(0, 1)
        self.chain_frames = production.frames  # (frames, chains, atoms, 3)
        if level or not self._stretches:
            return frames
        theirs = spread(self._stretches[0], _TRAJECTORY_FRAMES)
        fault = trajectories.diagnosis(
            theirs, spread(frames, _TRAJECTORY_FRAMES), self.potential, self.graph, self.state.kt
        )
        self._remarks.append(
            f"The trajectory does not sample this state: {fault}. Its frames were re-equilibrated."
            if fault
            else "The trajectory fits this state, and was used together with fresh chains."
        )
        return torch.cat([frames, self._relaxed(stages, f"{key}-trajectory", theirs, replicas)])

    def _relaxed(self, stages: Stages, key: str, frames: Tensor, ladder: Replicas) -> Tensor:
        """The frames after enough exact moves under the state's own energy to redraw every vibration."""
        replicas = Replicas(ladder.potential, self.rings, frames[None], ladder.weights[0], ladder.generator)
        replicas.step_sizes.copy_(ladder.step_sizes[0] / 2)  # stretched or frozen bonds refuse long steps
        relaxation = Production(replicas, 1, trajectories.RELAXATION)
        stages.complete(key, "sampling (trajectory)", relaxation, share=1.0)
        return relaxation.frames[-1]

    def space(self, frames: Tensor, chart: Tensor | None = None) -> Space:
        planned = (
            Chart.plan(self.graph, frames) if chart is None else Chart.stored(chart.to(self.device), len(self.graph))
        )
        return MolecularSpace(planned, self.potential, self.state.kt)

    def energy(self, x: Tensor) -> Tensor:
        return self.potential.evaluate(x)[0].parts.double().sum(1) / self.state.kt

    def held_out(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Starts:
        chains = Breadth.of(torch.device("cpu") if self.thrifty else self.device).held_out_chains
        replicas = self.equilibrated(stages, key, level, chains, generator)
        if self._stretches:  # half of the chains start from the trajectory, to be compared with the other half
            theirs = self._relaxed(stages, f"{key}-trajectory", spread(self._stretches[1], chains // 2), replicas)
            replicas.place(torch.cat([theirs, replicas.rung().x[len(theirs) :]]))
        starts = ChainStarts(replicas)
        starts.stride = _CONFINED_STRIDE if self.confined else 1
        return starts

    def remarks(self) -> list[str]:
        return list(dict.fromkeys(self._remarks))
