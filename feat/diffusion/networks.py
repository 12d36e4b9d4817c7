"""The networks of trained models: a score, or an energy whose gradient is the score."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from feat import arguments
from feat.diffusion.reference import TOP, GaussianReference, NoiseSchedule
from feat.learning.networks import FieldNetwork

_ORDERS = 4  # of an angle's Fourier features
_WAVES = 32  # Fourier features of the other coordinates
_REACH = 1.5  # times the data's reach from its mean, beyond which the network sees no change


@dataclass(frozen=True)
class Shape:
    """`kind` is `score`, `energy`, or `control`: an addition to another model's score."""

    kind: str
    width: int
    depth: int
    resolution: float  # no finer feature is learned
    largest: float  # the largest noise that it is trained on
    grain: float = 0.0  # the scale of its finest plane wave; zero for none

    def __post_init__(self) -> None:
        arguments.count(self.width, "width", 8, 2048)
        arguments.count(self.depth, "depth", 1, 16)
        arguments.number(self.resolution, "resolution", 1e-15, self.largest)


def _waves(shape: Shape, periodic: Tensor, generator: torch.Generator) -> Tensor:
    """Random wave vectors (d, k), with lengths from one over the data's spread to one over the `grain`."""
    longest = shape.largest / TOP
    if not 0 < shape.grain < longest:
        return torch.zeros(len(periodic), 0)
    directions = torch.randn(len(periodic), _WAVES, generator=generator) * ~periodic.cpu()[:, None]
    return (
        nn.functional.normalize(directions, dim=0) / longest * (longest / shape.grain) ** torch.linspace(0, 1, _WAVES)
    )


class Network(nn.Module):
    """The reference's Gaussian plus a learned part that is of order one at every noise level.

    The learned part is bounded far from the data and fades above `largest`, so the model is valid everywhere.
    """

    def __init__(self, shape: Shape, reference: GaussianReference, given: int, generator: torch.Generator) -> None:
        super().__init__()
        self.shape, self.schedule = shape, NoiseSchedule(0.0, shape.largest, shape.resolution)
        periodic = reference.periodic
        reach = (
            torch.maximum(reference.high - reference.mean, reference.mean - reference.low) / reference.variance.sqrt()
        )
        self.mean, self.variance = nn.Buffer(reference.mean.float()), nn.Buffer(reference.variance.float())
        self.open, self.reach = nn.Buffer((~periodic).float()), nn.Buffer((_REACH * reach).clamp(5, 1e3).float())
        self.angles = nn.Buffer(periodic.nonzero()[:, 0], persistent=False)
        self.orders = nn.Buffer(torch.arange(1.0, _ORDERS + 1)[:, None], persistent=False)
        features, dim = 2 * _ORDERS * (len(self.angles) + given), len(periodic) + (shape.kind == "energy")
        features += len(periodic) * (shape.kind == "control")
        self.waves = nn.Buffer(_waves(shape, periodic, generator))
        features += 2 * self.waves.shape[1]
        self.body = FieldNetwork(dim, features, 1, shape.width, shape.depth, generator)
        self.to(periodic.device, torch.float32)

    def _features(self, y: Tensor, tau: Tensor, given: Tensor) -> Tensor:
        """Harmonics of the angles and plane waves, fading as the noise erases them; and harmonics of what is given."""
        features = []
        for angles, fade in (
            (y[:, self.angles], (self.orders * tau[:, None, None]) ** 2 / 4),
            (given, tau.new_zeros(())),
        ):
            if angles.shape[1]:
                phases, size = self.orders * angles[:, None].float(), (-fade.clamp(max=30)).exp()
                features += [(size * phases.cos()).flatten(1), (size * phases.sin()).flatten(1)]
        if self.waves.shape[1]:
            phases = (y - self.mean) @ self.waves
            size = (-(tau[:, None] ** 2 * self.waves.square().sum(0) / 2).clamp(max=30)).exp()
            features += [size * phases.cos(), size * phases.sin()]
        return torch.cat([y[:, :0], *features], dim=1)

    def _parts(
        self, y: Tensor, tau: Tensor, given: Tensor, frozen: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """y in the noisy Gaussian's units, the inverse of those units, the body's input, and its output."""
        inverse = (self.variance + tau[:, None] ** 2).rsqrt()
        white = (y - self.mean) * (inverse * self.open)
        seen = white.clamp(-self.reach, self.reach)
        if self.shape.kind == "energy":
            seen = nn.functional.pad(seen, (0, 1), value=1.0)
        time = self.schedule.time(tau).clamp(max=1)
        features = self._features(y, tau, given)
        if frozen is not None:  # the frozen model's guess of the sample already tells its modes apart
            guess = ((y - self.mean) * self.open + tau[:, None] ** 2 * frozen) * self.variance.rsqrt()
            features = torch.cat([features, guess.clamp(-self.reach, self.reach)], dim=1)
        return white, inverse, seen, self.body(seen, time, features)[:, 0]

    def energy(self, y: Tensor, tau: Tensor, given: Tensor) -> Tensor:
        """−ln p_τ(y). From the largest noise on it is the normalised Gaussian's, which fixes its constant."""
        white, inverse, seen, output = self._parts(y, tau, given)
        gaussian = (white.square() / 2 - self.open * inverse.log() + (1 - self.open / 2) * math.log(2 * math.pi)).sum(1)
        size = self.variance.log().mean().mul(0.5).exp() * (self.shape.resolution**2 + tau**2).rsqrt()
        pinned = (4 * (1 - self.schedule.time(tau))).clamp(0, 1)
        return gaussian + pinned * size * (output * seen).sum(1) / 2

    def energy_and_score(self, y: Tensor, tau: Tensor, given: Tensor) -> tuple[Tensor, Tensor]:
        differentiable = torch.is_grad_enabled()
        with torch.enable_grad():
            y = y if differentiable and y.requires_grad else y.detach().requires_grad_()
            u = self.energy(y, tau, given)
            return u, -torch.autograd.grad(u.sum(), y, create_graph=differentiable)[0]

    def forward(self, y: Tensor, tau: Tensor, given: Tensor, frozen: Tensor | None = None) -> Tensor:
        """The score (n, d), for τ of shape (n,) or (1,). A control is told the `frozen` score that it adds to."""
        if self.shape.kind == "energy":
            return self.energy_and_score(y, tau, given)[1]
        white, inverse, _, output = self._parts(y, tau, given, frozen)
        size = self.variance.sqrt() * (self.shape.resolution**2 + tau[:, None] ** 2).rsqrt()
        return (output * size if self.shape.kind == "control" else output * size - white) * inverse
