"""Calls and checks a user's function, before anything long is built on it. Every tool does so through this module."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from feat.core.device import default_dtype
from feat.errors import InputError
from feat.potentials.base import Energy


def called(function: Energy, x: Tensor, name: str = "The energy function") -> Tensor:
    """The function's values at x, or InputError unless it gives one number for each row."""
    try:
        values = function(x)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{name} fails on a batch of shape {tuple(x.shape)} in {x.dtype}: {error!r}") from error
    if not isinstance(values, Tensor) or values.shape != (len(x),):
        got = f"shape {tuple(values.shape)}" if isinstance(values, Tensor) else f"a {type(values).__name__}"
        raise InputError(
            f"{name} must return a torch tensor with one number for each row: for a batch of shape {tuple(x.shape)} "
            f"that is shape ({len(x)},), but it returned {got}."
        )
    return values


def require_defined(values: Tensor, x: Tensor, name: str = "The energy", forbidden: float = -math.inf) -> None:
    """Raise InputError if a value at x is NaN, or the `forbidden` infinity, which would be an infinite weight."""
    if bool((bad := values.isnan() | (values == forbidden)).any()):
        where = [round(value, 4) for value in x[bad.to(x.device)][0].flatten()[:8].tolist()]
        raise InputError(
            f"{name} is {float(values.detach()[bad][0])} at {where}. Make it return {-forbidden:+} wherever the state "
            "has no weight."
        )


def in_its_precision(energy: Energy, probe: Tensor) -> Energy:
    """`energy`, always called under today's default dtype, on points of the first dtype that it accepts."""
    default, errors = torch.get_default_dtype(), []
    for dtype in dict.fromkeys((default, torch.float64, torch.float32)):
        try:
            called(energy, probe.to(dtype))
        except InputError as error:
            errors.append(error)
        else:
            return default_dtype(default)(lambda x, dtype=dtype: energy(x.to(dtype)))  # type: ignore[misc]
    raise errors[0]


def _rounding(u: Tensor) -> Tensor:
    return 30 * torch.finfo(u.dtype if u.is_floating_point() else torch.float32).eps * (u.abs() + 1)


def check_rows_independent(energy: Energy, x: Tensor, u: Tensor) -> None:
    """`u` are the energies of the whole batch x."""
    half = len(x) // 2
    if bool(((energy(x[half:].flip(0)).detach().flip(0) - u[half:]).abs() > _rounding(u)[half:] + 1e-3).any()):
        raise InputError(
            "The energy of a row changes with the rest of its batch, or from call to call. Do not sum or normalise "
            "over the batch, and put any network in eval() mode."
        )


def unchanged(energy: Energy, image: Tensor, u: Tensor) -> bool:
    """Whether the points of `image` have the energies u. A few may not, as rounding matters where atoms clash."""
    return bool(((energy(image).detach() - u).abs() <= 5e-3 + 1e-4 * u.abs()).double().mean() > 0.9)


def check_symmetry(energy: Energy, u: Tensor, images: Mapping[str, Tensor], symmetry: object) -> None:
    """`images` are, by the change that made them, copies of the points whose energies are u."""
    for change, image in images.items():
        if not unchanged(energy, image, u):
            raise InputError(f"The energy does not have the symmetry {symmetry}: it changes when {change}.")


def check_energy(energy: Energy, x: Tensor, step: float = 1e-2) -> None:
    """Raise InputError unless `energy` maps the batch x to finite, independent, differentiable energies.

    Its gradient is compared with a finite difference over `step` times the spread of x. It is called three times.
    """
    with torch.enable_grad():
        u = called(energy, x := x.detach().clone().requires_grad_())
        if not bool(u.isfinite().all()):
            raise InputError(f"The energy is {float(u.detach()[~u.isfinite()][0])} at one of the state's own samples.")
        gradient = torch.autograd.grad(u.sum(), x, allow_unused=True)[0] if u.requires_grad else None
    if gradient is None or not bool(gradient.isfinite().all()):
        raise InputError(
            "The energy function has no finite gradient. Write it in torch operations on its argument, without "
            "detach(), numpy() or no_grad(), and keep sqrt and acos away from their singular points."
        )
    x, u = x.detach(), u.detach()
    check_rows_independent(energy, x, u)
    direction = gradient.sign() * step * x.std(0)
    above, below = energy(torch.cat([x + direction, x - direction])).detach().chunk(2)
    predicted = 2 * (gradient * direction).flatten(1).sum(1)
    agrees = (above - below - predicted).abs() <= 0.2 * predicted.abs() + _rounding(u) + 1e-4
    if float(agrees.double().mean()) < 0.3:  # kinks and walls may spoil some rows
        raise InputError("The energy's gradient does not match its finite differences. Is part of it detached?")
