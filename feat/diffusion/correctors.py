"""Steering by sequential Monte Carlo, with the Radon-Nikodym corrector (arXiv 2506.05668).

The targets are q_n ∝ exp(r_n) Π p_{n,i}^β_i. Each model's density ratio comes from its own kernels, and the particles
move by a second pair of kernels along S = Σ β_i s_i + ∇r_n. A step from y down to x adds to the log weight

    Σ β_i (ln Q_i − ln P_i) + r_n(x) − r_{n+1}(y) − (ln Q_S − ln P_S).
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from feat.core.smc import effective_share, run_smc, systematic
from feat.diffusion import kernels
from feat.diffusion.model import Model
from feat.diffusion.reference import NoiseSchedule, draw_normal, log_normal
from feat.diffusion.rewards import Reward
from feat.errors import InputError

_GUIDANCE = 3.0  # the furthest that a reward's gradient moves a particle in one step, in units of that step's noise
_OVERSAMPLING = 16  # draws of the given coordinates for each particle; they cost no path


class Corrector(NamedTuple):
    """The settings that tell one steering method from another. None lets `Steering` choose."""

    c_a: float | None = None  # the weight of S in the downward drift
    c_b: float | None = None  # and in the upward one
    gradient: bool | None = None  # whether S includes the reward's gradient
    continuous: bool = False  # whether the weights are Itô's limit of the kernels' ratios
    weighted: bool = True


class Swarm(NamedTuple):
    """All that is known of each particle, so that it is resampled together."""

    y: Tensor
    given: Tensor
    scores: Tensor  # (n, models, d)
    drift: Tensor  # S
    reward: Tensor  # r_n
    log_models: Tensor  # Σ β_i ln p_i(y), along this particle's path
    family: Tensor


class Steering:
    def __init__(
        self,
        models: list[Model],
        betas: list[float],
        schedule: NoiseSchedule,
        steps: int,
        reward: Reward | None,
        corrector: Corrector,
        generator: torch.Generator,
    ) -> None:
        self.models, self.betas, self.reward, self.generator = models, betas, reward, generator
        self.total, self.coordinates = sum(betas), models[0].coordinates
        self.levels = levels = schedule.levels(steps, generator.device)
        self.exponents = levels.new_tensor(betas, dtype=torch.float32)[:, None]
        curvature = self.summed([model.reference.curvature(levels) for model in models])
        self._check_tails(curvature[0])
        # With this c_a the particles follow the models' own probability flow, and for a Gaussian no weight changes.
        c_a = (1 + 1 / self.total) / 2 if corrector.c_a is None else corrector.c_a
        c_b = 1 - c_a if corrector.c_b is None else corrector.c_b
        if corrector.continuous:
            self.own, self.pair = [kernels.ito(levels)] * len(models), kernels.ito(levels, c_a, c_b)
        else:
            self.own = [model.kernels(levels) for model in models]
            self.pair = kernels.matched(levels, curvature[1:] / self.total, self.total, c_a, c_b)
        self.drifts_up, self.weighted = c_b != 0, corrector.weighted
        differentiable = bool(reward and reward.differentiable) and all(model.differentiable for model in models)
        self.guided = differentiable and corrector.gradient is not False
        if corrector.gradient and reward and not differentiable:
            raise InputError(
                "The reward or the model has no gradient. Write it in torch operations, or use method='fk'."
            )
        self.fading = reward.fading(levels, lambda *point: self._fields(*point)[2]) if reward else []
        self.limits = _GUIDANCE * math.sqrt(models[0].dim) / levels.square().diff().sqrt()

    def summed(self, values: Sequence[Tensor]) -> Tensor:
        return torch.stack([beta * value for beta, value in zip(self.betas, values, strict=True)]).sum(0)

    def _check_tails(self, curvature: Tensor) -> None:
        """Raise InputError if the product of the models cannot be normalised along some coordinate."""
        precision = self.summed([model.reference.precision(self.levels[0]) for model in self.models])
        steepest = torch.maximum(precision, curvature)
        if bool((open_ := (steepest <= 0) & ~self.coordinates.periodic).any()):
            raise InputError(
                f"The target cannot be normalised: with the exponents {self.betas}, the density grows without bound "
                f"along coordinate {int(open_.nonzero()[0, 0])}. Make the negative exponent smaller in size."
            )
        if self.reward:
            self.reward.check_tails(steepest)

    def _fields(self, y: Tensor, tau: Tensor, given: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each model's score, their weighted sum, and, for a reward, the guess of y without its noise."""
        scores = torch.stack([model.score(y, tau, given) for model in self.models], dim=1)
        drift = scores[:, 0] * self.betas[0] if len(self.models) == 1 else (scores * self.exponents).sum(1)
        return scores, drift, torch.addcmul(y, tau**2 / self.total, drift) if self.reward else y

    def _at(self, n: int, y: Tensor, given: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The scores, S and r_n at level n."""
        tau, share = self.levels[n, None].float(), self.fading[n] if self.reward else 0.0
        if not (self.reward and share and self.guided):
            scores, drift, guess = self._fields(y, tau, given)
            zeros = y.new_zeros(len(y), dtype=torch.float64)
            return scores, drift, share * self.reward.softened(guess, given) if self.reward and share else zeros
        pieces = []
        for chunk, fixed in zip(y.split(4096), given.split(4096), strict=True):
            with torch.enable_grad():
                scores, drift, guess = self._fields(chunk := chunk.detach().requires_grad_(), tau, fixed)
                reward = share * self.reward.softened(guess, fixed)
                pull = torch.autograd.grad(reward.sum(), chunk)[0].nan_to_num(0.0, 0.0, 0.0)
            pull *= (float(self.limits[max(n - 1, 0)]) / pull.norm(dim=1, keepdim=True)).clamp(max=1)
            pieces.append((scores.detach(), drift.detach() + pull, reward.detach()))
        scores, drift, reward = (torch.cat(column) for column in zip(*pieces, strict=True))
        return scores, drift, reward

    def _start(self, n: int) -> tuple[Swarm, Tensor]:
        """Draws from the product of the priors, and their log weights."""
        top = float(self.levels[-1])
        precisions = [model.reference.precision(top) for model in self.models]
        precision = self.summed(precisions)
        if bool(((precision <= 0) & ~self.coordinates.periodic).any()):
            raise InputError(
                f"The target cannot be normalised: the exponents {self.betas} leave no prior to start from."
            )
        mean = self.summed([p * model.reference.mean for p, model in zip(precisions, self.models, strict=True)])
        mean = (mean / precision).nan_to_num(0.0)
        y = draw_normal(n, mean, precision, self.generator)
        log_models = self.summed([model.log_prior(y, top) for model in self.models])
        log_weights = log_models - log_normal(y, mean, precision)
        given, family = self.coordinates.draw_given(n, self.generator), torch.arange(n, device=y.device)
        if given.shape[1] and self.total != 1:
            given = torch.cat([self.coordinates.draw_given(n, self.generator) for _ in range(_OVERSAMPLING)])
            tilts = (self.total - 1) * torch.cat([self.coordinates.log_given(rows) for rows in given.split(n)])
            chosen = systematic(tilts.softmax(0)[None], self.generator)[0, _OVERSAMPLING // 2 :: _OVERSAMPLING]
            given, family = given[chosen], chosen.unique(return_inverse=True)[1]
            log_weights += tilts.logsumexp(0) - math.log(len(tilts))
        log_models = log_models + self.total * self.coordinates.log_given(given)
        return Swarm(y, given, *self._at(len(self.levels) - 1, y, given), log_models, family), log_weights

    def _step(self, n: int, old: Swarm) -> tuple[Swarm, Tensor]:
        x = self.pair.denoise(n, old.y, old.drift, self.generator)
        if not math.isfinite(float(x.sum())):
            raise InputError("The target cannot be normalised, or needs more steps: the particles ran off to infinity.")
        scores, drift, reward = self._at(n, x, old.given)
        ratios = self.summed([own.log_ratio(n, x, old.y, old.scores[:, i]) for i, own in enumerate(self.own)])
        moved = self.pair.log_ratio(n, x, old.y, old.drift, drift if self.drifts_up else None)
        new = Swarm(x, old.given, scores, drift, reward, old.log_models + ratios, old.family)
        return new, ratios - moved + reward - old.reward

    def run(self, count: int, threshold: float) -> tuple[Swarm, Tensor, np.ndarray]:
        """The particles at the lowest level, their log weights, and the history."""
        (swarm, log_weights), history = self._start(count), []

        def steps() -> Iterator[tuple[Tensor, float]]:
            nonlocal swarm
            for n in reversed(range(len(self.levels) - 1)):
                swarm, change = self._step(n, swarm)
                change = change.nan_to_num(-math.inf) if self.weighted else torch.zeros_like(change)
                history.append((float(self.levels[n]), float(effective_share(log_weights + change))))
                yield change, threshold if n else 0.0

        def select(parents: Tensor) -> None:
            nonlocal swarm
            swarm = Swarm(*(column[parents] for column in swarm))

        run_smc(steps(), select, log_weights[None], self.generator)
        return swarm, log_weights, np.array(history)
