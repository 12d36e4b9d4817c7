"""The standard targets for samplers, by name. They hold no answers."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from feat.potentials.analytic.mixtures import random_mixture
from feat.potentials.analytic.particles import LennardJonesCluster
from feat_experiments.wells import double_well_cluster, funnel, many_well


class Standard(NamedTuple):
    """`particles` is their count and the dimensions of space, if the coordinates are those of identical particles."""

    energy: Callable[[Tensor], Tensor]
    dim: int
    particles: tuple[int, int] | None = None


def _cluster(count: int) -> Standard:
    """Each pair counts twice, and is lowest at r = 1."""
    return Standard(LennardJonesCluster(count, c12=2.0, c6=4.0), 3 * count, (count, 3))


TARGETS: dict[str, Callable[[], Standard]] = {
    "gmm40": lambda: Standard(random_mixture(40, 2, width=1.3132616875, span=80, seed=0), 2),
    "many_well": lambda: Standard(many_well, 32),
    "funnel": lambda: Standard(funnel, 10),
    "dw4": lambda: Standard(double_well_cluster, 8, (4, 2)),
    "lj13": lambda: _cluster(13),
    "lj55": lambda: _cluster(55),
}
