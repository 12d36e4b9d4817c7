"""From a sampler's works to an estimate of f = −ln Z.

The estimate is the forward average alone, which is unbiased for Z. The reverse paths start from samples that may be
out of equilibrium, so they enter no estimate. They show how much of the target lies where no forward path went.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from feat.estimators import verdict as policy
from feat.estimators.estimate import Array, Estimate
from feat.estimators.exponential import exponential_average
from feat.estimators.leg import Leg, analyze_leg
from feat.estimators.verdict import Reason


def _pooled(forward: Array, population: int) -> Array:
    return forward if population == 1 else math.log(population) - logsumexp(-forward.reshape(-1, population), axis=1)


def weighed(forward: Array, population: int) -> tuple[Estimate, list[Reason]]:
    """The estimate and its doubts from the forward works alone. Each `population` in a row counts as one."""
    works = _pooled(forward, population)
    average, count = exponential_average(works), len(works)
    error = max(average.error * math.sqrt(count / max(count - 3, 1)), 1.5 / len(forward))  # Student's variance
    return Estimate(average.delta_f, error), policy.weight_reasons(average.ess, count, population > 1)


def judged(forward: Array, reverse: dict[str, Array], end: str, population: int = 1) -> Leg:
    """The sampler's leg. `reverse` holds sets of reverse works, by the name of the samples that they start from."""
    estimate, reasons = weighed(forward, population)
    # Resampling hides the lowest work. A path that would outweigh all the others together was surely not among them.
    lowest = forward.min() if population == 1 else estimate.delta_f - math.log(len(forward))
    beyond = {name: int(np.sum(-works < lowest - policy.BEYOND)) for name, works in reverse.items()}
    if policy.judge(reasons) != "unreliable":
        for name, works in reverse.items():
            reasons += policy.missed_mass_reasons(name, beyond[name], len(works), estimate.error)
    missed = max(beyond[name] / len(works) for name, works in reverse.items()) + policy.UNSEEN
    estimate = Estimate(estimate.delta_f, math.hypot(estimate.error, missed), policy.judge(reasons))
    back = np.concatenate(list(reverse.values())) if population == 1 else None
    leg = analyze_leg(_pooled(forward, population), back, start="reference", end=end, escorted=True)
    estimates, texts = {"escorted_jarzynski_forward": estimate}, [reason.text for reason in reasons]
    return replace(leg, estimates=estimates, reasons=texts, notes=[], crooks_p_value=None)
