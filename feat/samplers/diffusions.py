"""What the learned samplers share: Gaussian kernels in a reference's white coordinates, steered by a network."""

import math
from abc import abstractmethod

import torch
from torch import Tensor, nn

from feat.coordinates.symmetry import Particles
from feat.core.batches import draw
from feat.core.paths import Fields, GaussianKernels, gaussian_energy, walk
from feat.core.schedules import best_length
from feat.estimators.exponential import exponential_average
from feat.learning.networks import network_for
from feat.samplers.references import Isotropic, Reference
from feat.samplers.sampler import Sampler, Trials, batch_size, dissipation
from feat.samplers.tempering import AnnealingSchedule

_MOST_STEPS = 1024
_LEAST_BATCH = 256
_GAIN = 0.04  # kT of mean work that doubling the steps must save


def clipped(force: Tensor, limit: Tensor | float) -> Tensor:
    """Forces cut to the length `limit`. The kernels use what was clipped, so this costs variance but adds no bias."""
    force = force.clamp(-1e15, 1e15)
    return force * (limit / (force.norm(dim=-1, keepdim=True) + 1e-20)).clamp(max=1)


def network(reference: Reference, heads: int, hinted: bool, generator: torch.Generator) -> nn.Module:
    """A network of z, the time, and the label's features followed by the hint if there is one."""
    symmetry = reference.target.symmetry if isinstance(reference, Isotropic) else None
    width, depth = (16, 1) if symmetry else (64 if reference.dim + reference.features <= 16 else 128, 2)
    features = reference.features + hinted * reference.dim
    return network_for(symmetry, reference.dim, features, heads, width, depth, generator)


class Diffusion(Sampler):
    """A sampler with a learned drift. Reverse paths from the `known` samples keep every mode in its training."""

    start_variance = 1.0

    def __init__(
        self, reference: Reference, schedule: AnnealingSchedule, known: Tensor, loss: str, steps: int | None
    ) -> None:
        super().__init__()
        self.reference, self.schedule, self.loss, self._known, self._fixed = reference, schedule, loss, known, steps
        self.batch = max(self.fewer(batch_size(reference.dim)), _LEAST_BATCH)
        self._steps = nn.Buffer(torch.tensor(steps or min(64, 16 * math.ceil(schedule.length / 4))))

    @property
    def steps(self) -> int:  # type: ignore[override]
        return int(self._steps)

    @abstractmethod
    def kernels(self) -> list[GaussianKernels]:
        """The Gaussian kernels of the forward and of the backward path."""

    @abstractmethod
    def field(self, labels: Tensor) -> Fields: ...

    def fewer(self, count: int) -> int:
        """`count` training paths, or fewer for identical particles, since each particle is an example of its own."""
        symmetry = self.reference.target.symmetry
        return math.ceil(count * min(4 / symmetry.count, 1)) if isinstance(symmetry, Particles) else count

    def starts(self, n: int, direction: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """z and labels from the prior, or for the way back from the known samples."""
        if direction < 0:
            return self.reference.encode(draw(n, generator, self._known)[0], generator)
        z, labels = self.reference.draw(n, generator)
        return math.sqrt(self.start_variance) * z, labels

    def work(self, first: Tensor, last: Tensor, phi: Tensor, log_ratio: Tensor) -> Tensor:
        """The work of a forward path from `first` to `last`; `phi` is the excess energy Φ at `last`."""
        return phi + gaussian_energy(last) - gaussian_energy(first, self.start_variance) + log_ratio

    @torch.no_grad()
    def forward_paths(self, n: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        (first, labels), (onward, back) = self.starts(n, 1, generator), self.kernels()
        last, log_ratio = walk(first, self.field(labels), onward, back, generator)
        works = self.work(first, last, self.reference.excess(labels)(last)[0], log_ratio)
        return works.nan_to_num(math.inf, math.inf, math.inf), self.reference.decode(last.nan_to_num(0, 0, 0), labels)

    @torch.no_grad()
    def reverse_paths(self, x: Tensor, generator: torch.Generator) -> Tensor:
        (last, labels), (back, onward) = self.reference.encode(x, generator), self.kernels()
        first, log_ratio = walk(last, self.field(labels), onward, back, generator)
        works = -self.work(first, last, self.reference.excess(labels)(last)[0], -log_ratio)
        return works.nan_to_num(math.inf, math.inf, math.inf)

    def adjust(self, trials: Trials) -> Tensor:
        """Choose any other settings for these steps, and return trial works under them."""
        return trials.works()

    def tune(self, trials: Trials) -> None:
        """Double the steps for as long as that lowers the mean work enough."""
        tried = {}

        def trial(steps: int) -> Tensor:
            self._steps.fill_(steps)
            works = self.adjust(trials)
            tried[steps] = {name: buffer.clone() for name, buffer in self.named_buffers(recurse=False)}
            return works

        def enough(works: Tensor) -> bool:
            cannot = self._fixed or self.steps >= _MOST_STEPS or trials.affordable(2) < 2
            return bool(cannot) or exponential_average(works.cpu().numpy()).ess > 0.99 * len(works)

        candidates = [self.steps * 2**k for k in range(_MOST_STEPS.bit_length())]
        steps, _ = best_length(candidates, trial, lambda old, new: dissipation(new) <= dissipation(old) - _GAIN, enough)
        self.load_state_dict(tried[steps], strict=False)
