"""Reward fine-tuning by adjoint matching (arXiv 2409.08861).

A control c is added to the frozen score, and is right when it equals ∇ ln E[exp r(x_0) | y]. The denoising process
is memoryless, since its prior hides the data, so the model with that control samples p · exp(r).

The adjoint learns the odds of two modes only from paths that end between them, so it is blind to the odds of modes
that lie well apart. The later steps therefore weight each path's end by exp(−W), its path ratio, and add to the
control what those weights change in the denoising target. Both kinds of step rest where the control is right.
"""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from feat import arguments
from feat.core.batches import draw
from feat.core.device import default_dtype
from feat.diffusion import inputs
from feat.diffusion.model import Model
from feat.diffusion.networks import Network, Shape
from feat.diffusion.reference import GaussianReference
from feat.diffusion.rewards import Reward
from feat.diffusion.score_model import together
from feat.diffusion.training import CALIBRATION, Runner, runner, unsaved
from feat.errors import InputError
from feat.estimators import verdict as policy
from feat.estimators.exponential import exponential_average
from feat.learning.training import Training

STEPS = 1200
ADJOINT = 0.25
_PATHS, _PATH_STEPS = 1024, 64  # that are drawn afresh for each slice of the training
_BATCH = 512
_RATE = 2e-3
_ANCHOR = 0.2  # the share of plain denoising, which keeps the score that of the model's own samples
_DAMPING = 0.7  # the power of the weights; whole steps would feed their own noise back


class _Matching(Training):
    """Each slice draws new paths. The first share `adjoint` of the slices regresses on the lean adjoint."""

    def __init__(
        self, model: Model, control: Network, reward: Reward, steps: int, adjoint: float, generator: torch.Generator
    ) -> None:
        super().__init__(control, self._regression, steps, _RATE, generator, capturable=False)
        self.model, self.control, self.reward, self._adjoint = model, control, reward, adjoint
        self.levels = model.schedule.levels(_PATH_STEPS, model.device)
        self.pair, self._taus = model.kernels(self.levels), self.levels[1:, None].float()

    @torch.no_grad()
    def paths(self, n: int) -> tuple[Tensor, Tensor, Tensor]:
        """Controlled paths (N + 1, n, d) by rising noise, what is given, and W = ln Q_controlled − ln Q_frozen − r."""
        y, given = self.model.draw_prior(n, self.generator)
        points, cost = [y], y.new_zeros(n, dtype=torch.float64)
        for step in reversed(range(_PATH_STEPS)):
            frozen = self.model.score(y, self._taus[step], given)
            score = frozen + self.control(y, self._taus[step], given, frozen)
            x = self.pair.denoise(step, y, score, self.generator)
            cost += self.pair.log_ratio(step, x, y, score) - self.pair.log_ratio(step, x, y, frozen)
            points.append(y := x)
        works = cost - self.reward(y, given)
        if not bool(works.isfinite().all()):
            raise InputError("Fine-tuning needs a finite reward and finite paths. To forbid a region, use steer.")
        return torch.stack(points[::-1]), given, works

    @torch.enable_grad()
    def _adjoints(self, points: Tensor, given: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """At each level: the points, the frozen score, and ∇r carried back to there through the frozen steps."""
        end, *noisy = (y.detach().requires_grad_() for y in points)
        adjoint = torch.autograd.grad(self.reward(end, given).sum(), end)[0].nan_to_num(0.0, 0.0, 0.0)
        for step, y in enumerate(noisy):
            frozen = self.model.score(y, self._taus[step], given)
            mean = self.pair.denoising.mean(_PATH_STEPS - 1 - step, y, frozen[:, None])
            (adjoint,) = torch.autograd.grad(mean, y, adjoint)
            yield y.detach(), frozen.detach(), adjoint

    @torch.no_grad()
    def _reweighted(self, ends: Tensor, given: Tensor, works: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """At each level: the ends noised afresh, the frozen score, and the control plus what the weights would add."""
        weights = len(works) * (-_DAMPING * works / works.std().clamp(min=1)).softmax(0).float()[:, None]
        for tau in self._taus:
            z = torch.randn(ends.shape, generator=self.generator, device=ends.device, dtype=ends.dtype)
            frozen = self.model.score(y := ends + tau * z, tau, given)
            control = self.control(y, tau, given, frozen)
            yield y, frozen, control + (weights - 1 + _ANCHOR) * (-z / tau - frozen - control)

    def work(self, index: int) -> None:
        points, given, works = self.paths(_PATHS)
        early = index < self._adjoint * self.slices
        examples = self._adjoints(points, given) if early else self._reweighted(points[0], given, works)
        self._table = [torch.cat(column) for column in zip(*examples, strict=True)]
        self._table += [self._taus.repeat_interleave(_PATHS), given.repeat(_PATH_STEPS, 1)]
        super().work(index)

    def _regression(self) -> Tensor:
        y, frozen, target, tau, given = draw(_BATCH, self.generator, *self._table)
        errors = (self.control(y, tau, given, frozen) - target).square().sum(1)
        return ((self.model.schedule.width**2 + tau**2) * errors).mean()


@torch.no_grad()
def tuned(model: Model, function: inputs.Function, steps: int, adjoint: float, seed: int, run: Runner) -> Model:
    """The fine-tuned model. `finetune` describes the arguments, and `run` brings the training to its end."""
    generator = inputs.seeded(seed, "finetune", model.device)
    reward, steps = Reward(function, model, generator), arguments.count(steps, "steps", 40, 10**7)
    if arguments.number(adjoint, "adjoint", 0, 1) and not (reward.differentiable and model.differentiable):
        raise InputError(
            "Adjoint matching needs the gradients of the reward and of the model. Without, give adjoint=0."
        )
    reward.check_tails(model.reference.curvature(model.schedule.levels(1, model.device))[0])
    shape = Shape("control", 64 if model.dim <= 30 else 128, 3, model.schedule.width, model.schedule.largest)
    given = model.coordinates.draw_given(1, generator).shape[1]
    with default_dtype(torch.float32):
        control = Network(shape, model.reference, given, inputs.seeded(seed, "control", torch.device("cpu")))
        task = _Matching(model, control, reward, steps, adjoint, generator)
    run(task)
    control.requires_grad_(False)

    generator.manual_seed(inputs.seeded(seed, "check", model.device).initial_seed())
    (y, *_), fixed, works = task.paths(CALIBRATION)
    divergence = float(works.mean()) - exponential_average(works.cpu().numpy()).delta_f
    doubts = policy.short_training_reasons(task.shortened) + policy.tuning_reasons(divergence)
    doubts += policy.support_reasons(float(model.outside(y).double().mean()))
    fitted = GaussianReference.gaussian(y, model.reference.periodic)
    reference = replace(fitted, low=model.reference.low, high=model.reference.high)
    result = replace(
        model, controls=(*model.controls, control), reference=reference, doubts=model.doubts + policy.warned(doubts)
    )
    return result.calibrated(y, fixed, generator)


def finetune(
    model: Model,
    reward: inputs.Function,
    *,
    max_minutes: float = 15.0,
    seed: int = 0,
    steps: int = STEPS,
    adjoint: float = ADJOINT,
) -> Model:
    """A new model of p(x) · exp(reward(x)), which samples without weights.

    `adjoint` is the share of the steps that use adjoint matching, which needs the reward's gradient. The rest reweight
    by the path ratio. The new model's `doubts` say if it has not reached its target.
    """
    return tuned(
        together([model])[0][0], reward, steps, adjoint, seed, runner(unsaved(max_minutes, seed), "training", 0.95)
    )
