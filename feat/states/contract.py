"""Checks a user's energy function before anything long is built on it."""

import torch
from torch import Tensor

from feat.errors import InputError
from feat.states.space import Energy
from feat.states.symmetry import Symmetry


def check_energy(energy: Energy, x: Tensor, step: float = 1e-2) -> None:
    """Raise InputError unless `energy` maps the batch x to finite, independent, differentiable energies.

    Its gradient is compared with a finite difference over `step` times the spread of x. It is called three times.
    """
    x = x.detach().clone().requires_grad_()
    try:
        with torch.enable_grad():
            u = energy(x)
    except Exception as error:
        raise InputError(f"The energy function fails on a batch of shape {tuple(x.shape)}: {error!r}") from error
    if not isinstance(u, Tensor) or u.shape != (len(x),):
        got = f"shape {tuple(u.shape)}" if isinstance(u, Tensor) else f"a {type(u).__name__}"
        raise InputError(
            f"The energy function must return a torch tensor with one energy for each row: for a batch of shape "
            f"{tuple(x.shape)} that is shape ({len(x)},), but it returned {got}."
        )
    if not bool(u.isfinite().all()):
        raise InputError(f"The energy is {float(u.detach()[~u.isfinite()][0])} at one of the state's own samples.")
    gradient = torch.autograd.grad(u.sum(), x, allow_unused=True)[0] if u.requires_grad else None
    if gradient is None or not bool(gradient.isfinite().all()):
        raise InputError(
            "The energy function has no finite gradient. Write it in torch operations on its argument, without "
            "detach(), numpy() or no_grad(), and keep sqrt and acos away from their singular points."
        )
    x, u = x.detach(), u.detach()
    noise = 30 * torch.finfo(u.dtype).eps * (u.abs() + 1)
    half = len(x) // 2
    if bool(((energy(x[half:].flip(0)).detach().flip(0) - u[half:]).abs() > noise[half:] + 1e-3).any()):
        raise InputError(
            "The energy of a row changes with the rest of its batch, or from call to call. Do not sum or normalise "
            "over the batch, and put any network in eval() mode."
        )
    direction = gradient.sign() * step * x.std(0)
    above, below = energy(torch.cat([x + direction, x - direction])).detach().chunk(2)
    predicted = 2 * (gradient * direction).flatten(1).sum(1)
    agrees = (above - below - predicted).abs() <= 0.2 * predicted.abs() + noise + 1e-4
    if float(agrees.double().mean()) < 0.3:  # kinks and walls may spoil some rows
        raise InputError("The energy's gradient does not match its finite differences. Is part of it detached?")


def check_symmetry(energy: Energy, x: Tensor, symmetry: Symmetry) -> None:
    """Raise InputError unless the batch x has this symmetry's size, and its images have its energies."""
    if not isinstance(symmetry, Symmetry):
        raise InputError(f"A symmetry is feat.Particles(count) or feat.Lattice(shape), not {symmetry!r}.")
    if x.shape[1] != symmetry.size:
        raise InputError(f"{symmetry} has {symmetry.size} coordinates, but the samples have {x.shape[1]}.")
    u = energy(x).detach()
    for change, image in symmetry.images(x).items():
        if not (gap := float((energy(image).detach() - u).abs().max())) < 1e-2 + 1e-5 * float(u.abs().max()):
            raise InputError(f"The energy changes by {gap:.3g} kT when a sample is {change}, which {symmetry} forbids.")
