"""Anyone's pretrained score, denoiser or noise predictor as a model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from feat import arguments
from feat.core.batches import spread
from feat.core.device import resolve_device
from feat.diffusion import inputs
from feat.diffusion.coordinates import PlainCoordinates
from feat.diffusion.model import Model
from feat.diffusion.reference import GaussianReference, NoiseSchedule
from feat.diffusion.training import CALIBRATION, checked_samples
from feat.errors import InputError

Prediction = Callable[[Tensor, Tensor], Tensor]
"""From noisy points x_t (n, d) and their times t (n,) to a prediction (n, d)."""

Mixing = Callable[[Tensor], tuple[Any, Any]]
"""From times t to α and σ, where x_t = α x_0 + σ z."""

_PREDICTIONS = ("denoised", "score", "noise")
_PILOT = 2048
_LEAST_TOP = 3.0  # the largest noise over the data's widest spread, below which a Gaussian prior is not the model's


@dataclass(frozen=True)
class _Wrapped:
    """The score of y = x_t / α at τ = σ / α, from tables of the user's times, α and ln τ."""

    function: Prediction
    predicts: str
    times: np.ndarray
    alphas: np.ndarray
    log_levels: np.ndarray
    dtype: torch.dtype
    differentiable: bool = True

    def __call__(self, y: Tensor, tau: Tensor, given: Tensor) -> Tensor:
        t, alpha = (float(np.interp(np.log(float(tau)), self.log_levels, table)) for table in (self.times, self.alphas))
        x = y.to(self.dtype)
        try:
            output = self.function(alpha * (x if self.differentiable else x.detach()), x.new_full((len(x),), t))
        except Exception as error:
            raise InputError(
                f"The model fails on x of shape {tuple(x.shape)} and t of shape ({len(x)},): {error!r}"
            ) from error
        if not isinstance(output, Tensor) or output.shape != x.shape:
            got = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else f"a {type(output).__name__}"
            raise InputError(f"The model must return a tensor of the shape of x, {tuple(x.shape)}, not {got}.")
        if self.differentiable and x.requires_grad and not output.requires_grad:
            raise InputError("The model's output has no gradient.")
        if self.predicts == "denoised":
            return ((output - (x if self.differentiable else x.detach())) / tau**2).float()
        return (alpha * output if self.predicts == "score" else -output / tau).float()

    @torch.enable_grad()
    def probed(self, y: Tensor) -> "_Wrapped":
        """Test whether gradients pass through the function, note the answer, and return this object."""
        try:
            self(y.clone().requires_grad_(), y.new_tensor([np.exp(self.log_levels[-1])]), y[:, :0])
        except InputError:
            return replace(self, differentiable=False)
        return self


def _tables(times: Any, mixing: Mixing | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The times, α and ln τ, in the order of rising noise, and finely spaced toward both ends."""
    if np.shape(times) != (2,):
        raise InputError(f"times must be the first and the last time at which the model is valid, not {times!r}.")
    first, last = (arguments.number(t, "A time") for t in times)
    t = first + (last - first) * torch.linspace(-18, 18, 20_001, dtype=torch.float64).sigmoid()
    t[0], t[-1] = first, last
    alpha, sigma = (torch.as_tensor(v).double().expand_as(t) for v in (mixing(t) if mixing else (1.0, t)))
    log_levels = (sigma / alpha).log()
    if log_levels[0] > log_levels[-1]:
        t, alpha, log_levels = t.flip(0), alpha.flip(0), log_levels.flip(0)
    if not bool(log_levels.isfinite().all() and (log_levels.diff() > -1e-6).all() and log_levels[-1] > log_levels[0]):
        raise InputError(
            "Over `times`, the noise σ/α must be above zero, finite, and only rise or only fall. Stop just short of a "
            "time at which α or σ is zero."
        )
    return t.numpy(), alpha.numpy(), log_levels.numpy()


@torch.no_grad()
def wrap(
    function: Prediction,
    dim: int,
    *,
    predicts: str = "denoised",
    times: tuple[float, float] = (0.002, 80.0),
    mixing: Mixing | None = None,
    samples: Any = None,
    dtype: torch.dtype = torch.float32,
    device: str = "cpu",
) -> Model:
    """A model from `function(x, t)`, where x (n, dim) is α(t) x_0 + σ(t) z and t has the shape (n,).

    Args:
        predicts: `denoised` for E[x_0 | x], `score` for ∇ ln p_t(x), or `noise` for E[z | x].
        times: the range over which the function is valid.
        mixing: from t to (α, σ). By default α = 1 and σ = t.
        samples: some of its data, to fit the analytic reference to. By default it draws its own.
        dtype, device: of the tensors that the function takes.
    """
    dim, where = arguments.count(dim, "dim", 1, inputs.MAX_DIMENSION), resolve_device(device)
    score = _Wrapped(function, arguments.choice(predicts, "predicts", _PREDICTIONS), *_tables(times, mixing), dtype)
    smallest, largest = np.exp(score.log_levels[[0, -1]]).tolist()
    periodic, generator = torch.zeros(dim, dtype=torch.bool, device=where), inputs.seeded(0, "wrap", where)
    coordinates, schedule = (
        PlainCoordinates(periodic, torch.zeros(0, dtype=dtype, device=where)),
        NoiseSchedule(smallest, largest, 0, True),
    )
    if samples is None:  # at the largest noise the denoiser gives the mean; the first draw assumes nothing else
        z = largest * torch.randn(_PILOT // 2, dim, generator=generator, device=where, dtype=torch.float32)
        z = torch.cat([z, -z])
        guesses = z + largest**2 * score(z, z.new_tensor([largest]), z[:, :0])
        blind = replace(GaussianReference.gaussian(guesses, periodic), variance=z.new_zeros(dim).double())
        rough = Model(score, coordinates, blind, schedule)
        y = rough.draw(_PILOT, 256, generator)[0]
    else:
        y = spread(checked_samples(samples), CALIBRATION).to(where, torch.float32)
        if y.shape[1] != dim:
            raise InputError(f"The samples have {y.shape[1]} columns, and dim is {dim}.")
    reference = GaussianReference.gaussian(y, periodic)
    if (widest := float(reference.variance.max().sqrt())) * _LEAST_TOP > largest:
        raise InputError(
            f"The largest noise, {largest:.3g}, does not hide samples that spread over {widest:.3g}. Widen `times`, "
            "and check `predicts` and `mixing`: a wrong one makes the samples spread."
        )
    reach = reference.high - reference.low  # its data may reach further than these few samples
    reference = replace(reference, low=reference.low - reach / 2, high=reference.high + reach / 2)
    score = score.probed(y[:8])
    return Model(score, coordinates, reference, schedule, (), score.differentiable).calibrated(y, y[:, :0], generator)
