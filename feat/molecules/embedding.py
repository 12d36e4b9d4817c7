"""Structures built from random coordinates by distance geometry.

They share only bond lengths, angles and configuration with the input. So their conformers depend neither on the
input's nor on any barrier that a move could fail to cross.
"""

from collections.abc import Sequence
from itertools import combinations

import networkx as nx
import numpy as np
import torch
from torch import Tensor

from feat.molecules.graph import Restraint

_STEPS = 160  # of descent. In the first half a fourth dimension lets atoms pass one another.
_RATE, _MOMENTUM = 0.08, 0.85
_CONTACT_WEIGHT = 0.3
_CONTACT = 0.65, 1.0  # the radius of an end atom and of an inner one, in mean bond lengths


def _bounds(graph: nx.Graph, x: np.ndarray, held: list[tuple[int, ...]]) -> list[Tensor]:
    """The least and the greatest distance of each pair, and the weight of its error."""
    distances, bonded = np.linalg.norm(x[:, None] - x, axis=-1), nx.to_numpy_array(graph, range(len(x)))
    fixed = bonded @ bonded + bonded > 0
    for atoms in held:
        fixed[np.ix_(atoms, atoms)] = True
    radii = np.where(bonded.sum(1) > 1, _CONTACT[1], _CONTACT[0]) * distances[bonded > 0].mean()
    tables = np.where(fixed, distances, radii[:, None] + radii), np.where(fixed, distances, np.inf)
    return [torch.tensor(each, dtype=torch.float32) for each in (*tables, np.where(fixed, 1.0, _CONTACT_WEIGHT))]


def _volumes(x: Tensor, corners: Tensor) -> tuple[Tensor, Tensor]:
    """Six times the signed volume of each four atoms (n, m), and its gradient on them (n, m, 4, 3)."""
    points = x[:, corners, :3]
    edges = points[:, :, :3] - points[:, :, 3:]
    faces = torch.linalg.cross(edges.roll(-1, 2), edges.roll(-2, 2))
    return (edges[:, :, 0] * faces[:, :, 0]).sum(-1), torch.cat([faces, -faces.sum(2, keepdim=True)], dim=2)


def embedded(
    graph: nx.Graph, positions: np.ndarray, configuration: Sequence[Restraint], count: int, seed: int
) -> Tensor:
    """Rough structures (count, atoms, 3) in nm. Some will be tangled or have an inverted centre."""
    held = [restraint.atoms for restraint in configuration]
    held += [four for atom in graph if graph.degree[atom] > 4 for four in combinations(graph[atom], 4)]
    (least, greatest, weights), corners = _bounds(graph, positions, held), torch.tensor(held).long().view(-1, 4)
    wanted, slopes = _volumes(torch.tensor(positions, dtype=torch.float32)[None], corners)
    stiffness = 1 / (slopes.square().sum((2, 3)) + 1e-8)

    spread = 0.5 * float(least.max()) * len(positions) ** (1 / 3)
    x = spread * torch.randn(count, len(positions), 4, generator=torch.Generator().manual_seed(seed))
    velocity = torch.zeros_like(x)
    for step in range(_STEPS):
        distances = torch.cdist(x, x, compute_mode="use_mm_for_euclid_dist").clamp_(min=1e-3)
        pulls = (1 - distances.clamp(least, greatest) / distances).mul_(weights)
        pulls.diagonal(dim1=1, dim2=2).zero_()
        gradient = torch.baddbmm(pulls.sum(2, keepdim=True) * x, pulls, x, alpha=-1)
        if held and step >= _STEPS // 10:  # once the bonds are about right
            volumes, slopes = _volumes(x, corners)
            errors = (volumes - wanted) * stiffness.minimum(1 / (slopes.square().sum((2, 3)) + 1e-8))
            gradient[..., :3].index_add_(1, corners.flatten(), (errors[..., None, None] * slopes).flatten(1, 2))
        gradient[..., 3] += max(0.0, 4 * step / _STEPS - 2) ** 2 * x[..., 3]
        x += velocity.mul_(_MOMENTUM).sub_(gradient, alpha=_RATE)
    return x[..., :3].contiguous()
