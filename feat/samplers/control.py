"""Stochastic optimal control of Brownian motion: adjoint sampling and the adjoint Schrödinger bridge sampler.

The motion starts at N(0, v) and gathers the variance s, from 0 to ν. The bridge from there to the reference N(0, 1)
is Gaussian and is integrated exactly, so the network learns only what Φ adds to each direction's control.
"""

import math

import torch
from torch import Tensor

from feat.core.batches import draw, spread
from feat.core.paths import Fields, GaussianKernels, walk
from feat.samplers.diffusions import Diffusion, clipped, network
from feat.samplers.references import Reference
from feat.samplers.sampler import Loss
from feat.samplers.tempering import AnnealingSchedule

_BATCH = 512


class Adjoint(Diffusion):
    """Adjoint sampling (Havens et al., arXiv 2504.11713). It starts all but at a point, so that the motion forgets its
    start; the terminal cost is then Φ, and the way back is the Brownian bridge."""

    losses = ("adjoint-matching",)
    training_steps = 1600
    start_variance, total_variance, heads = 1e-6, 1 - 1e-6, 1

    def __init__(
        self, reference: Reference, schedule: AnnealingSchedule, known: Tensor, loss: str, steps: int | None, seed: int
    ) -> None:
        super().__init__(reference, schedule, known, loss, steps)
        self._steps.fill_(steps or 32)
        self.network = network(reference, self.heads, False, torch.Generator().manual_seed(seed))
        v, nu = self.start_variance, self.total_variance
        covariance = 2 * v / (math.sqrt(nu**2 + 4 * v) + nu)  # of the Gaussian bridge's two ends
        self._stiffness = (v / covariance - 1) / nu, (1 / covariance - 1) / nu  # of its terminal costs, each way
        z, labels = reference.encode(spread(known, 2048), torch.Generator(known.device).manual_seed(seed))
        force = reference.excess(labels)(z)[1]
        self._limit = 3 * float(force.norm(dim=1).quantile(0.95)) + math.sqrt(reference.dim)
        self._roughness = float(clipped(force, self._limit).square().mean())

    def left(self, t: Tensor) -> tuple[Tensor, Tensor]:
        """The variance still to come, and the size of the control. Steps shrink with the target's finest detail."""
        detail = 1 / (1 + 2 * self._roughness)
        blur = detail * (1 + self.total_variance / detail) ** (1 - t)
        return (blur - detail).clamp(0, self.total_variance), blur.rsqrt()

    def kernels(self) -> list[GaussianKernels]:
        times = torch.linspace(0, 1, self.steps + 1, dtype=torch.float64)
        left, size = self.left(times)

        def along(times: Tensor, left: Tensor, size: Tensor, head: int) -> GaussianKernels:
            h, stiffness = -left.diff(), self._stiffness[head]
            decay = 1 / (1 + h * stiffness / (1 + stiffness * left[1:]))
            gains = (h * decay * size[:-1])[:, None] * (torch.arange(self.heads) == head)
            return GaussianKernels(times[:-1], decay, gains, (h * decay).sqrt()).to(self._steps.device)

        back = along(times.flip(0), self.total_variance - left.flip(0), torch.ones_like(size), 1)
        return [along(times, left, size, 0), back]

    def field(self, labels: Tensor) -> Fields:
        features = self.reference.describe(labels)
        return lambda z, t: clipped(self.network(z, t, features), 10 * math.sqrt(self.reference.dim))

    @torch.no_grad()
    def pairs(self, n: int, direction: int, generator: torch.Generator) -> list[Tensor]:
        """The two ends of fresh paths, the features, and the adjoint at the last point: −∇Φ less any corrector."""
        (z, labels), (onward, back) = self.starts(n, direction, generator), self.kernels()[::direction]
        field = self.field(labels)
        first, last = (z, walk(z, field, onward, back, generator)[0])[::direction]
        phi, force = self.reference.excess(labels)(last)
        adjoint = clipped(force, self._limit) - field(last, last.new_ones(1))[:, 1:].sum(1)
        sound = phi.isfinite() & first.isfinite().all(1)
        return [column[sound] for column in (first, last, self.reference.describe(labels), adjoint)]

    def objective(self, progress: float, generator: torch.Generator) -> Loss:
        """Regress each control on points of the Brownian bridge between stored ends.

        At the optimum the adjoint and the bridge's own drift have the same mean. They are mixed by their inverse
        variances, which leaves the fixed point where it is and stops the iteration from swinging on a stiff target.
        """
        both = zip(self.pairs(self.fewer(1536), 1, generator), self.pairs(self.fewer(512), -1, generator), strict=True)
        stored, nu, (onward, back) = [torch.cat(pair) for pair in both], self.total_variance, self._stiffness
        if not len(stored[0]):
            return lambda: sum(p.sum() for p in self.parameters()) * math.nan  # type: ignore[return-value]

        def loss() -> Tensor:
            first, last, features, adjoint = draw(self.fewer(_BATCH), generator, *stored)
            t = 0.001 + 0.998 * torch.rand(len(last), 1, generator=generator, device=last.device)
            left, size = self.left(t)
            gone, noise = nu - left, torch.randn(last.shape, generator=generator, device=last.device)
            z = torch.lerp(first, last, gone / nu) + (gone * left / nu).sqrt() * noise
            bridge = (last - z) / left + onward * z / (1 + onward * left)
            target = torch.lerp(bridge, adjoint / (1 + onward * left), 1 / (1 + left * self._roughness))
            values = self.network(z, t[:, 0], features)
            corrector = (first - z) / gone + back * z / (1 + back * gone)
            misses = (values[:, 0] - target / size).square().sum(1)
            return (misses + gone[:, 0] * (values[:, 1:] - corrector[:, None]).square().sum((1, 2))).mean()

        return loss


class ASBS(Adjoint):
    """The adjoint Schrödinger bridge sampler (Liu et al., arXiv 2506.22565), which starts from the reference itself.

    Its second head is the backward control. At the last point that is the corrector, which stays fixed for a slice of
    the training and is then renewed; along the way it gives the backward kernel that the weights need.
    """

    start_variance, total_variance, heads = 1.0, 1.0, 2
