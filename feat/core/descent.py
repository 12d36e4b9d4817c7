"""Local minima of many configurations at once."""

from collections import deque
from collections.abc import Callable

import torch
from torch import Tensor

_MEMORY = 8  # steps from which the curvature is estimated
_FIRST_STEP, _ROUNDING = 1e-3, 1e-3  # a length, and a rise in kT that still counts as a descent


def minimised(
    energy: Callable[[Tensor], tuple[Tensor, Tensor]], z: Tensor, iterations: int, tolerance: float, farthest: float
) -> tuple[Tensor, Tensor]:
    """L-BFGS from each row of z, until its force is within `tolerance` or it lies `farthest` from the origin.

    `energy` gives energies in kT, and forces. Steps begin short, so as to stay in a narrow basin.
    """
    (u, pull), z = energy(z), z.clone()
    reach, rows = torch.full_like(z[:, 0], _FIRST_STEP), u.isfinite().nonzero()[:, 0]
    scale, history = reach / (pull.norm(dim=1) + 1e-30), deque[list[Tensor]](maxlen=_MEMORY)
    for _ in range(iterations):
        if not len(rows):
            break
        step = _newton_step(pull[rows], scale[rows, None], history)
        step *= (reach[rows] / (step.norm(dim=1) + 1e-30)).clamp(max=1)[:, None]
        new_u, new_pull = energy(z[rows] + step)
        change, lower, length = pull[rows] - new_pull, new_u <= u[rows] + _ROUNDING, step.norm(dim=1)
        curvature = (step * change).sum(1)
        convex = lower & (curvature > 1e-20)
        history.append([step, change.nan_to_num(0.0, 0.0, 0.0), torch.where(convex, 1 / curvature, 0.0)[:, None]])
        scale[rows] = torch.where(convex, curvature / change.square().sum(1), scale[rows] * (1 + 9 * lower))
        reach[rows] = length * torch.where(lower, 10, 0.25)
        z[rows[lower]] += step[lower]
        u[rows[lower]], pull[rows[lower]] = new_u[lower], new_pull[lower]
        going = (pull[rows].norm(dim=1) > tolerance) & (length > 1e-9) & (z[rows].norm(dim=1) < farthest)
        if not going.all():
            rows, history = rows[going], deque(([t[going] for t in each] for each in history), _MEMORY)
    return z, u


def _newton_step(pull: Tensor, scale: Tensor, history: deque[list[Tensor]]) -> Tensor:
    """Nocedal's two loops over earlier steps, the changes of force along them, and one over their products."""
    shares = []
    for step, change, weight in reversed(history):
        shares.append(weight * (step * pull).sum(1, keepdim=True))
        pull = pull - shares[-1] * change
    pull = scale * pull
    for (step, change, weight), share in zip(history, reversed(shares), strict=True):
        pull = pull + (share - weight * (change * pull).sum(1, keepdim=True)) * step
    return pull
