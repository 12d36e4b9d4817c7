"""What weighted particles are worth, and the doubts that the results of a diffusion model raise."""

import numpy as np
from numpy.typing import NDArray

from feat.estimators.estimate import Array
from feat.estimators.exponential import Exponential, exponential_average
from feat.estimators.verdict import EFFECTIVE_WORKS, Reason, Threshold

WEIGHT_ON_DATA = Threshold(0.5, 0.9)  # the share of a target that lies where its model has seen data
CHAIN_SPREAD = Threshold(1 / 0.5, 1 / 0.1)  # one over the share of a coordinate's variance that lies between chains
DENSITY_ERROR = 0.5  # of a log density, from which a few paths carry all the weight
TUNING_DIVERGENCE = Threshold(1 / 2.0, 1 / 0.5)  # one over the divergence from a fine-tuned model's target, in nats
DENSITY_GAP = 0.05  # between two log densities that should be equal


def by_family(log_weights: Array, family: NDArray[np.int64]) -> Exponential:
    """The mean weight, with each first particle's descendants counted as one. `delta_f` is −ln of it.

    Families are nearly independent, where particles that share an ancestor are not. So the effective number of
    families gives the error, and shows a collapse that resampling hides from the weights (Chan and Lai, 2013).
    """
    largest = log_weights.max()
    sums = np.bincount(family, np.exp(log_weights - largest), len(log_weights))
    with np.errstate(divide="ignore"):
        return exponential_average(-np.log(sums) - largest)


def ancestry_reasons(effective: float, distinct: int, count: int) -> list[Reason]:
    if (verdict := EFFECTIVE_WORKS.grade(effective)) == "reliable":
        return []
    needed = f"in effect {effective:.3g}, and {EFFECTIVE_WORKS.trust:g} are needed"
    if effective > count / 2:
        return [Reason(verdict, f"Too few particles to judge the weights by: {needed}. Raise n.")]
    text = (
        f"The particles collapsed to a few ancestors: {distinct:,} distinct of {count:,}, {needed}. Raise n or steps, "
        "or ask for a target nearer to the model."
    )
    return [Reason(verdict, text)]


def support_reasons(outside: float) -> list[Reason]:
    if (verdict := WEIGHT_ON_DATA.grade(1 - outside)) == "reliable":
        return []
    text = (
        f"{outside:.0%} of the weight lies beyond all of the model's data. Either the target cannot be normalised, or "
        "it lies where the model can only guess. Weaken the reward, or train on samples that cover the target."
    )
    return [Reason(verdict, text)]


def unweighted_reason() -> Reason:
    return Reason("unreliable", "Without weights these are not samples of the target. Use method='rnc' for those.")


def density_reasons(errors: Array, outside: NDArray[np.bool_]) -> list[Reason]:
    reasons = []
    if (noisy := errors > DENSITY_ERROR).mean() > 0.1:
        text = (
            f"The log densities of {noisy.sum():,} of {len(errors):,} points have errors above {DENSITY_ERROR:g}, and "
            "are likely too low. Raise steps, then paths."
        )
        reasons.append(Reason("marginal", text))
    if outside.any():
        text = (
            f"{outside.sum():,} of {len(errors):,} points lie beyond all of the model's data, where it can only guess."
        )
        reasons.append(Reason("marginal", text))
    return reasons


def chain_reasons(between: float) -> list[Reason]:
    if (verdict := CHAIN_SPREAD.grade(1 / max(between, 1e-9))) == "reliable":
        return []
    text = (
        f"The chains have not mixed: {min(between, 1):.0%} of a coordinate's variance lies between them, so the modes' "
        "weights still show where they began. Raise sweeps or rungs."
    )
    return [Reason(verdict, text)]


def tuning_reasons(divergence: float) -> list[Reason]:
    if (verdict := TUNING_DIVERGENCE.grade(1 / max(divergence, 1e-9))) == "reliable":
        return []
    text = (
        f"Fine-tuning has not reached its target: the paths are {divergence:.2f} nats from it. Raise steps, weaken the "
        "reward, or steer the first model instead."
    )
    return [Reason(verdict, text)]


def gap_reasons(gaps: Array) -> list[Reason]:
    if (share := float((gaps > DENSITY_GAP).mean())) <= 0.05:
        return []
    text = f"The models' densities could not be made equal at {share:.0%} of the samples. They may be equal nowhere."
    return [Reason("unreliable" if share > 0.5 else "marginal", text)]


def hurried_reasons(hurried: bool) -> list[Reason]:
    text = "max_minutes cut the training short, so the model may be poor and its seed will not repeat. Give it longer."
    return [Reason("marginal", text)] if hurried else []


def guess_reasons(outside: float) -> list[Reason]:
    text = f"{outside:.0%} of the samples lie beyond all of the models' data, where their densities are guesses."
    return [] if WEIGHT_ON_DATA.grade(1 - outside) == "reliable" else [Reason("marginal", text)]
