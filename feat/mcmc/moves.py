"""The Monte Carlo moves of one potential: a trajectory, and for a molecule its jumps."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from feat.mcmc.integrators import Leapfrog, integrator_for
from feat.molecules.jumps import Jumps
from feat.molecules.parameters.layout import ENERGIES_ONLY, JUMPS
from feat.molecules.parameters.tables import Tables
from feat.potentials.base import Point, Potential
from feat.potentials.force_field import KernelPotential
from feat.potentials.kernel.launch import Kernel


class JumpMaker:
    """Makes a molecule's jumps, with a Metropolis test under any potential.

    A jump is two rotors' numbers, or a flip's number twice. Its `directions` (n, 4) are each turn's cosine and sine.
    """

    def __init__(self, potential: Potential, jumps: Jumps) -> None:
        self.potential, self.jumps = potential, jumps
        self._kernel: Kernel | None = None

    def moved(self, x: Tensor, jump: Tensor, directions: Tensor) -> Tensor:
        self._kernel = self._kernel or Kernel(Tables(x.shape[1]).pack(), self.potential.device, self.jumps)
        knobs = pad(pad(directions, (JUMPS, 0)), (0, 1), value=math.inf)
        return self._kernel.run(x, knobs, ENERGIES_ONLY, jumps=jump[None])[0].x

    def offer(self, point: Point, weights: Tensor, jumps: Tensor, draws: Tensor) -> None:
        """Try each of `jumps` (k, 2) in turn. `draws` (n, k, 5) are its directions, and the rise in u it may have."""
        for jump, draw in zip(jumps, draws.unbind(1), strict=True):
            point.accept(self.potential.point(self.moved(point.x, jump, draw[:, :4])), weights, draw[:, 4])


class KernelJumpMaker(JumpMaker):
    """Tries all the jumps of a sweep in one call of the kernel."""

    _kernel: Kernel

    def __init__(self, potential: KernelPotential, jumps: Jumps) -> None:
        super().__init__(potential, jumps)
        self._kernel = Kernel(potential.packed, potential.device, jumps)

    def offer(self, point: Point, weights: Tensor, jumps: Tensor, draws: Tensor) -> None:
        outside = point.outside[:, None]  # which also fills the unused step size
        knobs = torch.cat([weights, outside, point.parts, outside, draws.flatten(1)], dim=1)
        point.take(self._kernel.run(point.x, knobs, ENERGIES_ONLY, jumps=jumps)[0])


@dataclass(frozen=True)
class Moves:
    integrator: Leapfrog
    jump_maker: JumpMaker

    @property
    def potential(self) -> Potential:
        return self.integrator.potential

    @staticmethod
    def of(potential: Potential, jumps: Jumps | None = None, integrator: Leapfrog | None = None) -> "Moves":
        """The fastest moves for this potential, unless an `integrator` is given."""
        maker = KernelJumpMaker if isinstance(potential, KernelPotential) else JumpMaker
        return Moves(integrator or integrator_for(potential), maker(potential, jumps or Jumps()))  # type: ignore[arg-type]
