"""The one training loop."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from feat.core.device import Replayed
from feat.core.task import Task
from feat.learning.soap import Soap

STEPS_PER_SLICE = 40
_WARM_UP = 30  # steps
_DECAY = 0.7  # the last share of the training, over which the rate falls to zero
_CLIP = 3.0  # times the running mean of the gradient's norm


class Training(Task):
    """Minimises `loss()`, which draws its own batch from `generator`, over the module's parameters."""

    def __init__(
        self,
        module: nn.Module,
        loss: Callable[[], Tensor],
        steps: int,
        rate: float,
        generator: torch.Generator,
        capturable: bool = True,
    ) -> None:
        self._parameters = {name: p for name, p in module.named_parameters() if p.numel()}
        self._optimiser = Soap(self._parameters.values())
        device = generator.device
        super().__init__(max(1, steps // STEPS_PER_SLICE), generator)
        self._loss, self._peak = loss, rate
        self._losses = torch.zeros(self.slices * STEPS_PER_SLICE, device=device)
        self._rate, self._norm = torch.zeros((), device=device), torch.zeros((), device=device)
        self._pair = Replayed(self._two_steps, generator, capturable)

    @property
    def losses(self) -> Tensor:
        """The loss at each step so far."""
        return self._losses[: self.done * STEPS_PER_SLICE]

    def tensors(self) -> dict[str, Tensor]:
        optimiser = {f"optimiser.{name}": tensor for name, tensor in self._optimiser.tensors().items()}
        return self._parameters | optimiser | {"losses": self.losses, "norm": self._norm}

    @property
    def pace(self) -> float:
        """The least progress that the clock demands, so that the rate still falls to zero in time."""
        return min(self.time_used, 1.0) if self.time_used > 1 - _DECAY else 0.0

    def _two_steps(self) -> Tensor:
        losses = []
        for observe in (True, False):
            loss = self._loss()
            gradients = torch.autograd.grad(loss, list(self._parameters.values()), materialize_grads=True)
            norm = torch.stack([g.norm() for g in gradients]).norm().nan_to_num(0.0, 0.0)
            self._norm.copy_(torch.where(self._norm > 0, self._norm.lerp(norm.minimum(_CLIP * self._norm), 0.05), norm))
            scale = (_CLIP * self._norm / norm).nan_to_num(0.0, 0.0).clamp(max=1)  # zero for a batch that blew up
            self._optimiser.step([g.nan_to_num_(0.0, 0.0, 0.0).mul_(scale) for g in gradients], self._rate, observe)
            losses.append(loss.detach())
        return torch.stack(losses)

    def work(self, index: int) -> None:
        self.shortened |= index < self.slices * self.pace
        for step in range(index * STEPS_PER_SLICE, (index + 1) * STEPS_PER_SLICE, 2):
            progress = max(step / (self.slices * STEPS_PER_SLICE), self.pace)
            self._rate.fill_(self._peak * min((step + 1) / _WARM_UP, 1, (1 - progress) / _DECAY))
            with torch.enable_grad():
                self._losses[step : step + 2] = self._pair()
            if step in (2, 8, 18) or (step + 2) % STEPS_PER_SLICE == 0:
                self._optimiser.turn_bases()
