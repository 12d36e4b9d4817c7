"""Chooses a route from the pilot's samples, which enter no estimate.

Costs are in microseconds on one core, at a CPU's batch sizes. They come from a fixed model of the kernel and the
networks, never from the clock, so that a seed reproduces.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch

from feat.core.batches import spread
from feat.runs import effort
from feat.runs.supplies.base import Supply
from feat.runs.supplies.molecules import MolecularSupply
from feat.sampling.collection import ITERATIONS_PER_SLICE

_BREADTH = effort.Breadth.of(torch.device("cpu"))
_CHAINS, _LEAST_ITERATIONS = _BREADTH.held_out_chains, effort.FIRST_LOOK * ITERATIONS_PER_SLICE
_FORCES_PER_SWEEP = 16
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


def _work_variance(a: Supply, b: Supply) -> float:
    """Of the energy difference between the states, averaged over the samples of either."""
    gaps = [b.energy(x) - a.energy(x) for x in (spread(each.pilot, 1000) for each in (a, b))]
    return float(torch.stack([gap.var() for gap in gaps]).mean().nan_to_num(math.inf, math.inf))


def _force(supply: MolecularSupply) -> float:
    kernel = 0.2 + 0.001 * len(supply.graph) ** 2 * (3.5 if supply.state.solvated else 1)
    return kernel * (1 if supply.potential.capturable else 50)


def _ladder(supply: MolecularSupply) -> tuple[float, float]:
    """The cost of one chain's sweep, and of all chains' burn-in."""
    plan = supply.plan()
    sweep = plan.rungs * _FORCES_PER_SWEEP * _force(supply) + 25
    return sweep, _CHAINS * plan.burn_in * sweep


def _transport(supply: MolecularSupply, target: float) -> float:
    dim, force = 3 * len(supply.graph) - 6, _force(supply)
    overlap = max(math.exp(-((dim / 190) ** 1.5)), 1e-3)  # as measured from 3 to 60 atoms
    plan, (sweep, burn_in) = effort.Learning.of(dim, 0, near_gaussian=True), _ladder(supply)
    training = plan.steps * plan.batch(_BREADTH) * (force + plan.width * dim / 500 + 12)
    path = (4 if overlap > effort.GOOD_OVERLAP else 32) * (force + dim / 12) + dim / 2
    iterations = max(_LEAST_ITERATIONS, 2 * (1 / overlap - 1) / overlap**2 / (_CHAINS * target**2))
    return training + burn_in + iterations * _CHAINS * (sweep + (effort.offers(overlap) + 3) * path)


def _mixing_sweeps(supply: MolecularSupply) -> float:
    """The sweeps after which replica exchange alone should pass the test of convergence."""
    return math.inf if supply.disagreement > 0.5 else 20 * supply.disagreement * supply.plan().production


def _classical(a: MolecularSupply, b: MolecularSupply, target: float) -> dict[str, _Cost]:
    variance, mixing = min(_work_variance(a, b), 1e6), max(_mixing_sweeps(a), _mixing_sweeps(b))
    inefficiency, plan = 2 + mixing / 60, a.plan()
    move = _FORCES_PER_SWEEP * (_force(a) if a.state.same_forces(b.state) else 2 * (_force(a) + _force(b)))
    pilot = effort.PILOT_SWITCHES * effort.PILOT_MOVES * move

    steps = math.ceil(2 * variance / effort.work_variance(target))
    stride, sweeps = effort.start_stride(steps), _ladder(a)[0] + _ladder(b)[0]
    needed = min(variance, 1.2) * max(1, inefficiency / stride) / (_CHAINS * target**2)
    switching = _Cost(pilot, _CHAINS * (stride * sweeps + steps * move), max(mixing / stride, needed))

    rungs = math.ceil(variance**0.5 / effort.RUNG_SPACING) + 1
    sweep = _CHAINS * (rungs + 2 * plan.rungs - 2) * move
    needed = 2 * variance * inefficiency / (rungs * _CHAINS * target**2)
    return {
        "switching": switching,
        "mbar": _Cost(pilot + plan.burn_in * sweep, sweep, max(mixing / 2, needed)),
    }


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
    if ratio == math.inf:
        return Choice("transport", "the pilot's chains change conformer too seldom for the other routes")
    if ratio > _MARGIN:
        return Choice("transport", f"{rival}, the best of the others, should take {ratio:.1f} times as long")
    affordable = transport / sum(leg[rival].iteration for leg in legs) / ITERATIONS_PER_SLICE
    return Choice(rival, f"transport should take {1 / ratio:.1f} times as long", 2 * affordable)
