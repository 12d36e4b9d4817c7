"""A user's reward on configurations, carried to every noise level."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from feat.diffusion import inputs
from feat.diffusion.model import Model
from feat.errors import InputError

_PILOT, _PILOT_STEPS, _PILOT_LEVELS = 512, 32, 12
_FAR = 1e3  # standard deviations from the data, where the tails are compared


class Reward:
    """The reward r(y) in a model's own coordinates. A trial draw from the model gives its range and gradient."""

    def __init__(self, function: inputs.Function, model: Model, generator: torch.Generator) -> None:
        if not callable(function):
            raise InputError(f"The reward must be a function from a batch of samples to numbers, not {function!r}.")
        self._function, self._model, self._generator = function, model, generator
        self._y, self._given = model.draw(_PILOT, _PILOT_STEPS, generator)
        self._values = self(self._y, self._given)
        allowed = self._values[self._values.isfinite()]
        self._floor = float(allowed.min()) - 2 if len(allowed) else 0.0
        self.differentiable = self._has_gradient()

    def __call__(self, y: Tensor, given: Tensor) -> Tensor:
        x = self._model.coordinates.decode(y, given)
        return inputs.values_of(self._function, x, "reward", math.inf).to(y.device)

    def softened(self, y: Tensor, given: Tensor) -> Tensor:
        """The reward with a finite penalty in place of −inf, since a noisy point may yet end where it is allowed."""
        return self(y, given).nan_to_num(neginf=self._floor)

    @torch.enable_grad()
    def _has_gradient(self) -> bool:
        y = self._y.clone().requires_grad_()
        try:
            values = self.softened(y, self._given)
        except InputError:  # such as a function written in NumPy
            return False
        gradient = torch.autograd.grad(values.sum(), y, allow_unused=True)[0] if values.requires_grad else None
        return gradient is not None and bool(gradient.nan_to_num(0.0).any())

    def fading(self, levels: Tensor, denoised: Callable[[Tensor, Tensor, Tensor], Tensor]) -> list[float]:
        """λ at each level, such that λ r(denoised y) stands in for ln E[exp r | y]. It is 1 first and 0 last.

        λ is the slope of the true reward on the guessed one, over 1 + 2 |their mean gap|. For Gaussian data that is
        exact for a linear reward, and for one that is quadratic in one direction.
        """
        picked, shares = np.unique(np.linspace(0, len(levels) - 1, _PILOT_LEVELS).round().astype(int)), [1.0]
        true = self._values.nan_to_num(neginf=self._floor)
        for tau in levels[picked[1:]].float():
            noise = torch.randn(self._y.shape, generator=self._generator, device=tau.device, dtype=tau.dtype)
            guess = self.softened(denoised(self._y + tau * noise, tau[None], self._given), self._given)
            (variance, covariance), _ = torch.cov(torch.stack([guess, true])).tolist()
            slope = min(max(covariance / variance, 0.0), 1.0) if variance > 1e-12 else shares[-1]
            shares.append(slope / (1 + 2 * abs(float((guess - true).mean()))))
        return [*np.interp(np.arange(len(levels) - 1), picked, shares).tolist(), 0.0]

    def check_tails(self, precision: Tensor) -> None:
        if self._outgrows(precision):
            raise InputError(
                "The target cannot be normalised: far from the data, the reward rises faster than the model's log "
                "density falls. Scale the reward down, or bound it from above."
            )

    def _outgrows(self, precision: Tensor) -> bool:
        """Whether, far out along some ray, it rises faster than a Gaussian of this precision (d,) falls."""
        reference = self._model.reference
        rays = (self._y[:64] - reference.mean) * ~reference.periodic
        if len(self._model.coordinates.shape) > 1 or not bool(rays.any()):
            return False  # a molecule's coordinates end long before that
        rays = _FAR * torch.cat([rays, -rays]) / (rays**2 / reference.variance).sum(1, keepdim=True).sqrt().repeat(2, 1)
        with torch.no_grad():
            far = self._model.coordinates.decode((reference.mean + rays).float(), self._given[:128])
            try:
                values = torch.as_tensor(self._function(far)).to(rays)
            except Exception:  # a reward need not be defined so far from the data
                return False
        return bool((values - self._values.max() >= 0.99 * (rays**2 * precision).sum(1) / 2).any())
