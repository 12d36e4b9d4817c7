"""A molecule under its own force field, which replica exchange samples."""

import math
from typing import Any

import torch
from torch import Tensor

from feat.core.batches import in_batches, spread
from feat.core.task import derive_seed
from feat.molecules import graph
from feat.molecules.chart import Chart
from feat.molecules.embedding import embedded
from feat.molecules.jumps import jumps_of
from feat.molecules.potential import KernelPotential, make_potential
from feat.runs.effort import Breadth, Sampling
from feat.runs.stages import Stages
from feat.runs.supplies.base import Supply
from feat.sampling import search, trajectories
from feat.sampling.convergence import disagreement, torsion_moments
from feat.sampling.preconditioning import Preconditioned, mean_hessian
from feat.sampling.replicas import Replicas
from feat.sampling.stages import BurnIn, Production
from feat.sampling.starts import ChainStarts, RecordedStarts, Starts
from feat.states import slips
from feat.states.space import MolecularSpace, Space
from feat.states.state import MolecularState

_TRAJECTORY_FRAMES = 4096  # the most of a user's trajectory that are trained on
_PROBES = 64  # frames by which a user's function is known again
_CONFINED_STRIDE = 10  # sweeps between paths, which are slow there and too seldom good to move a chain


class MolecularSupply(Supply):
    """A user's trajectory adds to the state's own sampling and never replaces it: it may have missed a conformer."""

    renewable = True

    def __init__(self, state: MolecularState, device: torch.device) -> None:
        super().__init__(device)
        self.state, self.graph = state, graph.bond_graph(state.molecule)
        self.jumps = jumps_of(self.graph, state.molecule.positions, state.region)
        self.rings = graph.ring_sizes(self.graph)
        self.windows = [*state.region, *graph.configuration(self.graph, state.molecule.positions)]
        self.potential = make_potential(state.molecule, self.windows, self.jumps, device)
        self.on_kernel = isinstance(self.potential, KernelPotential) and not state.potential
        self.largest_ring = max(map(max, self.rings), default=0)
        self.confined = graph.confined(self.graph, state.region)
        self.metric: tuple[Chart, Tensor] | None = None  # what preconditions a confined state's trajectories
        self.disagreement = 1.0  # between the first level's chains
        self.recorded, self.spacing = torch.zeros(0), 1  # their frames (frames, chains, atoms, 3), and sweeps for each
        self._ladder: dict[str, Tensor] = {}  # where they ended
        self._remarks = slips.remarks(state.molecule, state.temperature, state.region)
        if held := [w.atoms[1:3] for w in self.windows[len(state.region) :] if w.middle in (0, math.pi)]:
            bonds = ", ".join(f"{i}={j}" for i, j in held)
            self._remarks.append(f"These double bonds keep the configuration of the coordinates: {bonds}.")
        self._stretches: tuple[Tensor, ...] = ()
        if state.frames is not None:
            self._take_trajectory(torch.as_tensor(state.frames, dtype=torch.float32, device=device))

    def _take_trajectory(self, frames: Tensor) -> None:
        inside = in_batches(lambda x: self.potential.point(x).outside, frames) == 0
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
        return Sampling.of(self.jumps.rotors, self.rings, level, self.confined)

    def _searched(self, stages: Stages, key: str, plan: Sampling, generator: torch.Generator) -> Replicas:
        """Structures that were embedded afresh, scattered far above the top of the ladder, and cooled."""
        positions, held = self.state.molecule.positions, self.windows[len(self.state.region) :]
        x = embedded(self.graph, positions, held, search.SEARCHERS, derive_seed(stages.seed, key)).to(self.device)
        sound = self.potential.point(x).parts.isfinite().all(1)
        sound[: search.FROM_INPUT] = False
        x = torch.where(sound[:, None, None], x, torch.as_tensor(positions).to(x))
        searchers = Replicas(self.potential, x[None], torch.tensor(1 / self.state.kt), generator, plan.steps)
        cooling = BurnIn(searchers, plan.search, torch.ones(1))
        searchers.rushed = stages.complete(key, "sampling (search)", cooling, share=0.2)
        return searchers

    def _burnt_in(self, stages: Stages, key: str, plan: Sampling, chains: int, generator: torch.Generator) -> Replicas:
        starts, rushed = torch.as_tensor(self.state.molecule.positions, device=self.device), False
        if not plan.confined:
            searchers = self._searched(stages, f"{key}-search", plan, generator)
            generator.manual_seed(derive_seed(stages.seed, key))
            starts, rushed = search.chain_starts(searchers, chains), searchers.rushed
        potential = Preconditioned(self.potential, *self.metric) if self.metric else self.potential
        starts = starts.expand(plan.rungs, chains, -1, -1)
        replicas = Replicas(potential, starts, torch.tensor(1 / self.state.kt), generator, plan.steps)
        if not plan.confined:
            replicas.step_sizes.copy_(searchers.step_sizes)
        burn_in = BurnIn(replicas, plan.burn_in, plan.scales, plan.scatter, respace=not plan.confined)
        replicas.rushed = stages.complete(key, "sampling (burn-in)", burn_in, share=0.2) or rushed
        return replicas

    def equilibrated(self, stages: Stages, key: str, level: int, chains: int, generator: torch.Generator) -> Replicas:
        plan = self.plan(level)
        if plan.confined and self.metric is None:
            x = self._burnt_in(stages, "metric", Sampling(1, 1.0, 100, 0, confined=True), 16, generator).rung().x
            chart, seeded = Chart.plan(self.graph, x), generator.manual_seed(derive_seed(stages.seed, "metric"))
            self.metric = chart, mean_hessian(self.potential, chart, x, self.state.kt, seeded)
        return self._burnt_in(stages, key, plan, chains, generator)

    def sampled(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Tensor:
        chains = self.breadth.training_chains if self.confined else self.breadth.free_chains
        sweeps = self.plan(level).production
        replicas = self.equilibrated(stages, f"{key}-burn-in", level, chains, generator)
        stride = -(-sweeps * chains // (self.breadth.frames * 2**level))
        production = Production(replicas, sweeps // stride, stride)
        stages.complete(key, "sampling", production, share=0.25)
        frames = production.frames.flatten(0, 1)
        if not level:
            if function := self.state.function():
                stages.keep_probes(function, spread(frames, _PROBES))
            self._ladder = replicas.tensors() | {"rushed": torch.tensor(replicas.rushed)}
            self.recorded, self.spacing = production.frames, stride
            angles = self.space(frames).watched(frames).unflatten(0, production.frames.shape[:2])
            self.disagreement = disagreement(torsion_moments(angles)[None]).share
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
        replicas = Replicas(ladder.potential, frames[None], ladder.weights[0], ladder.generator)
        replicas.step_sizes.copy_(ladder.step_sizes[0] / 2)  # stretched or frozen bonds refuse long steps
        relaxation = Production(replicas, 1, trajectories.RELAXATION)
        stages.complete(key, "sampling (trajectory)", relaxation, share=1.0)
        return relaxation.frames[-1]

    def space(self, frames: Tensor, chart: Tensor | None = None) -> Space:
        planned = (
            Chart.plan(self.graph, frames) if chart is None else Chart.stored(chart.to(self.device), len(self.graph))
        )
        return MolecularSpace(planned, self.potential, self.state.kt, slips.atom_names(self.state.molecule))

    def energy(self, x: Tensor) -> Tensor:
        return self.potential.point(x).parts.double().sum(1) / self.state.kt

    def held_out(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Starts:
        chains = Breadth.of(torch.device("cpu") if self.thrifty else self.device).held_out_chains
        replicas = self.equilibrated(stages, key, level, chains, generator)
        if self._stretches:  # half of the chains start from the trajectory, to be compared with the other half
            theirs = self._relaxed(stages, f"{key}-trajectory", spread(self._stretches[1], chains // 2), replicas)
            replicas.place(torch.cat([theirs, replicas.rung().x[len(theirs) :]]))
        starts = ChainStarts(replicas)
        starts.stride = _CONFINED_STRIDE if self.confined else 1
        return starts

    def untrained_starts(self, stages: Stages, key: str, generator: torch.Generator) -> Starts:
        """Nothing was fitted to the first level's chains, so their frames serve, and then copies of them go on."""
        if self._stretches or self.confined:
            return self.held_out(stages, key, 0, generator)
        ladder, chains = self._ladder, slice(self.breadth.held_out_chains)
        starts = ladder["x"].unflatten(0, (len(ladder["scales"]), -1))
        replicas = Replicas(
            self.potential, starts[:, chains], torch.tensor(1 / self.state.kt), generator, self.plan().steps
        )
        replicas.take_tuning(ladder)
        replicas.rushed = bool(ladder["rushed"])
        return RecordedStarts(replicas, self.recorded[:, chains], self.spacing)

    @property
    def mixing(self) -> float:
        """The sweeps after which replica exchange alone should pass the test of convergence."""
        return 16 * len(self.recorded) * self.spacing * self.disagreement / (1 - min(self.disagreement, 0.9))

    def findings(self) -> dict[str, Any]:
        names = "pilot", "metric", "disagreement", "recorded", "spacing", "_ladder", "_remarks"
        return {name: getattr(self, name) for name in names}

    def remarks(self) -> list[str]:
        return list(dict.fromkeys(self._remarks))
