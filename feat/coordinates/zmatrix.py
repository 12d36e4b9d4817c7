"""Internal coordinates on a spanning tree of the bonds, with their exact Jacobian."""

import math
from itertools import combinations

import networkx as nx
import numpy as np
import torch
from torch import Tensor

from feat.errors import InputError
from feat.molecules.geometry import frame
from feat.potentials.kernel import launch

_STRAIGHT = 0.35  # two directions whose mean sine is below this are too parallel to span a frame


class ZMatrix:
    """Bond lengths (n − 1), angles (n − 2) and torsions (n − 3) of n atoms, in that order, in nm and radians.

    Each atom hangs from a parent, in a frame made of the bond into the parent and a second, crosswise bond. Where it
    can, that second bond leads to a sibling, so that a whole group turns with one torsion. An atom that continues a
    straight line would sit on the frame's pole, so its frame is tipped over.

    `rows` has one row for each atom, in the order of placing: the atom, its parent, the start of the axis, the two
    ends of the crosswise bond, and whether the frame is tipped.
    """

    def __init__(self, rows: Tensor) -> None:
        self.rows = rows
        self.n = n = len(rows)
        self.periodic = torch.arange(3 * n - 6, device=rows.device) >= 2 * n - 3

    @classmethod
    def plan(cls, graph: nx.Graph, frames: Tensor) -> "ZMatrix":
        """Choose the tree and the frames; `frames` (m, atoms, 3) show which angles are straight."""
        x = frames[:: max(1, len(frames) // 64)].cpu().numpy()

        def crosswise(a: int, b: int, c: int, d: int) -> bool:
            u, v = x[:, b] - x[:, a], x[:, d] - x[:, c]
            sine = np.linalg.norm(np.cross(u, v), axis=1) / np.linalg.norm(u, axis=1) / np.linalg.norm(v, axis=1)
            return bool(sine.mean() > _STRAIGHT)

        distance = dict(nx.all_pairs_shortest_path_length(graph))
        in_ring = {atom for ring in nx.cycle_basis(graph) for atom in ring}

        def neighbours(atom: int) -> list[int]:
            return sorted(graph[atom], key=lambda other: (other not in in_ring, -graph.degree[other], other))

        central = sorted(graph, key=lambda atom: (max(distance[atom].values()), atom))
        corners = [(atom, *ends) for atom in central for ends in combinations(neighbours(atom), 2)]
        root, first, second = next((c for c in corners if crosswise(c[0], c[1], c[0], c[2])), corners[0])
        rows = [[root] * 5 + [0], [first] + [root] * 4 + [0], [second, root, first, root, root, 0]]
        parent = {root: first, first: root, second: root}
        for centre in (queue := [root, first, second]):
            for atom in neighbours(centre):
                if atom in parent:
                    continue
                start = parent[centre]
                bonds = [(a, b) for a in parent for b in neighbours(a) if b in parent and {a, b} != {start, centre}]
                bonds.sort(key=lambda bond: (distance[centre][bond[0]], bond[0] != start, bond[1] in (start, centre)))
                last_resort = root, first if centre == second else second  # in a rod, any bond but the axis itself
                across = next((bond for bond in bonds if crosswise(start, centre, *bond)), last_resort)
                rows.append([atom, centre, start, *across, not crosswise(start, centre, centre, atom)])
                parent[atom] = centre
                queue.append(atom)
        return cls(torch.tensor(rows, device=frames.device))

    @classmethod
    def stored(cls, rows: Tensor, atoms: int) -> "ZMatrix":
        """A Z-matrix from a file. The kernel does not check its indices, so they are checked here."""
        placed = rows[:, 0].tolist() if rows.shape == (atoms, 6) and rows.dtype == torch.int64 else []
        if sorted(placed) != list(range(atoms)) or any(
            {*rows[k, 1:5].tolist()} - {*placed[:k]} for k in range(1, atoms)
        ):
            raise InputError("The stored model's internal coordinates do not fit this molecule.")
        return cls(rows.contiguous())

    def to_internal(self, x: Tensor) -> Tensor:
        """(frames, atoms, 3) to (frames, 3n − 6), in float64."""
        x = x.double().permute(1, 2, 0).contiguous()
        atom, parent, start, tail, head, tipped = self.rows.T
        bonds = (x[atom] - x[parent])[1:]
        third = torch.atan2(torch.linalg.cross(bonds[0], bonds[1], dim=0).norm(dim=0), (bonds[0] * bonds[1]).sum(0))
        local = torch.stack(
            [(bonds[2:] * e).sum(1) for e in frame((x[parent] - x[start])[3:], (x[head] - x[tail])[3:])]
        )
        along, towards, normal = torch.where(tipped[3:, None] > 0, local.roll(1, 0), local)
        angles = torch.atan2(torch.hypot(towards, normal), -along)
        return torch.cat([bonds.square().sum(1).sqrt(), third[None], angles, torch.atan2(normal, towards)]).T

    def log_jacobian(self, q: Tensor) -> Tensor:
        """ln of the Cartesian volume per unit of q, with one atom fixed and all 8π² rotations; −inf out of range."""
        lengths, angles = q[:, : self.n - 1], q[:, self.n - 1 : 2 * self.n - 3]
        valid = (lengths > 0).all(1) & ((angles > 0) & (angles < math.pi)).all(1)
        volume = 2 * lengths.log().sum(1) + angles.sin().log().sum(1) + math.log(8 * math.pi**2)
        return torch.where(valid, volume, -math.inf)

    def to_cartesian(self, q: Tensor) -> Tensor:
        """(frames, 3n − 6) to (frames, atoms, 3), in float32, with the first atom of the tree at the origin."""
        x = torch.zeros(len(q), self.n, 3, device=q.device)
        launch.backend(q.device).place(self.rows, q.float().contiguous(), x)
        return x

    def score(self, q: Tensor, x: Tensor, cartesian: Tensor) -> Tensor:
        """∇ ln p in q, Jacobian included, from ∇ ln p at x = `to_cartesian(q)`. It overwrites `cartesian`."""
        score = x.new_empty(q.shape)
        launch.backend(q.device).pull(self.rows, x, cartesian, score)
        score[:, : self.n - 1] += 2 / q[:, : self.n - 1]
        score[:, self.n - 1 : 2 * self.n - 3] += 1 / q[:, self.n - 1 : 2 * self.n - 3].tan()
        return score
