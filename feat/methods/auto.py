"""`method=auto`: chooses the method that should reach the error soonest. Transport takes over if that one is slow."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from feat.mcmc.equilibrium.base import EquilibriumSampler
from feat.methods.base import Method
from feat.methods.collection import ITERATIONS_PER_SLICE
from feat.methods.costs import direct_variance
from feat.methods.transport.settings import LEVELS


@dataclass(frozen=True)
class AutoSettings:
    margin: float = 0.8  # of transport's cost, which another must beat: how fast chains mix is the least certain guess
    near: float = 4.0  # kT² of u_B − u_A, below which two functions are switched: training would take longer


AUTO = AutoSettings()


class Choice(NamedTuple):
    method: str
    why: str
    patience: float = math.inf  # as in `LegPlan`


def choose(methods: Mapping[str, Method], samplers: Sequence[EquilibriumSampler], target: float) -> Choice:
    """Among `methods`, all of which support the states of these samplers."""
    first, *others = samplers
    if "transport" not in methods:
        return Choice(next(iter(methods)), "the molecule is too large for transport")
    if "switching" not in methods:
        return Choice("transport", "no other method serves these states")
    if len({sampler.state.region for sampler in samplers}) > 1:
        return Choice("transport", "the other methods would have to drag the molecule from region to region")
    if first.confined:
        return Choice("transport", "switches of a large molecule are slow to relax")
    if not first.state.is_molecule:
        variance = max(direct_variance(first, other) for other in others)
        apart = f"(σ of Δu: {variance**0.5:.2g} kT)"
        if variance < AUTO.near and all(len(sampler.pilot.frames) > variance / target**2 for sampler in samplers):
            return Choice("switching", f"the states lie so close {apart} that training would not pay", LEVELS.patience)
        return Choice("transport", f"the states lie too far apart {apart} for the samples at hand")
    costs = {name: cost for name, method in methods.items() if (cost := method.cost(samplers, target))}
    transport = costs.pop("transport").total
    rival = min(costs, key=lambda name: costs[name].total)
    if (ratio := costs[rival].total / transport) > AUTO.margin:
        return Choice("transport", f"{rival}, the best of the others, should take {ratio:.1f} times as long")
    affordable = transport / costs[rival].iteration / ITERATIONS_PER_SLICE
    return Choice(rival, f"transport should take {1 / ratio:.1f} times as long", 2 * affordable)
