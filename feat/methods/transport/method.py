"""`method=transport`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from torch import Tensor

from feat.core.costs import COSTS
from feat.mcmc.equilibrium.base import EquilibriumSampler
from feat.mcmc.equilibrium.molecules import MolecularSampler
from feat.methods import costs, requirements
from feat.methods.base import Cost, LegPlan, Method, Outcome
from feat.methods.transport import one_sided, two_sided
from feat.methods.transport.levels import run_levels
from feat.methods.transport.settings import PATHS, NetworkSettings
from feat.states.state import State

_TRIALS = 8e5  # microseconds for a leg's torsion model and its trial paths


@dataclass(frozen=True)
class Transport(Method):
    name = "transport"
    two_sided: bool = False  # straight from the first state to each other, rather than from a Gaussian to each
    models: Mapping[str, dict[str, Tensor]] = field(default_factory=dict)  # to reuse, by state

    @property
    def absolute(self) -> bool:
        return not self.two_sided

    @property
    def learns(self) -> bool:
        return True

    @property
    def label(self) -> str:
        """A one-sided leg simply goes on from its state's pilot."""
        return "-transport" * self.two_sided

    def unsupported(self, states: Mapping[str, State]) -> str | None:
        too_large = requirements.size_obstacle(states, self.name, requirements.MAX_TRANSPORT_ATOMS)
        return too_large or (requirements.pairing_obstacle(states, "two_sided") if self.two_sided else None)

    def cost(self, samplers: Sequence[EquilibriumSampler], target: float) -> Cost:
        def leg(sampler: MolecularSampler) -> costs.LegCost:
            dim, force, sweep = 3 * len(sampler.graph) - 6, sampler.potential.cost, costs.sweep(sampler)
            overlap = max(math.exp(-((dim / 190) ** 1.5)), 1e-3)  # as measured from 3 to 60 atoms
            overlap *= 0.5 ** max(sampler.largest_ring - 7, 0)  # a large ring closes only on a thin set of its torsions
            own = NetworkSettings.of(dim, 0, near_gaussian=True)
            example = force + COSTS.training + COSTS.training_weight * own.width * dim
            setup = _TRIALS + own.steps * own.batch(costs.SIZES.batch) * example + sampler.settings().burn_in * sweep
            path = (8 if overlap > PATHS.good_overlap else 32) * (force + COSTS.path_step * dim) + dim / 2
            needed = 4 * (1 / overlap - 1) / overlap**2 / (costs.CHAINS * target**2)
            return costs.LegCost(setup, sweep + costs.CHAINS * (PATHS.offers(overlap) + 3) * path, needed)

        return costs.summed(leg(sampler) for sampler in samplers if isinstance(sampler, MolecularSampler))

    def run(self, plan: LegPlan) -> Outcome:
        if self.two_sided:
            return run_levels(plan, two_sided.train)
        last = replace(plan, names=plan.names[-1:], states=plan.states[-1:], samplers=plan.samplers[-1:])
        return run_levels(last, one_sided.train, self.models.get(plan.names[-1]))
