"""Chooses a route from the pilot's samples: from their spread and their memory, and never from an estimate.

Costs are in microseconds on one core, at a CPU's batch sizes. They come from a fixed model of the kernel and the
networks, never from the clock, so that a seed reproduces.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from feat.core.batches import spread
from feat.estimators.correlation import inefficiency
from feat.molecules.kernel.moves import SOFT_STRIDE, SOLVENT_STRIDE
from feat.runs import effort
from feat.runs.supplies.base import Supply
from feat.runs.supplies.molecules import MolecularSupply
from feat.sampling.annealing import TRAJECTORY_STEPS
from feat.sampling.collection import ITERATIONS_PER_SLICE
from feat.sampling.jumping import jumps_per_sweep

_BREADTH = effort.Breadth.of(torch.device("cpu"))
_CHAINS, _LEAST_ITERATIONS = _BREADTH.held_out_chains, effort.FIRST_LOOK * ITERATIONS_PER_SLICE
_OVERHEAD, _TRIALS = 1e3, 8e5  # Python's share of a sweep; what a transport spends on its torsions and its trial paths
_NEAR = 4.0  # kT²: functions whose direct works vary less than this need no transport
_MARGIN = 0.8  # of transport's cost, which the others must beat: how fast their chains mix is the least certain guess


class Choice(NamedTuple):
    """A route, why, and its `patience` (see `collect`), after which transport takes over."""

    method: str
    why: str
    patience: float = math.inf


class _Cost(NamedTuple):
    setup: float
    iteration: float
    iterations: float

    @property
    def total(self) -> float:
        return self.setup + self.iteration * max(_LEAST_ITERATIONS, self.iterations)


def _gaps(a: Supply, b: Supply, x: torch.Tensor) -> torch.Tensor:
    return b.energy(x) - a.energy(x)


def _work_variance(a: Supply, b: Supply) -> float:
    """Of the energy difference between the states, averaged over the samples of either."""
    gaps = [_gaps(a, b, spread(each.pilot, 1000)) for each in (a, b)]
    return float(torch.stack([gap.var() for gap in gaps]).mean().nan_to_num(math.inf, math.inf))


def _inefficiency(a: MolecularSupply, b: MolecularSupply) -> float:
    """The sweeps in which the energy difference is forgotten, in the slower state."""

    def within(supply: MolecularSupply) -> float:
        x = supply.recorded[:, :_CHAINS].transpose(0, 1)
        gaps = _gaps(a, b, x.flatten(0, 1)).nan_to_num().cpu().numpy()
        return inefficiency(gaps, np.arange(len(x)).repeat(x.shape[1])) * supply.spacing

    return max(within(a), within(b))


def _forces(supply: MolecularSupply) -> tuple[float, float]:
    """The cost of one force in vacuum, and what the solvent adds."""
    pairs, slowness = 0.001 * len(supply.graph) ** 2, 1 if supply.potential.capturable else 50
    return slowness * (0.2 + pairs), slowness * 2.1 * pairs * supply.state.solvated


def _move(supply: MolecularSupply, steps: int) -> float:
    """The cost of one replica's jumps and trajectory."""
    (dry, wet), jumps = _forces(supply), 0.62 * jumps_per_sweep(supply.jumps)
    return (steps / SOFT_STRIDE + jumps) * dry + (1 + steps / SOLVENT_STRIDE + jumps) * wet


def _sweep(supply: MolecularSupply) -> float:
    """Of all the chains' ladders."""
    plan = supply.plan()
    return _CHAINS * plan.rungs * _move(supply, plan.steps) + _OVERHEAD


def _transport(supply: MolecularSupply, target: float) -> float:
    dim, force, sweep = 3 * len(supply.graph) - 6, sum(_forces(supply)), _sweep(supply)
    overlap = max(math.exp(-((dim / 190) ** 1.5)), 1e-3)  # as measured from 3 to 60 atoms
    overlap *= 0.5 ** max(supply.largest_ring - 7, 0)  # a large ring closes only on a thin set of its torsions
    plan = effort.Learning.of(dim, 0, near_gaussian=True)
    training = _TRIALS + plan.steps * plan.batch(_BREADTH) * (force + plan.width * dim / 500 + 12)
    path = (8 if overlap > effort.GOOD_OVERLAP else 32) * (force + dim / 12) + dim / 2
    iterations = max(_LEAST_ITERATIONS, 2 * (1 / overlap - 1) / overlap**2 / (_CHAINS * target**2))
    return (
        training + supply.plan().burn_in * sweep + iterations * (sweep + _CHAINS * (effort.offers(overlap) + 3) * path)
    )


def _classical(a: MolecularSupply, b: MolecularSupply, target: float) -> dict[str, _Cost]:
    variance, mixing, plan = min(_work_variance(a, b), 1e6), max(a.mixing, b.mixing), a.plan()
    memory, both = _inefficiency(a, b), a.state.solvated and b.state.solvated

    def across(steps: int) -> float:
        return max(_move(a, steps), _move(b, steps)) * (3 if both and not a.state.same_forces(b.state) else 1)

    move = across(TRAJECTORY_STEPS["hmc"]) + _OVERHEAD / (_CHAINS * ITERATIONS_PER_SLICE)
    pilot = 2 * effort.PILOT_SWITCHES * effort.PILOT_MOVES * move

    steps = math.ceil(memory * variance / effort.work_variance(target))
    stride = effort.start_stride(steps, mixing, effort.switch_iterations(target, _CHAINS))
    needed = max(mixing / stride, min(variance, 1.2) * max(1, memory / stride) / (_CHAINS * target**2))
    sweeps, recorded = _sweep(a) + _sweep(b), min(plan.production, stride * max(needed, _LEAST_ITERATIONS))
    switching = _Cost(pilot - recorded * sweeps, stride * sweeps + 2 * _CHAINS * (steps - 1) * move, needed)

    rungs = math.ceil(variance**0.5 / effort.RUNG_SPACING) + 1
    sweep = _CHAINS * (rungs + 2 * plan.rungs - 2) * across(plan.steps) + _OVERHEAD
    needed = 1.4 * variance * memory / (rungs * _CHAINS * target**2)
    return {"switching": switching, "mbar": _Cost(pilot + plan.burn_in / 2 * sweep, sweep, max(mixing, needed))}


def choose(supplies: Sequence[Supply], target: float) -> Choice:
    first, *others = supplies
    molecules = [supply for supply in supplies if isinstance(supply, MolecularSupply)]
    if not molecules:
        variance = max(_work_variance(first, other) for other in others)
        apart = f"(σ of Δu: {variance**0.5:.2g} kT)"
        if variance < _NEAR and all(len(supply.pilot) > variance / target**2 for supply in supplies):
            return Choice(
                "switching", f"the states lie so close {apart} that training would not pay", effort.patience(0)
            )
        return Choice("transport", f"the states lie too far apart {apart} for the samples at hand")
    transport = sum(_transport(supply, target / math.sqrt(2)) for supply in molecules)
    legs = [_classical(molecules[0], other, target) for other in molecules[1:]]
    rival = min(("switching", "mbar"), key=lambda method: sum(leg[method].total for leg in legs))
    ratio = sum(leg[rival].total for leg in legs) / transport
    if ratio > _MARGIN:
        return Choice("transport", f"{rival}, the best of the others, should take {ratio:.1f} times as long")
    affordable = transport / sum(leg[rival].iteration for leg in legs) / ITERATIONS_PER_SLICE
    return Choice(rival, f"transport should take {1 / ratio:.1f} times as long", 2 * affordable)
