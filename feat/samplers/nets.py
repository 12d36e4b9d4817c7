"""The non-equilibrium transport sampler (Albergo and Vanden-Eijnden, arXiv 2410.02711): keep the marginals on p_t."""

from collections.abc import Callable

import torch
from torch import Tensor

from feat.core.batches import draw
from feat.core.paths import gaussian_energy
from feat.learning.networks import FieldNetwork
from feat.samplers.diffusions import network
from feat.samplers.langevin import Langevin, Trace
from feat.samplers.references import Reference
from feat.samplers.sampler import Loss
from feat.samplers.tempering import AnnealingSchedule

_PROBE = 1e-2  # the length of a finite difference along each coordinate
_BATCH = 512


def pinn_residuals(
    velocity: Callable[[Tensor], Tensor], z: Tensor, score: Tensor, rate: Tensor, signs: Tensor
) -> Tensor:
    """div v + v · ∇ln p_t − `rate`, where rate = ∂u/∂t − dF/dt: one estimate (k, n) for each set of signs (k, n, d).

    `velocity` takes 2k copies of the batch in a row. The product of two estimates is unbiased for the square.
    """
    above, below = velocity(torch.cat([z + _PROBE * signs, z - _PROBE * signs]).flatten(0, 1)).view(2, *signs.shape)
    return ((above - below) * signs / (2 * _PROBE) + (above + below) * score / 2).sum(2) - rate


def action(potential: Tensor, velocity: Tensor, rate: Tensor) -> Tensor:
    """The action-matching integrand |∇φ|²/2 + φ (∂u/∂t − dF/dt), whose mean under p_t is least at the true escort.

    It is the usual loss after an integration by parts in time, which removes the end terms and most of the noise.
    """
    return velocity.square().sum(1) / 2 + potential * rate


class NETS(Langevin):
    losses = ("pinn", "action-matching")
    training_steps = 800

    def __init__(
        self, reference: Reference, schedule: AnnealingSchedule, known: Tensor, loss: str, steps: int | None, seed: int
    ) -> None:
        super().__init__(reference, schedule, known, loss, steps)
        generator = torch.Generator().manual_seed(seed)
        self.network = network(reference, 1, False, generator)
        self.free_energy_rate = FieldNetwork(1, reference.features, 1, 32, 1, generator)  # for each label

    def _potential(self, z: Tensor, t: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        """φ = z · network, and ∇φ."""
        training = torch.is_grad_enabled()
        with torch.enable_grad():
            z = z.detach().requires_grad_()
            potential = (z * self.network(z, t, features)[:, 0]).sum(1)
            return potential, torch.autograd.grad(potential.sum(), z, create_graph=training)[0]

    def velocity(self, z: Tensor, t: Tensor, features: Tensor, hint: Tensor | None = None) -> Tensor:
        return self.network(z, t, features)[:, 0] if self.loss == "pinn" else self._potential(z, t, features)[1]

    def _points(self, trace: Trace) -> list[Tensor]:
        """Every point of the paths as a row: z, t, the features, ∇ln p_t, and ∂u/∂t less a constant for each t."""
        times, lam, sizes, typical = self.grid()
        reach = 8 * max(self.schedule.length, 1.0)  # the length is the spread of ∂u/∂t
        rate = (torch.gradient(lam)[0][:, None] * self.steps * (trace.phi - typical[:, None])).float()
        score = self.pull(trace.force, lam[:, None, None], sizes[:, None, None]) - trace.z
        columns = trace.z, times[:, None].expand_as(rate), trace.features.expand(len(times), -1, -1), score
        return [column.flatten(0, 1) for column in (*columns, rate.nan_to_num(reach).clamp(-reach, reach))]

    def _centred(self, rate: Tensor, t: Tensor, features: Tensor) -> Tensor:
        return rate - self.free_energy_rate(torch.zeros_like(t[:, None]), t, features)[:, 0, 0]

    def objective(self, progress: float, generator: torch.Generator) -> Loss:
        return self._pinn(generator) if self.loss == "pinn" else self._action_matching(generator)

    def _pinn(self, generator: torch.Generator) -> Loss:
        """The PINN loss. It needs only points that cover p_t, so paths of both directions serve without weights."""
        points = self._points(self.trace(384, 1, generator).joined(self.trace(128, -1, generator)))

        def loss() -> Tensor:
            z, t, features, score, rate = draw(self.fewer(_BATCH), generator, *points)
            signs = 2 * torch.randint(2, (2, *z.shape), generator=generator, device=z.device).to(z) - 1

            def velocity(copies: Tensor) -> Tensor:
                return self.velocity(copies, t.repeat(4), features.repeat(4, 1))

            return pinn_residuals(velocity, z, score, self._centred(rate, t, features), signs).prod(0).mean()

        return loss

    def _action_matching(self, generator: torch.Generator) -> Loss:
        """The action-matching loss. It needs p_t itself, so points are drawn by their paths' weights so far."""
        trace, grid = self.trace(1024, 1, generator), self.grid()
        with torch.no_grad():
            ratios = torch.nn.functional.pad(self.step_ratios(trace, self.kernels(), grid).cumsum(0), (0, 0, 1, 0))
        energies = gaussian_energy(trace.z.flatten(0, 1)).view_as(ratios)
        works = (grid[1][:, None] * trace.phi.clamp(max=1e30) + energies - energies[0] + ratios).nan_to_num(1e30)
        works = works.clamp(min=works.quantile(0.01, dim=1, keepdim=True))  # no one path may take all of the weight
        points, below = self._points(trace), (-works).softmax(1).flatten().cumsum(0) / len(works)

        def loss() -> Tensor:
            uniform = torch.rand(self.fewer(2 * _BATCH), generator=generator, device=below.device)
            rows = torch.searchsorted(below, uniform).clamp(max=len(below) - 1)
            z, t, features, _, rate = (column[rows] for column in points)
            centred = self._centred(rate, t, features)
            return action(*self._potential(z, t, features), centred.detach()).mean() + centred.square().mean()

        return loss
