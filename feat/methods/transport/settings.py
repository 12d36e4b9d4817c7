"""How much a transport trains, and how long its paths are. All follows from counts, so that a seed repeats."""

import math
from dataclasses import dataclass

from feat.coordinates.symmetry import Particles, Symmetry
from feat.core.schedules import steps_for
from feat.methods.pilot import work_variance


@dataclass(frozen=True)
class LevelSettings:
    """A leg starts at level 0. If that cannot reach its error at a fair cost, the next does three times as much."""

    last: int = 3
    patience: int = 80  # slices of paths that cost about as much as level 1: more stay longer with a poor model
    stored_frames: int = 8192  # that go with a model: more refit its map better on reuse, in a larger file


@dataclass(frozen=True)
class NetworkSettings:
    width: int  # wider and deeper fit more, and slow every step of a path
    depth: int
    steps: int  # of training: more raise the overlap, ever more slowly
    rate: float
    worth: float = 1.0  # how many samples of an ordinary batch one sample stands for, by its symmetry

    def batch(self, ordinary: int) -> int:
        return math.ceil(ordinary / self.worth)

    @staticmethod
    def of(dim: int, level: int, near_gaussian: bool, symmetry: Symmetry | None = None) -> "NetworkSettings":
        """`near_gaussian`: whether the field only has to correct vibrations, with no basins left to tell apart."""
        if isinstance(symmetry, Particles):
            worth = min(max(symmetry.count / 3.5, 4), 32)
            return NetworkSettings(32 + 16 * level, 2 + level, 800 * 3**level, 8e-3, worth)
        if symmetry:
            return NetworkSettings(16 * 2 ** (level // 2), 2 + level, 800 * 3**level, 8e-3, min(max(dim / 32, 2), 32))
        if near_gaussian and dim > 300:  # independent samples are so few that more would only learn them by heart
            return NetworkSettings(64 * 2 ** (level // 2), 2, 800 * 2**level, 4e-3, 2)
        width = (64 if near_gaussian and dim <= 90 else 128 if dim <= 250 else 256) * 2 ** ((level + 1) // 2)
        return NetworkSettings(
            width, 2 if near_gaussian else 3, (3 * dim if near_gaussian else 600 + 6 * dim) * 3**level, 4e-3
        )


@dataclass(frozen=True)
class PathSettings:
    trials: int = 512  # paths each way that measure an overlap: more choose the length more surely
    untrained_overlap: float = 0.97  # of the closed-form map alone, from which a network could not repay its training
    good_overlap: float = 0.8  # from which twice the steps cannot halve the variance
    most_left: float = 12.0  # the variance that a network may leave, beyond which it aims at a hotter state instead

    def candidates(self, level: int, near_gaussian: bool) -> list[int]:
        """The step counts to try, in order."""
        return [2**k for k in range(2 if near_gaussian else 4, (6 if near_gaussian else 7) + (level + 1) // 2)]

    def repays(self, overlap: float, better: float) -> bool:
        """Whether a better overlap is worth twice the steps. The variance goes as 1 / overlap − 1."""
        return overlap < 0.6 or 1 - better < 0.75 * better * (1 / overlap - 1)

    def offers(self, overlap: float) -> int:
        """Forward paths offered to each chain at each iteration: enough that it moves about every other time."""
        return min(8, math.ceil(1.6 / max(overlap, 0.1)))

    def step_variance(self, target: float) -> float:
        """The most that a transport's steps may add to the work's variance, and as much again for an anneal."""
        return max(0.7 * work_variance(target), 3.0)

    def balanced_steps(self, noise: float, left: float, target: float) -> int:
        """Steps add `noise` / steps to the variance. It is wasteful to push that far below what is `left` anyway."""
        return steps_for(noise, min(max(left / 3, 0.5), self.step_variance(target)), 4, 512)

    def beta_scale(self, left: float, level: int) -> float:
        """The scale of the energy to aim at, if a network has `left` this variance. Less makes the anneal long."""
        return min(max(math.sqrt(10 / left), 0.2), 0.5) * 0.8**level if left > self.most_left else 1.0


LEVELS, PATHS = LevelSettings(), PathSettings()
