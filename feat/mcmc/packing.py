"""Fills a periodic box with solvent, from a lattice on which no two molecules touch."""

import math

import torch
from torch import Tensor

from feat.potentials.boxes import Boxes
from feat.potentials.kernel import box_layout as slots

_CLEARANCE = 0.15  # nm between the farthest sites of two neighbours on the lattice
_SQUEEZE = 0.97  # of the edge, between two short runs: nearer to one takes longer, and farther jams molecules together
_CALM = 4.0  # the limit on velocities meanwhile, in thermal spreads


def randomly_turned(x: Tensor, generator: torch.Generator) -> Tensor:
    """Structures (..., atoms, 3), each turned at random about its centre, which is put at the origin."""
    q = torch.randn(*x.shape[:-2], 1, 4, generator=generator, device=generator.device).to(x)
    q = q / q.norm(dim=-1, keepdim=True)
    x = x - x.mean(-2, keepdim=True)
    axis = q[..., 1:].expand_as(x)
    return x + 2 * torch.linalg.cross(axis, torch.linalg.cross(axis, x) + q[..., :1] * x)


def pack(boxes: Boxes, generator: torch.Generator) -> None:
    """Give each replica a liquid of its own at about the right density. The solute must be decoupled."""
    model, device = boxes.model, boxes.device
    shape, side = torch.as_tensor(model.liquid.positions, device=device), math.ceil(model.molecules ** (1 / 3) - 1e-9)
    edge = max(model.edge, side * (float(torch.cdist(shape, shape).max()) + _CLEARANCE))
    cell = torch.tensor([[1, 0, 0], [0, 1, 0], [0.5, 0.5, math.sqrt(0.5)]], dtype=torch.float64, device=device)
    lattice = torch.cartesian_prod(*[torch.arange(side, dtype=torch.float64, device=device)] * 3) @ cell / side
    taken = torch.rand(boxes.count, side**3, generator=generator, device=device).argsort()[:, : model.molecules]
    x = edge * lattice[taken][:, :, None] + randomly_turned(shape.expand(*taken.shape, -1, -1), generator)
    numbers = boxes.numbers.clone()
    boxes.numbers[slots.PISTON_STEP], boxes.numbers[slots.SPEED_LIMIT] = 0.0, _CALM
    while True:
        boxes.write(boxes.solvent, 0, x)
        boxes.write(boxes.knobs, slots.EDGE, torch.full((boxes.count, 1), edge))
        for _ in range(8 if edge == model.edge else 1):
            boxes.run(10, 0.0, generator)
        if edge == model.edge:
            break
        x, smaller = boxes.positions(solvent=True).view(x.shape), max(model.edge, _SQUEEZE * edge)
        x, edge = x + (smaller / edge - 1) * x.mean(2, keepdim=True), smaller
    boxes.numbers.copy_(numbers)
