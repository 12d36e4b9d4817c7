"""Normalised densities q that stand close to a target, and in whose coordinates the samplers work.

A reference draws a label and a standard Gaussian z, and the point x is affine in z. Given the label, the target is
then N(z) exp(−Φ) with the excess energy Φ = u(x) + ln q(x), and E_q[exp(−Φ)] = Z.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from feat.coordinates.circles import harmonics
from feat.core.paths import gaussian_energy
from feat.learning.torsional_gaussian import ORDERS, TorsionalGaussian
from feat.samplers.target import Target

Excess = Callable[[Tensor], tuple[Tensor, Tensor]]
"""White points z (n, d) to Φ (n,) in float64, and the force −∇Φ (n, d)."""


class Reference(ABC):
    """A normalised density, as a label (a row of float32) and a standard Gaussian z given that label."""

    target: Target
    dim: int  # of z
    features: int
    ambiguous = False  # whether a point may have several labels

    @abstractmethod
    def labels(self, n: int, generator: torch.Generator, even: bool = False) -> Tensor:
        """Independent labels; with `even`, as nearly in their proportions as can be."""

    @abstractmethod
    def describe(self, labels: Tensor) -> Tensor:
        """The labels as inputs for a network, (n, features)."""

    @abstractmethod
    def decode(self, z: Tensor, labels: Tensor) -> Tensor:
        """The points x that have these z and labels."""

    @abstractmethod
    def encode(self, x: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """z, and labels drawn from their law given x."""

    @abstractmethod
    def excess(self, labels: Tensor) -> Excess: ...

    def draw(self, n: int, generator: torch.Generator, even: bool = False) -> tuple[Tensor, Tensor]:
        z = torch.randn(n, self.dim, generator=generator, device=generator.device)
        return z, self.labels(n, generator, even)


class Isotropic(Reference):
    """A round Gaussian about the origin, which has every symmetry that identical particles have."""

    features = 0

    def __init__(self, target: Target, x: Tensor, narrowing: float = 1.0) -> None:
        self.target, self.dim = target, target.dim
        self.width = float(x.square().mean(1).median().sqrt()) / narrowing

    def __str__(self) -> str:
        return f"a round Gaussian of width {self.width:.3g}"

    def labels(self, n: int, generator: torch.Generator, even: bool = False) -> Tensor:
        return torch.zeros(n, 0, device=generator.device)

    def describe(self, labels: Tensor) -> Tensor:
        return labels

    def decode(self, z: Tensor, labels: Tensor) -> Tensor:
        return self.width * z

    def encode(self, x: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        return x / self.width, self.labels(len(x), generator)

    def excess(self, labels: Tensor) -> Excess:
        def excess(z: Tensor) -> tuple[Tensor, Tensor]:
            u, score = self.target(self.width * z)
            return u - gaussian_energy(z) - self.dim * math.log(self.width), z.add(score, alpha=self.width)

        return excess


class Torsional(Reference):
    """A molecule's soft torsions, from their own exact density, and a Gaussian for the rest given them.

    A label holds the torsions and then their log density.
    """

    def __init__(self, target: Target, density: TorsionalGaussian) -> None:
        self.target, self._density = target, density
        self.dim, self.features = density.dim, 2 * ORDERS * density.torsions.count

    def __str__(self) -> str:
        return f"{self._density.torsions.count} soft torsions and a Gaussian in {self.dim} stiff coordinates"

    def labels(self, n: int, generator: torch.Generator, even: bool = False) -> Tensor:
        return torch.column_stack(self._density.torsions.sample(n, generator)).float()

    def describe(self, labels: Tensor) -> Tensor:
        return harmonics(labels[:, :-1], ORDERS)

    def decode(self, z: Tensor, labels: Tensor) -> Tensor:
        return self._density.placed(labels[:, :-1], labels[:, -1], z)[0]

    @torch.no_grad()
    def encode(self, x: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        angles, z, log_density = self._density.split(x)
        return z.float(), torch.column_stack([angles, log_density]).float()

    def excess(self, labels: Tensor) -> Excess:
        def excess(z: Tensor) -> tuple[Tensor, Tensor]:
            q, offset = self._density.placed(labels[:, :-1], labels[:, -1].double(), z)
            u, score = self.target(q)
            return u + offset - gaussian_energy(z), torch.addmm(z, score, self._density.map.jacobian.T)

        return excess
