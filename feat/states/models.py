"""The analytic systems that a job can name, as states that draw their own samples."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import torch
from torch import Tensor

from feat.errors import InputError
from feat.models.lattices import Phi4
from feat.models.mixtures import random_mixture
from feat.models.particles import LennardJonesCluster
from feat.states.space import Energy
from feat.states.state import MAX_DIMENSION, FunctionState
from feat.states.symmetry import Lattice, Particles, Symmetry

Draw = Callable[[int, torch.Generator], Tensor]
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
class ModelState(FunctionState):
    """`samples` holds only a start. `draw` gives exact samples; without it, Markov chains do."""

    definition: str = ""
    draw: Draw | None = None

    @staticmethod
    def build(model: str, settings: Mapping[str, float], name: str | None) -> "ModelState":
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
        plain = FunctionState.of(energy, start[None].float(), name, symmetry)
        return ModelState(plain.energy, plain.samples, name, symmetry, definition, draw)

    def function(self) -> None:
        return None

    def identity(self) -> dict[str, str]:
        return {"model": self.definition}

    def settings(self) -> dict[str, str]:
        return self.identity()
