"""Chooses between transport and switching from the pilot's samples, which enter no estimate.

Costs are in microseconds on one core, from a fixed model of the kernel and the networks and never from the clock, so
that a seed reproduces. MBAR is not a candidate: it pays for every rung at every sweep, where a switch visits each once.
"""

import math
from collections.abc import Sequence

import torch

from feat.runs import effort
from feat.runs.supply import MolecularSupply, Supply
from feat.sampling.convergence import disagreement, torsion_moments
from feat.transport.batches import spread

_CHAINS, _LEAST_ITERATIONS = 32, 40
_FORCES_PER_SWEEP = 16
_NEAR = 4.0  # kT²: functions whose direct works vary less than this need no transport


def _work_variance(a: Supply, b: Supply) -> float:
    """Of the energy difference between the states, averaged over the samples of either."""
    gaps = [b.energy(x) - a.energy(x) for x in (spread(each.pilot, 1000) for each in (a, b))]
    return float(torch.stack([gap.var() for gap in gaps]).mean().nan_to_num(math.inf, math.inf))


def _force(supply: MolecularSupply) -> float:
    solvated = any("GB" in type(force).__name__ for force in supply.state.molecule.system.getForces())
    return (0.2 + 0.001 * len(supply.graph) ** 2 * (3.5 if solvated else 1)) * (
        1 if supply.potential.capturable else 50
    )


def _ladder(supply: MolecularSupply) -> tuple[float, float]:
    """The cost of one chain's sweep, and of all chains' burn-in."""
    plan = effort.Sampling.of(supply.rotors, supply.rings, 0)
    sweep = plan.rungs * _FORCES_PER_SWEEP * _force(supply) + 25
    return sweep, _CHAINS * plan.burn_in * sweep


def _transport(supply: MolecularSupply, target: float) -> float:
    dim, force = 3 * len(supply.graph) - 6, _force(supply)
    overlap = max(math.exp(-((dim / 190) ** 1.5)), 1e-3)  # as measured from 3 to 60 atoms
    plan, (sweep, burn_in) = effort.Learning.of(dim, 0, near_gaussian=True), _ladder(supply)
    training = plan.steps * 256 * (force + plan.width * dim / 500 + 12)
    path = (4 if overlap > effort.GOOD_OVERLAP else 32) * (force + dim / 12) + dim / 2
    iterations = max(_LEAST_ITERATIONS, 2 * (1 / overlap - 1) / overlap**2 / (_CHAINS * target**2))
    return training + burn_in + iterations * _CHAINS * (sweep + (effort.offers(overlap) + 3) * path)


def _mixing_sweeps(supply: MolecularSupply) -> float:
    """The sweeps after which replica exchange alone should pass the test of convergence."""
    frames, space = supply.chain_frames, supply.space(supply.pilot)
    angles = space.to_internal(frames.flatten(0, 1))[:, space.periodic].unflatten(0, frames.shape[:2])
    share = disagreement(torsion_moments(angles)[None])
    return math.inf if share > 0.5 else 20 * share * effort.Sampling.of(supply.rotors, supply.rings, 0).production


def _switching(a: MolecularSupply, b: MolecularSupply, target: float) -> float:
    steps, force = min(_work_variance(a, b), 1e6), _force(a) + _force(b)
    stride = effort.start_stride(int(steps))
    mixing = max(_mixing_sweeps(a), _mixing_sweeps(b)) / stride
    iterations = max(_LEAST_ITERATIONS, mixing, min(steps, 2) * max(1, mixing / 60) / (_CHAINS * target**2))
    sweeps, burn_ins = map(sum, zip(_ladder(a), _ladder(b), strict=True))
    switch = 2 * _FORCES_PER_SWEEP * force
    return burn_ins + 96 * 34 * switch + iterations * _CHAINS * (stride * sweeps + steps * switch)


def choose(supplies: Sequence[Supply], target: float) -> tuple[str, str]:
    """The route, and why."""
    first, *others = supplies
    molecules = [supply for supply in supplies if isinstance(supply, MolecularSupply)]
    if not molecules:
        variance = max(_work_variance(first, other) for other in others)
        if variance < _NEAR and all(len(supply.pilot) > variance / target**2 for supply in supplies):
            return "switching", f"the states lie so close (σ of Δu: {variance**0.5:.2g} kT) that training would not pay"
        return "transport", f"the states lie too far apart (σ of Δu: {variance**0.5:.2g} kT) for the samples at hand"
    transport = sum(_transport(supply, target / math.sqrt(2)) for supply in molecules)
    switching = sum(_switching(molecules[0], other, target) for other in molecules[1:])
    if switching == math.inf:
        return "transport", "the pilot's chains change conformer too seldom for switching"
    if switching < transport:
        return "switching", f"the pilot predicts that transport would take {transport / switching:.1f} times as long"
    return "transport", f"the pilot predicts that switching would take {switching / transport:.1f} times as long"
