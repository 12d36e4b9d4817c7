"""Samples a molecule until its conformers are counted well enough."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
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
    surrogate_first: int = (
        60  # the same under a surrogate: a rare conformer needs a few hundred frames to be reweighted
    )
    growth: float = 1.25  # between analyses
    floppy: int = 100_000  # frames, by which the lowest conformer has shown itself, unless there are too many to list
    surrogate_share: float = 0.5  # of the error, for counting under an expensive potential's surrogate
    deeper: float = 1.0  # kT by which a surrogate's count first goes past the list's end, since it may rank too high
    least_calls: int = 120  # of that potential, for each conformer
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
        counted, first = own.counted, COUNTING.surrogate_first if sampler.state.expensive else COUNTING.first

    def analyse(deeper: float, slices: int, late: bool) -> Counted | None:
        lift_cutoff()
        frames, chains, doubts = counted(slices)
        census = Census(symmetries, frames, chains, window := COUNTING.window / kt + deeper)
        late |= len(frames) >= COUNTING.floppy and census.rough.depth < policy.CENSUS_DEPTH.floor
        # More frames cannot mend a search that was cut short.
        sound = all(doubt == policy.short_search_reason() for doubt in doubts)

        def enough(found: Populations) -> bool:
            covered = found.depth >= reach(found, kt, deeper) and not policy.lowest_conformer_reasons(
                found.chains[0], found.depth
            )
            return late or (sound and covered and _main_error(found, kt) <= share * target)

        if enough(census.rough):
            conformers = census.conformers(sampler.potential, kt)
            found, structures = census.listed(*conformers, window)
            if enough(found):
                return Counted(found, structures, _main_error(found, kt), doubts, census, conformers, census.frames)
        return None

    def counted_to(deeper: float) -> Counted:
        return stages.run_until("conformers" + PATHS, collection, first, COUNTING.growth, partial(analyse, deeper))

    if not isinstance(sampler, SurrogateSampler):
        return counted_to(0.0)
    whole, inputs, deeper = stages.budget, stages.inputs, COUNTING.deeper
    while True:  # until the count has gone as much deeper as the potential has pulled any conformer down
        stages.budget, stages.inputs = whole.portion(0.5), inputs
        rough = counted_to(deeper)
        stages.budget = whole
        found, fall = _reranked(rough, sampler, target, stages)
        if fall <= deeper or rough.populations.depth < reach(rough.populations, kt, deeper) or whole.remaining <= 0:
            return found
        deeper = fall + COUNTING.deeper / 2


def reach(found: Populations, kt: float, deeper: float = 0.0) -> float:
    """How many kT above the lowest conformer the list should be complete."""
    return float(found.f[-1]) if len(found.f) == CENSUS.most else COUNTING.window / kt + deeper


def _main_error(found: Populations, kt: float) -> float:
    return math.sqrt(np.mean(main**2)) if len(main := found.errors[found.f <= COUNTING.main / kt][1:]) else 0.0


def _reranked(rough: Counted, sampler: SurrogateSampler, target: float, stages: Stages) -> tuple[Counted, float]:
    """And the most kT by which a listed conformer surely lies lower than under the surrogate."""
    (classes, structures), census, window = rough.conformers, rough.census, COUNTING.window / sampler.state.kt
    reranking = Reranking(sampler, census.frames, classes, len(structures), target)

    def analyse(slices: int, late: bool) -> tuple[Counted, float] | None:
        chosen, weights, doubts = reranking.weighted(slices)
        found, order = census.listed(classes, torch.arange(len(structures)), window, chosen, weights)
        last = late or reranking.exhausted(slices) or policy.judge(doubts) == "unreliable"
        if (error := _main_error(found, sampler.state.kt)) > target and not last:
            return None
        counts = np.bincount(classes)
        fall = 0.0 if doubts else float((np.log(counts[0] / counts[order.numpy()]) - found.f - 2 * found.errors).max())
        found = replace(found, depth=rough.populations.depth - max(fall, 0))
        frames = resampled(census.frames[np.sort(chosen)], weights[chosen.argsort()] / weights.sum())
        reasons, calls = rough.reasons + doubts, sampler.fitted + len(chosen)
        return Counted(found, structures[order], error, reasons, census, rough.conformers, frames, calls), fall

    first = math.ceil(COUNTING.least_calls * (len(structures) + 1) / CALLS)
    return stages.run_until(f"reranking-{target:.3g}" + PATHS, reranking, first, COUNTING.growth, analyse)
