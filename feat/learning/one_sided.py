"""One-sided FEAT: from a normalised reference to a state, so that the works give its absolute free energy."""

import copy
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from feat.coordinates.circles import harmonics
from feat.coordinates.spaces import Space
from feat.coordinates.whitening import GaussianMap
from feat.core.batches import draw, in_batches, spread, tamed
from feat.core.paths import Fields, gaussian_energy, walk
from feat.errors import InputError
from feat.learning.interpolants import End, OneSided
from feat.learning.networks import network_for
from feat.learning.schedules import FieldFit, Widths
from feat.learning.torsional_gaussian import ORDERS, TorsionalGaussian
from feat.potentials.base import curvature

_EPSILON = 0.3
_HINT_NORM = 10.0  # a hint saturates here, so that a clash cannot throw a path
_REFINED = 200  # dimensions, from which samples alone are too few to fit a covariance
_PROBED = 256  # samples at which the trained field is examined; fewer where a symmetry makes each stand for many


def _excess_score(space: Space, closed_form: GaussianMap, origin: Tensor, y: Tensor) -> Tensor:
    """∇ ln p(y) + y at fixed torsions; `origin` is q at y = 0."""
    score = space.score(torch.addmm(origin, y, closed_form.jacobian))
    return tamed(torch.addmm(y, score, closed_form.jacobian.T))


def _well_variances(space: Space, closed_form: GaussianMap, q: Tensor, generator: torch.Generator) -> Tensor:
    """In white coordinates. Without a symmetry, the map is first turned onto the wells' own axes."""
    angles, y = closed_form.encode(spread(q, max(4096, 8 * len(closed_form.stiff))))
    origin = closed_form.decode(angles, torch.zeros_like(y))[0].float()

    def score(y: Tensor) -> Tensor:
        return in_batches(partial(_excess_score, space, closed_form), origin, y.float()) - y

    if space.symmetry:
        return 1 / score(y).square().mean()[None]
    stiffness, axes = torch.linalg.eigh(curvature(score, y, generator))
    closed_form.turn(axes)
    return 1 / stiffness.clamp(min=1)


class OneSidedTransport(TorsionalGaussian):
    """The soft torsions come from an exact density; given them, a path carries a Gaussian to all other coordinates.

    The network is told the state's true excess score at the path's best guess of its end point. Contacts between
    distant atoms depend on many coordinates at once, and are far cheaper to look up than to learn.
    """

    def __init__(self, space: Space, q: Tensor, soft: Tensor, width: int, depth: int, seed: int) -> None:
        """Fit the closed-form parts to samples q; the networks start at zero."""
        generator = torch.Generator().manual_seed(seed)
        closed_form = GaussianMap(q, space.periodic, soft, space.symmetry).to(q.device)
        if space.harmonic and len(closed_form.stiff) > _REFINED:
            closed_form.refine(q, in_batches(space.score, q.float()).nan_to_num(0.0))
        squares = torch.ones(1) if space.harmonic else _well_variances(space, closed_form, q, generator)
        super().__init__(closed_form, q, width, generator)
        self.space, self.steps, self.widths = space, 0, Widths(squares)
        self.hint_norm = nn.Buffer(
            torch.tensor(_HINT_NORM * (max(1, self.dim / 200) if space.harmonic else 3 * self.dim**0.5))
        )
        features = 2 * ORDERS * self.torsions.count + self.dim + 1
        self.network = network_for(space.symmetry, self.dim, features, OneSided.heads, width, depth, generator)
        self.fit: FieldFit | None = None
        self.to(q.device)

    @classmethod
    def restored(cls, space: Space, q: Tensor, stored: dict[str, Tensor]) -> "OneSidedTransport":
        """A transport from its `state_dict`, given samples q of its state."""
        try:
            soft = torch.zeros_like(space.periodic)
            soft[stored["map.soft"]] = True
            depth = len({name.split(".")[2] for name in stored if name.startswith("network.blocks")})
            module = cls(space, q, soft, len(stored["network.first.bias"]), depth, seed=0)
            # The oldest stored models have neither, and were trained with these.
            stored = {"widths.squares": module.widths.squares**0, "hint_norm": torch.tensor(_HINT_NORM)} | stored
            module.load_state_dict({name: stored[name] for name in module.state_dict()})
        except (KeyError, IndexError, RuntimeError) as error:
            raise InputError(f"The stored model does not fit this state or this version of feat: {error}") from error
        return module

    def closed_form(self) -> "OneSidedTransport":
        """The same map without anything learned: independent torsions, and no path."""
        twin = copy.deepcopy(self, {id(self.space): self.space})
        for parameter in twin.torsions.head.parameters():
            parameter.detach().zero_()
        twin.steps = 0
        return twin

    def fit_kernels(self, q: Tensor, generator: torch.Generator) -> float:
        """Fit the kernels and the time grid to the trained field. N steps add this over N to the work's variance."""
        symmetric = self.space.symmetry is not None
        angles, y = self.map.encode(spread(q, _PROBED // (8 if symmetric else 1)))
        self.fit = FieldFit.of(self.field(angles), y.float(), self.widths, symmetric, generator)
        return 2 * self.fit.length**2

    def use_steps(self, steps: int) -> None:
        assert self.fit is not None
        self.steps = steps
        self.kernels = [kernels.to(self.map.soft.device) for kernels in self.fit.kernels(steps, _EPSILON)]

    def _excess(self, origin: Tensor, y: Tensor) -> Tensor:
        return _excess_score(self.space, self.map, origin, y)

    def _given(self, angles: Tensor) -> tuple[Tensor, Tensor]:
        """What stays fixed along a path: q at y = 0, and the torsions' features."""
        origin, _ = self.map.decode(angles, angles.new_zeros(len(angles), self.dim))
        return origin.float(), harmonics(angles.float(), ORDERS)

    def _field(self, origin: Tensor, features: Tensor) -> Fields:
        def field(x: Tensor, t: Tensor) -> Tensor:
            scale = self.widths.variance(t).rsqrt()
            hint = self._excess(origin, x * OneSided.weights(t[:, None])[1]) * (self.widths.squares * scale)
            shrink = (1 + hint.square().sum(1, keepdim=True) / self.hint_norm**2).rsqrt()
            hint = hint * shrink
            inputs = torch.cat([features, hint, 3 * (1 - shrink)], dim=1)
            return self.network(x, self.widths.clock(t), inputs, hint) * scale[:, None]

        return field

    def field(self, angles: Tensor) -> Fields:
        """g(x, t) of shape (n, 1, d) at these soft torsions (n, k), as `OneSided` defines it."""
        return self._field(*self._given(angles))

    def _training_times(self, u: Tensor) -> Tensor:
        if self.space.harmonic:
            return 1 - u**1.5  # detail appears late
        if self.space.symmetry:
            return self.widths.time(u)
        return torch.where(u < 0.5, 2 * u, self.widths.time(2 * u - 1))  # wells are told apart early, and narrow late

    def field_loss(self, q: Tensor, batch: int, generator: torch.Generator) -> Callable[[], Tensor]:
        angles, white = self.map.encode(q)
        samples, (origins, features) = white.float(), self._given(angles)
        excesses = in_batches(self._excess, origins, samples)
        roughness = excesses.square().mean() if self.space.symmetry else excesses.square().mean(0)

        def loss() -> Tensor:
            y, excess, origin, feature = draw(batch, generator, samples, excesses, origins, features)
            z = torch.randn(y.shape, generator=generator, device=y.device)
            t = self._training_times(torch.rand(batch, generator=generator, device=y.device))
            x, target, scale = OneSided.example(End(y, excess, roughness), z, t)
            return (scale * self._field(origin, feature)(x, t) - target).square().sum((1, 2)).mean()

        return loss

    def _walk(self, y: Tensor, angles: Tensor, direction: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        if not self.steps:
            return y, y.new_zeros(len(y), dtype=torch.float64)
        onward, back = self.kernels[::direction]
        return walk(y.float(), self.field(angles), onward, back, generator)

    @torch.no_grad()
    def forward_paths(self, n: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """The works of n paths from the reference, and the configurations at which they end."""
        angles, log_density = self.torsions.sample(n, generator)
        z = torch.randn(n, self.dim, generator=generator, device=generator.device)
        y, log_ratio = self._walk(z, angles, 1, generator)
        q, offset = self.placed(angles, log_density, y)
        u, x = self.space.energy(q)
        return u + offset - gaussian_energy(z) + log_ratio, x

    @torch.no_grad()
    def reverse_paths(self, x: Tensor, generator: torch.Generator) -> Tensor:
        """The works of paths from the configurations x to the reference."""
        q = self.space.to_internal(x)
        angles, y, log_density = self.split(q)
        z, log_ratio = self._walk(y, angles, -1, generator)
        u, _ = self.space.energy(q)
        return gaussian_energy(z) - log_density - u + self.map.log_det + log_ratio
