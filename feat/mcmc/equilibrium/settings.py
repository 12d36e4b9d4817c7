"""How much to sample. Everything follows from counts and never from the clock, so that a seed repeats."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from feat.mcmc.exchange import HMC


@dataclass(frozen=True)
class BatchSizes:
    """What runs at once. More fills a GPU, and on a CPU only lengthens the shortest run."""

    training_chains: int
    free_chains: int  # in their place for a molecule that roams its conformers, where long chains serve better
    held_out_chains: int
    ladder_chains: int  # for MBAR, where each chain has many replicas
    batch: int  # of training
    frames: int  # the most that are trained on, at level 0

    @staticmethod
    def of(device: torch.device) -> "BatchSizes":
        if device.type == "cuda":
            return BatchSizes(1024, 1024, 512, 64, 4096, 200_000)
        return BatchSizes(48, 32, 32, 32, 256, 30_000)


@dataclass(frozen=True)
class LadderSettings:
    """Of replica exchange for one molecule."""

    replicas: int  # more swap more often, and each costs a trajectory in every sweep
    top: float  # the scale of the last replica: lower crosses higher barriers, and needs more replicas
    burn_in: int  # sweeps, and as many for the search: more forget the start better, and delay every result
    production: int  # sweeps: more give a network more to learn from
    steps: int = HMC.steps  # of a trajectory: fused rings need long ones to drift across their barriers together
    confined: bool = False  # whether a region holds a large molecule near one structure

    @property
    def hottest(self) -> float:
        """The scale that a ladder is cooled from: its own top, so that it mixes no conformers that it cannot connect.
        A confined state has no search for conformers and at first no ladder, and is only loosened a little."""
        return 0.4 if self.confined else self.top

    @property
    def scales(self) -> torch.Tensor:
        return self.top ** torch.linspace(0, 1, self.replicas)

    @staticmethod
    def of(rotors: np.ndarray, rings: list[list[int]], level: int, confined: bool) -> "LadderSettings":
        """They grow with the slow motions: free rotors larger than a methyl group, and the rings that can pucker,
        whose sizes `rings` gives system by system. Jumps turn the rotors, so only rings need a tall ladder."""
        if confined:
            return LadderSettings(1 + 2 * level, 0.85 ** (2 * level), 200 * 2**level, 300 * 2**level, confined=True)
        motions, atoms = int((rotors[:, 2:].sum(axis=1) > 3).sum()) + 3 * sum(map(len, rings)), rotors.shape[1] - 2
        replicas, top, steps = round(1 + 0.65 * math.sqrt(atoms)) + level, 0.4, HMC.steps
        if any(len(system) > 1 and max(system) > 5 for system in rings):
            replicas, top, steps = replicas + 2, 0.15, 5 * HMC.steps
        elif (ring := max(map(max, rings), default=0)) > 5:
            replicas, top = replicas + (1 if ring < 8 else 2), 0.3
        sweeps = (35 + 8 * motions) * 3**level, (100 + 25 * motions) * 3**level
        return LadderSettings(replicas, top * 0.8**level, *sweeps, steps)
