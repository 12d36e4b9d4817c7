"""Controlled Monte Carlo diffusion (Vargas et al., arXiv 2307.01050): make the forward and backward path laws agree."""

from typing import Any

import torch
from torch import Tensor

from feat.core.paths import walk
from feat.samplers.diffusions import clipped, network
from feat.samplers.langevin import Langevin
from feat.samplers.references import Excess, Reference
from feat.samplers.sampler import Loss
from feat.samplers.tempering import AnnealingSchedule

_PROBE = 1e-2  # the length of a finite difference, in white coordinates
_OUTLIER = 5.0  # median deviations, beyond which a work's pull grows no more


class _Differentiable(torch.autograd.Function):
    """Φ and its force, with the force's own derivative by a finite difference: energies give only first derivatives."""

    @staticmethod
    def forward(ctx: Any, z: Tensor, excess: Excess) -> tuple[Tensor, Tensor]:
        ctx.excess, (phi, force) = excess, excess(z)
        ctx.save_for_backward(z, force)
        return phi, force

    @staticmethod
    def backward(ctx: Any, on_phi: Tensor, on_force: Tensor) -> tuple[Tensor, None]:
        (z, force), length = ctx.saved_tensors, on_force.norm(dim=1, keepdim=True) + 1e-20
        curved = (ctx.excess(z + _PROBE * on_force / length)[1] - force) * length / _PROBE
        gradient = (curved - on_phi[:, None].float() * force).nan_to_num(0.0, 0.0, 0.0)
        return clipped(gradient, 5 * gradient.norm(dim=1).quantile(0.9) + 1e-20), None


def log_variance(works: Tensor) -> Tensor:
    """var(W), but growing only linearly with a far outlier. Lost paths are left out."""
    if not len(works := works[works.isfinite()]):
        return works.sum()
    fixed = works.detach()
    reach = _OUTLIER * float((fixed - fixed.median()).abs().median()) + 1
    centre = fixed.clamp(fixed.median() - reach, fixed.median() + reach).mean()
    return 2 * torch.nn.functional.huber_loss(works, centre.expand_as(works), delta=reach)


class CMCD(Langevin):
    losses = ("log-variance", "kl")

    def __init__(
        self, reference: Reference, schedule: AnnealingSchedule, known: Tensor, loss: str, steps: int | None, seed: int
    ) -> None:
        super().__init__(reference, schedule, known, loss, steps)
        self.training_steps = 240 if loss == "kl" else 600  # a step of the first runs whole paths
        self.network = network(reference, 1, True, torch.Generator().manual_seed(seed))

    def velocity(self, z: Tensor, t: Tensor, features: Tensor, hint: Tensor) -> Tensor:
        return self.network(z, t, torch.cat([features, hint], dim=1), hint)[:, 0]

    def objective(self, progress: float, generator: torch.Generator) -> Loss:
        return self._kl(generator) if self.loss == "kl" else self._log_variance(generator)

    def _kl(self, generator: torch.Generator) -> Loss:
        """The mean work, differentiated through the simulation with its noise held fixed."""
        onward, back = self.kernels()

        def loss() -> Tensor:
            first, labels = self.starts(self.fewer(128), 1, generator)
            plain = self.reference.excess(labels)

            def excess(z: Tensor) -> tuple[Tensor, Tensor]:
                return _Differentiable.apply(z, plain)

            last, log_ratio = walk(first, self.field(labels, excess), onward, back, generator)
            works = self.work(first, last, excess(last)[0], log_ratio)
            return works[works.isfinite()].mean()

        return loss

    def _log_variance(self, generator: torch.Generator) -> Loss:
        """The works' variance over stored paths of both directions."""
        stored = self.trace(768, 1, generator).joined(self.trace(256, -1, generator))
        kernels, grid = self.kernels(), self.grid()

        def loss() -> Tensor:
            rows = torch.randint(len(stored.features), (self.fewer(96),), generator=generator, device=generator.device)
            paths = stored.rows(rows)
            log_ratio = self.step_ratios(paths, kernels, grid).sum(0)
            return log_variance(self.work(paths.z[0], paths.z[-1], paths.phi[-1], log_ratio))

        return loss
