"""Double wells and the funnel: targets that are hard for their many modes or their many scales."""

import math

import torch
from torch import Tensor


def many_well(x: Tensor) -> Tensor:
    """Independent pairs (a, b) of coordinates, each with a⁴ − 6a² − a/2 + b²/2."""
    a, squares = x[:, ::2], x.square()
    return (squares[:, ::2] * (squares[:, ::2] - 6) + (squares[:, 1::2] - a) / 2).sum(1)


def many_well_log_z(dim: int) -> float:
    """By quadrature over one pair."""
    a = torch.linspace(-5, 5, 4001, dtype=torch.float64)
    well = (-many_well(torch.stack([a, 0 * a], dim=1))).logsumexp(0) + (a[1] - a[0]).log()
    return dim // 2 * (float(well) + math.log(2 * math.pi) / 2)


def funnel(x: Tensor) -> Tensor:
    """x₀ ~ N(0, 9), and the others ~ N(0, exp(x₀)). It is normalised."""
    neck, others = x[:, 0], x.shape[1] - 1
    constant = math.log(3) + x.shape[1] * math.log(2 * math.pi) / 2
    return neck**2 / 18 + (x[:, 1:].square().sum(1) * (-neck).exp() + others * neck) / 2 + constant


def double_well_cluster(x: Tensor) -> Tensor:
    """Particles in a plane, with 0.9 (r − 4)⁴ − 4 (r − 4)² between each pair."""
    x = x.view(len(x), -1, 2)
    i, j = torch.triu_indices(x.shape[1], x.shape[1], 1, device=x.device)
    squares = (((x[:, i] - x[:, j]).square().sum(2) + 1e-12).sqrt() - 4).square()
    return (squares * (0.9 * squares - 4)).sum(1)
