"""Replica exchange along a bridge between two states, for MBAR."""

import numpy as np
import torch
from torch import Tensor

from feat.estimators.averages import Profile, profile
from feat.estimators.leg import Leg
from feat.estimators.mbar import Ladder, analyze_ladder
from feat.sampling.bridges import Bridge
from feat.sampling.collection import ITERATIONS_PER_SLICE, Collection
from feat.sampling.replicas import Replicas
from feat.sampling.starts import ChainStarts, warm_up
from feat.states.space import Space


def bridge_replicas(
    bridge: Bridge, schedule: Tensor, hot: Tensor, starts: list[Tensor], steps: int, generator: torch.Generator
) -> tuple[Replicas, Tensor]:
    """Rungs at each λ of `schedule`, with more at the `hot` scales beyond either end; and all their scales."""
    scales = torch.cat([hot.flip(0), torch.ones(len(schedule)), hot])
    lam = torch.cat([torch.zeros_like(hot), schedule, torch.ones_like(hot)])
    # Each chain changes from one end's structure to the other's at a λ of its own. If no move turns the one into the
    # other, the chains then disagree.
    changes = torch.linspace(0.1, 0.9, len(starts[0]), device=starts[0].device)[:, None, None]
    x = torch.stack([torch.where(changes < float(each), starts[1], starts[0]) for each in lam])
    replicas = Replicas(bridge.potential, x, bridge.weights(lam), generator, steps)
    if bridge.step_size:
        replicas.step_sizes.fill_(bridge.step_size)
    return replicas, scales


class LadderCollection(Collection):
    """Keeps the energy's parts on each rung of the bridge, which is all that MBAR needs."""

    def __init__(self, replicas: Replicas, hot_rungs: int, spaces: list[Space]) -> None:
        self._rungs = slice(hot_rungs, replicas.rungs - hot_rungs)
        ends = [ChainStarts(replicas, rung) for rung in (self._rungs.start, self._rungs.stop - 1)]
        super().__init__(ends, spaces, replicas.generator)
        self._replicas = replicas
        self.overlaps = np.zeros((0, 0))  # MBAR's overlap matrix at the last analysis

    def work(self, index: int) -> None:
        replicas, parts, frames = self._replicas, [], []
        for _ in range(ITERATIONS_PER_SLICE):
            replicas.sweep()
            parts.append(replicas.point.parts.view(replicas.rungs, replicas.chains, -1)[self._rungs].clone())
            frames.append([end.x.clone() for end in self.supplies])
        self._keep("parts", parts)
        for side in (0, 1):
            self._keep_frames(side, index, [pair[side] for pair in frames])

    def exhausted(self, slices: int) -> bool:
        return False

    def works(self, slices: int) -> dict[str, np.ndarray]:
        parts = self._first("parts", slices).numpy()
        return {
            "parts": parts[warm_up(len(parts)) :],
            "weights": self._replicas.weights[self._rungs].double().cpu().numpy(),
        }

    def leg(self, slices: int, start: str, end: str) -> Leg:
        self._ladder = Ladder(**self.works(slices))
        leg, self._f, self.overlaps = analyze_ladder(self._ladder, start, end)
        return leg

    def profiles(self, steered: int) -> list[Profile]:
        """The first state's free energy along each restrained torsion, with no walls, at the last analysis."""
        ladder, found = self._ladder, []
        if steered:
            unbiased = ladder.weights[0].copy()
            unbiased[-3 - 2 * steered :] = 0  # the two walls and the probes
            log_weights = ladder.log_weights(self._f, unbiased).reshape(-1, self._replicas.chains)
            for k in range(-2 * steered, 0, 2):
                angles = np.arctan2(ladder.parts[..., k + 1], ladder.parts[..., k])
                found.append(profile(angles.reshape(log_weights.shape), log_weights))
        return found
