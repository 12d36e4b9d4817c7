"""What every method asks of a state: equilibrium samples, their coordinates, and starts for paths."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor

from feat.coordinates.spaces import Space
from feat.coordinates.zmatrix import ZMatrix
from feat.core.stages import Stages
from feat.estimators.verdict import Reason
from feat.mcmc.equilibrium.settings import BatchSizes
from feat.mcmc.starts import Starts
from feat.molecules.molecule import Molecule
from feat.potentials.least_squares import Gaps
from feat.states.state import State


@dataclass(frozen=True)
class Ensemble:
    """Samples of a state, and all else that sampling found. It is plain data, which a worker process can return."""

    frames: Tensor = field(default_factory=lambda: torch.zeros(0))  # (n, ...)
    doubts: tuple[Reason, ...] = ()
    notes: tuple[str, ...] = ()
    surrogate: Molecule | None = None  # a force field, refitted to stand in for an expensive potential
    fitted: int = 0  # the calls of that potential which the fit took
    gaps: Gaps | None = None  # what those calls gave, less the first force field
    metric: tuple[ZMatrix, Tensor] | None = None  # the mean Hessian of a confined molecule
    chains: Tensor = field(default_factory=lambda: torch.zeros(0))  # the frames as (frames, chains, ...)
    spacing: int = 1  # sweeps between them
    disagreement: float = 0.0  # between the chains, as `diagnostics.disagreement` measures it
    ladder: dict[str, Tensor] = field(default_factory=dict)  # where the chains ended, and how they were tuned

    @property
    def mixing(self) -> float:
        """The sweeps after which the chains should pass the test of convergence. They disagree as one over time."""
        return 16 * len(self.chains) * self.spacing * self.disagreement / (1 - min(self.disagreement, 0.9))


class EquilibriumSampler(ABC):
    """No method changes a sampler. What it finds comes back as an `Ensemble`, which `given` builds on."""

    renewable = True  # whether more samples can be made
    confined = False  # whether a region holds a large molecule near one structure
    largest_ring = 0  # the atoms of a molecule's largest ring that can pucker
    on_kernel = False  # whether the energy is the compiled kernel's alone, and calls no code of the user's

    def __init__(self, state: State, device: torch.device) -> None:
        self.state, self.device, self.sizes = state, device, BatchSizes.of(device)
        self.starts = self.sizes.held_out_chains  # the most reverse paths in one iteration
        self.pilot = Ensemble()

    def given(self, pilot: Ensemble) -> Self:
        """A sampler that builds on these findings."""
        other = copy.copy(self)
        other.pilot = pilot
        return other

    def prepare(self, stages: Stages) -> Ensemble:
        """Whatever must be known before any sampling. It has no frames."""
        return self.pilot

    def prepared(self, stages: Stages) -> Self:
        return self.given(self.prepare(stages))

    @abstractmethod
    def sample(self, stages: Stages, key: str, level: int) -> Ensemble:
        """The pilot's findings with new frames. Each `level` samples about three times as long as the one before."""

    @abstractmethod
    def space(self, frames: Tensor, zmatrix: Tensor | None = None) -> Space:
        """Coordinates that suit these frames, or those of a stored Z-matrix."""

    @abstractmethod
    def energy(self, x: Tensor) -> Tensor:
        """In kT, whatever the region."""

    @abstractmethod
    def held_out(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Starts:
        """Starts for paths, independent of all frames so far."""

    def untrained_starts(self, stages: Stages, key: str, generator: torch.Generator) -> Starts:
        """Starts for a method that has learned nothing from the pilot's frames, and so may use them."""
        return self.held_out(stages, key, 0, generator)

    def notes(self) -> list[str]:
        return list(self.pilot.notes)
