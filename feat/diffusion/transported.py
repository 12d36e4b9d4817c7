"""A one-sided FEAT model as a diffusion model.

Its interpolant x_t = a z + b y, divided by b, is y + τ z with τ = a / b. Its soft torsions do not diffuse: they are
drawn from their own exact density, and the path is given them.
"""

import math

import torch
from torch import Tensor

from feat.coordinates.spaces import MolecularSpace
from feat.core.batches import spread
from feat.diffusion import inputs
from feat.diffusion.coordinates import Coordinates
from feat.diffusion.model import Model
from feat.diffusion.reference import GaussianReference, NoiseSchedule
from feat.diffusion.training import largest_noise
from feat.learning.one_sided import OneSidedTransport


class _Mapped(Coordinates):
    def __init__(self, transport: OneSidedTransport, like: Tensor) -> None:
        self._transport, self.like, self.shape = transport, like.new_zeros(0), tuple(like.shape[1:])
        self.periodic = torch.zeros(transport.dim, dtype=torch.bool, device=transport.map.soft.device)

    def tensors(self) -> dict[str, Tensor]:
        return self._transport.map.state_dict(prefix="map.") | self._transport.torsions.state_dict(prefix="torsions.")

    def encode(self, x: Tensor) -> tuple[Tensor, Tensor]:
        angles, y = self._transport.map.encode(self._transport.space.to_internal(x.to(self.periodic.device)))
        return y.float(), angles

    def decode(self, y: Tensor, given: Tensor) -> Tensor:
        q, space = self._transport.map.decode(given, y.detach().double())[0], self._transport.space
        return (space.zmatrix.to_cartesian(q) if isinstance(space, MolecularSpace) else q).to(self.like)

    def log_volume(self, y: Tensor, given: Tensor) -> Tensor:
        (q, log_det), space = self._transport.map.decode(given, y.double()), self._transport.space
        return log_det + space.zmatrix.log_jacobian(q) if isinstance(space, MolecularSpace) else log_det

    def draw_given(self, n: int, generator: torch.Generator) -> Tensor:
        return self._transport.torsions.sample(n, generator)[0]

    def log_given(self, given: Tensor) -> Tensor:
        return self._transport.torsions.log_density(given).double()


def as_model(transport: OneSidedTransport, x: Tensor, like: Tensor) -> Model:
    """The transport as a diffusion model, calibrated on its state's samples x. `like` gives the users' dtype."""
    transport.requires_grad_(False)

    @torch.no_grad()
    def score(y: Tensor, tau: Tensor, given: Tensor) -> Tensor:
        b = (1 + tau**2).rsqrt()
        return b**2 * (transport.field(given)(b * y, 1 - tau.atan() * (2 / math.pi))[:, 0] - y)

    coordinates = _Mapped(transport, like)
    y, given = coordinates.encode(x)
    schedule = NoiseSchedule(0.0, largest_noise(y, coordinates.periodic), 0.1)
    model = Model(
        score, coordinates, GaussianReference.gaussian(y, coordinates.periodic), schedule, differentiable=False
    )
    return model.calibrated(spread(y, 2048), spread(given, 2048), inputs.seeded(0, "transport", y.device))
