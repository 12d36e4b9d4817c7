"""Stochastic interpolants between white coordinates: their regression targets, and the kernels of their paths.

Both keep a standard Gaussian as it is, so the network learns only how a state differs from one. A state's samples y
come with the excess score S = ∇ln p(y) + y, which is zero for that Gaussian. Paths follow the drift
velocity ± ε score with noise 2ε; the score's −y part is integrated exactly, as an Ornstein-Uhlenbeck process.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from feat.core.paths import GaussianKernels

_QUARTER = math.pi / 2
_BLUR = 0.3  # the two-sided interpolant's noise, half way


class End(NamedTuple):
    """Samples of one state (n, d), their excess scores (n, d), and each coordinate's mean square excess score (d,)."""

    y: Tensor
    excess: Tensor
    roughness: Tensor


class OneSided:
    """x_t = a z + b y from a standard Gaussian z to a state, with a = cos(πt/2) and b = sin(πt/2).

    One field, g = E[S | x_t], gives both the velocity (π/2) a g and the score −x + b g.
    """

    heads = 1

    @staticmethod
    def weights(t: Tensor) -> tuple[Tensor, Tensor]:
        """a and b"""
        return (_QUARTER * (1 - t)).sin(), (_QUARTER * t).sin()

    @staticmethod
    def example(end: End, z: Tensor, t: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """x_t, a target (n, 1, d) and a scale, such that scale · field regresses on the target.

        a g has two unbiased targets: a S from the forces, and a y − b z from the samples alone. They are mixed by
        their inverse variances, coordinate by coordinate.
        """
        a, b = OneSided.weights(t[:, None])
        target = torch.lerp(a * end.y - b * z, a * end.excess, 1 / (1 + a**2 * end.roughness))
        return a * z + b * end.y, target[:, None], a[:, None]

    @staticmethod
    def kernels(times: Tensor, epsilon: float, squares: Tensor | None = None) -> GaussianKernels:
        """The kernels along `times` (N + 1,), rising or falling.

        Step n is exact for a Gaussian well of variance σ² = squares[n] about any centre c; by default σ² is 1. Then
        x = b c + √v η with v = a² + b²σ² and c = b (1 − σ²) x + v g, and the step keeps the share ρ of η.
        """
        a, b = OneSided.weights(times[:, None])
        squares = torch.ones_like(a[1:]) if squares is None else squares
        here, there = a[:-1] ** 2 + b[:-1] ** 2 * squares, a[1:] ** 2 + b[1:] ** 2 * squares
        stretch = (there / here).sqrt()
        rho = (-epsilon * times.diff().abs()[:, None] - stretch.log().abs()).exp()
        on_centre = b[1:] - rho * stretch * b[:-1]
        decay = rho * stretch + on_centre * b[:-1] * (1 - squares)
        return GaussianKernels(times[:-1], decay, (on_centre * here)[:, None], (there * (1 - rho**2)).sqrt())


class TwoSided:
    """x_t = a y_A + b y_B + γ z with a² + b² + γ² = 1. Its two fields are the velocity and the excess score."""

    heads = 2

    @staticmethod
    def example(
        start: End, end: End, z: Tensor, t: Tensor, independent: bool = True, reach: float = 1.0
    ) -> tuple[Tensor, Tensor, Tensor]:
        """x_t, targets (n, 2, d) and scales, such that scale · field regresses on the target.

        The forces give a target for the velocity only if the two ends were drawn `independent`ly. Their
        target for the score is then biased too, and is used up to `reach` from its own end.
        """
        cos, sin = (_QUARTER * t[:, None]).cos(), (_QUARTER * t[:, None]).sin()
        gamma, d_gamma = 2 * _BLUR * sin * cos, math.pi * _BLUR * (cos**2 - sin**2)
        size = (1 - gamma**2).sqrt()
        a, b, d_size = size * cos, size * sin, -gamma * d_gamma / size
        d_a, d_b = d_size * cos - _QUARTER * b, d_size * sin + _QUARTER * a
        x = a * start.y + b * end.y + gamma * z
        velocity = torch.lerp(
            d_a * start.y + d_b * end.y + d_gamma * z,
            d_a * start.excess + d_b * end.excess,
            independent / (1 + b**2 * start.roughness + a**2 * end.roughness),
        )
        # Denoising (−z/γ) and target score matching at either end (∇ln p / a, ∇ln p / b), by inverse variance.
        on_start, on_end = a / (1 + start.roughness), b / (1 + end.roughness)
        on_start, on_end = on_start * (t[:, None] <= reach), on_end * (t[:, None] >= 1 - reach)
        precision = gamma**2 + a * on_start + b * on_end
        score = (on_start * (start.excess - start.y) + on_end * (end.excess - end.y) - gamma * z) / precision
        scales = torch.stack([torch.ones_like(precision), precision.sqrt()], dim=1)
        return x, torch.stack([velocity, score + x], dim=1) * scales, scales

    @staticmethod
    def kernels(times: Tensor, epsilon: float) -> GaussianKernels:
        """The kernels along `times`, rising or falling."""
        decay = (-epsilon * times.diff().abs()).exp()
        gains = torch.stack([times.diff(), epsilon * times.diff().abs()], dim=1)
        return GaussianKernels(times[:-1], decay, gains, (1 - decay**2).sqrt())
