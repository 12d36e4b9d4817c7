"""What every method offers, and the tasks that train it, tune it and draw from it."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress

import torch
from torch import Tensor, nn

from feat.core.budget import OutOfTime
from feat.core.task import Task, WhenLate
from feat.learning.training import Training

Loss = Callable[[], Tensor]


def batch_size(dim: int) -> int:
    """Paths to draw at once: enough that the overhead of a call is small beside its arithmetic."""
    return 2048 if dim <= 64 else 1024 if dim <= 128 else 512


class Sampler(nn.Module, ABC):
    """Paths from a normalised start to a target, whose works obey E[exp(−W)] = Z whatever its parameters are."""

    losses: tuple[str, ...] = ()  # that it can train on, the default first
    training_steps, rate = 0, 3e-3
    steps: int  # of a path
    batch: int  # how many paths to draw at once
    population = 1  # so many forward paths in a row depend on one another, and their mean weight is what obeys this

    @property
    def brief(self) -> bool:
        """Whether paths are so short that more may be drawn than the error needs."""
        return self.steps <= 64

    @abstractmethod
    def forward_paths(self, n: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """The works of n independent paths in float64, and their ends."""

    @abstractmethod
    def reverse_paths(self, x: Tensor, generator: torch.Generator) -> Tensor:
        """The works of paths from the points x back to the start."""

    def objective(self, progress: float, generator: torch.Generator) -> Loss:
        """Draw fresh training data, and return a loss that takes a batch of it at each call."""
        raise NotImplementedError

    def prepare(self, generator: torch.Generator) -> None:
        """Choose the settings to train under, which are buffers."""

    def tune(self, trials: "Trials") -> None:
        """Choose the settings to draw under."""


class OnPolicyTraining(Training):
    """Training on fresh paths of the sampler itself, drawn anew for each slice."""

    def __init__(self, sampler: Sampler, steps: int, generator: torch.Generator) -> None:
        super().__init__(sampler, lambda: self._current(), steps, sampler.rate, generator, capturable=False)
        self._sampler = sampler

    def tensors(self) -> dict[str, Tensor]:
        return super().tensors() | dict(self._sampler.state_dict())

    def work(self, index: int) -> None:
        if index == 0:
            self._sampler.prepare(self.generator)
        self._current: Loss = self._sampler.objective(max(index / self.slices, self.pace), self.generator)
        super().work(index)


def dissipation(works: Tensor) -> float:
    """The mean work, which is −ln Z plus the paths' KL divergence. A lost path counts as 10 kT above the median."""
    return float(works.clamp(max=float(works.median()) + 10).mean().nan_to_num(math.inf, math.inf))


class Trials(Task):
    """Trial paths, none of which enters the estimate. A network that does worse than the `untrained` one is dropped."""

    def __init__(
        self, sampler: Sampler, untrained: dict[str, Tensor], seconds: float, generator: torch.Generator
    ) -> None:
        super().__init__(1, generator)
        self._sampler, self._untrained, self._seconds, self._took = sampler, untrained, seconds, 0.0
        self.harm = torch.zeros((), dtype=torch.float64)  # what training added to the mean work

    def tensors(self) -> dict[str, Tensor]:
        return dict(self._sampler.state_dict()) | {"harm": self.harm}

    def works(self) -> Tensor:
        began, parts = time.monotonic(), 4 if self._sampler.brief else 8
        works, _ = self._sampler.forward_paths(self._sampler.batch // parts, self.generator)
        self._took = parts * (time.monotonic() - began)
        return works

    def affordable(self, factor: float) -> float:
        """The largest factor, up to this one, by which paths can be lengthened in the time that is left."""
        if (limit := self._seconds / (self._took + 1e-9)) < factor:
            self.shortened = True
        return min(factor, max(limit, 1.0))

    def work(self, index: int) -> None:
        if self._untrained:
            trained = {name: p.detach().clone() for name, p in self._sampler.named_parameters()}
            after = dissipation(self.works())
            self._sampler.load_state_dict(self._untrained, strict=False)
            works = self.works()
            noise = float(works.clamp(max=float(works.median()) + 10).std()) / math.sqrt(len(works))
            if after <= dissipation(works) + 4 * noise + 0.05:
                self._sampler.load_state_dict(trained, strict=False)
            else:
                self.harm.fill_(after - dissipation(works))
        self._sampler.tune(self)


class Draws(Task):
    """Fresh paths under frozen parameters, `batch` of them in each slice."""

    when_late = WhenLate.PAUSE

    def __init__(self, sampler: Sampler, batch: int, generator: torch.Generator) -> None:
        super().__init__(0, generator)
        self._sampler, self._batch = sampler, batch
        self.works: list[Tensor] = []
        self.ends: list[Tensor] = []

    def tensors(self) -> dict[str, Tensor]:
        return {"works": torch.cat(self.works), "ends": torch.cat(self.ends)} if self.works else {}

    def restore(self, saved: dict[str, Tensor]) -> None:
        if "works" in saved:
            self.works, self.ends = (list(saved[name].split(self._batch)) for name in ("works", "ends"))

    def work(self, index: int) -> None:
        with suppress(OutOfTime):  # the earlier slices still count
            works, ends = self._sampler.forward_paths(self._batch, self.generator)
            self.works.append(works.cpu())
            self.ends.append(ends.cpu())


class Returns(Task):
    """Reverse paths from the points x."""

    def __init__(self, sampler: Sampler, x: Tensor, generator: torch.Generator) -> None:
        self._sampler, self._chunks = sampler, x.split(sampler.batch)
        super().__init__(len(self._chunks), generator)
        self._works = torch.zeros(len(x), dtype=torch.float64)

    @property
    def works(self) -> Tensor:
        return self._works[: self.done * len(self._chunks[0])]

    def tensors(self) -> dict[str, Tensor]:
        return {"works": self._works}

    def work(self, index: int) -> None:
        works = self._sampler.reverse_paths(self._chunks[index], self.generator)
        self._works.split(len(self._chunks[0]))[index].copy_(works)
