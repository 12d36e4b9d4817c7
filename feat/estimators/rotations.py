"""Superposing sets of points."""

import numpy as np

from feat.estimators.estimate import Array


def best_rotation(x: Array, onto: Array) -> Array:
    """For centred points (n, atoms, D), the rotations R, never mirror images, that bring x R closest (Kabsch)."""
    left, _, right = np.linalg.svd(x.swapaxes(1, 2) @ onto)
    left[:, :, -1] *= np.sign(np.linalg.det(left @ right))[:, None]
    return np.asarray(left @ right)
