"""Pairs the samples of two states so that the lines between them are short, and seldom cross."""

import numpy as np
import torch
from torch import Tensor

from feat.coordinates.symmetry import Particles, Symmetry
from feat.estimators.rotations import best_rotation
from feat.learning.interpolants import End

_MINIBATCH = 256
_ALIGNMENTS = 3  # rounds of relabelling and rotating


def _matches(a: Tensor, b: Tensor) -> Tensor:
    """For each set of points a (sets, n, d), the order of the set b with the least sum of squared distances."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and only two-sided transport needs it

    orders = [linear_sum_assignment(each, maximize=True)[1] for each in (a @ b.mT).cpu().numpy()]
    return torch.as_tensor(np.stack(orders), device=a.device)


def aligned(onto: Tensor, x: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor]:
    """Relabel (Hungarian) and rotate (Kabsch) each centred cloud x (n, particles, D) onto another, with its vectors."""
    for _ in range(_ALIGNMENTS):
        order = _matches(onto, x)[:, :, None]
        x, vectors = x.take_along_dim(order, 1), vectors.take_along_dim(order, 1)
        turn = torch.as_tensor(best_rotation(x.cpu().numpy(), onto.cpu().numpy())).to(x)
        x, vectors = x @ turn, vectors @ turn
    return x, vectors


def paired(start: End, end: End, symmetry: Symmetry | None, count: int, generator: torch.Generator) -> tuple[End, End]:
    """About `count` pairs, row by row, from optimal transport within minibatches.

    Particles are matched by their sorted distances from the centre, and then aligned. That changes no marginal that an
    equivariant network can see.
    """
    shape = -(-count // _MINIBATCH), _MINIBATCH
    first, second = (torch.randint(len(e.y), shape, generator=generator, device=e.y.device) for e in (start, end))

    def clouds(q: Tensor) -> Tensor:
        assert isinstance(symmetry, Particles)
        return symmetry.full(q).view(len(q), symmetry.count, -1)

    a, b = (clouds(e.y).norm(dim=2).sort()[0] if isinstance(symmetry, Particles) else e.y for e in (start, end))
    first, second = first.flatten(), second.gather(1, _matches(a[first], b[second])).flatten()
    y, excess = end.y[second], end.excess[second]
    if isinstance(symmetry, Particles):
        y, excess = map(symmetry.free, aligned(clouds(start.y[first]), clouds(y), clouds(excess)))
    return End(start.y[first], start.excess[first], start.roughness), End(y, excess, end.roughness)
