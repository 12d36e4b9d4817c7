"""Angles between atoms, for batches of frames."""

import torch
from torch import Tensor


def _unit(v: Tensor) -> Tensor:
    return v * (v.square().sum(1, keepdim=True) + 1e-30).rsqrt()


def frame(axis: Tensor, across: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Right-handed unit vectors: along `axis`, towards `across` at right angles to it, and normal to both.

    All are (m, 3, frames): with the frames innermost, the arithmetic vectorises.
    """
    along = _unit(axis)
    normal = _unit(torch.linalg.cross(along, across, dim=1))
    return along, torch.linalg.cross(normal, along, dim=1), normal


def dihedrals(x: Tensor, atoms: Tensor) -> Tensor:
    """Torsion angles in (−π, π], with IUPAC's sign. x: (frames, atoms, 3); atoms: (m, 4); result: (frames, m)."""
    a, b, c, d = x.permute(1, 2, 0).contiguous()[atoms.T]
    _, towards, normal = frame(c - b, a - b)
    return torch.atan2(((d - c) * normal).sum(1), ((d - c) * towards).sum(1)).T
