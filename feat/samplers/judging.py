"""From a sampler's works to an estimate of f = −ln Z.

The estimate is the forward average alone, which is unbiased for Z. The reverse paths start from samples that may be
out of equilibrium, so they enter no estimate. They show how much of the target lies where no forward path went.
"""

import math
from dataclasses import replace

import numpy as np

from feat.estimators import verdict as policy
from feat.estimators.estimate import Array, Estimate
from feat.estimators.exponential import exponential_average
from feat.estimators.leg import Leg, analyze_leg


def judged(forward: Array, reverse: dict[str, Array], end: str) -> Leg:
    """`reverse` holds sets of reverse works, by the name of the samples that they start from."""
    average = exponential_average(forward)
    reasons, error = policy.weight_reasons(average.ess, len(forward)), max(average.error, 1.5 / len(forward))
    beyond = {name: int(np.sum(-works < forward.min() - policy.BEYOND)) for name, works in reverse.items()}
    if policy.judge(reasons) != "unreliable":
        for name, works in reverse.items():
            reasons += policy.missed_mass_reasons(name, beyond[name], len(works), error)
    missed = max(beyond[name] / len(works) for name, works in reverse.items()) + policy.UNSEEN
    estimate = Estimate(average.delta_f, math.hypot(error, missed), policy.judge(reasons))
    leg = analyze_leg(forward, np.concatenate(list(reverse.values())), start="reference", end=end, escorted=True)
    texts = [reason.text for reason in reasons]
    return replace(
        leg, estimates={"escorted_jarzynski_forward": estimate}, reasons=texts, notes=[], crooks_p_value=None
    )
