"""The pieces from which the methods predict their costs for molecules, in microseconds on one core of a CPU.

They use the pilot's samples for the spread and the memory of the energy difference, and never for its mean.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from feat.core.batches import spread
from feat.core.costs import COSTS
from feat.estimators.correlation import inefficiency
from feat.mcmc.annealing import TRAJECTORY_STEPS
from feat.mcmc.equilibrium.base import EquilibriumSampler
from feat.mcmc.equilibrium.molecules import MolecularSampler
from feat.mcmc.equilibrium.settings import BatchSizes
from feat.mcmc.torsion_moves import jumps_per_sweep
from feat.methods.base import Cost
from feat.methods.collection import ITERATIONS_PER_SLICE
from feat.methods.pilot import PILOT
from feat.methods.stopping import STOPPING
from feat.potentials.kernel.moves import SOFT_STRIDE, SOLVENT_STRIDE

SIZES = BatchSizes.of(torch.device("cpu"))
CHAINS, LEAST_ITERATIONS = SIZES.held_out_chains, STOPPING.first * ITERATIONS_PER_SLICE


class LegCost(NamedTuple):
    setup: float
    iteration: float
    iterations: float  # that the error needs


def summed(legs: Iterable[LegCost]) -> Cost:
    own = [(leg.setup + leg.iteration * max(LEAST_ITERATIONS, leg.iterations), leg.iteration) for leg in legs]
    return Cost(*map(sum, zip(*own, strict=True)))


def move(sampler: MolecularSampler, steps: int) -> float:
    """One replica's jumps and trajectory."""
    solvent = sum(part.cost for part in sampler.potential.parts if part.name == "solvent")
    rest, jumps = sampler.potential.cost - solvent, COSTS.jump * jumps_per_sweep(sampler.jumps)
    return (steps / SOFT_STRIDE + jumps) * rest + (1 + steps / SOLVENT_STRIDE + jumps) * solvent


def sweep(sampler: MolecularSampler) -> float:
    """One sweep of all the chains' ladders."""
    own = sampler.settings()
    return CHAINS * own.replicas * move(sampler, own.steps) + COSTS.sweep


def direct_variance(a: EquilibriumSampler, b: EquilibriumSampler) -> float:
    """The variance of u_B − u_A, averaged over the samples of either state."""
    gaps = [b.energy(x) - a.energy(x) for x in (spread(each.pilot.frames, 1000) for each in (a, b))]
    return float(torch.stack([gap.var() for gap in gaps]).mean().nan_to_num(math.inf, math.inf))


class Pair:
    """The two molecules of a leg."""

    def __init__(self, a: MolecularSampler, b: MolecularSampler) -> None:
        self.a, self.b = a, b
        self.variance, self.mixing = min(direct_variance(a, b), 1e6), max(a.pilot.mixing, b.pilot.mixing)
        self.pilot = 2 * PILOT.switches * PILOT.moves * self.switch_move(TRAJECTORY_STEPS["hmc"])

    @cached_property
    def memory(self) -> float:
        """The sweeps in which u_B − u_A is forgotten, in the slower state."""

        def within(chains: Tensor) -> float:
            x = chains[:, :CHAINS].transpose(0, 1)
            gaps = (self.b.energy(x.flatten(0, 1)) - self.a.energy(x.flatten(0, 1))).nan_to_num().cpu().numpy()
            return inefficiency(gaps, np.arange(len(x)).repeat(x.shape[1]))

        return max(within(each.pilot.chains) * each.pilot.spacing for each in (self.a, self.b))

    def move(self, steps: int) -> float:
        """One replica's move at some λ. Two different solvents are both computed, and corrected for."""
        a, b = self.a.state, self.b.state
        return max(move(self.a, steps), move(self.b, steps)) * (
            3 if a.solvated and b.solvated and not a.same_forces(b) else 1
        )

    def switch_move(self, steps: int) -> float:
        return self.move(steps) + COSTS.sweep / (CHAINS * ITERATIONS_PER_SLICE)


def pairs(samplers: Sequence[EquilibriumSampler]) -> list[Pair]:
    first, *others = (sampler for sampler in samplers if isinstance(sampler, MolecularSampler))
    return [Pair(first, other) for other in others]
