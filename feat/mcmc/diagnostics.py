"""Whether independent chains have seen the same distribution."""

from typing import NamedTuple

import torch
from torch import Tensor

_NEGLIGIBLE = 0.05  # added to the variance of a cosine, so that a torsion that only vibrates cannot matter


class Disagreement(NamedTuple):
    share: float
    torsion: int
    """Which of the torsions has that share."""


def chain_moments(features: Tensor) -> Tensor:
    """Each chain's mean and mean square: (iterations, chains, k) to (2, chains, k)."""
    return torch.stack([features.mean(0), features.square().mean(0)])


def torsion_moments(angles: Tensor) -> Tensor:
    """The same for the cosines and then the sines of k angles."""
    return chain_moments(torch.cat([angles.cos(), angles.sin()], dim=-1).float())


def disagreement(moments: Tensor, negligible: float = _NEGLIGIBLE) -> Disagreement:
    """The largest share of any torsion's variance that lies between chains rather than within them.

    `moments` stacks `torsion_moments` of equal stretches. The share is about 1/n for chains that are each worth n
    independent samples, and 1 for chains that are stuck apart. A drift that all chains share counts too.
    """
    if not moments.shape[-1]:
        return Disagreement(0.0, 0)
    means, squares = moments.mean(0)
    spread = squares.mean(0) - means.mean(0) ** 2 + negligible
    early, late = (
        half[:, 0].mean((0, 1)) for half in (moments[: max(1, len(moments) // 2)], moments[len(moments) // 2 :])
    )
    share, feature = ((means.var(0) + (early - late) ** 2) / spread).max(0)
    return Disagreement(float(share), int(feature) % max(len(spread) // 2, 1))
