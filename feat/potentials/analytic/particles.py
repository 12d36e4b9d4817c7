"""Clusters of Lennard-Jones particles in a harmonic trap."""

from typing import Any

import torch
from torch import Tensor

from feat.molecules.parameters.tables import Tables
from feat.potentials.force_field import KernelPotential


class _OnKernel(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, potential: KernelPotential) -> Tensor:
        point, forces = potential.evaluate(x.detach())
        ctx.save_for_backward(forces.to(x.dtype))
        return point.parts.sum(1).nan_to_num(torch.inf, torch.inf).to(x.dtype)  # NaN is two particles at one place

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor, None]:
        return -weights[:, None, None] * ctx.saved_tensors[0], None


class LennardJonesCluster:
    """u = Σ_{i<j} (c12/r¹² − c6/r⁶) + ½ Σ |x_i − mean(x)|², of flat coordinates (n, 3 · count).

    The pairs run on the molecules' kernel, which gives first derivatives only.
    """

    def __init__(self, count: int, c12: float, c6: float) -> None:
        self.count, self.dim, self._coefficients = count, 3 * count, (c12, c6)
        self._potentials: dict[torch.device, KernelPotential] = {}

    def _potential(self, device: torch.device) -> KernelPotential:
        if device not in self._potentials:
            tables = Tables(self.count)
            tables.pairs[:, :, :2] = self._coefficients
            self._potentials[device] = KernelPotential(tables, (), device)
        return self._potentials[device]

    def __call__(self, x: Tensor) -> Tensor:
        x = x.reshape(len(x), self.count, 3)
        x = x - x.mean(1, keepdim=True)
        return x.square().sum((1, 2)) / 2 + _OnKernel.apply(x, self._potential(x.device))
