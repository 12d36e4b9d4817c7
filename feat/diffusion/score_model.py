"""A diffusion model: a score at every noise level, with the coordinates and the schedule that it belongs to."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from feat import arguments
from feat.diffusion import inputs, kernels
from feat.diffusion.coordinates import Coordinates
from feat.diffusion.networks import Network
from feat.diffusion.reference import GaussianReference, NoiseSchedule, draw_normal, log_normal
from feat.errors import InputError
from feat.estimators.verdict import Reason

STEPS = 200
_CHUNK = 2048  # rows in one call of a network, so that its activations stay in the CPU's cache

Score = Callable[[Tensor, Tensor, Tensor], Tensor]
"""∇ ln p_τ (n, d), from y (n, d), the noise level τ (1,) and what is given (n, k)."""


@dataclass(frozen=True, eq=False, repr=False)
class ScoreModel:
    """What the algorithms need of a `Model`. Fine-tuning adds `controls` to its `base` score."""

    base: Score
    coordinates: Coordinates
    reference: GaussianReference
    schedule: NoiseSchedule
    doubts: tuple[Reason, ...] = ()  # about how it was made; every result from it repeats them
    differentiable: bool = True  # whether autograd gives the true derivative of its score
    controls: tuple[Network, ...] = ()
    error: float = 0.0  # of ln p against the source of its samples, as a root mean square; NaN if never measured

    def __repr__(self) -> str:
        noise = f"{self.schedule.smallest:.3g} to {self.schedule.largest:.3g}"
        return f"<diffusion model of shape {self.coordinates.shape}, noise {noise}, on {self.device}>"

    @property
    def device(self) -> torch.device:
        return self.reference.mean.device

    @property
    def dim(self) -> int:
        return len(self.reference.mean)

    def score(self, y: Tensor, tau: Tensor, given: Tensor) -> Tensor:
        rows, pieces = _CHUNK if y.device.type == "cpu" else 32 * _CHUNK, []
        for chunk, fixed in zip(y.split(rows), given.split(rows), strict=True):
            score = self.base(chunk, tau, fixed)
            for control in self.controls:
                score = score + control(chunk, tau, fixed, score)
            pieces.append(score)
        return torch.cat(pieces)

    def kernels(self, levels: Tensor) -> kernels.Pair:
        return kernels.matched(levels, self.reference.curvature(levels[1:]))

    def log_prior(self, y: Tensor, tau: float) -> Tensor:
        return log_normal(y, self.reference.mean, self.reference.precision(tau))

    def outside(self, y: Tensor) -> Tensor:
        """Which points lie beyond all the data that the model knows, in some coordinate."""
        margin = self.reference.variance.sqrt() / 4
        return ((y < self.reference.low - margin) | (y > self.reference.high + margin)).any(1)

    def draw_prior(self, n: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """y at the largest noise, and what is given."""
        precision = self.reference.precision(self.schedule.largest)
        return draw_normal(n, self.reference.mean, precision, generator), self.coordinates.draw_given(n, generator)

    @torch.no_grad()
    def draw(self, n: int, steps: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Samples in the model's own coordinates."""
        levels = self.schedule.levels(steps, self.device)
        pair, (y, given) = self.kernels(levels), self.draw_prior(n, generator)
        for step in reversed(range(steps)):
            y = pair.denoise(step, y, self.score(y, levels[step + 1, None].float(), given), generator)
        if not bool(y.isfinite().all()):
            raise InputError("The model's samples are not finite. Check its score and its range of noise.")
        return y, given

    def checked_size(self, n: Any, steps: Any) -> tuple[int, int]:
        return arguments.count(n, "n", 1, inputs.MAX_NUMBERS // self.dim), arguments.count(
            steps, "steps", 8, inputs.MAX_STEPS
        )

    def sample(self, n: int, *, steps: int = STEPS, seed: int | None = None) -> Tensor:
        """n independent samples. Without a `seed`, each call takes a new one from torch's global generator."""
        seed = int(torch.randint(2**62, ())) if seed is None else seed
        y, given = self.draw(*self.checked_size(n, steps), inputs.seeded(seed, "sample", self.device))
        return self.coordinates.decode(y, given)

    def doubting(self, reasons: Sequence[Reason]) -> Self:
        return replace(self, doubts=(*self.doubts, *reasons))

    @torch.no_grad()
    def calibrated(self, y: Tensor, given: Tensor, generator: torch.Generator) -> Self:
        """With its reference and its grid fitted to its own score on the samples y."""
        reference, width = self.reference.measured(
            lambda x, tau: self.score(x, tau, given), y, self.schedule, generator
        )
        if not bool(reference.excess.isfinite().all()):
            raise InputError("The model's score is not finite near its own samples.")
        return replace(self, reference=reference, schedule=replace(self.schedule, width=width))


def together(models: Any) -> tuple[list[Any], NoiseSchedule]:
    """One model or several as a list, and a schedule that serves them all."""
    listed = list(models) if isinstance(models, Sequence) else [models]
    if not listed or not all(isinstance(model, ScoreModel) for model in listed):
        raise InputError("Give a model from feat.diffusion.train, load, wrap or from_run, or a list of them.")
    first = listed[0]
    for k, model in enumerate(listed[1:], 1):
        if model.coordinates.shape != first.coordinates.shape:
            shapes = f"{first.coordinates.shape} and {model.coordinates.shape}"
            raise InputError(f"Models 0 and {k} have different shapes, {shapes}, and cannot be combined.")
        if model.device != first.device:
            raise InputError(f"Models 0 and {k} are on different devices, {first.device} and {model.device}.")
        if not model.coordinates.same(first.coordinates):
            raise InputError(
                f"Models 0 and {k} diffuse in different coordinates. Give both the same periodic columns; for "
                "molecules, train the second with like= the first."
            )
    schedules = [model.schedule for model in listed]
    smallest, largest = max(s.smallest for s in schedules), max(s.largest for s in schedules)
    for k, own in enumerate(schedules):
        if own.fixed and not (math.isclose(own.smallest, smallest) and math.isclose(own.largest, largest)):
            raise InputError(
                f"The models have different noise schedules: model {k} runs from {own.smallest:g} to {own.largest:g}, "
                f"and another needs {smallest:g} to {largest:g}. Wrap them over the same range of noise."
            )
    return listed, NoiseSchedule(smallest, largest, min(s.width for s in schedules))
