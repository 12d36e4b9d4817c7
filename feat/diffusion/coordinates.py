"""The coordinates in which a model diffuses, and the way between them and the user's configurations."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from feat.coordinates.whitening import GaussianMap, soft_angles
from feat.coordinates.zmatrix import ZMatrix
from feat.errors import InputError

_VIBRATION = 0.4  # the spread given to a whitened vibration: about that of a torsion within its basin, in radians


class Coordinates(ABC):
    """A configuration x is y (n, d), which diffuses, with `given` (n, k), which is drawn once from an exact density.

    Most models have nothing given. Configurations are handed to the user with the dtype and device of `like`.
    """

    shape: tuple[int, ...]  # of one configuration
    periodic: Tensor  # (d,)
    like: Tensor

    @abstractmethod
    def encode(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """y in float32, and what is given."""

    @abstractmethod
    def decode(self, y: Tensor, given: Tensor) -> Tensor:
        """x, through which gradients reach y."""

    @abstractmethod
    def tensors(self) -> dict[str, Tensor]:
        """All that defines these coordinates."""

    def log_volume(self, y: Tensor, given: Tensor) -> Tensor:
        """ln |dx/dy| in float64; −inf where y stands for no configuration."""
        return y.new_zeros(len(y), dtype=torch.float64)

    def draw_given(self, n: int, generator: torch.Generator) -> Tensor:
        return torch.zeros(n, 0, device=generator.device)

    def log_given(self, given: Tensor) -> Tensor:
        return given.new_zeros(len(given), dtype=torch.float64)

    def same(self, other: "Coordinates") -> bool:
        mine, theirs = self.tensors(), other.tensors()
        return mine.keys() == theirs.keys() and all(torch.equal(mine[k].cpu(), theirs[k].cpu()) for k in mine)


class PlainCoordinates(Coordinates):
    """The user's own. Periodic ones are angles in radians, and come back between −π and π."""

    def __init__(self, periodic: Tensor, like: Tensor) -> None:
        self.periodic, self.like, self.shape = periodic, like.new_zeros(0), (len(periodic),)
        self._wraps = bool(periodic.any())

    def encode(self, x: Tensor) -> tuple[Tensor, Tensor]:
        y = x.to(self.periodic.device, torch.float32)
        return y, y[:, :0]

    def decode(self, y: Tensor, given: Tensor) -> Tensor:
        return (torch.where(self.periodic, (y + math.pi) % (2 * math.pi) - math.pi, y) if self._wraps else y).to(
            self.like
        )

    def tensors(self) -> dict[str, Tensor]:
        return {"periodic": self.periodic}


class _Placed(torch.autograd.Function):
    """Internal coordinates to atoms. Its gradient is that of a function that ignores translation and rotation."""

    @staticmethod
    def forward(ctx: torch.autograd.function.FunctionCtx, q: Tensor, zmatrix: ZMatrix) -> Tensor:
        x = zmatrix.to_cartesian(q.detach())
        ctx.kept = zmatrix, q.detach().float(), x.clone()  # type: ignore[attr-defined]
        return x

    @staticmethod
    def backward(ctx: torch.autograd.function.FunctionCtx, gradient: Tensor) -> tuple[Tensor, None]:
        zmatrix, q, x = ctx.kept  # type: ignore[attr-defined]
        pulled, volume = (zmatrix.score(q, x, g) for g in (gradient.contiguous().clone(), torch.zeros_like(x)))
        return (pulled - volume).double(), None


class Internal(Coordinates):
    """A molecule's soft torsions, then its other internal coordinates as the closed-form map whitens them."""

    def __init__(self, zmatrix: ZMatrix, closed_form: GaussianMap) -> None:
        self.zmatrix, self.map, self.shape = zmatrix, closed_form, (zmatrix.n, 3)
        self.like = torch.zeros(0, dtype=torch.float32)
        self.periodic = torch.arange(len(zmatrix.periodic), device=zmatrix.rows.device) < len(closed_form.soft)

    @classmethod
    def fitted(cls, zmatrix: ZMatrix, frames: Tensor) -> "Internal":
        q = zmatrix.to_internal(frames)
        return cls(zmatrix, GaussianMap(q, zmatrix.periodic, soft_angles(q, zmatrix.periodic)))

    @classmethod
    def restored(cls, stored: dict[str, Tensor]) -> "Internal":
        zmatrix = ZMatrix.stored(stored["chart"], len(stored["chart"]))
        soft = torch.zeros_like(zmatrix.periodic)
        soft[stored["map.soft"]] = True
        blank = torch.rand(
            4 * len(soft) + 50, len(soft), generator=torch.Generator().manual_seed(0), dtype=torch.float64
        )
        closed_form = GaussianMap(blank.to(soft.device), zmatrix.periodic, soft)
        if not torch.equal(closed_form.stiff, stored["map.stiff"]):
            raise InputError("The stored model's internal coordinates do not fit one another.")
        closed_form.load_state_dict({name: stored[f"map.{name}"] for name in closed_form.state_dict()})
        return cls(zmatrix, closed_form)

    def tensors(self) -> dict[str, Tensor]:
        return {"chart": self.zmatrix.rows} | self.map.state_dict(prefix="map.")

    def encode(self, x: Tensor) -> tuple[Tensor, Tensor]:
        angles, white = self.map.encode(self.zmatrix.to_internal(x.to(self.periodic.device)))
        y = torch.cat([angles, _VIBRATION * white], dim=1).float()
        return y, y[:, :0]

    def internal(self, y: Tensor, given: Tensor) -> tuple[Tensor, Tensor]:
        """The Z-matrix's coordinates q, and ln |dq/dy|."""
        angles, white = y.double().split([len(self.map.soft), len(self.map.stiff)], dim=1)
        q, log_det = self.map.decode(angles, white / _VIBRATION)
        return q, log_det - white.shape[1] * math.log(_VIBRATION)

    def decode(self, y: Tensor, given: Tensor) -> Tensor:
        x: Tensor = _Placed.apply(self.internal(y, given)[0], self.zmatrix)
        return x.to(self.like)

    def log_volume(self, y: Tensor, given: Tensor) -> Tensor:
        q, log_det = self.internal(y, given)
        return log_det + self.zmatrix.log_jacobian(q)
