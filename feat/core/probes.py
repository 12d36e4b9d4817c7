"""A user's function is known by its values. A run keeps some, so that it can tell when the function has changed."""

from collections.abc import Callable
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from feat.core.batches import spread
from feat.errors import InputError
from feat.storage import write_atomic

_NUMBERS = 2**17  # in the samples that are kept
_TOLERANCE = 2e-3  # kT: what another machine's arithmetic may change, beside the rounding of large values


def around(samples: Tensor) -> Tensor:
    """Some of the samples, and points farther out in the same directions, where a new basin would show."""
    x = spread(samples, max(min(_NUMBERS // samples.shape[1], 4096), 64))
    few, centre = spread(x, len(x) // 8), x.mean(0)
    return torch.cat([x, *(centre + factor * (few - centre) for factor in (2, 5, 20))])


def _values(energy: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """NaN where the function refuses the points, as a distribution does outside its support."""
    values = []
    for batch in x.split(64):
        try:
            values.append(energy(batch).detach().double().cpu())
        except ValueError:
            values.append(torch.full((len(batch),), torch.nan, dtype=torch.float64))
    return torch.cat(values)


def keep(path: Path, energy: Callable[[Tensor], Tensor], x: Tensor) -> None:
    """Store the energy in kT at the points x, unless an earlier attempt of the run has."""
    if not path.exists():
        write_atomic(path, safetensors.torch.save({"x": x.cpu().contiguous().clone(), "u": _values(energy, x)}))


def check(path: Path, energy: Callable[[Tensor], Tensor], name: str) -> None:
    """Raise InputError if the energy no longer has the values that were kept."""
    if not path.exists():
        return
    try:
        stored = safetensors.torch.load_file(path)
        x, then = stored["x"], stored["u"]
    except (safetensors.SafetensorError, OSError, KeyError) as error:
        raise InputError(f"{path} is damaged ({error}). Delete it if the energy of {name} is unchanged.") from error
    now = _values(energy, x)
    if not (same := torch.isclose(now, then, rtol=2e-6, atol=_TOLERANCE, equal_nan=True)).all():
        first = int((~same).nonzero()[0])
        raise InputError(
            f"{path.parent.parent} holds another job: the energy of {name} has changed at {int((~same).sum()):,} of "
            f"{len(x):,} stored points, at one from {then[first]:.7g} to {now[first]:.7g} kT. Give a new output folder."
        )
