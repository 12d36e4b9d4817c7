"""How much to sample and to train. Everything follows from counts, never from the clock, so that a seed reproduces.

A leg starts at level 0. If that cannot reach its error at a fair cost, the next level samples and trains more.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch

from feat.sampling.collection import ITERATIONS_PER_SLICE
from feat.sampling.replicas import STEPS
from feat.sampling.stages import tempering
from feat.states.symmetry import Particles, Symmetry

MAX_LEVEL = 3
FIRST_LOOK = 8  # slices of paths
PILOT_SWITCHES, PILOT_MOVES = 96, 34  # in each direction
MAX_SWITCH_STEPS = 4000
RUNG_SPACING = 1.3  # of MBAR's ladder, in thermodynamic length; neighbours then swap about a third of the time


@dataclass(frozen=True)
class Breadth:
    """What runs at once: little on a CPU, and enough to fill a GPU."""

    training_chains: int
    free_chains: int  # in their place for a molecule that roams its conformers, where long chains serve better
    held_out_chains: int
    ladder_chains: int  # for MBAR, where each chain has many rungs
    batch: int
    frames: int  # the most that are trained on, at level 0

    @staticmethod
    def of(device: torch.device) -> "Breadth":
        if device.type == "cuda":
            return Breadth(1024, 1024, 512, 64, 4096, 200_000)
        return Breadth(48, 32, 32, 32, 256, 30_000)


@dataclass(frozen=True)
class Sampling:
    rungs: int
    top: float  # the scale of the last rung
    burn_in: int  # sweeps
    production: int  # sweeps
    steps: int = STEPS  # of a trajectory
    confined: bool = False  # whether a region holds a large molecule near one structure

    @property
    def scatter(self) -> float:
        """The scale that a ladder is cooled from: its own top, so that it mixes no conformers that it cannot connect.
        A confined state has no search for conformers and at first no ladder, and is only loosened a little."""
        return 0.4 if self.confined else self.top

    @property
    def search(self) -> int:
        """The sweeps of the search for conformers."""
        return self.burn_in

    @property
    def scales(self) -> torch.Tensor:
        return tempering(self.rungs, self.top)

    @staticmethod
    def of(rotors: np.ndarray, rings: list[list[int]], level: int, confined: bool) -> "Sampling":
        """Effort grows with the slow motions: free rotors larger than a methyl group, and the rings that can pucker,
        whose sizes `rings` gives system by system.

        Jumps turn the rotors, so their ladder can be short. A flap fits only a ring that is soft. Fused rings have
        to drift across their barriers together, which takes long trajectories.
        """
        if confined:
            return Sampling(1 + 2 * level, 0.85 ** (2 * level), 200 * 2**level, 300 * 2**level, confined=True)
        motions, atoms = int((rotors[:, 2:].sum(axis=1) > 3).sum()) + 3 * sum(map(len, rings)), rotors.shape[1] - 2
        rungs, top, steps = round(1 + 0.65 * math.sqrt(atoms)) + level, 0.4, STEPS
        if any(len(system) > 1 and max(system) > 5 for system in rings):
            rungs, top, steps = rungs + 2, 0.15, 5 * STEPS
        elif (ring := max(map(max, rings), default=0)) > 5:
            rungs, top = rungs + (1 if ring < 8 else 2), 0.3
        return Sampling(rungs, top * 0.8**level, (35 + 8 * motions) * 3**level, (100 + 25 * motions) * 3**level, steps)


@dataclass(frozen=True)
class Learning:
    width: int
    depth: int
    steps: int
    rate: float
    worth: float = 1.0  # how many samples of an ordinary batch one sample stands for

    def batch(self, breadth: Breadth) -> int:
        return math.ceil(breadth.batch / self.worth)

    @staticmethod
    def of(dim: int, level: int, near_gaussian: bool, symmetry: Symmetry | None = None) -> "Learning":
        """`near_gaussian`: whether the field only has to correct vibrations, with no basins left to tell apart."""
        if isinstance(symmetry, Particles):
            return Learning(32 + 16 * level, 2 + level, 800 * 3**level, 8e-3, min(max(symmetry.count / 3.5, 4), 32))
        if symmetry:
            return Learning(16 * 2 ** (level // 2), 2 + level, 800 * 3**level, 8e-3, min(max(dim / 32, 2), 32))
        if near_gaussian and dim > 300:  # independent samples are so few that more would only learn them by heart
            return Learning(64 * 2 ** (level // 2), 2, 800 * 2**level, 4e-3, 2)
        width = 64 if near_gaussian and dim <= 90 else 128 if dim <= 250 else 256
        steps = 3 * dim if near_gaussian else 600 + 6 * dim
        return Learning(width * 2 ** ((level + 1) // 2), 2 if near_gaussian else 3, steps * 3**level, 4e-3)


def torsion_steps(angles: int, level: int, ring: int) -> int:
    """A `ring` of seven atoms or more closes only on a thin set of its torsions, which takes longer to learn."""
    return (20 + 25 * angles) * 2**level * (4 if ring >= 7 else 1)


def path_steps(level: int, near_gaussian: bool) -> list[int]:
    """The step counts to try, in order, until the overlap is `GOOD_OVERLAP`."""
    return [2**k for k in range(2 if near_gaussian else 4, (6 if near_gaussian else 7) + (level + 1) // 2)]


def step_variance(target: float) -> float:
    """The most that a transport's steps may add to the work's variance, and as much again for an anneal after it."""
    return max(0.7 * work_variance(target), 3.0)


def balanced_steps(noise: float, left: float, target: float) -> int:
    """Steps add `noise` / steps to the variance. It is wasteful to push that far below what is `left` anyway."""
    return min(max(math.ceil(noise / min(max(left / 3, 0.5), step_variance(target))), 4), 512)


def warmth(left: float, level: int) -> float:
    """The scale of the energy to aim at, if a network has `left` this variance. Much less makes the anneal long."""
    return min(max(math.sqrt(10 / left), 0.2), 0.5) * 0.8**level if left > 12 else 1.0


GAUSSIAN_OVERLAP = 0.97  # of the closed-form map alone, from which nothing is trained
GOOD_OVERLAP = 0.8
POOR_OVERLAP = 0.4  # below this, a better model is cheaper than many more paths


def repays(overlap: float, better: float) -> bool:
    """Whether a better overlap is worth twice the steps. The variance goes as 1 / overlap − 1."""
    return overlap < 0.6 or 1 - better < 0.75 * better * (1 / overlap - 1)


def offers(overlap: float) -> int:
    """Forward paths offered to each chain at each iteration: enough that it moves about every other time."""
    return min(8, math.ceil(1.6 / max(overlap, 0.1)))


def work_variance(target: float) -> float:
    """What a switch aims at. For a loose target, the fewest paths that a verdict needs may as well be quick ones."""
    return min(max(800 * target**2, 2.0), 8.0)


def switch_iterations(target: float, starts: int) -> float:
    """About how many batches of so many independent switches reach the target."""
    return max(FIRST_LOOK * ITERATIONS_PER_SLICE, 1.2 / (starts * target**2))


def start_stride(steps: int, mixing: float, iterations: float) -> int:
    """Sweeps between the starts of switches. A long switch is worth a start that has had time to change, and the
    `iterations` that the error needs may as well be spread over the sweeps that the chains need for `mixing`."""
    return max(min(20, 1 + steps // 4), math.ceil(min(mixing / iterations, 2 * steps)))


def patience(level: int) -> int:
    """The slices of paths that cost about as much as the next level's sampling and training."""
    return 80 * 3**level
