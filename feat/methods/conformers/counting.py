"""Samples a molecule until its conformers are counted well enough."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from feat.constants import KJ_PER_KCAL
from feat.core.batches import resampled
from feat.core.budget import lift_cutoff
from feat.core.stages import Stages
from feat.estimators import verdict as policy
from feat.estimators.populations import Populations
from feat.mcmc.equilibrium.molecules import MolecularSampler
from feat.mcmc.equilibrium.surrogate import SurrogateSampler
from feat.mcmc.starts import ChainStarts, warm_up
from feat.methods.collection import Collection, thinned
from feat.methods.conformers.census import CENSUS, Census, Symmetries
from feat.methods.conformers.reranking import CALLS, Reranking
from feat.methods.solvation import SOLVATION, SolventCollection, dissolving
from feat.methods.stopping import PATHS
from feat.states.solutions import Solution


@dataclass(frozen=True)
class CountingSettings:
    window: float = 3.0 * KJ_PER_KCAL  # kJ/mol above the lowest conformer, which the list covers
    main: float = 2.0 * KJ_PER_KCAL  # up to which the conformers' RMS error must reach the target
    sweeps: int = 4  # of the whole ladder, in a slice
    first: int = 12  # slices before the first analysis
    growth: float = 1.25  # between analyses
    floppy: int = 100_000  # frames, by which the lowest conformer has shown itself, unless there are too many to list
    surrogate_share: float = 0.5  # of the error, for counting under an expensive potential's surrogate
    least_calls: int = 60  # of that potential, for each conformer
    coordinates: int = 20_000_000  # that are kept in each doubling of the run, which bounds the memory


COUNTING = CountingSettings()
Sampled = tuple[Tensor, np.ndarray, list[policy.Reason]]
"""Frames, the chain of each, and any doubts about them."""


class Counted(NamedTuple):
    populations: Populations
    structures: Tensor
    error: float  # kT: the RMS error of the main conformers
    reasons: list[policy.Reason]
    census: Census
    conformers: tuple[np.ndarray, Tensor]  # as the census gave them
    frames: Tensor  # of equal weight, in order of time
    calls: int = 0  # of an expensive potential


class ConformerCollection(Collection):
    """Frames of a ladder's first replica. That replica alone makes further jumps between sweeps, each of which gives
    another conformer for a small part of a sweep's cost."""

    def __init__(self, sampler: MolecularSampler, stages: Stages) -> None:
        generator, chains = torch.Generator(sampler.device), sampler.sizes.free_chains
        self._exchange = sampler.burnt_in(stages, "burn-in", sampler.settings(), chains, generator)
        super().__init__([ChainStarts(self._exchange)], [sampler.space(self._exchange.replica().x)], generator)
        self._dtype = torch.float32 if sampler.state.expensive else torch.float16  # which is enough for torsions
        self._jumps = 2 * self._exchange.replicas * bool(self._exchange.torsion_moves.count)

    def work(self, index: int) -> None:
        x, frames = self.starts[0].x, []
        for k in range(COUNTING.sweeps * (1 + self._jumps)):
            self._exchange.jump_first() if k % (1 + self._jumps) else self._exchange.sweep()
            frames.append(x - x.mean(1, keepdim=True))
        self._keep_moments(0, frames)
        kept = thinned(frames, index * len(frames), x.numel(), COUNTING.coordinates)
        self._keep("frames0", [frame.to(self._dtype) for frame in kept])

    def counted(self, slices: int) -> Sampled:
        frames, doubts = self.frames(0, slices), policy.sampling_reasons(*self.disagreement(0, slices))
        doubts += [policy.short_search_reason()] * self.starts[0].shortened
        return frames.flatten(0, 1), np.tile(np.arange(frames.shape[1]), len(frames)), doubts


def _in_solution(sampler: MolecularSampler, solution: Solution, stages: Stages) -> tuple[Collection, Callable, int]:
    sampler = sampler.given(sampler.sample(stages, "level0-frames0", 0))
    collection = SolventCollection(*dissolving(sampler, solution, stages), sampler, solution)

    def counted(slices: int) -> Sampled:
        """Each replica counts as a chain, since it carries its conformer up and down the ladder."""
        leg, (frames, replicas) = collection.leg(slices, "", ""), collection.last_window(slices)
        kept = slice(warm_up(len(frames)), None)
        doubts = [policy.Reason(leg.verdict, text) for text in leg.reasons]
        return frames[kept].flatten(0, 1), replicas[kept].ravel(), doubts

    return collection, counted, SOLVATION.first * solution.liquid.memory


def count(
    sampler: MolecularSampler, solution: Solution | None, symmetries: Symmetries, target: float, stages: Stages
) -> Counted:
    """The sampler has the state, or the stand-in of the `solution`. The `target` is in kT."""
    kt, sampler = sampler.state.kt, sampler.prepared(stages)
    share = COUNTING.surrogate_share if sampler.state.expensive else 1.0
    if solution and len(symmetries.shape.torsions):
        collection, counted, first = _in_solution(sampler, solution, stages)
    else:
        collection = own = ConformerCollection(sampler, stages)
        counted, first = own.counted, COUNTING.first

    def analyse(slices: int, late: bool) -> Counted | None:
        lift_cutoff()
        frames, chains, doubts = counted(slices)
        census = Census(symmetries, frames, chains, COUNTING.window / kt)
        late |= len(frames) >= COUNTING.floppy and census.rough.depth < policy.CENSUS_DEPTH.floor
        # More frames cannot mend a search that was cut short.
        sound = all(doubt == policy.short_search_reason() for doubt in doubts)

        def enough(found: Populations) -> bool:
            covered = found.depth >= reach(found, kt) and not policy.lowest_conformer_reasons(
                found.chains[0], found.depth
            )
            return late or (sound and covered and _main_error(found, kt) <= share * target)

        if enough(census.rough):
            conformers = census.conformers(sampler.potential, kt)
            found, structures = census.listed(*conformers, slice(None))
            if enough(found):
                return Counted(found, structures, _main_error(found, kt), doubts, census, conformers, census.frames)
        return None

    if not isinstance(sampler, SurrogateSampler):
        return stages.run_until("conformers" + PATHS, collection, first, COUNTING.growth, analyse)
    whole = stages.budget
    stages.budget = whole.portion(0.5)
    rough = stages.run_until("conformers" + PATHS, collection, first, COUNTING.growth, analyse)
    stages.budget = whole
    return _reranked(rough, sampler, target, stages)


def reach(found: Populations, kt: float) -> float:
    """How many kT above the lowest conformer the list should be complete."""
    return float(found.f[-1]) if len(found.f) == CENSUS.most else COUNTING.window / kt


def _main_error(found: Populations, kt: float) -> float:
    return math.sqrt(np.mean(main**2)) if len(main := found.errors[found.f <= COUNTING.main / kt][1:]) else 0.0


def _reranked(rough: Counted, sampler: SurrogateSampler, target: float, stages: Stages) -> Counted:
    (classes, structures), census = rough.conformers, rough.census
    reranking = Reranking(sampler, census.frames, classes, len(structures), target)

    def analyse(slices: int, late: bool) -> Counted | None:
        chosen, weights, doubts = reranking.weighted(slices)
        found, listed = census.listed(classes, structures, chosen, weights)
        last = late or reranking.exhausted(slices) or policy.judge(doubts) == "unreliable"
        if (error := _main_error(found, sampler.state.kt)) > target and not last:
            return None
        found = replace(found, depth=rough.populations.depth)
        frames = resampled(census.frames[np.sort(chosen)], weights[chosen.argsort()] / weights.sum())
        reasons = rough.reasons + doubts
        return Counted(found, listed, error, reasons, census, rough.conformers, frames, sampler.fitted + len(chosen))

    first = math.ceil(COUNTING.least_calls * (len(structures) + 1) / CALLS)
    return stages.run_until(f"reranking-{target:.3g}" + PATHS, reranking, first, COUNTING.growth, analyse)
