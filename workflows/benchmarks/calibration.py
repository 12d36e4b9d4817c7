"""How often the error bars hold the truth, beside pymbar's, on works whose true Δf is known.

    python workflows/benchmarks/calibration.py [--trials 60] [--seed 0]

Prints the tables of docs/verdicts.md, and exits with status 1 if a promise made there is broken.
"""

import argparse
import itertools
import logging
import math
import sys
import warnings
from dataclasses import replace

import numpy as np
import synthetic

from feat.estimators.leg import analyze_leg

FAMILIES = {
    "Gaussian": [synthetic.gaussian(sd) for sd in (0.5, 2, 4)],
    "gamma": [synthetic.gamma(*spring) for spring in ((0.5, 4), (2, 2), (8, 2))],
    "heavy-tailed": [synthetic.heavy_tailed(sd) for sd in (0.1, 1, 3)],
    "two-mode": [synthetic.two_mode(*basins) for basins in ((2, 0.5), (4, 0.1), (6, 0.02))],
}
COUNTS = [(n, n) for n in (10, 30, 100, 500, 2000, 10_000)] + [(100, 10), (50, 1000), (10_000, 500)]
MEMORIES = {"independent": [0.0, 0.0], "correlated": [0.5, 0.9]}  # inefficiencies of 3 and 19


def pymbar_bar(forward, reverse):
    """pymbar's `bar` with its defaults, or NaN where it raises."""
    logging.getLogger("pymbar").setLevel(logging.CRITICAL)
    import pymbar

    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            answer = pymbar.bar(forward, reverse)
        except (pymbar.utils.BoundsError, pymbar.utils.ConvergenceError, FloatingPointError):
            return math.nan, math.nan
    return answer["Delta_f"], answer["dDelta_f"]


def misses(truth, delta_f, error):
    """The distance from the truth in errors; infinite where there is no usable answer."""
    return abs(delta_f - truth) / error if math.isfinite(delta_f) and error > 0 else math.inf


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def share(flags):
    return f"{np.mean(flags):.1%}" if len(flags) else "-"


def coverage(trials, rng):
    heading("works", "sets", "reliable", "95% holds", "off by > 5", "marginal", "95% holds", "pymbar: 95% holds",
            "off by > 5")  # fmt: skip
    kept, by_count = True, {counts: [] for counts in COUNTS}
    for (name, families), (order, memories) in itertools.product(FAMILIES.items(), MEMORIES.items()):
        ours, theirs = {"reliable": [], "marginal": [], "unreliable": []}, []
        for family, counts, memory, trial in itertools.product(families, COUNTS, memories, range(trials)):
            forward = family.draw(counts[0], rng, memory=memory)
            reverse = family.draw(counts[1], rng, memory=memory, reverse=True)
            leg = analyze_leg(forward, reverse)
            ours[leg.verdict].append(misses(family.delta_f, leg.estimate.delta_f, leg.estimate.error))
            by_count[counts].append((leg.verdict == "reliable", ours[leg.verdict][-1]))
            if trial % 4 == 0:
                theirs.append(misses(family.delta_f, *pymbar_bar(forward, reverse)))
        good, marginal, theirs = np.array(ours["reliable"]), np.array(ours["marginal"]), np.array(theirs)
        row(f"{name}, {order}", sum(map(len, ours.values())), len(good), share(good < 1.96), np.sum(good > 5),
            len(marginal), share(marginal < 1.96), share(theirs < 1.96), share(theirs > 5))  # fmt: skip
        kept &= np.mean(good < 1.96) >= 0.93 and np.mean(good > 5) < 1e-3
    heading("counts", "sets", "reliable", "95% holds", "off by > 5")
    for (forward, reverse), found in by_count.items():
        good = np.array([miss for reliable, miss in found if reliable])
        row(f"{forward} + {reverse}", len(found), len(good), share(good < 1.96), np.sum(good > 5))
    return kept


def forward_only(trials, rng):
    heading("forward works alone", "sets", "reliable", "95% holds", "off by > 5")
    for name, families in FAMILIES.items():
        cases = list(itertools.product(families, (100, 500, 2000, 10_000), (0, 0, 0.5, 0.9), range(trials)))
        legs = ((family, analyze_leg(family.draw(n, rng, memory=memory))) for family, n, memory, _ in cases)
        good = np.array([misses(f.delta_f, leg.delta_f, leg.error) for f, leg in legs if leg.verdict == "reliable"])
        row(name, len(cases), len(good), share(good < 1.96), np.sum(good > 5))


def signed(works, sign):
    """Works in either sign convention; a path that blew up keeps its place at the top."""
    return np.where(works < 50, sign * works, works)


def alarms(trials, rng):
    """Sound sets should pass, and faulty ones should not."""
    basins = synthetic.two_mode(1.5, 0.3)
    sound = [families[1] for families in FAMILIES.values()]
    wide = [synthetic.heavy_tailed(sd) for sd in (0.1, 1, 3, 4)]
    cases = {  # the laws of the forward and the reverse works, their counts, and the factor on the reverse works
        "sound, 500 + 500, each family's middle member": [(f, f, 500, 500, 1) for f in sound for _ in range(10)],
        "sound, heavy-tailed, 4000 + 4000 and 20,000 + 1000": [
            (f, f, *counts, 1) for f in wide for counts in ((4000, 4000), (20_000, 1000)) for _ in range(4)
        ],
        "reverse sign wrong, 80 + 80": [(f, f, 80, 80, -1) for f in sound],
        "reverse sign wrong, 500 + 500": [(f, f, 500, 500, -1) for f in sound],
        "reverse starts 30% in a basin that holds 66%, 2000 + 2000": [
            (basins, replace(basins, shares=(0.913, 0.087)), 2000, 2000, 1)
        ]
        * 4,
    }
    heading("case", "sets", "reliable", "marginal", "unreliable")
    rates = []
    for name, members in cases.items():
        verdicts = np.array([
            analyze_leg(there.draw(n_f, rng), signed(back.draw(n_r, rng, reverse=True), sign)).verdict
            for there, back, n_f, n_r, sign in members * trials
        ])  # fmt: skip
        row(name, len(verdicts), *(np.sum(verdicts == v) for v in ("reliable", "marginal", "unreliable")))
        rates.append(np.mean(verdicts == "reliable"))
    return rates[0] >= 0.98


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=60, help="sets of works per cell of the grid")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    kept = coverage(options.trials, rng)
    forward_only(options.trials, rng)
    return 0 if alarms(options.trials, rng) and kept else 1


if __name__ == "__main__":
    sys.exit(main())
