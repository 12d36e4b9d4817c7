"""Searches an energy function for basins that a set of samples never visited.

Samples cannot show what they missed, so the energy itself is searched. Points far from the samples are minimised, and
so are the dips along rays, which find basins too narrow to be hit by chance. A minimum that lies behind a barrier is
weighed against the samples' own minima, and counts as missed if far fewer samples lie near it than it should have.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from feat.core.batches import draw, in_batches, spread
from feat.core.budget import check_cutoff
from feat.core.descent import minimised

REACH = 100.0  # standard deviations of the samples, along each ray
_RADII = 192  # points on a ray, in steps of 3%
_NUMBERS = 2**23  # in all points of all rays together, which leaves fewer rays in many dimensions
_DESCENTS = 128  # from samples, and from dips; and twice as many from far points, and from between the samples
_ITERATIONS = 150
_WEIGHED = 8  # minima, each of the visited and the new ones
_BARRIER = 1.0  # kT
_PLUNGE = 30.0  # kT below the samples' lowest minimum, from which a point is weighed though no barrier hides it

EnergyAndScore = Callable[[Tensor, bool], tuple[Tensor, Tensor]]
"""u (n,) in kT at points (n, d), and −∇u if the second argument asks for it."""


@dataclass(frozen=True)
class Search:
    """The missed basins, heaviest first, and how far the search went."""

    minima: Tensor  # (k, d)
    widths: Tensor  # (k,): about the narrowest width of each
    weights: Tensor  # (k,): each one's weight over that of all visited basins
    rays: int
    reach: float


class _Whitened:
    """The energy in coordinates where the samples have mean zero and unit covariance, and +inf where it fails."""

    def __init__(self, energy: EnergyAndScore, x: Tensor) -> None:
        self._energy, self.mean = energy, x.mean(0)
        covariance = torch.atleast_2d(x.T.cov())
        share = 1e-9 if len(x) >= 4 * x.shape[1] else 1.0  # of the diagonal: few samples show no correlations
        self.root = torch.linalg.cholesky(covariance.lerp(covariance.diag().add(1e-30).diag(), share))

    def of(self, displacement: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(self.root.T, displacement, upper=True, left=False)

    def point(self, z: Tensor) -> Tensor:
        return self.mean + z @ self.root.T

    def __call__(self, z: Tensor, score: bool = True) -> tuple[Tensor, Tensor]:
        check_cutoff()
        try:
            u, pull = self._energy(self.point(z), score)
        except (ValueError, ArithmeticError, AssertionError, RuntimeError):  # such as a distribution off its support
            return z.new_full((len(z),), math.inf), torch.zeros_like(z)
        u = u.to(z).nan_to_num(math.inf, math.inf, -math.inf)
        return u, pull.to(z).nan_to_num(0.0, 0.0, 0.0) @ self.root if score else z

    def along(self, points: Tensor) -> Tensor:
        """u at points (..., d)."""
        return in_batches(lambda z: self(z, False)[0], points.flatten(0, -2)).view(points.shape[:-1])


def _minimised(energy: _Whitened, z: Tensor) -> tuple[Tensor, Tensor]:
    return minimised(energy, z, _ITERATIONS, 0.01, 100 * REACH)


def _distinct(z: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
    """One of each minimum, lowest first."""
    order = u.argsort()[: int((u < math.inf).sum())]
    z, u = z[order], u[order]
    kept = ~(torch.cdist(z, z) < 0.03).tril(-1).any(1)
    return z[kept], u[kept]


def _rays(energy: _Whitened, visited: Tensor, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Their origins and directions: towards a mirror image, along the diagonal and the axes, and then at random."""
    dim = visited.shape[1]
    (origins,) = draw(count, generator, visited)
    directions = torch.randn(count, dim, generator=generator, device=generator.device).to(visited)
    special = torch.cat([energy.point(visited[:1]), visited.new_ones(1, dim), torch.eye(dim).to(visited)])
    special = energy.of(special[: count // 4])
    origins[: 2 * len(special)], directions[: 2 * len(special)] = visited[0], torch.cat([special, -special])
    return origins, torch.nn.functional.normalize(directions, dim=1)


def _outlying_starts(
    energy: _Whitened, origins: Tensor, directions: Tensor, generator: torch.Generator
) -> tuple[Tensor, float]:
    """The deepest dips along the rays, and random points on them; also how far out the energy was finite."""
    radii = torch.logspace(math.log10(0.3), math.log10(REACH), _RADII).to(origins)
    u = torch.cat([energy.along(origins[:, None] + some[:, None] * directions[:, None]) for some in radii.split(8)], 1)
    depth = (u.cummax(1).values - u).nan_to_num(0.0, 1e30)
    depth[:, 1:] *= u[:, 1:] < u[:, :-1]
    depth[:, :-1] *= u[:, :-1] <= u[:, 1:]
    dips = depth.flatten().topk(_DESCENTS)
    chance = torch.randint(u.numel(), (2 * _DESCENTS,), generator=generator, device=generator.device)
    ray, radius = torch.unravel_index(torch.cat([dips.indices[dips.values > 0], chance]), u.shape)
    reach = float((radii * u.isfinite().any(0)).max())
    return origins[ray] + radii[radius, None] * directions[ray], reach


@dataclass(frozen=True)
class _Basin:
    """A basin as a product of one-dimensional integrals along the normal modes of its minimum."""

    z: Tensor
    u: Tensor
    modes: Tensor  # (d, d): each row is one standard deviation long

    @classmethod
    def at(cls, energy: _Whitened, z: Tensor, u: Tensor) -> "_Basin":
        shifts = 1e-3 * torch.eye(len(z)).to(z)
        hessian = energy(z - shifts)[1] - energy(z + shifts)[1]
        modes = torch.linalg.eigh(hessian + hessian.T).eigenvectors.T
        distances = torch.logspace(-4, math.log10(REACH), 24).to(z)
        rises = torch.stack([energy.along(z + d * torch.cat([modes, -modes])) - u for d in distances], 1)
        inside = (rises.cummax(1).values - rises < _BARRIER).cumprod(1)  # up to the rim
        weights = (-rises.nan_to_num(0.0).clamp(min=0)).exp() * inside
        halves = distances[0] + (weights * distances).sum(1) * (distances[1] / distances[0]).log()
        return cls(z, u, modes * halves.view(2, -1).sum(0)[:, None] / math.sqrt(2 * math.pi))

    @property
    def log_weight(self) -> float:
        return float((math.sqrt(2 * math.pi) * self.modes.norm(dim=1)).log().sum() - self.u)

    def confirmed(self, energy: _Whitened, generator: torch.Generator) -> float:
        """`log_weight`, or less if importance sampling finds less. That cannot come out far too high."""
        noise = torch.randn(256, len(self.z), generator=generator, device=generator.device).to(self.z)
        excess = energy.along(self.z + noise @ self.modes) - self.u - noise.square().sum(1) / 2
        return self.log_weight + min(float((-excess.nan_to_num(0.0)).logsumexp(0)) - math.log(len(noise)) + 1, 0.0)


def _parted(energy: _Whitened, a: Tensor, b: Tensor) -> Tensor:
    """Whether a barrier stands on the straight way from each of a (n, d) to its b."""
    u = energy.along(a[:, None].lerp(b[:, None], torch.logspace(-4, 0, 64).to(a)[:, None]))
    return u.amax(1) > u[:, 0].maximum(u[:, -1]) + _BARRIER


def missed_basins(function: EnergyAndScore, samples: Tensor, generator: torch.Generator, rays: int = 512) -> Search:
    """Search around the samples (n, d) with up to so many `rays`."""
    x = spread(samples, 20_000).double()
    energy, rays = _Whitened(function, x), max(min(rays, _NUMBERS // (_RADII * x.shape[1])), 64)
    cloud = energy.of(x - energy.mean)

    def shares(minima: Tensor) -> Tensor:
        return torch.cdist(cloud, minima).argmin(1).bincount(minlength=len(minima)) / len(x)

    visited, floors = _distinct(*_minimised(energy, spread(cloud, _DESCENTS)))
    few = 0.1 / len(visited)  # as a share of the samples: such a basin may only have caught another's tail
    full = shares(visited) >= few
    starts, reach = _outlying_starts(energy, *_rays(energy, visited[full], rays, generator), generator)
    between = torch.stack([draw(2 * _DESCENTS, generator, cloud)[0] for _ in range(2)]).sum(0) / math.sqrt(2)
    minima, depths = _distinct(*_minimised(energy, torch.cat([starts, between, visited])))
    visited, floors = visited[full], floors[full]

    near = (torch.cdist(cloud, minima) < torch.cdist(cloud, visited).amin(1, keepdim=True)).double().mean(0)
    rows = (near < few).nonzero()[:, 0]
    if len(rows):
        nearest = visited[torch.cdist(minima[rows], visited).argmin(1)]
        rows = rows[_parted(energy, minima[rows], nearest) | (depths[rows] < floors[0] - _PLUNGE)]
    found = []
    if len(rows):
        held, fullest = shares(visited).topk(min(_WEIGHED, len(visited)))
        known = x.new_tensor([_Basin.at(energy, visited[k], floors[k]).log_weight for k in fullest])
        log_z = float(known.logsumexp(0) - held.sum().log())
    for _ in range(_WEIGHED):
        if not len(rows):
            break
        k, basin = int(rows[0]), _Basin.at(energy, minima[rows[0]], depths[rows[0]])
        weight = math.exp(min(basin.confirmed(energy, generator) - log_z, 100))
        if weight / (1 + weight) > 10 * near[k] + 5 / len(x):
            found.append((weight, float((basin.modes @ energy.root.T).norm(dim=1).min()), k))
        rows = rows[_parted(energy, minima[rows], minima[k].expand(len(rows), -1))]
    weights, widths, rows = x.new_tensor(sorted(found, reverse=True)).view(-1, 3).T
    return Search(energy.point(minima[rows.long()]), widths, weights, rays, reach)
