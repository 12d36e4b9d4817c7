"""Steering by sequential Monte Carlo, with the Radon-Nikodym corrector (arXiv 2506.05668).

The targets are q_n ∝ exp(r_n) Π p_{n,i}^β_i. Each model's density ratio comes from its own kernels, and the particles
move by a second pair of kernels along S = Σ β_i s_i + ∇r_n. A step from y down to x adds to the log weight

    Σ β_i (ln Q_i − ln P_i) + r_n(x) − r_{n+1}(y) − (ln Q_S − ln P_S).
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from feat.core.resampling import systematic
from feat.diffusion import inputs, kernels
from feat.diffusion.model import STEPS, Model, together
from feat.diffusion.reference import Schedule, draw_normal, log_normal
from feat.diffusion.rewards import Reward
from feat.errors import InputError
from feat.estimators import particles
from feat.estimators.estimate import Verdict
from feat.estimators.verdict import judge

log = logging.getLogger(__name__)

_GUIDANCE = 3.0  # the furthest that a reward's gradient moves a particle in one step, in units of that step's noise
_OVERSAMPLING = 16  # draws of the given coordinates for each particle; they cost no path


class Corrector(NamedTuple):
    """A setting of the one routine. None leaves the choice to it."""

    c_a: float | None = None  # the weight of S in the downward drift
    c_b: float | None = None  # and in the upward one
    gradient: bool | None = None  # whether S includes the reward's gradient
    continuous: bool = False  # whether the weights are Itô's limit of the kernels' ratios
    weighted: bool = True


CORRECTORS = {
    "rnc": Corrector(),
    "fkc": Corrector(1.0, 0.0, continuous=True),  # the Feynman-Kac corrector
    "tds": Corrector(1.0, 0.0, gradient=True),  # twisted diffusion sampling
    "fk": Corrector(1.0, 0.0, gradient=False),  # FK steering
    "none": Corrector(1.0, 0.0, weighted=False),  # the summed scores alone, which is no exact sampler of the target
}


@dataclass(frozen=True)
class Steered:
    """`samples` have equal weights. They were resampled from `particles`, which have the `log_weights`."""

    samples: Tensor
    particles: Tensor
    log_weights: Tensor
    log_z: float | None  # ln ∫ Π p_i^β_i exp(r); None if the verdict is `unreliable`
    error: float | None  # its standard error, which leaves out the model's own
    ess: float  # the final weights' effective share of the particles
    ancestors: int  # how many of the first particles have descendants among the samples
    effective_ancestors: float  # (Σw)² / Σw² over their families: about what the samples are worth, or less
    resamplings: int
    history: np.ndarray  # (steps, 2): the noise level and the effective share after each step
    verdict: Verdict
    reasons: list[str]
    uncorrected: "Steered | None" = None  # with a true energy: the same run before it was used


class _Swarm(NamedTuple):
    """All that is known of each particle, so that it is resampled together."""

    y: Tensor
    given: Tensor
    scores: Tensor  # (n, models, d)
    drift: Tensor  # S
    reward: Tensor  # r_n
    log_models: Tensor  # Σ β_i ln p_i(y), along this particle's path
    family: Tensor


class _Steering:
    def __init__(
        self,
        models: list[Model],
        betas: list[float],
        schedule: Schedule,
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
        """Refuse only what neither the data's overall spread nor the width of its modes would confine."""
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

    def _start(self, n: int) -> tuple[_Swarm, Tensor]:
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
        return _Swarm(y, given, *self._at(len(self.levels) - 1, y, given), log_models, family), log_weights

    def _step(self, n: int, old: _Swarm) -> tuple[_Swarm, Tensor]:
        x = self.pair.denoise(n, old.y, old.drift, self.generator)
        if not math.isfinite(float(x.sum())):
            raise InputError("The target cannot be normalised, or needs more steps: the particles ran off to infinity.")
        scores, drift, reward = self._at(n, x, old.given)
        ratios = self.summed([own.log_ratio(n, x, old.y, old.scores[:, i]) for i, own in enumerate(self.own)])
        moved = self.pair.log_ratio(n, x, old.y, old.drift, drift if self.drifts_up else None)
        new = _Swarm(x, old.given, scores, drift, reward, old.log_models + ratios, old.family)
        return new, ratios - moved + reward - old.reward

    def run(self, count: int, threshold: float) -> tuple[_Swarm, Tensor, np.ndarray]:
        """The particles at the lowest level, their log weights, and the history."""
        (swarm, log_weights), history = self._start(count), []
        for n in reversed(range(len(self.levels) - 1)):
            swarm, change = self._step(n, swarm)
            if self.weighted:
                log_weights = log_weights + change.nan_to_num(-math.inf)
            weights = log_weights.softmax(0)
            history.append((float(self.levels[n]), share := 1 / float(weights @ weights) / count))
            if n and share < threshold:
                parents = systematic(weights[None], self.generator)[0]
                swarm = _Swarm(*(column[parents] for column in swarm))
                log_weights = (log_weights.logsumexp(0) - math.log(count)).expand(count)
        return swarm, log_weights, np.array(history)


def _exponents(beta: Any, count: int) -> list[float]:
    listed = list(beta) if isinstance(beta, Sequence | np.ndarray) else [beta] * count
    if len(listed) != count:
        raise InputError(
            f"beta has {len(listed)} exponents for {count} models. Give one number, or one for each model."
        )
    betas = [inputs.number(value, "beta", -1e3, 1e3) for value in listed]
    if sum(betas) <= 0:
        raise InputError(f"The target cannot be normalised: the exponents beta sum to {sum(betas):g}, and not above 0.")
    return betas


def _outcome(
    steering: _Steering, swarm: _Swarm, x: Tensor, log_weights: Tensor, history: np.ndarray, resamplings: int
) -> Steered:
    if not bool(log_weights.isfinite().any()):
        raise InputError(
            f"All {len(x):,} particles ended where the target has no weight. Use more, or a reward that rises "
            "smoothly toward the region that it allows."
        )
    weights = log_weights.softmax(0)
    chosen = systematic(weights[None], steering.generator)[0]
    chosen = chosen[torch.randperm(len(x), generator=steering.generator, device=chosen.device)]
    families = particles.by_family(log_weights.cpu().numpy(), swarm.family.cpu().numpy())
    ancestors = len(swarm.family[chosen].unique())
    outside = torch.stack([model.outside(swarm.y) for model in steering.models]).all(0)
    reasons = particles.ancestry_reasons(families.ess, ancestors, len(x))
    reasons += particles.support_reasons(float(weights[outside].sum()))
    reasons += [doubt for model in steering.models for doubt in model.doubts]
    if not steering.weighted:
        reasons.append(particles.unweighted_reason())
    verdict = judge(reasons)
    log_z, error = (None, None) if verdict == "unreliable" else (-families.delta_f, families.error)
    return Steered(
        *(x[chosen.to(x.device)], x, log_weights.to(x.device), log_z, error),
        *(1 / float(weights @ weights) / len(x), ancestors, families.ess, resamplings, history),
        *(verdict, [reason.text for reason in reasons]),
    )


@torch.no_grad()
def steer(
    model: Model | Sequence[Model],
    n: int = 4000,
    reward: inputs.Function | None = None,
    beta: float | Sequence[float] = 1.0,
    seed: int = 0,
    *,
    energy: inputs.Function | Sequence[inputs.Function] | None = None,
    method: str = "rnc",
    steps: int = STEPS,
    c_a: float | None = None,
    c_b: float | None = None,
    threshold: float = 0.5,
) -> Steered:
    """n samples ∝ Π p_i(x)^β_i · exp(reward(x)), from one model or several.

    Args:
        reward: from a batch of samples to one number for each; −inf forbids a sample.
        beta: an exponent for all models, or one for each. T_trained / T cools a model to T, (1, 1) is a product, and
            (w, 1 − w) is classifier-free guidance with a conditional and an unconditional model.
        energy: each model's true −ln p, up to a constant. A final reweighting then makes the target exactly
            exp(reward − Σ β_i energy_i), whatever the models' errors, and `log_z` is that target's.
        method: `rnc`, or one of its settings `fkc`, `tds` and `fk`; `none` follows the scores and drops the weights.
        c_a, c_b: the share of the summed score in the downward and the upward drift, in place of the method's own.
        threshold: the effective share of the particles below which they are resampled.
    """
    models, schedule = together(model)
    betas, (n, steps) = _exponents(beta, len(models)), models[0].checked_size(n, steps)
    corrector, threshold = (
        CORRECTORS[inputs.choice(method, "method", CORRECTORS)],
        inputs.number(threshold, "threshold", 0, 1),
    )
    if c_a is not None:
        corrector = corrector._replace(c_a=inputs.number(c_a, "c_a", -10, 10), c_b=None)
    if c_b is not None:
        corrector = corrector._replace(c_b=inputs.number(c_b, "c_b", -10, 10))
    energies = [] if energy is None else list(energy) if isinstance(energy, Sequence) else [energy]
    if energies and (len(energies) != len(models) or not all(map(callable, energies)) or not corrector.weighted):
        raise InputError("energy must be one function for each model, and goes with any method but 'none'.")
    generator, coordinates = inputs.seeded(seed, "steer", models[0].device), models[0].coordinates
    tilt = None if reward is None else Reward(reward, models[0], generator)
    steering = _Steering(models, betas, schedule, steps, tilt, corrector, generator)
    swarm, log_weights, history = steering.run(n, threshold)
    resamplings, x = int((history[:-1, 1] < threshold).sum()), coordinates.decode(swarm.y, swarm.given)

    # The exponents act on the density of x, not of y. And the last reward is the user's own, at the sample itself.
    log_volume = coordinates.log_volume(swarm.y, swarm.given)
    lost, log_volume = log_volume.isinf(), log_volume.nan_to_num(neginf=0.0)
    if corrector.weighted:
        log_weights = log_weights + (1 - sum(betas)) * log_volume - swarm.reward
        log_weights = (log_weights + (tilt(swarm.y, swarm.given) if tilt else 0)).masked_fill(lost, -math.inf)
    result = _outcome(steering, swarm, x, log_weights, history, resamplings)
    if energies:
        true = [log_volume - inputs.called(u, x, "energy", -math.inf).to(log_volume) for u in energies]
        correction = (steering.summed(true) - swarm.log_models).nan_to_num(-math.inf, -math.inf, -math.inf)
        result = replace(
            _outcome(steering, swarm, x, log_weights + correction, history, resamplings), uncorrected=result
        )
    for reason in result.reasons:
        log.warning(reason)
    return result
