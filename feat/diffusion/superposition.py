"""Equal-density sampling (SuperDiff, arXiv 2412.17762): follow Σ κ_i s_i, and track each model's density on the way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from feat import arguments
from feat.diffusion import inputs, kernels
from feat.diffusion.model import Model
from feat.diffusion.reference import draw_normal
from feat.diffusion.score_model import STEPS, together
from feat.errors import InputError
from feat.estimators import verdict as policy
from feat.estimators.estimate import Verdict
from feat.estimators.verdict import judge

_PULL = 4.0  # the furthest that AND moves a point in one step, in units of that step's noise


@dataclass(frozen=True)
class Superposed:
    """`log_densities` (n, models) are those tracked along each sample's one path, and so are noisy estimates."""

    samples: Tensor
    log_densities: Tensor
    verdict: Verdict
    reasons: list[str]


def _equalised(x: Tensor, slopes: Tensor, excess: Tensor, limit: Tensor) -> Tensor:
    """x, moved along the scores' differences until log densities with these slopes (n, m, d) lose their excess (n, m).

    That is SuperDiff's linear system for κ. It is singular where the scores agree, so it has a ridge and a limit.
    """
    slopes, excess = slopes.double() - slopes.double().mean(1, keepdim=True), excess - excess.mean(1, keepdim=True)
    gram = slopes @ slopes.mT
    ridge = (1e-9 * gram.diagonal(dim1=1, dim2=2).sum(1) + 1e-60)[:, None, None] * torch.eye(gram.shape[1]).to(gram)
    move = -(slopes * torch.linalg.solve(gram + ridge, excess)[:, :, None]).sum(1)
    return x + (move * (limit / move.norm(dim=1, keepdim=True)).clamp(max=1)).float()


@torch.no_grad()
def superpose(
    models: Sequence[Model], n: int = 4000, mode: str = "or", weights: Any = None, seed: int = 0, *, steps: int = STEPS
) -> Superposed:
    """`or` samples the mixture Σ ω_i p_i. `and` gives points at which all ω_i p_i are equal: that is not the product.

    The `weights` ω are equal by default.
    """
    listed, schedule = together(models)
    first, mode = listed[0], arguments.choice(mode, "mode", ("or", "and"))
    (n, steps), generator = first.checked_size(n, steps), inputs.seeded(seed, "superpose", first.device)
    omega = inputs.array([1.0] * len(listed) if weights is None else weights, "weights").to(first.device, torch.float64)
    if len(listed) < 2 or omega.shape != (len(listed),) or not bool((omega > 0).all()):
        raise InputError("Give two or more models and, if any weights, one above zero for each.")
    omega, levels = omega / omega.sum(), schedule.levels(steps, first.device)
    # One pair of kernels for all models makes the differences of their Itô increments linear in the step.
    pair = kernels.matched(levels, torch.stack([m.reference.curvature(levels[1:]) for m in listed]).mean(0))
    starts = [draw_normal(n, m.reference.mean, m.reference.precision(schedule.largest), generator) for m in listed]
    y = torch.stack(starts)[torch.multinomial(omega, n, True, generator=generator), torch.arange(n)]
    given = first.coordinates.draw_given(n, generator)
    tracked = torch.stack([model.log_prior(y, schedule.largest) for model in listed], dim=1)
    for down, step in enumerate(reversed(range(steps))):
        scores = torch.stack([model.score(y, levels[step + 1, None].float(), given) for model in listed], dim=1)
        kappa = (tracked + omega.log()).softmax(1) if mode == "or" else torch.full_like(tracked, 1 / len(listed))
        x = pair.denoise(step, y, (kappa.float()[:, :, None] * scores).sum(1), generator)
        if mode == "and":
            after = tracked + torch.stack([pair.log_ratio(step, x, y, score) for score in scores.unbind(1)], dim=1)
            gain, noise = pair.denoising.gains[down], pair.denoising.noise[down]
            x = _equalised(x, scores * gain / noise**2, after + omega.log(), _PULL * noise.max())
        tracked = tracked + torch.stack([pair.log_ratio(step, x, y, score) for score in scores.unbind(1)], dim=1)
        y = x
    reasons = [doubt for model in listed for doubt in model.doubts]
    if mode == "and":
        low, high = (tracked + omega.log()).aminmax(dim=1)
        reasons += policy.gap_reasons((high - low).nan_to_num(torch.inf).cpu().numpy())
    outside = torch.stack([model.outside(y) for model in listed]).all(0)
    reasons += policy.guess_reasons(float(outside.double().mean()))
    tracked += (first.coordinates.log_given(given) - first.coordinates.log_volume(y, given))[:, None]
    x = first.coordinates.decode(y, given)
    return Superposed(x, tracked.to(x), judge(reasons), [reason.text for reason in policy.warned(reasons)])
