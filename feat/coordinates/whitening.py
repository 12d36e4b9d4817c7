"""The closed-form map: it sets the soft angles aside and makes all other coordinates nearly a standard Gaussian."""

import math

import torch
from torch import Tensor, nn

from feat.coordinates.circles import harmonics
from feat.coordinates.symmetry import Symmetry
from feat.errors import InputError

_HARMONICS = 3
_SOFT_SPREAD = 0.3  # radians: an angle that spreads more than this is soft,
_SECOND_BASIN = 1.3  # and so is one that is ever this far from its mean
_PACKED_REACH = 1.8


def _wrapped(angles: Tensor) -> Tensor:
    return (angles + math.pi) % (2 * math.pi) - math.pi


def _features(angles: Tensor) -> Tensor:
    return nn.functional.pad(harmonics(angles, _HARMONICS), (0, 1), value=1.0)


def _circular_mean(angles: Tensor) -> Tensor:
    return torch.atan2(angles.sin().mean(0), angles.cos().mean(0))


def _regression(features: Tensor, values: Tensor) -> Tensor:
    ridge = (1e-4 * len(values) + 1) * torch.eye(features.shape[1]).to(values)
    return torch.linalg.solve(features.T @ features + ridge, features.T @ values).contiguous()


def _spectrum(matrix: Tensor) -> tuple[Tensor, Tensor]:
    values, vectors = (t.to(matrix) for t in torch.linalg.eigh(matrix.cpu()))
    return values.clamp(min=0), vectors


def soft_angles(q: Tensor, periodic: Tensor, packed: bool = False) -> Tensor:
    """Which columns of the samples q are angles that wander, rather than vibrate about one value.

    In a `packed` structure even wide vibrations are tightly coupled, which the Gaussian captures best.
    """
    spread = _wrapped(q - _circular_mean(q))
    farthest = spread.abs().amax(0)
    return periodic & (
        farthest > _PACKED_REACH if packed else (spread.std(0) > _SOFT_SPREAD) | (farthest > _SECOND_BASIN)
    )


class GaussianMap(nn.Module):
    """q (n, d) ↔ its soft angles θ (n, k) and white coordinates y (n, d − k), in float64, fitted to samples of q.

    The stiff coordinates are regressed on Fourier features of θ. What remains is scaled and decorrelated by the
    symmetric root of its correlation matrix, so that each y stays close to one coordinate. With a `symmetry`, the
    mean and the covariance are averaged over it, and the map commutes with it.
    """

    def __init__(self, q: Tensor, periodic: Tensor, soft: Tensor, symmetry: Symmetry | None = None) -> None:
        super().__init__()
        self.soft, self.stiff = nn.Buffer(soft.nonzero()[:, 0]), nn.Buffer((~soft).nonzero()[:, 0])
        self.periodic = nn.Buffer(periodic[self.stiff])
        centre = torch.where(periodic, _circular_mean(q), q.mean(0))
        self.centre = nn.Buffer((symmetry.centre(centre) if symmetry else centre)[self.stiff])
        features, offsets = _features(q[:, self.soft]), self._offsets(q)
        slopes = _regression(features, offsets)
        self.slopes = nn.Buffer(torch.zeros_like(slopes) if symmetry else slopes)
        residuals = offsets - features @ self.slopes
        covariance = residuals.T @ residuals / len(q)
        covariance = symmetry.averaged(covariance) if symmetry else covariance
        scale = covariance.diagonal() if symmetry else residuals.std(0)
        if not bool((scale > 0).all()):
            raise InputError(f"Coordinate {int(self.stiff[scale.argmin()])} is the same in every sample; remove it.")
        self.colouring, self.whitening = (
            nn.Buffer(torch.empty_like(covariance)),
            nn.Buffer(torch.empty_like(covariance)),
        )
        self.log_det = nn.Buffer(q.new_zeros(()))
        self.jacobian = nn.Buffer(torch.zeros(len(self.stiff), q.shape[1], device=q.device))  # dq/dy, in float32
        self._whiten(covariance, floor=1 / len(q) ** 2)

    def _whiten(self, covariance: Tensor, floor: float) -> None:
        scale = covariance.diagonal().sqrt()
        values, vectors = _spectrum(covariance / scale / scale[:, None])
        roots = (values + floor).sqrt()
        self.colouring.copy_((vectors * roots) @ vectors.T * scale)
        self.whitening.copy_((vectors / roots) @ vectors.T / scale[:, None])
        self.log_det.copy_(roots.log().sum() + scale.log().sum())
        self.jacobian.index_copy_(1, self.stiff, self.colouring.float())

    def refine(self, q: Tensor, score: Tensor) -> None:
        """Refit with the samples' scores (n, d) as well. For a Gaussian, that leaves no sampling error at all.

        The new covariance is the geometric mean of the samples' own and the inverse of the scores'.
        """
        features, pull = _features(q[:, self.soft]), score.double()[:, self.stiff] @ self.colouring.T
        pull = pull - pull.mean(0)  # a region's walls bear the mean force
        slopes = _regression(features, pull)
        pull = pull - features @ slopes
        values, vectors = _spectrum(pull.T @ pull / len(q))
        between = (vectors * (values + 1e-8).rsqrt()) @ vectors.T @ self.colouring
        self.slopes.add_(slopes @ between)
        self._whiten(self.colouring.T @ between, floor=1 / len(q) ** 2)

    def turn(self, axes: Tensor) -> None:
        """Make the columns of this orthogonal matrix the white coordinates' axes."""
        axes = axes.to(self.colouring)
        self.colouring.copy_(axes.T @ self.colouring)
        self.whitening.copy_(self.whitening @ axes)
        self.jacobian.index_copy_(1, self.stiff, self.colouring.float())

    def _offsets(self, q: Tensor) -> Tensor:
        offsets = q[:, self.stiff] - self.centre
        return torch.where(self.periodic, _wrapped(offsets), offsets)

    def encode(self, q: Tensor) -> tuple[Tensor, Tensor]:
        angles = q[:, self.soft]
        return angles, (self._offsets(q) - _features(angles) @ self.slopes) @ self.whitening

    def decode(self, angles: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """q, and ln |det dq/dy|. That is −inf where a stiff angle has gone past half a turn, and would count twice."""
        offsets = y @ self.colouring + _features(angles) @ self.slopes
        q = y.new_empty(len(y), len(self.soft) + len(self.stiff))
        q[:, self.soft], q[:, self.stiff] = angles, offsets + self.centre
        return q, torch.where(((offsets.abs() > math.pi) & self.periodic).any(1), -math.inf, self.log_det)
