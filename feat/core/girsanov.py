"""The forward-forward path ratio, which reweights the paths of one drift to another."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from feat.core.paths import GaussianKernels
from feat.errors import InputError

Drift = Callable[[Tensor, Tensor], Tensor]
"""Points (n, d) and a time, a tensor without axes, to velocities (n, d)."""


def girsanov(paths: Any, times: Any, drift: Drift, other: Drift, sigma: Any = 1.0) -> Tensor:
    """ln dP/dP′ of each path in float64, where P follows `drift` and P′ follows `other` from the same start.

    Both are Euler chains, x_{n+1} = x_n + h f(x_n, t_n) + σ_n √h ξ, for which the ratio is exact at any step size.
    Paths drawn under P′, weighted by the exponential of this, are paths of P. It is differentiable in both drifts.

    Args:
        paths: (N + 1, n, d), the time axis first.
        times: (N + 1,), rising.
        sigma: a number, or one for each step (N,), or for each step and coordinate (N, d).
    """
    paths = torch.as_tensor(paths)
    if paths.ndim != 3 or len(paths) < 2 or not paths.is_floating_point():
        raise InputError(f"paths must be floating-point, of shape (steps + 1, paths, d), not {tuple(paths.shape)}.")
    times, sigma = (torch.as_tensor(t, dtype=torch.float64, device=paths.device) for t in (times, sigma))
    steps, dim = len(paths) - 1, paths.shape[2]
    if times.shape != (steps + 1,) or not bool((times.diff() > 0).all()):
        raise InputError(f"times must be {steps + 1} rising numbers, one for each point along a path.")
    if sigma.shape not in ((), (steps,), (steps, dim)) or not bool(((sigma > 0) & sigma.isfinite()).all()):
        raise InputError(f"sigma must be above zero: one number, or of shape ({steps},) or ({steps}, {dim}).")
    h = times.diff()[:, None]
    noise = sigma.reshape(steps if sigma.ndim else 1, -1) * h.sqrt()
    euler = GaussianKernels(times[:-1], torch.ones_like(h), h, noise)

    def log_density(f: Drift, n: int) -> Tensor:
        velocity = f(paths[n], times[n].to(paths.dtype))
        if not isinstance(velocity, Tensor) or velocity.shape != paths[n].shape:
            raise InputError(f"A drift must return a tensor of the shape of its points, {tuple(paths[n].shape)}.")
        return euler.log_density(n, paths[n + 1], euler.mean(n, paths[n].double(), velocity[:, None]))

    return torch.stack([log_density(drift, n) - log_density(other, n) for n in range(steps)]).sum(0)
