"""Angles between atoms, for batches of frames."""

import torch
from torch import Tensor


def frame(axis: Tensor, across: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Right-handed unit vectors: along `axis`, towards `across` at right angles to it, and normal to both."""
    along = torch.nn.functional.normalize(axis, dim=-1)
    normal = torch.nn.functional.normalize(torch.linalg.cross(along, across), dim=-1)
    return along, torch.linalg.cross(normal, along), normal


def dihedrals(x: Tensor, atoms: Tensor) -> Tensor:
    """Torsion angles in (−π, π], with IUPAC's sign. x: (frames, atoms, 3); atoms: (m, 4); result: (frames, m)."""
    a, b, c, d = (x[:, column] for column in atoms.unbind(1))
    _, towards, normal = frame(c - b, a - b)
    return torch.atan2(((d - c) * normal).sum(-1), ((d - c) * towards).sum(-1))
