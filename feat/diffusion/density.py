"""The density of a diffusion model at given points."""

import logging
import math
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch
from torch import Tensor

from feat import arguments
from feat.core.batches import spread
from feat.core.paths import walk
from feat.diffusion import inputs, kernels
from feat.diffusion.score_model import ScoreModel, together
from feat.errors import InputError
from feat.estimators import verdict as policy
from feat.estimators.estimate import Verdict
from feat.estimators.verdict import judge

log = logging.getLogger(__name__)

Own = TypeVar("Own", bound=ScoreModel)
METHODS = ("importance", "reference", "ito", "plain", "ode")
MAX_ODE_DIMENSION = 200
_CHECKED_POINTS = 128  # samples at which a model's own error is measured
_ROWS = 8192  # paths that run at once


@dataclass(frozen=True)
class Density:
    """`errors` join the standard error over the paths with `model_error`. They are NaN with one path or none."""

    values: Tensor
    errors: Tensor
    calls: int  # passes through the network for each point, forward or backward
    verdict: Verdict
    reasons: list[str]
    model_error: float
    """How far the model's ln p lies from that of its samples' source, as a root mean square over the samples."""


def _path_estimates(
    model: ScoreModel, y: Tensor, given: Tensor, pair: kernels.Pair, generator: torch.Generator
) -> Tensor:
    """ln p_N(y_N) + ln Q − ln P along one noising path from each y."""
    end, log_ratio = walk(y, lambda x, tau: model.score(x, tau, given)[:, None], *pair, generator)
    return model.log_prior(end, model.schedule.largest) - log_ratio


def _flow(model: ScoreModel, y: Tensor, given: Tensor, steps: int) -> Tensor:
    """The probability-flow ODE, dy/dτ² = −s/2 and d ln p/dτ² = div s/2, by Runge-Kutta with the exact divergence."""
    schedule = model.schedule
    levels = schedule.levels(2 * steps, y.device).float()
    h = math.log((schedule.width**2 + schedule.largest**2) / (schedule.width**2 + schedule.smallest**2)) / steps

    @torch.enable_grad()
    def rate(state: Tensor, index: int) -> Tensor:
        x = state[:, 1:].float().requires_grad_()
        score = model.score(x, levels[index, None], given)
        columns = (torch.autograd.grad(score[:, i].sum(), x, retain_graph=True)[0][:, i] for i in range(x.shape[1]))
        divergence = sum(columns, x.new_zeros(len(x)))
        return -h / 2 * (schedule.width**2 + levels[index] ** 2) * torch.cat([divergence[:, None], score.detach()], 1)

    state = torch.nn.functional.pad(y.double(), (1, 0))
    for index in range(0, 2 * steps, 2):
        first = rate(state, index)
        second = rate(state + first / 2, index + 1)
        third = rate(state + second / 2, index + 1)
        state = state + (first + 2 * second + 2 * third + rate(state + third, index + 2)) / 6
    return model.log_prior(state[:, 1:], schedule.largest) + state[:, 0]


@torch.no_grad()
def _estimated(model: ScoreModel, points: Any, method: str, steps: int | None, paths: int, seed: int) -> Density:
    (model,), _ = together([model])
    arguments.choice(method, "method", METHODS)
    x, coordinates = inputs.array(points, "points"), model.coordinates
    if x.shape[1:] != coordinates.shape or not len(x):
        wanted = ", ".join(map(str, coordinates.shape))
        raise InputError(f"The model takes points of shape (n, {wanted}), and these have the shape {tuple(x.shape)}.")
    _, steps = model.checked_size(len(x), (32 if method == "ode" else 128) if steps is None else steps)
    paths, (y, given) = arguments.count(paths, "paths", 1, max(inputs.MAX_NUMBERS // len(x), 1)), coordinates.encode(x)
    if method == "ode":
        if model.dim > MAX_ODE_DIMENSION or not model.differentiable:
            raise InputError(
                f"method='ode' needs a score that torch can differentiate, in at most {MAX_ODE_DIMENSION} dimensions. "
                "Use method='importance'."
            )
        values = torch.cat([_flow(model, *rows, steps) for rows in zip(y.split(2048), given.split(2048), strict=True)])
        errors, calls = torch.full_like(values, math.nan), 4 * steps * (1 + model.dim)
    else:
        levels, generator = model.schedule.levels(steps, model.device), inputs.seeded(seed, "density", model.device)
        pair = {"plain": kernels.euler(levels, model.schedule.width), "ito": kernels.ito(levels)}.get(method)
        pair, rows = pair or model.kernels(levels), torch.arange(len(y), device=y.device).repeat_interleave(paths)
        estimates = [_path_estimates(model, y[some], given[some], pair, generator) for some in rows.split(_ROWS)]
        table, calls = torch.cat(estimates).view(len(y), paths), paths * (steps + 1)
        values = table.logsumexp(1) - math.log(paths) if method == "importance" else table.mean(1)
        terms = paths * table.softmax(1) if method == "importance" else table
        errors = ((terms - terms.mean(1, keepdim=True)).square().mean(1) / (paths - 1)).sqrt()
    values = values + coordinates.log_given(given) - coordinates.log_volume(y, given)
    reasons = [*model.doubts, *policy.density_reasons(errors.cpu().numpy(), model.outside(y).cpu().numpy())]
    reasons += policy.model_error_reasons(model.error)
    errors, texts = errors.hypot(errors.new_tensor(model.error).nan_to_num()), [reason.text for reason in reasons]
    return Density(values.to(x), errors.to(x), calls, judge(reasons), texts, model.error)


def estimate_density(
    model: ScoreModel,
    points: Any,
    *,
    method: str = "importance",
    steps: int | None = None,
    paths: int = 32,
    seed: int = 0,
) -> Density:
    """ln p at each of the points, under the model.

    Args:
        method: `importance` averages the path ratio over noising paths, and is unbiased for the sampler's density.
            The next three average its logarithm, and differ in their kernels: `reference` has those that are exact
            for the analytic reference, `ito` those of equal variance, and `plain` Euler's. `ode` integrates the
            probability flow, and takes no paths.
        steps: of each path; by default 128, or 32 for the ODE.
    """
    density = _estimated(model, points, method, steps, paths, seed)
    for reason in density.reasons:
        log.warning(reason)
    return density


def _on_few(model: ScoreModel, x: Tensor) -> Density:
    return _estimated(replace(model, error=0.0), spread(x, _CHECKED_POINTS), "importance", 64, 16, 0)


def measured_against_energy(model: Own, x: Tensor, energy: inputs.Function) -> Own:
    """The model with its `error`, from the spread of ln p + u over the samples x. That would be constant."""
    density = _on_few(model, x)
    gaps = density.values.double().cpu() + energy(spread(x, _CHECKED_POINTS)).detach().double().cpu()
    variance = max(float(gaps.var() - density.errors.square().mean()), float(gaps.var()) / 4)
    return replace(model, error=math.hypot(math.sqrt(variance), variance / 2))  # the second term is the mean gap


def measured_against_lesser(model: Own, lesser: Own, share: float, x: Tensor) -> Own:
    """The same from a `lesser` model, which had only a `share` of the samples and the training.

    The variance of a fit falls as one over its samples, so the gap between the two has 1/share − 1 times the model's.
    """
    gaps = _on_few(model, x).values - _on_few(lesser, x).values
    return replace(model, error=math.sqrt(float(gaps.square().mean()) / (1 / share - 1)))
