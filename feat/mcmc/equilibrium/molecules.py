"""Equilibrium samples of a molecule, by replica exchange under its own potential."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from feat.coordinates.spaces import MolecularSpace
from feat.coordinates.zmatrix import ZMatrix
from feat.core.batches import in_batches, spread
from feat.core.stages import Stages
from feat.core.task import derive_seed
from feat.mcmc import trajectories
from feat.mcmc.conformer_search import SEARCH, chain_starts
from feat.mcmc.diagnostics import disagreement, torsion_moments
from feat.mcmc.equilibrium.base import Ensemble, EquilibriumSampler
from feat.mcmc.equilibrium.settings import LadderSettings
from feat.mcmc.exchange import ReplicaExchange
from feat.mcmc.integrators import InternalLeapfrog, mean_hessian
from feat.mcmc.moves import Moves
from feat.mcmc.starts import ChainStarts, RecordedStarts
from feat.mcmc.tasks import BurnIn, Production
from feat.mcmc.trajectories import TRAJECTORY
from feat.molecules import graph
from feat.molecules.embedding import embedded
from feat.molecules.jumps import jumps_of
from feat.molecules.torsions import atom_names
from feat.potentials.force_field import KernelPotential, make_potential
from feat.states import input_warnings
from feat.states.state import State

_PROBES = 64  # frames at which a user's function is checked for changes
_CONFINED_STRIDE = 10  # sweeps between the paths of a confined molecule, which are slow and seldom move a chain


class MolecularSampler(EquilibriumSampler):
    """A user's trajectory adds to the state's own sampling and never replaces it: it may have missed a conformer."""

    def __init__(self, state: State, device: torch.device) -> None:
        super().__init__(state, device)
        molecule, self.graph = state.molecule, graph.bond_graph(state.molecule)
        self.jumps, self.rings = jumps_of(self.graph, molecule.positions, state.region), graph.ring_sizes(self.graph)
        self.configuration = graph.configuration(self.graph, molecule.positions)
        self.restraints = [*state.region, *self.configuration]
        sampled = None if state.expensive else state.potential
        self.potential = make_potential(molecule, self.restraints, device, self.jumps.ring_atoms, sampled)
        self.on_kernel = isinstance(self.potential, KernelPotential) and not state.potential
        self.largest_ring = max(map(max, self.rings), default=0)
        self.confined, self._beta = graph.confined(self.graph, state.region), torch.tensor(1 / state.kt)
        self._notes = input_warnings.notes(molecule, state.temperature, state.region)
        if held := [each.atoms[1:3] for each in self.configuration if each.middle in (0, math.pi)]:
            bonds = ", ".join(f"{i}={j}" for i, j in held)
            self._notes.append(f"These double bonds keep the configuration of the coordinates: {bonds}.")
        self._notes += ["The solvent's term is added to the potential."] * bool(state.potential and state.solvated)
        self._stretches: tuple[Tensor, ...] = ()  # of the user's trajectory: to train on, and to start paths from
        if state.frames is not None:
            frames = torch.as_tensor(state.frames, dtype=torch.float32, device=device)
            inside = in_batches(lambda x: self.potential.point(x).outside, frames) == 0
            self._stretches, notes = trajectories.usable(frames, inside)
            self._notes += notes

    def notes(self) -> list[str]:
        return [*self._notes, *self.pilot.notes]

    def settings(self, level: int = 0) -> LadderSettings:
        return LadderSettings.of(self.jumps.rotors, self.rings, level, self.confined)

    @property
    def moves(self) -> Moves:
        metric = self.pilot.metric
        return Moves.of(self.potential, self.jumps, metric and InternalLeapfrog(self.potential, *metric))

    def prepare(self, stages: Stages) -> Ensemble:
        """A confined molecule needs its mean Hessian, as the mass matrix of its trajectories."""
        if not self.confined:
            return self.pilot
        generator, short = torch.Generator(self.device), LadderSettings(1, 1.0, 100, 0, confined=True)
        x = self.burnt_in(stages, "metric", short, 16, generator).replica().x
        zmatrix, generator = ZMatrix.plan(self.graph, x), generator.manual_seed(derive_seed(stages.seed, "metric"))
        return Ensemble(metric=(zmatrix, mean_hessian(self.potential, zmatrix, x, self.state.kt, generator)))

    def searched(self, stages: Stages, key: str, own: LadderSettings, rng: torch.Generator) -> ReplicaExchange:
        """Structures that were embedded afresh, heated far above the top of the ladder, and cooled."""
        positions, seed = self.state.molecule.positions, derive_seed(stages.seed, key)
        x = embedded(self.graph, positions, self.configuration, SEARCH.structures, seed).to(self.device)
        sound = self.potential.point(x).parts.isfinite().all(1)
        sound[: SEARCH.from_input] = False
        x = torch.where(sound[:, None, None], x, torch.as_tensor(positions).to(x))
        searchers = ReplicaExchange(self.moves, x[None], self._beta, rng, own.steps)
        cooling = BurnIn(searchers, own.burn_in, torch.ones(1))
        searchers.shortened = stages.complete(key, "sampling (search)", cooling, share=0.2)
        return searchers

    def burnt_in(
        self, stages: Stages, key: str, own: LadderSettings, chains: int, rng: torch.Generator
    ) -> ReplicaExchange:
        """So many independent chains, in equilibrium."""
        starts, shortened = torch.as_tensor(self.state.molecule.positions, device=self.device), False
        if not own.confined:
            searchers = self.searched(stages, f"{key}-search", own, rng)
            rng.manual_seed(derive_seed(stages.seed, key))
            starts, shortened = chain_starts(searchers, chains), searchers.shortened
        exchange = ReplicaExchange(self.moves, starts.expand(own.replicas, chains, -1, -1), self._beta, rng, own.steps)
        if not own.confined:
            exchange.step_sizes.copy_(searchers.step_sizes)
        burn_in = BurnIn(exchange, own.burn_in, own.scales, own.hottest, respace=not own.confined)
        exchange.shortened = stages.complete(key, "sampling (burn-in)", burn_in, share=0.2) or shortened
        return exchange

    def sample(self, stages: Stages, key: str, level: int) -> Ensemble:
        own, chains = self.settings(level), self.sizes.training_chains if self.confined else self.sizes.free_chains
        exchange = self.burnt_in(stages, f"{key}-burn-in", own, chains, torch.Generator(self.device))
        stride = -(-own.production * chains // (self.sizes.frames * 2**level))
        production = Production(exchange, own.production // stride, stride)
        stages.complete(key, "sampling", production, share=0.25)
        frames, notes = production.frames.flatten(0, 1), ()
        if energy := self.state.own_code():
            stages.keep_probes(energy, spread(frames, _PROBES))
        angles = self.space(frames).watched(frames).unflatten(0, production.frames.shape[:2])
        if self._stretches and not level:
            theirs, ours = spread(self._stretches[0], TRAJECTORY.frames), spread(frames, TRAJECTORY.frames)
            notes = (trajectories.diagnosis(theirs, ours, self.potential, self.graph, self.state.kt),)  # type: ignore[assignment]
            frames = torch.cat([frames, self._relaxed(stages, f"{key}-trajectory", theirs, exchange)])
        return replace(
            self.pilot,
            frames=frames,
            notes=notes,
            chains=production.frames,
            spacing=stride,
            disagreement=disagreement(torsion_moments(angles)[None]).share,
            ladder=exchange.tensors() | {"shortened": torch.tensor(exchange.shortened)},
        )

    def _relaxed(self, stages: Stages, key: str, frames: Tensor, ladder: ReplicaExchange, jumps: bool = True) -> Tensor:
        """The frames after enough exact moves under the state's own energy to redraw every vibration."""
        moves = ladder.moves if jumps else Moves.of(self.potential)
        exchange = ReplicaExchange(moves, frames[None], ladder.weights[0], ladder.generator)
        exchange.step_sizes.copy_(ladder.step_sizes[0] / 2)  # stretched or frozen bonds refuse long steps
        relaxation = Production(exchange, 1, TRAJECTORY.relaxation)
        stages.complete(key, "sampling (trajectory)", relaxation, share=1.0)
        return relaxation.frames[-1]

    def space(self, frames: Tensor, zmatrix: Tensor | None = None) -> MolecularSpace:
        own = (
            ZMatrix.plan(self.graph, frames)
            if zmatrix is None
            else ZMatrix.stored(zmatrix.to(self.device), len(self.graph))
        )
        return MolecularSpace(own, self.potential, self.state.kt, atom_names(self.state.molecule.topology))

    def energy(self, x: Tensor) -> Tensor:
        return self.potential.point(x).parts.double().sum(1) / self.state.kt

    def held_out(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> ChainStarts:
        chains = self.sizes.held_out_chains
        exchange = self.burnt_in(stages, key, self.settings(level), chains, generator)
        if self._stretches:  # half of the chains start from the trajectory, to be compared with the other half
            theirs = self._relaxed(stages, f"{key}-trajectory", spread(self._stretches[1], chains // 2), exchange)
            exchange.place(torch.cat([theirs, exchange.replica().x[len(theirs) :]]))
        starts = ChainStarts(exchange)
        starts.stride = _CONFINED_STRIDE if self.confined else 1
        return starts

    def untrained_starts(self, stages: Stages, key: str, generator: torch.Generator) -> ChainStarts:
        """The pilot's frames come first, and then copies of its chains go on."""
        if self._stretches or self.confined:
            return self.held_out(stages, key, 0, generator)
        ladder, chains = self.pilot.ladder, slice(self.sizes.held_out_chains)
        starts = ladder["x"].unflatten(0, (len(ladder["scales"]), -1))
        exchange = ReplicaExchange(self.moves, starts[:, chains], self._beta, generator, self.settings().steps)
        exchange.take_tuning(ladder)
        exchange.shortened = bool(ladder["shortened"])
        return RecordedStarts(exchange, self.pilot.chains[:, chains], self.pilot.spacing)
