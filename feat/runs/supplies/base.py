"""What every route asks of a state."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

from feat.estimators.verdict import Reason
from feat.runs.effort import Breadth
from feat.runs.stages import Stages
from feat.sampling.starts import Starts
from feat.states.space import Space


class Supply(ABC):
    renewable: bool  # whether more samples can be made
    confined = False  # whether a region holds a large molecule near one structure
    largest_ring = 0  # the atoms of a molecule's largest ring that can pucker
    thrifty = False  # whether the energy is so slow that each call counts
    on_kernel = False  # whether the energy is the compiled kernel's alone, and calls no code of the user's

    def __init__(self, device: torch.device) -> None:
        self.device, self.breadth = device, Breadth.of(device)
        self.starts = self.breadth.held_out_chains  # the most reverse paths in one iteration
        self.pilot = torch.zeros(0)  # the first level's frames, once they are drawn
        self.doubts: list[Reason] = []  # about the state's samples, whatever the route

    def training_frames(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Tensor:
        """Configurations (n, ...) to add to those that earlier levels trained on. All legs share the first level's."""
        if level:
            return self.sampled(stages, key, level, generator)
        if not len(self.pilot):
            self.prepare(stages, generator)
            self.pilot = self.sampled(stages, key, 0, generator)
        return self.pilot

    def prepare(self, stages: Stages, generator: torch.Generator) -> None:  # noqa: B027
        """Whatever must come before any sampling."""

    @abstractmethod
    def sampled(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Tensor: ...

    @abstractmethod
    def space(self, frames: Tensor, chart: Tensor | None = None) -> Space:
        """Coordinates that suit these frames, or those of a stored `chart`."""

    @abstractmethod
    def energy(self, x: Tensor) -> Tensor:
        """In kT, whatever the region."""

    @abstractmethod
    def held_out(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Starts: ...

    def untrained_starts(self, stages: Stages, key: str, generator: torch.Generator) -> Starts:
        """Starts for a route that has learned nothing from the samples."""
        return self.held_out(stages, key, 0, generator)

    @property
    def mixing(self) -> float:
        """The sweeps that its chains should need to agree, if it has any."""
        return 0.0

    def findings(self) -> dict[str, Any]:
        """The attributes that sampling has set, which a copy in another process must hand back."""
        return {"pilot": self.pilot}

    def remarks(self) -> list[str]:
        return []
