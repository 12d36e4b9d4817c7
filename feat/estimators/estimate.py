"""One estimator's answer, and how answers are stored and added."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Verdict = Literal["reliable", "marginal", "unreliable"]
VERDICTS: tuple[Verdict, ...] = ("reliable", "marginal", "unreliable")


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """The lowest of some verdicts; `reliable` if there are none."""
    return max(verdicts, key=VERDICTS.index, default="reliable")


def finite(value: float | None) -> float | None:
    """`value` as JSON holds it: None unless it is a finite number."""
    return float(value) if value is not None and math.isfinite(value) else None


@dataclass(frozen=True)
class Estimate:
    """Δf = f_B − f_A and its standard error, in kT. They are the raw values, kept whatever the verdict."""

    delta_f: float
    error: float
    verdict: Verdict = "reliable"

    @property
    def shown(self) -> tuple[float | None, float | None]:
        """Δf and its error as a user may see them: None for both when the verdict is `unreliable`."""
        return (None, None) if self.verdict == "unreliable" else (finite(self.delta_f), finite(self.error))

    def __add__(self, other: "Estimate") -> "Estimate":
        """The sum of two independent estimates."""
        verdict = worst([self.verdict, other.verdict])
        return Estimate(self.delta_f + other.delta_f, math.hypot(self.error, other.error), verdict)

    def __neg__(self) -> "Estimate":
        return Estimate(-self.delta_f, self.error, self.verdict)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + -other

    def at_best(self, verdict: Verdict) -> "Estimate":
        """The same numbers, with a verdict no better than `verdict`."""
        return Estimate(self.delta_f, self.error, worst([self.verdict, verdict]))

    def to_dict(self) -> dict[str, Any]:
        delta_f, error = self.shown
        record: dict[str, Any] = {"delta_f": delta_f, "error": error, "verdict": self.verdict}
        if self.verdict == "unreliable":
            record["raw"] = [finite(self.delta_f), finite(self.error)]
        return record

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> "Estimate":
        delta_f, error = record.get("raw", (record["delta_f"], record["error"]))
        return cls.from_shown(delta_f, error, record["verdict"])

    @classmethod
    def from_shown(cls, delta_f: float | None, error: float | None, verdict: Verdict) -> "Estimate":
        """An estimate from numbers that may have been withheld."""
        return cls(math.nan if delta_f is None else delta_f, math.inf if error is None else error, verdict)
