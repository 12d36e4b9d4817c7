"""A state's energy in the coordinates in which a transport works."""

import math
from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from feat.core.potential import Potential
from feat.errors import InputError
from feat.molecules.chart import Chart

Energy = Callable[[Tensor], Tensor]
"""A batch of configurations to their energies (n,)."""


class Space(Protocol):
    """Coordinates q (n, d) for configurations x, with exp(−u(q)) integrating to the state's partition function."""

    periodic: Tensor  # (d,): which coordinates are angles
    capturable: bool  # whether `energy` and `score` can be recorded in a CUDA graph

    def to_internal(self, x: Tensor) -> Tensor: ...

    def energy(self, q: Tensor) -> tuple[Tensor, Tensor]:
        """u(q) in kT and float64, +inf where the state has no weight; and x."""

    def score(self, q: Tensor) -> Tensor:
        """−∇u(q), in float32."""


class MolecularSpace:
    """Internal coordinates."""

    def __init__(self, chart: Chart, potential: Potential, kt: float) -> None:
        self.chart, self.potential, self.kt = chart, potential, kt
        self.periodic, self.capturable = chart.periodic, potential.capturable

    def to_internal(self, x: Tensor) -> Tensor:
        return self.chart.to_internal(x)

    def energy(self, q: Tensor) -> tuple[Tensor, Tensor]:
        point, _ = self.potential.evaluate(self.chart.to_cartesian(q))
        u = point.parts.double().sum(1) / self.kt - self.chart.log_jacobian(q)
        # Only atoms on top of one another give NaN, and they repel without bound.
        return torch.where((point.outside == 0) & ~u.isnan(), u, math.inf), point.x

    def score(self, q: Tensor) -> Tensor:
        point, forces = self.potential.evaluate(self.chart.to_cartesian(q))
        return self.chart.score(q, point.x, forces / self.kt)


class FunctionSpace:
    """A torch function's own coordinates. It is called with the dtype and on the device of `like`, its samples."""

    capturable = False

    def __init__(self, function: Energy, like: Tensor, device: torch.device) -> None:
        self._function, self._like = function, like
        self.periodic = torch.zeros(like.shape[1], dtype=torch.bool, device=device)

    def to_internal(self, x: Tensor) -> Tensor:
        return x.double()

    def energy(self, q: Tensor) -> tuple[Tensor, Tensor]:
        u = self._function(q.to(self._like)).detach().to(q.device, torch.float64)
        if bool((bad := ~(u > -math.inf) & q.isfinite().all(1)).any()):
            raise InputError(
                f"The energy is {float(u[bad][0])} at {[round(v, 4) for v in q[bad][0][:8].tolist()]}, a point that a "
                "path reached. Make it return +inf wherever the state has no weight."
            )
        return u, q

    def score(self, q: Tensor) -> Tensor:
        with torch.enable_grad():
            x = q.detach().to(self._like).requires_grad_()
            return -torch.autograd.grad(self._function(x).sum(), x)[0].to(q.device, torch.float32)
