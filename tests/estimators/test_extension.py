import numpy as np

from feat.estimators.extension import kept_over
from feat.estimators.leg import analyze_leg
from feat.estimators.result import from_legs, out_of_time
from feat.estimators.verdict import Reason


def result(count, delta_f=1.0, doubts=()):
    forward, reverse = np.random.default_rng(count).normal(0.5, 1, (2, count))
    leg = analyze_leg(forward + delta_f, reverse - delta_f)
    return from_legs("AB", [leg], method="switching", absolute=False, target_error=0.01, doubts={"B": doubts})


def test_a_better_extension_replaces_the_result_and_a_worse_one_does_not():
    earlier = result(1000)
    assert kept_over(earlier, result(4000)) is None
    for worse in (result(300), out_of_time("switching", "AB", 0.01)):
        assert kept_over(earlier, worse).estimate == earlier.estimate


def test_evidence_against_the_earlier_result_makes_it_marginal():
    earlier = result(1000)
    for against in (result(300, delta_f=2.0), result(4000, doubts=[Reason("unreliable", "The chains disagree.")])):
        kept = kept_over(earlier, against)
        assert (kept.delta_f, kept.verdict) == (earlier.delta_f, "marginal") and kept.reasons
