"""What a leg leaves behind."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import numpy as np
from torch import Tensor

from feat.estimators.estimate import VERDICTS
from feat.estimators.leg import Leg
from feat.estimators.verdict import Reason, judge


class Ending(Enum):
    DONE = "the error is reached, or nothing more can be gained"
    OUT_OF_TIME = "its share of max_minutes is used up"
    ESCALATE = "more training, or another route, would be cheaper than more paths"


@dataclass
class Outcome:
    """`doubts` and `samples` are by state name; samples are equilibrium frames (iterations, chains, ...)."""

    leg: Leg
    doubts: dict[str, list[Reason]]
    works: dict[str, np.ndarray]
    samples: dict[str, Tensor]
    model: dict[str, Tensor] = field(default_factory=dict)
    losses: np.ndarray | None = None
    metrics: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    ending: Ending = Ending.DONE

    @property
    def converged(self) -> bool:
        return not any(self.doubts.values())

    @property
    def rank(self) -> tuple[int, float]:
        """Lower is better: the verdict, then the error."""
        verdict = self.leg.estimate.at_best(judge(r for reasons in self.doubts.values() for r in reasons)).verdict
        return VERDICTS.index(verdict), self.leg.estimate.error
