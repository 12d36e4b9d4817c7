"""Training a model from samples: score matching, with any known forces, and the path-ratio regulariser."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from feat import arguments
from feat.coordinates.spaces import FunctionSpace
from feat.core.batches import draw, in_batches, spread, tamed
from feat.core.budget import Budget
from feat.core.device import default_dtype, resolve_device
from feat.core.stages import Stages
from feat.core.task import Task
from feat.diffusion import inputs
from feat.diffusion.coordinates import Coordinates, PlainCoordinates
from feat.diffusion.density import measured_against_energy, measured_against_lesser
from feat.diffusion.model import Model
from feat.diffusion.networks import Network, Shape
from feat.diffusion.reference import TOP, TOP_ANGLE, GaussianReference, widest
from feat.errors import InputError
from feat.estimators import verdict as policy
from feat.learning.training import Training
from feat.potentials.checks import check_energy
from feat.states.functions import MIN_SAMPLES

REGULARISER = 0.04
CALIBRATION = 4096  # samples
_CALIBRATED_NUMBERS = 2**21  # the most that they may hold, so that a wide model keeps near its time
_BATCH = 512
_RATE = 3e-3
_WAVE_DIMENSIONS = 2
_EPOCHS = 150  # more would begin to learn the samples themselves
_LESSER = 4  # a model with one in so many of the samples shows how far the real one is from converged
_STEP = 0.02  # the regulariser's, in ln(resolution² + τ²)

Runner = Callable[[Task], object]
"""Brings a task to its end."""


def runner(stages: Stages, key: str, share: float) -> Runner:
    return lambda task: stages.complete(key, key, task, share)


def unsaved(max_minutes: float, seed: int) -> Stages:
    """For a model that is trained outside any run folder."""
    return Stages("model", seed, Budget.of(arguments.positive(max_minutes, "max_minutes")))


@dataclass(frozen=True)
class Settings:
    """The settings of a model's network and training, as `train` describes them."""

    kind: str = "score"
    regulariser: float | None = None
    steps: int | None = None
    width: int | None = None
    depth: int = 3
    resolution: float | None = None

    def __post_init__(self) -> None:
        arguments.choice(self.kind, "kind", ("score", "energy"))
        if (
            self.regulariser is not None
            and arguments.number(self.regulariser, "regulariser", 0)
            and self.kind != "energy"
        ):
            raise InputError("The regulariser acts on a learned energy. Add kind='energy'.")
        if self.steps is not None:
            arguments.count(self.steps, "steps", 40, 10**7)


def _resolution(y: Tensor, reference: GaussianReference) -> float:
    """About the finest feature that the samples show: the thinnest side of a small neighbourhood.

    Each neighbourhood doubles for as long as it grows as it would in an even density, which has no feature to learn.
    """
    y, dim, narrowest = spread(y, 20_000).double().cpu(), y.shape[1], float(reference.variance.min().sqrt())
    if dim > 100 or len(y) < 4 * dim:
        return 0.05 * narrowest
    first = min(40 + 4 * dim, len(y))
    sizes = [k for doublings in range(8 if dim <= 10 else 1) if (k := first << doublings) <= len(y)]
    patches = y[torch.cdist(spread(y - y.mean(0), 128), y - y.mean(0)).topk(sizes[-1], largest=False).indices]
    centred = (patches[:, :k] - patches[:, :k].mean(1, keepdim=True) for k in sizes)
    sides = torch.stack([torch.linalg.svdvals(patch)[:, -1] / math.sqrt(patch.shape[1]) for patch in centred], dim=1)
    growth = (sides / sides[:, :1]).log() - torch.arange(len(sizes)) * math.log(2) / dim
    finest = torch.maximum(sides[:, 0], (sides * (growth.abs() < 0.5).cumprod(1)).amax(1) / 2)
    return min(max(float(finest.quantile(0.15)), 1e-3 * narrowest), 0.3 * narrowest)


def _grain(y: Tensor, resolution: float) -> float:
    """In few dimensions, a network learns many modes slowly without plane waves. None may be finer than the room
    that a hundred samples take where they are sparse, or it would learn the samples themselves."""
    if y.shape[1] > _WAVE_DIMENSIONS:
        return 0.0
    y = spread(y, 50_000).double().cpu()
    radii = torch.cdist(spread(y, 128), y).kthvalue(MIN_SAMPLES).values
    return max(float(radii.quantile(0.85)), 4 * resolution)


def largest_noise(y: Tensor, periodic: Tensor) -> float:
    """Enough to make the samples y Gaussian, and their angles uniform."""
    free = spread(y, CALIBRATION)[:, ~periodic].double()
    return max(TOP * widest(free - free.mean(0)), TOP_ANGLE * bool(periodic.any()))


def step_mismatch(upper: Tensor, lower: Tensor, score: Tensor, step: Tensor, delta: Tensor) -> Tensor:
    """e = u(x, τ) − u(y, τ') + ln Q(x | y) − ln P(y | x), which Nelson's relation makes zero.

    `upper` and `score` are at y = x + step, and `lower` at x. The kernels are `kernels.ito` with the variance `delta`
    (n,), a different one in each row, and no gradient passes through them.
    """
    return lower - upper - (score * (step + delta[:, None] * score / 2)).sum(1).detach()


def _loss(
    network: Network, y: Tensor, scores: Tensor | None, weight: float, generator: torch.Generator
) -> Callable[[], Tensor]:
    """Score matching, weighted as in the bound on the likelihood.

    Denoising's target is −z/τ, and each draw is used with z and −z, which cancels its noise at small τ. The samples'
    own scores are a second unbiased target, and where they are known the two are mixed by their inverse variances.
    """
    batch, schedule = _BATCH * (8 if y.device.type == "cuda" else 1), network.schedule
    given, roughness = y.new_zeros(batch, 0), None if scores is None else scores.square().mean(0)
    first = _STEP / math.log(1 + (schedule.largest / schedule.width) ** 2)

    def noise(rows: int) -> tuple[Tensor, Tensor]:
        t = torch.rand(rows, generator=generator, device=y.device) * (1 - first) + first
        return t, torch.randn(rows, y.shape[1], generator=generator, device=y.device)

    def loss() -> Tensor:
        if scores is None or roughness is None:
            (x,), (t, z) = draw(batch // 2, generator, y), noise(batch // 2)
            x, t, z = x.repeat(2, 1), t.repeat(2), torch.cat([z, -z])
            tau = schedule.level(t)
            target = -z / tau[:, None]
        else:
            (x, own), (t, z) = draw(batch, generator, y, scores), noise(batch)
            tau = schedule.level(t)
            target = torch.lerp(-z / tau[:, None], own, 1 / (1 + tau[:, None] ** 2 * roughness))
        noisy, scale = x + tau[:, None] * z, schedule.width**2 + tau**2
        if not weight:
            score = network(noisy, tau, given)
            return (scale * (score * (score - 2 * target)).sum(1)).mean()
        upper, score = network.energy_and_score(noisy, tau, given)
        before = schedule.level((t - first).clamp(min=0))
        delta, fresh = tau**2 - before**2, noise(batch)[1]
        step = (delta / tau)[:, None] * z + (delta.sqrt() * before / tau)[:, None] * fresh  # a Brownian bridge's
        lower = network.energy(noisy - step, before, given)
        mismatch = step_mismatch(upper, lower, score, step, delta)
        return (scale * (score * (score - 2 * target)).sum(1) + weight * (mismatch / _STEP) ** 2).mean()

    return loss


def _shape(y: Tensor, periodic: Tensor, settings: Settings) -> Shape:
    reference, dim = GaussianReference.gaussian(y, periodic), y.shape[1]
    resolution = _resolution(y, reference) if settings.resolution is None else settings.resolution
    width = (128 if dim <= 30 else 256) if settings.width is None else settings.width
    if arguments.number(resolution, "resolution", 0) <= 2e-6 * float(y.abs().max()):
        raise InputError(
            f"The samples reach {float(y.abs().max()):.3g} but have features as fine as {resolution:.3g}, which single "
            "precision cannot hold. Subtract their mean, and bring the columns to similar scales."
        )
    return Shape(settings.kind, width, settings.depth, resolution, largest_noise(y, periodic), _grain(y, resolution))


@default_dtype(torch.float32)
def fit(
    y: Tensor,
    scores: Tensor | None,
    coordinates: Coordinates,
    settings: Settings,
    seed: int,
    run: Runner,
    every: int = 1,
) -> Model:
    """A model of the samples y, with ∇ ln p at each if it is known, both in these coordinates.

    With `every`, the same network gets only one in so many of the samples and of the training steps.
    """
    generator, shape = inputs.seeded(seed, "fit", y.device), _shape(y, coordinates.periodic, settings)
    steps = (settings.steps or min(max(_EPOCHS * len(y) // (_BATCH // 2), 240), 8000)) // every
    y, weight = y[::every], REGULARISER if settings.regulariser is None else settings.regulariser
    reference = GaussianReference.gaussian(y, coordinates.periodic)
    network = Network(shape, reference, 0, inputs.seeded(seed, "weights", torch.device("cpu")))
    loss = _loss(network, y, scores, weight * (settings.kind == "energy"), generator)
    task = Training(network, loss, steps, _RATE, generator)
    run(task)
    network.requires_grad_(False)
    doubts = policy.warned(policy.short_training_reasons(task.shortened and every == 1))
    model = Model(network, coordinates, reference, network.schedule, doubts, error=math.nan)
    few = spread(y, min(CALIBRATION, _CALIBRATED_NUMBERS // y.shape[1]))
    return model.calibrated(few, few[:, :0], inputs.seeded(seed, "calibration", y.device))


def checked_samples(samples: Any) -> Tensor:
    x = inputs.array(samples, "samples")
    if x.ndim != 2 or not 0 < x.shape[1] <= inputs.MAX_DIMENSION:
        raise InputError(
            f"The samples must have the shape (m, d), with d from 1 to {inputs.MAX_DIMENSION}, not {tuple(x.shape)}."
        )
    if len(x) < MIN_SAMPLES:
        raise InputError(f"{len(x)} samples are too few. Give {MIN_SAMPLES} or more.")
    if not bool((varies := x.amax(0) > x.amin(0)).all()):
        raise InputError(f"Column {int((~varies).nonzero()[0, 0])} is the same in every sample; remove it.")
    return x


def train(
    samples: Any,
    *,
    max_minutes: float = 15.0,
    seed: int = 0,
    energy: inputs.Function | None = None,
    periodic: Sequence[int] = (),
    device: str = "auto",
    kind: str = "score",
    regulariser: float | None = None,
    steps: int | None = None,
    width: int | None = None,
    depth: int = 3,
    resolution: float | None = None,
) -> Model:
    """A diffusion model of the samples (m, d).

    Args:
        max_minutes: a limit, and no target. The number of steps follows from the data, so that a seed repeats.
        energy: −ln p up to a constant, if it is known: a torch function whose forces make training more accurate.
        periodic: the columns that are angles, in radians.
        kind: `score`, or `energy` to learn an energy whose gradient is the score; `mcmc` can sample that.
        regulariser: the weight of the path-ratio regulariser of a learned energy. Zero leaves plain score matching.
        steps, width, depth: of the training and the network.
        resolution: the finest feature to learn, in the samples' units.
    """
    run, settings = (
        runner(unsaved(max_minutes, seed), "training", 0.95),
        Settings(kind, regulariser, steps, width, depth, resolution),
    )
    x, where = checked_samples(samples), resolve_device(device)
    angles = torch.zeros(x.shape[1], dtype=torch.bool, device=where)
    angles[[arguments.count(column, "A periodic column", 0, x.shape[1] - 1) for column in periodic]] = True
    scores = None
    if energy is not None:
        check_energy(energy, spread(x, 32))
        scores = tamed(in_batches(FunctionSpace(energy, x, where).score, x.to(where)))
    coordinates = PlainCoordinates(angles, x)
    y = coordinates.encode(x)[0]
    model = fit(y, scores, coordinates, settings, seed, run)
    if energy is not None:
        return measured_against_energy(model, x, energy)
    return measured_against_lesser(model, fit(y, None, coordinates, settings, seed + 1, run, _LESSER), 1 / _LESSER, x)
