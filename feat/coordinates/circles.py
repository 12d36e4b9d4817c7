"""Densities on the circle, held as their values at evenly spaced knots, with straight lines in between."""

import math

import torch
from torch import Tensor, nn

KNOTS = 128
SPACING = 2 * math.pi / KNOTS
_EDGE = 1e-15  # keeps the cut itself at a finite distance


def harmonics(angles: Tensor, orders: int) -> Tensor:
    """cos kθ and sin kθ for k up to `orders`: (n, m) to (n, 2 · orders · m), in blocks of m."""
    multiples = torch.cat([k * angles for k in range(1, orders + 1)], dim=1)
    return torch.cat([multiples.cos(), multiples.sin()], dim=1)


def _blurred(density: Tensor, width: float) -> Tensor:
    knots = torch.arange(KNOTS).to(density) * SPACING
    return density @ (((knots[:, None] - knots).cos() - 1) / width**2).exp()


def marginals(angles: Tensor, floor: float) -> Tensor:
    """Each angle's own density (m, KNOTS) from samples (n, m), with the share `floor` spread over the whole circle."""
    nearest = (angles.T / SPACING).round().long() % KNOTS
    counts = angles.new_zeros(len(nearest), KNOTS).scatter_add_(1, nearest, torch.ones_like(angles.T))
    density = _blurred(counts, 0.05)
    return ((1 - floor) * density / density.mean(1, keepdim=True) + floor) / (2 * math.pi)


class Unrolling(nn.Module):
    """y = Φ⁻¹(F(θ)) for each angle, where F integrates its marginal density around the circle from its emptiest point.

    This is an exact map from the circle to the line, under which each angle alone is close to a standard Gaussian.
    """

    def __init__(self, angles: Tensor) -> None:
        super().__init__()
        density = marginals(angles, floor=0.05)
        start = _blurred(density, 0.4).argmin(1)
        density = density.gather(1, (start[:, None] + torch.arange(KNOTS + 1, device=angles.device)) % KNOTS)
        areas = (density[:, 1:] + density[:, :-1]) * SPACING / 2
        self.cut, self.density = nn.Buffer(start.to(angles) * SPACING), nn.Buffer(density)
        self.cumulative = nn.Buffer(nn.functional.pad(areas.cumsum(1), (1, 0)))

    def _piece(self, index: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """F, its slope and its curvature at the start of each interval."""
        low = self.density.gather(1, index)
        return self.cumulative.gather(1, index), low, (self.density.gather(1, index + 1) - low) / SPACING

    def to_line(self, angles: Tensor) -> Tensor:
        position = ((angles - self.cut) % (2 * math.pi)).T
        index = (position / SPACING).long().clamp(0, KNOTS - 1)
        (area, low, slope), offset = self._piece(index), position - index.to(position) * SPACING
        return torch.special.ndtri((area + offset * (low + slope * offset / 2)).clamp(_EDGE, 1 - _EDGE)).T

    def to_circle(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """The angles, and ln |dθ/dy| summed over them."""
        target = torch.special.ndtr(y.T).contiguous()
        index = (torch.searchsorted(self.cumulative, target.detach()) - 1).clamp(0, KNOTS - 1)
        area, low, slope = self._piece(index)
        density = (low**2 + 2 * slope * (target - area)).sqrt()
        angles = (index.to(y) * SPACING + 2 * (target - area) / (low + density)).T + self.cut
        return angles, -(y**2 / 2 + math.log(2 * math.pi) / 2 + density.T.log()).sum(1)
