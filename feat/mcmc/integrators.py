"""The trajectories of Hamiltonian Monte Carlo. Each is reversible, so a Metropolis test makes it exact."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from feat.coordinates.zmatrix import ZMatrix
from feat.potentials.base import Point, Potential, curvature
from feat.potentials.blends import Blend
from feat.potentials.force_field import KernelPotential
from feat.potentials.kernel.moves import SOFT_STRIDE

_LOOSEST = 10.0  # kT/rad²: the least stiffness that any internal coordinate is taken to have
_STEP_UNIT = 150.0  # so that a good step size in internal coordinates has about the value that it has in nm


def leapfrog(
    x: Tensor,
    v: Tensor,
    kick: Callable[[Tensor, Tensor, float], Tensor],
    drift: Callable[[Tensor, Tensor, int], tuple[Tensor, Tensor]],
    lengths: Sequence[int],
) -> tuple[Tensor, Tensor]:
    """Kicks and drifts in turn, over stretches of these `lengths` in steps, which must read the same backwards.

    `kick(x, v, steps)` gives the new v, and `drift(x, v, steps)` the new x and v. The last half kick is left to the
    caller, which needs the energy at the end too.
    """
    for before, length in pairwise([0, *lengths]):
        x, v = drift(x, kick(x, v, (before + length) / 2), length)
    return x, v


class Leapfrog:
    """With unit masses, for any potential."""

    def __init__(self, potential: Potential) -> None:
        self.potential = potential

    def __call__(self, x: Tensor, v: Tensor, weights: Tensor, size: Tensor, steps: int) -> tuple[Point, Tensor]:
        """A proposal from standard normal velocities v, and the rise in u that the lost kinetic energy pays for."""
        point, v_end = self.advance(x, v, weights, size, steps)
        return point, 0.5 * (v.square() - v_end.square()).flatten(1).sum(1)

    def advance(self, x: Tensor, v: Tensor, weights: Tensor, size: Tensor, steps: int) -> tuple[Point, Tensor]:
        """The end of the trajectory, and the velocities there. `size` (n,) is each row's step."""
        size = size.view(-1, *[1] * (x.ndim - 1))

        def kick(x: Tensor, v: Tensor, share: float) -> Tensor:
            return torch.addcmul(v, size, self.potential.forces(x, weights), value=share)

        x, v = leapfrog(x, v, kick, lambda x, v, _: (torch.addcmul(x, size, v), v), [1] * steps)
        point, forces = self.potential.evaluate(x, weights)
        return point, torch.addcmul(v, size, forces, value=0.5)


class KernelLeapfrog(Leapfrog):
    """The whole trajectory in one call of the kernel, which takes the slow forces only at some of the steps."""

    potential: KernelPotential

    def advance(self, x: Tensor, v: Tensor, weights: Tensor, size: Tensor, steps: int) -> tuple[Point, Tensor]:
        if steps % SOFT_STRIDE:
            return super().advance(x, v, weights, size, steps)
        return self.potential.kernel.run(x, torch.cat([weights, size[:, None]], dim=1), steps, v)


class MultipleTimeStep(Leapfrog):
    """For a blend: its first force field takes the short steps, with the weights of both. Between those come kicks
    from what that leaves out, which is the biases and the difference of the second force field."""

    potential: Blend

    def advance(self, x: Tensor, v: Tensor, weights: Tensor, size: Tensor, steps: int) -> tuple[Point, Tensor]:
        blend, (lead, *others) = self.potential, self.potential.fields
        if steps % 2 or any(len(other.parts) != len(lead.parts) for other in others):
            return super().advance(x, v, weights, size, steps)
        shares, inner = blend.field_weights(weights), integrator_for(lead)
        half = [2] * (steps // 4) if blend.biases else [4] * (steps // 8)
        lengths = [length for length in (*half, steps - 2 * sum(half), *half) if length]

        def kick(x: Tensor, v: Tensor, share: float) -> Tensor:
            force = blend.bias_forces(x, weights)
            for other in others:
                force = force + other.evaluate(x, shares[1])[1] - lead.evaluate(x, shares[1])[1]
            return torch.addcmul(v, size[:, None, None], force, value=share)

        def drift(x: Tensor, v: Tensor, length: int) -> tuple[Tensor, Tensor]:
            point, v = inner.advance(x, v, sum(shares[1:], shares[0]), size, length)
            return point.x, v

        x, v = leapfrog(x, v, kick, drift, lengths)
        return blend.point(x), kick(x, v, lengths[-1] / 2)


class InternalLeapfrog(Leapfrog):
    """In internal coordinates, with the mean Hessian as the mass matrix. It is exact whatever that matrix.

    A large molecule's slowest vibrations are hundreds of times wider than its bonds'. With these masses all have about
    the same period, and twenty steps go as far as hundreds of Cartesian ones.
    """

    def __init__(self, potential: Potential, zmatrix: ZMatrix, hessian: Tensor) -> None:
        super().__init__(potential)
        self._zmatrix, (values, vectors) = zmatrix, torch.linalg.eigh(hessian.cpu())
        self._root = (_STEP_UNIT * vectors / (values.abs() + _LOOSEST).sqrt()).to(potential.device, torch.float32)

    def __call__(self, x: Tensor, v: Tensor, weights: Tensor, size: Tensor, steps: int) -> tuple[Point, Tensor]:
        # A spare part of v shortens one trajectory in six, which frees a replica whose contacts are unusually stiff.
        zmatrix, size = self._zmatrix, size[:, None] * torch.where(v[:, -1, :1] > 1, 0.3, 1.0)
        start = zmatrix.to_internal(x).float()
        first = v.flatten(1)[:, : start.shape[1]]

        def kick(q: Tensor, p: Tensor, share: float) -> Tensor:
            x = zmatrix.to_cartesian(q)
            return torch.addcmul(
                p, size, zmatrix.score(q, x, self.potential.forces(x, weights)) @ self._root, value=share
            )

        q, p = leapfrog(start, first, kick, lambda q, p, _: (torch.addmm(q, size * p, self._root.T), p), [1] * steps)
        kinetic = (first.square().sum(1) - kick(q, p, 0.5).square().sum(1)) / 2
        volume = zmatrix.log_jacobian(q.double()) - zmatrix.log_jacobian(start.double())
        return self.potential.point(zmatrix.to_cartesian(q)), kinetic + volume.float()


def integrator_for(potential: Potential) -> Leapfrog:
    """The fastest Cartesian integrator for this potential."""
    special: dict[type, type[Leapfrog]] = {KernelPotential: KernelLeapfrog, Blend: MultipleTimeStep}
    return special.get(type(potential), Leapfrog)(potential)


def mean_hessian(potential: Potential, zmatrix: ZMatrix, x: Tensor, kt: float, generator: torch.Generator) -> Tensor:
    """Of the reduced energy in internal coordinates, over the frames x: (d, d) in float64."""
    q = zmatrix.to_internal(x).float()
    q = q.repeat(-(-4 * q.shape[1] // len(q)), 1)

    def score(q: Tensor) -> Tensor:
        x = zmatrix.to_cartesian(q)
        return zmatrix.score(q, x, potential.evaluate(x)[1] / kt)

    unit = score(q[: len(x)]).square().mean(0).clamp(min=_LOOSEST).rsqrt()
    return curvature(lambda y: score(y * unit) * unit, q / unit, generator).to(q.device) / unit / unit[:, None]
