"""Checks of what a user hands over."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from feat import arguments
from feat.core.task import derive_seed
from feat.errors import InputError
from feat.potentials.checks import called, require_defined

MAX_DIMENSION = 2000
MAX_NUMBERS = 50_000_000  # in one batch of points
MAX_STEPS = 10_000

Function = Callable[[Tensor], Tensor]
"""A batch of configurations to one number for each: a reward, or an energy in kT."""


def seeded(seed: Any, purpose: str, device: torch.device) -> torch.Generator:
    """A stream of its own for each purpose, so that none repeats the noise that made the user's data."""
    return torch.Generator(device).manual_seed(derive_seed(arguments.whole(seed, "seed"), purpose))


def array(values: Any, name: str) -> Tensor:
    """A finite tensor of float32 or float64."""
    try:
        x = values.detach() if isinstance(values, Tensor) else torch.as_tensor(np.array(values))
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"The {name} must be an array of numbers: {error}") from error
    if x.is_complex():
        raise InputError(f"The {name} must be real numbers.")
    if not bool(x.isfinite().all()):
        raise InputError(f"Row {int((~torch.atleast_1d(x).isfinite()).nonzero()[0, 0])} of the {name} is not finite.")
    return x if x.dtype == torch.float64 else x.float()


def values_of(function: Function, x: Tensor, name: str, forbidden: float) -> Tensor:
    """One number for each row of x. None may be NaN, or the `forbidden` infinity, which is an infinite weight."""
    values = called(lambda x: torch.as_tensor(function(x)), x, f"The {name}").double()
    require_defined(values, x, f"The {name}", forbidden)
    return values
