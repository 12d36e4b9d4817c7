"""Several potentials of one molecule as the parts of one, so that a transformation can weight each."""

from collections.abc import Mapping

import torch
from torch import Tensor

from feat.molecules.parameters.layout import SOFT_PART
from feat.potentials.base import SLOPE, WALL, Part, Point, Potential


class Blend(Potential):
    """The parts of one or two force `fields`, then a part for each of the `walls`, then one for each of the `biases`.

    A wall is a region's restraints: 1 outside it and 0 inside. A bias is a table of torsion terms on the kernel.
    """

    translation_invariant = True

    def __init__(
        self, fields: list[Potential], walls: Mapping[str, Potential], biases: Mapping[Part, Potential]
    ) -> None:
        self.fields, self._walls, self.biases = fields, list(walls.values()), list(biases.values())
        self.device, self.capturable = fields[0].device, all(field.capturable for field in fields)
        own = [part._replace(name=f"{k}: {part.name}") for k, field in enumerate(fields) for part in field.parts]
        self.parts = (*own, *(Part(name, 0.0) for name in walls), *biases)

    def point(self, x: Tensor) -> Point:
        points = [field.point(x) for field in self.fields]
        distances = [wall.point(x).outside[:, None] for wall in self._walls]
        parts = [point.parts for point in points] + [each.sign() + SLOPE / WALL * each for each in distances]
        parts += [bias.point(x).parts[:, SOFT_PART, None] for bias in self.biases]
        return points[0]._replace(parts=torch.cat(parts, dim=1))

    def evaluate(self, x: Tensor, weights: Tensor | None = None) -> tuple[Point, Tensor]:
        weights = torch.ones(len(x), len(self.parts), device=x.device) if weights is None else weights
        forces = (field.evaluate(x, w)[1] for field, w in zip(self.fields, self.field_weights(weights), strict=True))
        return self.point(x), sum(forces, self.bias_forces(x, weights))

    def forces(self, x: Tensor, weights: Tensor) -> Tensor:
        forces = (field.forces(x, w) for field, w in zip(self.fields, self.field_weights(weights), strict=True))
        return sum(forces, self.bias_forces(x, weights))

    def field_weights(self, weights: Tensor) -> tuple[Tensor, ...]:
        sizes = [len(field.parts) for field in self.fields]
        return weights[:, : sum(sizes)].split(sizes, dim=1)

    def bias_forces(self, x: Tensor, weights: Tensor) -> Tensor:
        force = torch.zeros_like(x, dtype=torch.float32)
        for k, bias in enumerate(self.biases, weights.shape[1] - len(self.biases)):
            force += bias.forces(x, weights[:, k, None].expand(-1, len(bias.parts)))
        return force
