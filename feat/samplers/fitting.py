"""Fits a Gaussian mixture to samples by expectation-maximisation, and chooses its kind and size."""

import math

import torch
from torch import Tensor

from feat.core.batches import spread
from feat.samplers.mixtures import Components, Mixture, in_blocks, shares_of
from feat.samplers.target import Target

MAX_COMPONENTS = 81
_GROWTH = 3  # of the number of components, from one trial fit to the next
_PENALTY = 1.5  # for each parameter: Akaike's, and half as much again because the samples are correlated
_TRIAL_SAMPLES = 4096
_OUTPOSTS = 0.01  # their share of the weight
_PER_COORDINATE = 9  # components at most, in a product


class _Fit:
    """Expectation-maximisation for n points in B independent blocks of b coordinates, (B, b, n) in float64."""

    def __init__(self, x: Tensor, blocks: int, full: bool) -> None:
        x, self._full = in_blocks(x.double(), blocks), full
        self._centre = x.median(2).values[:, None]
        self.x = x = x - self._centre.mT
        size = x.shape[1]
        self._pairs = torch.triu_indices(size, size, device=x.device) if full else torch.arange(size).expand(2, -1)
        self._powers = x[:, :0]

    def powers(self) -> Tensor:
        """The points' first and second powers. They are made on first use, as a single component needs none."""
        if not self._powers.numel():
            x, (i, j) = self.x, self._pairs
            self._powers = torch.cat([torch.ones_like(x[:, :1]), x, x[:, i] * x[:, j]], dim=1)
        return self._powers

    def _moments(self, shares: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Counts (B, K), means (B, K, b), and mean products (B, K, b, b) or squares (B, K, b)."""
        x, counts, (i, j) = self.x, shares.sum(2) + 1e-20, self._pairs
        if shares.shape[1] == 1 and self._full:
            return counts, x.mean(2)[:, None], (x @ x.mT / x.shape[2])[:, None]
        means, second = (shares @ self.powers()[:, 1:].mT / counts[..., None]).split([x.shape[1], len(i)], dim=2)
        if self._full:
            second, packed = second.new_zeros(*means.shape, x.shape[1]), second
            second[..., i, j] = second[..., j, i] = packed
        return counts, means, second

    def maximised(self, shares: Tensor, importance: Tensor | None) -> Components:
        """The M step. A component with few points leans towards its diagonal, and an empty one is dropped."""
        counts = shares.sum(2)
        masses, means, second = self._moments(shares if importance is None else shares.mul_(importance))
        variances = (second.diagonal(dim1=2, dim2=3) if self._full else second) - means.square()
        floor = 1e-12 * (means.square() + self._centre.square()) + 1e-50
        alive = (counts >= 3) & (variances > floor).all(2)
        alive |= ~alive.any(1, keepdim=True) & (counts == counts.amax(1, keepdim=True))
        variances = torch.where(alive[..., None], variances.clamp(min=0) + floor, 1.0)
        weights = masses * alive / (masses * alive).sum(1, keepdim=True)
        if not self._full:
            return Components(weights, means + self._centre, variances.sqrt(), variances.rsqrt())
        lean = torch.where(alive, (-counts / (3 * means.shape[2])).exp(), 1.0)[..., None, None]
        covariances = (second - means[..., None] * means[:, :, None]).diagonal_scatter(variances * (1 + 1e-9), 0, 2, 3)
        roots, failed = torch.linalg.cholesky_ex(torch.lerp(covariances, variances.diag_embed(), lean))
        roots = torch.where(failed[..., None, None] > 0, variances.sqrt().diag_embed(), roots)
        identity = torch.eye(means.shape[2]).to(roots).expand_as(roots)
        inverses = torch.linalg.solve_triangular(roots, identity, upper=False)
        return Components(weights, means + self._centre, roots, inverses)

    def expected(self, components: Components) -> tuple[Tensor, float]:
        """The E step: each component's share of each point, and the log likelihood."""
        means, inverses, (i, j) = components.means - self._centre, components.inverses, self._pairs
        if self._full and means.shape[1] == 1:
            logs = components._replace(means=means).whitened(self.x)[1]
        else:
            precisions = inverses.mT @ inverses if self._full else inverses.square()
            linear = (precisions @ means[..., None])[..., 0] if self._full else precisions * means
            quadratic = precisions[..., i, j] * (1 + (i != j)) if self._full else precisions
            constant = (components.heights - (linear * means).sum(2) / 2).clamp(min=-1e100)
            logs = torch.cat([constant[..., None], linear, -quadratic / 2], dim=2) @ self.powers()
        shares, log_density = shares_of(logs)
        return shares, float(log_density.sum())

    def refined(self, shares: Tensor, rounds: int, importance: Tensor | None = None) -> tuple[Components, float]:
        """The components, and their score: the likelihood that new samples would lose. Lower is better."""
        before, n = -math.inf, shares.shape[2]
        for _ in range(rounds if shares.shape[1] > 1 else 1):
            components = self.maximised(shares, importance)
            shares, likelihood = self.expected(components)
            if abs(likelihood - before) < 0.01 * n / rounds:
                break
            before = likelihood
        used, score = components.weights.amax(0) > 0, _PENALTY * components.parameters - likelihood
        return Components(*(t[:, used] for t in components)), score if math.isfinite(score) else math.inf


def _seeded(x: Tensor, sharpness: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Shares (B, K, n) by the nearest of K seeds, which are chosen far from one another so that no cluster is left out.

    Far is judged by each point's own `sharpness`, so that a narrow part of the target gets as many as a wide one.
    """
    local, typical = sharpness.square(), sharpness.median(2, keepdim=True).values.square()
    remote, distance = torch.full_like(x[:, 0], 1e30), torch.full_like(x[:, 0], math.inf)
    nearest = torch.zeros_like(distance, dtype=torch.long)
    for k in range(count):
        if k % 2 and x.shape[1] > 1:
            seed = remote.argmax(1, keepdim=True)
        else:
            below = remote.sqrt().cumsum(1)
            uniform = torch.rand(len(x), 1, generator=generator, device=x.device)
            seed = torch.searchsorted(below, uniform * below[:, -1:]).clamp(max=x.shape[2] - 1)
        squares = (x - x.gather(2, seed[:, None].expand(-1, x.shape[1], -1))).square_()
        remote, new = remote.minimum((squares * local).sum(1)), squares.mul_(typical).sum(1)
        nearest, distance = torch.where(new < distance, k, nearest), distance.minimum(new)
    return (nearest[:, None] == torch.arange(count, device=x.device)[:, None]).double()


def fit_mixture(
    target: Target, x: Tensor, most: int, generator: torch.Generator, outposts: Tensor | None = None
) -> Mixture:
    """The best of full mixtures, diagonal ones and products, with up to `most` components, for the samples x.

    `outposts` are points that lie further out than samples do. They help to place the components, and then keep
    next to none of the weight, so that the mixture has tails where the target may have some.
    """
    some, dim = spread(x, _TRIAL_SAMPLES), x.shape[1]
    if outposts is not None and most > 1:
        some = torch.cat([spread(x, 3 * _TRIAL_SAMPLES // 4), spread(outposts, _TRIAL_SAMPLES // 4)])
    sharpness = (target(some)[1].abs() + 0.1 / some.std(0)).clamp(max=1e8)
    found = []
    for blocks, full in dict.fromkeys([(1, dim > 1), (1, False), (dim, False)]):
        fit, points = _Fit(some, blocks, full), (in_blocks(some, blocks), in_blocks(sharpness, blocks))
        limit = min(most, 2 * len(some) // dim**2 if full else _PER_COORDINATE if blocks > 1 else most)
        count, best = 1, math.inf
        while True:
            components, score = fit.refined(_seeded(*points, count, generator), rounds=10)
            found.append((score, components))
            leader = min(pair[0] for pair in found)
            # A kind that trails by many times what its last components gained will not catch up.
            if not score < best or count >= limit or (count > _GROWTH and score - leader > 5 * (best - score)):
                break
            count, best = min(_GROWTH * count, limit), score
    components = min(found, key=lambda pair: pair[0])[1]
    if outposts is not None:
        outposts = spread(outposts, len(x) // 4)[: None if components.weights.shape[1] > 1 else 0]
        importance = x.new_ones(len(x) + len(outposts))
        importance[len(x) :] = _OUTPOSTS * len(x) / max(len(outposts), 1)
        fit = _Fit(torch.cat([x, outposts]), len(components.weights), components.full)
        components, _ = fit.refined(fit.expected(components)[0], 5 * math.ceil(len(x) / _TRIAL_SAMPLES), importance)
    return Mixture(target, components)
