"""Hamiltonian Monte Carlo in internal coordinates, for a large molecule that is held near one structure.

Its slowest vibrations are hundreds of times wider than its bonds'. With the mean Hessian as the mass matrix, all
vibrate at about the same rate, and a trajectory of twenty steps goes as far as hundreds of Cartesian ones.
"""

import torch
from torch import Tensor

from feat.core.potential import Point, Potential, curvature
from feat.molecules.chart import Chart

_LOOSEST = 10.0  # kT/rad²: the least stiffness that any direction is taken to have
_STEP_UNIT = 150.0  # so that a good step size has about the value that it has in nm


def mean_hessian(potential: Potential, chart: Chart, x: Tensor, kt: float, generator: torch.Generator) -> Tensor:
    """Of the reduced energy in internal coordinates, over the frames x: (d, d) in float64."""
    q = chart.to_internal(x).float()
    q = q.repeat(-(-4 * q.shape[1] // len(q)), 1)

    def score(q: Tensor) -> Tensor:
        x = chart.to_cartesian(q)
        return chart.score(q, x, potential.evaluate(x)[1] / kt)

    unit = score(q[: len(x)]).square().mean(0).clamp(min=_LOOSEST).rsqrt()
    return curvature(lambda y: score(y * unit) * unit, q / unit, generator).to(q.device) / unit / unit[:, None]


class Preconditioned(Potential):
    """The same energy and jumps, with other trajectories. They are exact whatever the `hessian`."""

    def __init__(self, potential: Potential, chart: Chart, hessian: Tensor) -> None:
        self._potential, self._chart = potential, chart
        self.device, self.exponents = potential.device, potential.exponents
        self.jumps, self.capturable = potential.jumps, potential.capturable
        values, vectors = torch.linalg.eigh(hessian.cpu())
        self._root = (_STEP_UNIT * vectors / (values.abs() + _LOOSEST).sqrt()).to(self.device, torch.float32)

    def evaluate(self, x: Tensor, weights: Tensor | None = None) -> tuple[Point, Tensor]:
        return self._potential.evaluate(x, weights)

    def point(self, x: Tensor) -> Point:
        return self._potential.point(x)

    def moved(self, x: Tensor, jump: Tensor, directions: Tensor) -> Tensor:
        return self._potential.moved(x, jump, directions)

    def jump(self, point: Point, weights: Tensor, jumps: Tensor, draws: Tensor) -> None:
        self._potential.jump(point, weights, jumps, draws)

    def trajectory(self, x: Tensor, v: Tensor, weights: Tensor, size: Tensor, steps: int) -> tuple[Point, Tensor]:
        # A spare part of v shortens one trajectory in six, which frees a replica whose contacts are unusually stiff.
        chart, size = self._chart, size[:, None] * torch.where(v[:, -1, :1] > 1, 0.3, 1.0)
        q = start = chart.to_internal(x).float()
        p = v.flatten(1)[:, : q.shape[1]]
        kinetic = p.square().sum(1)
        for step in range(steps + 1):
            x = chart.to_cartesian(q)
            pull = chart.score(q, x, self._potential.forces(x, weights)) @ self._root
            p = torch.addcmul(p, size, pull, value=1 if 0 < step < steps else 0.5)
            if step < steps:
                q = torch.addmm(q, size * p, self._root.T)
        volume = chart.log_jacobian(q.double()) - chart.log_jacobian(start.double())
        return self.point(x), (kinetic - p.square().sum(1)) / 2 + volume.float()
