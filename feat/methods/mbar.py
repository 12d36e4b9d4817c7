"""Replica exchange along a transformation between two states of one molecule, analysed by MBAR."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch
from torch import Tensor

from feat.coordinates.spaces import Space
from feat.estimators.averages import profile
from feat.estimators.leg import Leg
from feat.estimators.mbar import Ladder, analyze_ladder
from feat.mcmc.equilibrium.base import EquilibriumSampler
from feat.mcmc.equilibrium.molecules import MolecularSampler
from feat.mcmc.equilibrium.settings import LadderSettings
from feat.mcmc.exchange import ReplicaExchange
from feat.mcmc.starts import ChainStarts, warm_up
from feat.mcmc.tasks import BurnIn
from feat.methods import costs, requirements
from feat.methods.base import Cost, LegPlan, Method, Outcome
from feat.methods.collection import ITERATIONS_PER_SLICE, Collection
from feat.methods.pilot import TimedPilot, pilot_across
from feat.methods.stopping import STOPPING, collect
from feat.states.state import State
from feat.states.transformations import Transformation


@dataclass(frozen=True)
class MBAR(Method):
    name = "mbar"
    spacing: float = 1.3  # thermodynamic length between replicas: wider needs fewer, which swap less than 1 time in 3
    most_replicas: int = 80  # which bounds the cost of a sweep
    growth: float = 1.6  # between interim analyses, which are slow here

    def unsupported(self, states: Mapping[str, State]) -> str | None:
        if (reason := requirements.transformation_obstacle(states, "method=mbar")) or all(
            s.is_molecule for s in states.values()
        ):
            return reason
        return "method=mbar serves molecules. For functions with samples, use method=switching or transport."

    def cost(self, samplers: Sequence[EquilibriumSampler], target: float) -> Cost:
        def leg(pair: costs.Pair) -> costs.LegCost:
            own, count = pair.a.settings(), math.ceil(pair.variance**0.5 / self.spacing) + 1
            sweep = costs.CHAINS * (count + 2 * own.replicas - 2) * pair.move(own.steps) + costs.COSTS.sweep
            needed = 1.4 * pair.variance * pair.memory / (count * costs.CHAINS * target**2)
            return costs.LegCost(pair.pilot + own.burn_in / 2 * sweep, sweep, max(pair.mixing, needed))

        return costs.summed(map(leg, costs.pairs(samplers)))

    def run(self, plan: LegPlan) -> Outcome:
        pilot, (first, second) = pilot_across(plan, "hmc"), plan.samplers
        schedule, _ = pilot.schedule(min(max(1, math.ceil(pilot.length / self.spacing)), self.most_replicas))
        assert isinstance(first, MolecularSampler)
        confined = first.confined and first.state.region == second.state.region
        own = LadderSettings.of(pilot.moves.jump_maker.jumps.rotors, first.rings, 0, confined)
        starts = [sampler.pilot.chains[-1, : first.sizes.ladder_chains] for sampler in plan.samplers]
        exchange, scales = _ladder(pilot, schedule, own.scales[1:], starts, own.steps)
        # Where both ends have one region, each replica starts close to its own equilibrium, and needs no heating.
        heated = pilot.transformation.steered or confined
        sweeps, hottest = (3 * own.burn_in // 2, own.hottest) if heated else (own.burn_in, 1.0)
        burn_in = BurnIn(exchange, sweeps, scales, hottest)
        exchange.shortened = plan.stages.complete("ladder-burn-in", "sampling (burn-in)", burn_in, share=0.4)
        collection = LadderCollection(exchange, own.replicas - 1, plan.spaces)
        outcome = collect(plan, "ladder", collection, plan.names, replace(STOPPING, growth=self.growth))
        profiles = collection.profiles(pilot.transformation)
        return replace(outcome, metrics={"overlap_matrix": collection.overlaps.round(4), "profiles": profiles})


def _ladder(
    pilot: TimedPilot, schedule: Tensor, hot: Tensor, starts: list[Tensor], steps: int
) -> tuple[ReplicaExchange, Tensor]:
    """Replicas at each λ of `schedule`, with more at the `hot` scales beyond either end; and all their scales."""
    scales = torch.cat([hot.flip(0), torch.ones(len(schedule)), hot])
    lam = torch.cat([torch.zeros_like(hot), schedule, torch.ones_like(hot)])
    # Each chain changes from one end's structure to the other's at a λ of its own. If no move turns the one into the
    # other, the chains then disagree.
    changes = torch.linspace(0.1, 0.9, len(starts[0]), device=starts[0].device)[:, None, None]
    x = torch.stack([torch.where(changes < float(each), starts[1], starts[0]) for each in lam])
    return ReplicaExchange(pilot.moves, x, pilot.transformation.weights(lam), pilot.generator, steps), scales


class LadderCollection(Collection):
    """Keeps the energy's parts on each replica of the transformation, which is all that MBAR needs."""

    def __init__(self, exchange: ReplicaExchange, hot_replicas: int, spaces: list[Space]) -> None:
        self._replicas = slice(hot_replicas, exchange.replicas - hot_replicas)
        ends = [ChainStarts(exchange, replica) for replica in (self._replicas.start, self._replicas.stop - 1)]
        super().__init__(ends, spaces, exchange.generator)
        self._exchange = exchange
        self.overlaps = np.zeros((0, 0))  # MBAR's overlap matrix at the last analysis

    def work(self, index: int) -> None:
        exchange, parts, frames = self._exchange, [], []
        for _ in range(ITERATIONS_PER_SLICE):
            exchange.sweep()
            parts.append(exchange.point.parts.view(exchange.replicas, exchange.chains, -1)[self._replicas].clone())
            frames.append([end.x.clone() for end in self.starts])
        self._keep("parts", parts)
        for side in (0, 1):
            self._keep_frames(side, index, [pair[side] for pair in frames])

    def exhausted(self, slices: int) -> bool:
        return False

    def works(self, slices: int) -> dict[str, np.ndarray]:
        parts = self._first("parts", slices).numpy()
        return {
            "parts": parts[warm_up(len(parts)) :],
            "weights": self._exchange.weights[self._replicas].double().cpu().numpy(),
        }

    def leg(self, slices: int, start: str, end: str) -> Leg:
        self._ladder = Ladder(**self.works(slices))
        leg, self._f, self.overlaps = analyze_ladder(self._ladder, start, end)
        return leg

    def profiles(self, transformation: Transformation) -> dict[str, dict]:
        """The first state's free energy along each steered torsion, without its region, at the last analysis."""
        ladder, column, found = self._ladder, transformation.column, {}
        for atoms in transformation.steered:
            unbiased = ladder.weights[0].copy()
            unbiased[column("wall 0") :] = 0
            log_weights = ladder.log_weights(self._f, unbiased).reshape(-1, self._exchange.chains)
            angles = np.arctan2(*(ladder.parts[..., column(f"{name} {atoms}")] for name in ("sin", "cos")))
            found["-".join(map(str, atoms))] = asdict(profile(angles.reshape(log_weights.shape), log_weights))
        return found
