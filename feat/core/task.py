"""Long work cut into slices, so that it can be watched, saved, stopped and resumed with the same outcome."""

import hashlib
from abc import ABC, abstractmethod

import torch
from torch import Tensor


def derive_seed(*labels: object) -> int:
    """A seed of its own for each combination of labels."""
    return int.from_bytes(hashlib.sha256(repr(labels).encode()).digest()[:7], "little")


class Task(ABC):
    """Work in `slices` slices, each with its own random stream. All that it has achieved is in `tensors`."""

    def __init__(self, slices: int, generator: torch.Generator) -> None:
        self.slices, self.generator = slices, generator
        self.done = 0
        self.hurried = False  # whether the clock has changed what it did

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

    def hurry(self, used: float) -> None:
        """The share `used` of the time allowed is gone. By default, stop at the first slice after it runs out."""
        if used >= 1 and 0 < self.done < self.slices:
            self.slices, self.hurried = self.done, True

    def advance(self, seed: int) -> None:
        self.generator.manual_seed(derive_seed(seed, self.done))
        self.work(self.done)
        self.done += 1
