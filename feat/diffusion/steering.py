"""`steer`: samples of a product of powers of models, tilted by a reward."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from feat import arguments
from feat.core.smc import systematic
from feat.diffusion import inputs
from feat.diffusion.correctors import Corrector, Steering, Swarm
from feat.diffusion.model import Model
from feat.diffusion.rewards import Reward
from feat.diffusion.score_model import STEPS, together
from feat.errors import InputError
from feat.estimators import verdict as policy
from feat.estimators.estimate import Verdict
from feat.estimators.exponential import by_family
from feat.estimators.verdict import judge

log = logging.getLogger(__name__)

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


def _exponents(beta: Any, count: int) -> list[float]:
    listed = list(beta) if isinstance(beta, Sequence | np.ndarray) else [beta] * count
    if len(listed) != count:
        raise InputError(
            f"beta has {len(listed)} exponents for {count} models. Give one number, or one for each model."
        )
    betas = [arguments.number(value, "beta", -1e3, 1e3) for value in listed]
    if sum(betas) <= 0:
        raise InputError(f"The target cannot be normalised: the exponents beta sum to {sum(betas):g}, and not above 0.")
    return betas


def _outcome(
    steering: Steering, swarm: Swarm, x: Tensor, log_weights: Tensor, history: np.ndarray, resamplings: int
) -> Steered:
    if not bool(log_weights.isfinite().any()):
        raise InputError(
            f"All {len(x):,} particles ended where the target has no weight. Use more, or a reward that rises "
            "smoothly toward the region that it allows."
        )
    weights = log_weights.softmax(0)
    chosen = systematic(weights[None], steering.generator)[0]
    chosen = chosen[torch.randperm(len(x), generator=steering.generator, device=chosen.device)]
    families = by_family(log_weights.cpu().numpy(), swarm.family.cpu().numpy())
    ancestors = len(swarm.family[chosen].unique())
    outside = torch.stack([model.outside(swarm.y) for model in steering.models]).all(0)
    reasons = policy.ancestry_reasons(families.ess, ancestors, len(x))
    reasons += policy.support_reasons(float(weights[outside].sum()))
    reasons += [doubt for model in steering.models for doubt in model.doubts]
    if not steering.weighted:
        reasons.append(policy.unweighted_reason())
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
        CORRECTORS[arguments.choice(method, "method", CORRECTORS)],
        arguments.number(threshold, "threshold", 0, 1),
    )
    if c_a is not None:
        corrector = corrector._replace(c_a=arguments.number(c_a, "c_a", -10, 10), c_b=None)
    if c_b is not None:
        corrector = corrector._replace(c_b=arguments.number(c_b, "c_b", -10, 10))
    energies = [] if energy is None else list(energy) if isinstance(energy, Sequence) else [energy]
    if energies and (len(energies) != len(models) or not all(map(callable, energies)) or not corrector.weighted):
        raise InputError("energy must be one function for each model, and goes with any method but 'none'.")
    generator, coordinates = inputs.seeded(seed, "steer", models[0].device), models[0].coordinates
    tilt = None if reward is None else Reward(reward, models[0], generator)
    steering = Steering(models, betas, schedule, steps, tilt, corrector, generator)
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
        true = [log_volume - inputs.values_of(u, x, "energy", -math.inf).to(log_volume) for u in energies]
        correction = (steering.summed(true) - swarm.log_models).nan_to_num(-math.inf, -math.inf, -math.inf)
        result = replace(
            _outcome(steering, swarm, x, log_weights + correction, history, resamplings), uncorrected=result
        )
    for reason in result.reasons:
        log.warning(reason)
    return result
