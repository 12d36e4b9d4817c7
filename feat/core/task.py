"""Long work cut into slices, so that it can be watched, saved, stopped and resumed with the same outcome."""

import hashlib
from abc import ABC, abstractmethod
from enum import Enum

import torch
from torch import Tensor


def derive_seed(*labels: object) -> int:
    """A seed of its own for each combination of labels."""
    return int.from_bytes(hashlib.sha256(repr(labels).encode()).digest()[:7], "little")


class WhenLate(Enum):
    """What becomes of a task whose time is used up."""

    STOP = "it ends with the slices that it has"
    SKIP_TO_END = "it does its last slice at once"
    FINISH = "it goes on, because a part of it is of no use"
    PAUSE = "it ends for now; nothing was skipped, so it can go on later"


class Task(ABC):
    """Work in `slices` slices, each with its own random stream. All that it has achieved is in `tensors`."""

    when_late = WhenLate.STOP

    def __init__(self, slices: int, generator: torch.Generator) -> None:
        self.slices, self.generator = slices, generator
        self.done = 0
        self.time_used = 0.0  # as a share of what it was allowed
        self.shortened = False  # whether lack of time has changed what it did

    @abstractmethod
    def work(self, index: int) -> None:
        """Do one slice."""

    @abstractmethod
    def tensors(self) -> dict[str, Tensor]:
        """The live tensors that hold the task's state."""

    def restore(self, saved: dict[str, Tensor]) -> None:
        with torch.no_grad():
            for name, tensor in self.tensors().items():
                tensor.copy_(saved[name])

    def advance(self, seed: int) -> None:
        self.generator.manual_seed(derive_seed(seed, self.done))
        self.work(self.done)
        self.done += 1
