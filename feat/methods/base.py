"""What a free-energy method is: it says which states it supports and what it would cost, and it runs one leg."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from feat.coordinates.spaces import Space
from feat.core.stages import Stages
from feat.estimators.estimate import VERDICTS
from feat.estimators.leg import Leg
from feat.estimators.verdict import Reason, judge
from feat.mcmc.equilibrium.base import EquilibriumSampler
from feat.states.state import State


@dataclass(frozen=True)
class LegPlan:
    """One leg to run: from a job's first state to another. An `absolute` method also gets a leg of the first alone."""

    names: Sequence[str]
    states: Sequence[State]
    samplers: Sequence[EquilibriumSampler]  # each with its `pilot` ensemble
    target: float  # the error to reach, in kT
    stages: Stages
    device: torch.device
    patience: float = math.inf  # the slices of paths after which another method should take over

    @property
    def spaces(self) -> list[Space]:
        return [sampler.space(sampler.pilot.frames) for sampler in self.samplers]


class Ending(Enum):
    DONE = "the error is reached, or nothing more can be gained"
    OUT_OF_TIME = "its share of max_minutes is used up"
    ESCALATE = "more training, or another method, would be cheaper than more paths"


@dataclass(frozen=True)
class Outcome:
    """What a leg leaves. `doubts` and `samples` are by state name; samples are frames (iterations, chains, ...)."""

    leg: Leg
    works: dict[str, np.ndarray] = field(default_factory=dict)
    doubts: dict[str, list[Reason]] = field(default_factory=dict)
    samples: dict[str, Tensor] = field(default_factory=dict)
    model: dict[str, Tensor] = field(default_factory=dict)
    losses: np.ndarray | None = None
    metrics: dict[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()
    ending: Ending = Ending.DONE

    @property
    def rank(self) -> tuple[int, float]:
        """Lower is better: the verdict, then the error."""
        verdict = self.leg.estimate.at_best(judge(r for reasons in self.doubts.values() for r in reasons)).verdict
        return VERDICTS.index(verdict), self.leg.estimate.error


class Cost(NamedTuple):
    """In microseconds on one core: all of a job's legs, and one more iteration of paths on each."""

    total: float
    iteration: float


class Method(ABC):
    """A frozen dataclass, whose fields are the method's settings."""

    name: ClassVar[str]

    @abstractmethod
    def unsupported(self, states: Mapping[str, State]) -> str | None:
        """Why it cannot serve these states, with a way out; None if it can."""

    def cost(self, samplers: Sequence[EquilibriumSampler], target: float) -> Cost | None:
        """What a job on these molecules should take. `method=auto` never chooses a method that does not know."""
        return None

    @abstractmethod
    def run(self, plan: LegPlan) -> Outcome: ...

    @property
    def absolute(self) -> bool:
        """Whether its legs start from a normalised reference, and so give each state's own f."""
        return False

    @property
    def learns(self) -> bool:
        """Whether it trains a network, which gains from torch's threads."""
        return False

    @property
    def label(self) -> str:
        """What sets its checkpoints and random numbers apart from those of the pilot."""
        return f"-{self.name}"
