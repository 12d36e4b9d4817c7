"""Cross-checks that hold only for Gaussian works. Their errors assume independent works."""

import math

from feat.estimators.estimate import Array, Estimate


def cumulant(works: Array) -> Estimate:
    """The second-order cumulant expansion of Jarzynski's equality, Δf = mean(W) − var(W)/2, in kT."""
    n, variance = len(works), float(works.var(ddof=1))
    return Estimate(float(works.mean()) - variance / 2, math.sqrt(variance / n + variance**2 / (2 * (n - 1))))


def gaussian_intersection(forward: Array, reverse: Array) -> Estimate:
    """Crooks' Gaussian intersection, in kT: where normal fits to W_F and to −W_R cross between their means.

    Where they do not cross there, it is the midpoint of the means. The error is by the delta method.
    """
    n_f, mean_f, sd_f = len(forward), float(forward.mean()), float(forward.std(ddof=1))
    n_r, mean_r, sd_r = len(reverse), -float(reverse.mean()), float(reverse.std(ddof=1))
    gap = mean_f - mean_r
    if min(sd_f, sd_r) > 1e-9 and -((gap / sd_r) ** 2) < 2 * math.log(sd_r / sd_f) < (gap / sd_f) ** 2:
        # Equal densities at mean_r + t·gap: a t² + 2 b t − c = 0, with one root in (0, 1).
        b = (gap / sd_f) ** 2
        a, c = (gap / sd_r) ** 2 - b, b - 2 * math.log(sd_r / sd_f)
        crossing = mean_r + gap * c / (b + math.sqrt(max(b * b + a * c, 0.0)))
        z_f, z_r = (crossing - mean_f) / sd_f, (crossing - mean_r) / sd_r
        variance = sum((z**2 + (z**2 - 1) ** 2 / 2) / n for z, n in ((z_f, n_f), (z_r, n_r)))
        return Estimate(crossing, math.sqrt(variance) / abs(z_r / sd_r - z_f / sd_f))
    return Estimate((mean_f + mean_r) / 2, math.sqrt(sd_f**2 / n_f + sd_r**2 / n_r) / 2)
