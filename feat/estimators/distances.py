"""Distances between two sets of samples, each beside the floor that two samples of one distribution give."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from feat.errors import InputError
from feat.estimators.estimate import Array
from feat.estimators.rotations import best_rotation

BINS = 50
MAX_TRANSPORTED = 2000  # samples; the assignment's cost is cubic
_MAX_DISTANCES = 20_000_000


class Distance(NamedTuple):
    """`value` lies between the samples and a reference, and `floor` between two references, all of `size` rows."""

    value: float
    floor: float
    size: int


def total_variation(values: Array, reference: Array, bins: int = BINS) -> float:
    """Half the summed difference of two histograms.

    The bins are equal, and span the reference from its 0.1st to its 99.9th percentile. Two more hold all the rest.
    """
    low, high = np.quantile(reference, [0.001, 0.999])
    edges = np.linspace(low, high, bins + 1)
    a, b = (np.bincount(np.searchsorted(edges, v.ravel()), minlength=bins + 2) / v.size for v in (values, reference))
    return float(np.abs(a - b).sum() / 2)


def wasserstein(a: Array, b: Array) -> float:
    """W2 between two sets of equally many rows, by the exact assignment."""
    cost = cdist(a.reshape(len(a), -1), b.reshape(len(b), -1), "sqeuclidean")
    return float(np.sqrt(cost[linear_sum_assignment(cost)].mean()))


def pair_distances(frames: Array) -> Array:
    first, second = np.triu_indices(frames.shape[1], 1)
    blocks = np.array_split(frames, 1 + len(frames) // 1000)
    return np.concatenate([np.linalg.norm(block[:, first] - block[:, second], axis=2) for block in blocks])


def aligned(frames: Array, onto: Array) -> Array:
    """Frames (n, atoms, 3), centred and turned to lie closest to one structure."""
    frames = frames - frames.mean(1, keepdims=True)
    return np.asarray(frames @ best_rotation(frames, onto - onto.mean(0)))


def _numbers(values: Any) -> Array:
    return np.asarray(values.detach().cpu().numpy() if hasattr(values, "detach") else values, dtype=np.float64)


def distances(samples: Any, reference: Any, energy: Callable[[Any], Any] | None = None) -> dict[str, Distance]:
    """`w2`; with an `energy`, `energy_tv`; and for frames (n, atoms, 3), `distance_tv` of all pairs of atoms pooled.

    The reference is cut into halves, which should be independent: order it chain by chain. Each distance takes evenly
    spaced rows from the samples and from both halves, as many as the smallest has. For W2 frames are first aligned.
    """
    x, known = _numbers(samples), _numbers(reference)
    if x.ndim not in (2, 3) or x.shape[1:] != known.shape[1:] or min(len(x), len(known) // 2) < 2:
        raise InputError(
            f"The samples and the reference must both be (n, d) or (n, atoms, 3), with n > 3; they are {x.shape} "
            f"and {known.shape}."
        )
    if not (np.isfinite(x).all() and np.isfinite(known).all()):
        raise InputError("The samples and the reference must be finite.")
    half = len(known) // 2

    def compare(measure: Callable[[Array, Array], float], a: Array, b: Array, most: int) -> Distance:
        size = min(len(a), half, most)
        a, first, second = (v[np.linspace(0, len(v) - 1, size).astype(int)] for v in (a, b[:half], b[half:]))
        return Distance(measure(a, first), measure(second, first), size)

    found = {}
    if energy is not None:
        found["energy_tv"] = compare(total_variation, _numbers(energy(samples)), _numbers(energy(reference)), half)
    if x.ndim == 3:
        most = 2 * _MAX_DISTANCES // x.shape[1] ** 2 + 2
        found["distance_tv"] = compare(
            lambda a, b: total_variation(pair_distances(a), pair_distances(b)), x, known, most
        )

    def w2(a: Array, b: Array) -> float:
        return wasserstein(aligned(a, known[0]), aligned(b, known[0])) if x.ndim == 3 else wasserstein(a, b)

    return found | {"w2": compare(w2, x, known, MAX_TRANSPORTED)}
