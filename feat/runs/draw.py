"""What `sample` returns."""

import math
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from feat.core.smc import systematic
from feat.errors import InputError
from feat.estimators.estimate import Verdict
from feat.estimators.result import Result
from feat.report import wording
from feat.report.summary import summary


@dataclass(frozen=True)
class Draw:
    """Weighted samples. The mean of exp(log_weights) estimates Z = ∫ exp(−u) dx.

    `result` is the usual record, whose `delta_f` is f = −ln Z. `log_z` and `error` are None when it is `unreliable`.
    """

    result: Result
    samples: Tensor = field(repr=False)
    log_weights: Tensor = field(repr=False)

    @property
    def log_z(self) -> float | None:
        return None if self.result.delta_f is None else -self.result.delta_f

    @property
    def error(self) -> float | None:
        return self.result.error

    @property
    def verdict(self) -> Verdict:
        return self.result.verdict

    @property
    def reasons(self) -> list[str]:
        return self.result.reasons

    @property
    def ess(self) -> float:
        """The effective sample size, as a share of the samples."""
        return float(self.result.metrics["ess"])

    @property
    def weights(self) -> Tensor:
        """They sum to one."""
        return self.log_weights.softmax(0)

    def resampled(self, n: int | None = None, seed: int = 0) -> Tensor:
        """Samples of equal weight in random order, some of them repeated; by default as many as they are worth."""
        if self.verdict == "unreliable":
            raise InputError(f"These samples are unreliable. {' '.join(self.reasons)}")
        n, generator = n or math.ceil(self.ess * len(self.samples)), torch.Generator().manual_seed(seed)
        padded = torch.nn.functional.pad(self.weights, (0, max(n - len(self.samples), 0)))
        parents = systematic(padded[None], generator)[0].clamp(max=len(self.samples) - 1)
        return self.samples[parents[torch.randperm(len(parents), generator=generator)[:n]]]

    def to_dict(self) -> dict[str, Any]:
        return self.result.to_dict()

    def summary(self) -> str:
        metrics = self.result.metrics
        head = f"ln Z = {wording.plus_minus(self.log_z, self.error)}\n" if self.log_z is not None else ""
        return (
            f"{head}{summary(self.result)}\n\n{self.result.method}: {len(self.samples):,} samples with an ESS of "
            f"{self.ess:.3f}, from {metrics['energy_calls']:,} energy calls."
        )

    def __repr__(self) -> str:
        return f"Draw(log_z={self.log_z}, error={self.error}, verdict={self.verdict!r}, ess={self.ess:.3f})"
