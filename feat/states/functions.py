"""The components of a state that is no molecule: a user's function with samples, or an analytic model."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from feat.coordinates.symmetry import Lattice, Particles, Symmetry, require_size
from feat.core.device import default_dtype
from feat.errors import InputError
from feat.estimators.copies import copies
from feat.potentials.analytic.lattices import Phi4
from feat.potentials.analytic.mixtures import random_mixture
from feat.potentials.analytic.particles import LennardJonesCluster
from feat.potentials.base import Energy
from feat.potentials.checks import check_energy, check_symmetry
from feat.storage import digest

Draw = Callable[[int, torch.Generator], Tensor]
MIN_SAMPLES = 100
MAX_DIMENSION = 2000
_MAX_COMPONENTS = 1000


class _Model(NamedTuple):
    energy: Energy
    start: Tensor  # (d,): a configuration of finite energy
    symmetry: Symmetry | None = None
    draw: Draw | None = None


def _count(name: str, value: float, most: int, least: int = 1) -> int:
    if value != int(value) or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value:g}.")
    return int(value)


def _mixture(components: float, dim: float, width: float, span: float, seed: float = 0) -> _Model:
    if width <= 0:
        raise InputError(f"width must be above zero, not {width:g}.")
    shape = _count("components", components, _MAX_COMPONENTS), _count("dim", dim, MAX_DIMENSION)
    mixture = random_mixture(*shape, width, span, _count("seed", seed, 2**31, least=0))
    return _Model(mixture, mixture.means[0].float(), draw=mixture.sample)


def _cluster(particles: float, depth: float) -> _Model:
    """Each pair has the energy 4 · depth · (r⁻¹² − r⁻⁶)."""
    if depth < 0:
        raise InputError(f"depth must be zero or more, not {depth:g}.")
    count = _count("particles", particles, Particles.MOST, least=2)
    row = 1.2 * torch.arange(math.ceil(count ** (1 / 3)))
    start = torch.cartesian_prod(row, row, row)[:count].flatten()
    return _Model(LennardJonesCluster(count, 4 * depth, 4 * depth), start, Particles(count))


def _phi4(size: float, mass_squared: float, coupling: float, umbrella: float = 0, centre: float = 0) -> _Model:
    if min(coupling, umbrella) < 0 or (coupling == 0 and mass_squared <= 0):
        raise InputError("This field cannot be normalised. Give a positive coupling, and no negative umbrella.")
    side = _count("size", size, math.isqrt(MAX_DIMENSION), least=2)
    return _Model(Phi4(side, mass_squared, coupling, umbrella, centre), torch.zeros(side**2), Lattice((side, side)))


MODELS: dict[str, Callable[..., _Model]] = {"mixture": _mixture, "cluster": _cluster, "phi4": _phi4}


@dataclass(frozen=True, eq=False)
class Function:
    """An energy in kT, and its samples. For `Particles`, both are in the free coordinates."""

    energy: Energy
    samples: Tensor  # of a model, only a start
    symmetry: Symmetry | None = None
    model: str = ""  # a model's name and settings
    draw: Draw | None = None  # exact samples, where a model has them

    @staticmethod
    def _of(energy: Energy, x: Tensor, symmetry: Symmetry | None, *model: Any) -> "Function":
        if isinstance(symmetry, Particles):
            return Function(lambda q: energy(symmetry.full(q)), symmetry.free(x), symmetry, *model)
        return Function(energy, x, symmetry, *model)

    @staticmethod
    def with_samples(u: Energy, samples: Any, symmetry: Symmetry | None) -> "Function":
        try:
            x = torch.as_tensor(samples).detach()
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"The samples must be an array of numbers of shape (m, d): {error}") from error
        if x.ndim != 2 or not x.is_floating_point() or not 0 < x.shape[1] <= MAX_DIMENSION:
            raise InputError(
                f"The samples must be floating-point numbers of shape (m, d), with d up to {MAX_DIMENSION}; "
                f"these are {x.dtype} of shape {tuple(x.shape)}."
            )
        if bool(x.isfinite().all()):
            labels = (x.double().cpu().numpy() * np.random.default_rng(0).normal(size=x.shape[1])).sum(1)
            x = x[~torch.as_tensor(copies(labels))]  # samples that were pasted in again add no evidence
        if len(x) < (needed := max(MIN_SAMPLES, 0 if symmetry else 4 * x.shape[1])):
            raise InputError(
                f"{len(x)} samples are too few to train on some and test on the rest. Give {needed} or more."
            )
        if not bool(x.isfinite().all()):
            raise InputError(f"Sample {int((~x.isfinite()).nonzero()[0, 0])} is not finite.")
        check_energy(u, few := x[:: len(x) // 32])
        if symmetry is not None:
            require_size(symmetry, x.shape[1], "the length of a sample")
            check_symmetry(u, u(few).detach(), symmetry.images(few), symmetry)
        return Function._of(default_dtype(torch.get_default_dtype())(u), x.clone(), symmetry)

    @staticmethod
    def of_model(model: str, settings: Mapping[str, float]) -> "Function":
        if (make := MODELS.get(str(model).lower())) is None:
            raise InputError(f"There is no model {model!r}. Choose one of {', '.join(MODELS)}.")
        signature = inspect.signature(make)
        try:
            bound = signature.bind(**settings)
        except TypeError as error:
            raise InputError(f"The settings of {model} are {', '.join(signature.parameters)}: {error}.") from None
        if bad := [key for key, value in settings.items() if not (isinstance(value, Real) and math.isfinite(value))]:
            raise InputError(f"{bad[0]} must be a finite number, not {settings[bad[0]]!r}.")
        bound.apply_defaults()
        energy, start, symmetry, draw = make(**bound.arguments)
        definition = f"{model.lower()}: " + ", ".join(f"{key}={value:.9g}" for key, value in bound.arguments.items())
        return Function._of(energy, start[None].float(), symmetry, definition, draw)

    def identity(self) -> dict[str, str]:
        if self.model:
            return {"model": self.model}
        found = {"samples": digest(self.samples.double().cpu().numpy().tobytes())}
        found["energy"] = fingerprint(self.energy(self.samples[:: len(self.samples) // 4]))
        return found | ({"symmetry": repr(self.symmetry)} if self.symmetry else {})

    def settings(self) -> dict[str, str]:
        count, dim = self.samples.shape
        own = {"dimensions": str(dim), "samples": f"{count:,}", "symmetry": str(self.symmetry or "")}
        return self.identity() if self.model else own


def fingerprint(values: Tensor) -> str:
    """A few values of a function, rounded so that another machine's arithmetic gives the same."""
    return " ".join(f"{value:.3f}" for value in values.detach().tolist())
