"""Where paths start: equilibrium samples of a state that no map or network has seen."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from torch import Tensor

from feat.mcmc.exchange import ReplicaExchange

_WARM_UP = 0.2  # the share of each chain's start that is left out of the estimate


class Starts(ABC):
    """A source of starting points for paths, in batches of equal size. The batch in `x` is replaced in place."""

    x: Tensor
    stride = 1  # sweeps between batches, where there are any
    shortened = False  # whether the clock cut its equilibration short
    movable = False  # whether this is a set of Markov chains, which `adopt` may move

    @abstractmethod
    def advance(self, iteration: int) -> bool:
        """Move on to the batch of this iteration; False if there are no more."""

    @abstractmethod
    def arrange(self, works: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Works (iterations, batch) as the estimators want them: in order of time, and with any chain labels."""

    def tensors(self) -> dict[str, Tensor]:
        return {}

    def adopt(self, x: Tensor) -> None:
        """Move the chains to x, if `movable`."""
        raise NotImplementedError


class StoredStarts(Starts):
    """The user's own samples, each used once, in an order that covers the whole series from the first batch on."""

    def __init__(self, samples: Tensor, batch: int) -> None:
        batch = math.ceil(len(samples) / math.ceil(len(samples) / batch))
        self._order = np.random.default_rng(0).permutation(len(samples))
        self._samples, self.x = samples, samples[:batch].clone()

    def advance(self, iteration: int) -> bool:
        start = iteration * len(self.x)
        if start < len(self._order):  # the last batch is filled up with repeats, which `arrange` leaves out
            self.x.copy_(self._samples[self._order.take(range(start, start + len(self.x)), mode="wrap")])
        return start < len(self._order)

    def arrange(self, works: np.ndarray) -> tuple[np.ndarray, None]:
        used = self._order[: works.size]
        return works.ravel()[: len(used)][used.argsort()], None


class DrawnStarts(Starts):
    """Exact, independent samples without end."""

    def __init__(self, draw: Callable[[], Tensor]) -> None:
        self._draw, self.x = draw, draw()

    def advance(self, iteration: int) -> bool:
        self.x.copy_(self._draw())
        return True

    def arrange(self, works: np.ndarray) -> tuple[np.ndarray, None]:
        return works.ravel(), None


class ChainStarts(Starts):
    """Starts from one replica of each of some independent chains of replica exchange."""

    movable = True

    def __init__(self, exchange: ReplicaExchange, replica: int = 0) -> None:
        self.exchange, self.x = exchange, exchange.replica(replica).x
        self.shortened = exchange.shortened
        exchange.adaptation.zero_()

    def advance(self, iteration: int) -> bool:
        for _ in range(self.stride):
            self.exchange.sweep()
        return True

    def arrange(self, works: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        kept = works[warm_up(len(works)) :]
        return kept.T.ravel(), np.arange(kept.shape[1]).repeat(len(kept))

    def tensors(self) -> dict[str, Tensor]:
        return self.exchange.tensors()

    def adopt(self, x: Tensor) -> None:
        self.exchange.place(x)


class RecordedStarts(ChainStarts):
    """Chains that have already run, and left `frames` (n, chains, ...) at every `spacing` sweeps. Those come first."""

    def __init__(self, exchange: ReplicaExchange, frames: Tensor, spacing: int) -> None:
        super().__init__(exchange)
        self._frames, self._spacing, self.x = frames, spacing, frames[0].clone()

    def advance(self, iteration: int) -> bool:
        due = (iteration + 1) * self.stride
        missing = due - len(self._frames) * self._spacing
        for _ in range(min(missing, self.stride)):
            self.exchange.sweep()
        self.x.copy_(self.exchange.replica().x if missing > 0 else self._frames[(due - 1) // self._spacing])
        return True


def warm_up(iterations: int) -> int:
    """How many of a chain's first iterations do not count."""
    return int(_WARM_UP * iterations)
