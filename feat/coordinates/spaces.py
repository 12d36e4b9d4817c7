"""A state's energy in the coordinates in which a transport works."""

import math
from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from feat.coordinates.symmetry import Particles, Symmetry
from feat.coordinates.zmatrix import ZMatrix
from feat.core.budget import check_cutoff
from feat.potentials.base import Energy, Potential
from feat.potentials.checks import require_defined

_BLOWN_UP = 1e6  # times the largest sample: out here a path has diverged, and a sound energy may overflow


class Space(Protocol):
    """Coordinates q (n, d) for configurations x, with exp(−u(q)) integrating to the state's partition function."""

    periodic: Tensor  # (d,): which coordinates are angles
    capturable: bool  # whether `energy` and `score` can be recorded in a CUDA graph
    symmetry: Symmetry | None
    harmonic: bool  # whether the coordinates that are not soft angles vibrate in a single well

    def to_internal(self, x: Tensor) -> Tensor: ...

    def watched(self, x: Tensor) -> Tensor:
        """Angles (n, k), or numbers of about unit spread, in which chains that have not mixed would differ."""

    def watched_name(self, column: int) -> str: ...

    def energy(self, q: Tensor) -> tuple[Tensor, Tensor]:
        """u(q) in kT and float64, +inf where the state has no weight; and x."""

    def score(self, q: Tensor) -> Tensor:
        """−∇u(q), in float32."""


class MolecularSpace:
    """A molecule's energy in the coordinates of a Z-matrix, with their Jacobian."""

    symmetry: Symmetry | None = None
    harmonic = True

    def __init__(self, zmatrix: ZMatrix, potential: Potential, kt: float, atom_names: Sequence[str] = ()) -> None:
        self.zmatrix, self.potential, self.kt, self._atom_names = zmatrix, potential, kt, atom_names
        self.periodic, self.capturable = zmatrix.periodic, potential.capturable

    def to_internal(self, x: Tensor) -> Tensor:
        return self.zmatrix.to_internal(x)

    def watched(self, x: Tensor) -> Tensor:
        return self.to_internal(x)[:, self.periodic]

    def watched_name(self, column: int) -> str:
        atom, parent, start, tail, head, _ = self.zmatrix.rows[3 + column].tolist()
        atoms = [tail if head in (start, parent) else head, start, parent, atom]
        return f"the torsion {atoms}" + (
            f", {'–'.join(self._atom_names[k] for k in atoms)}," if self._atom_names else ""
        )

    def energy(self, q: Tensor) -> tuple[Tensor, Tensor]:
        point = self.potential.point(self.zmatrix.to_cartesian(q))
        u = point.parts.double().sum(1) / self.kt - self.zmatrix.log_jacobian(q)
        # Only atoms on top of one another give NaN, and they repel without bound.
        return torch.where((point.outside == 0) & ~u.isnan(), u, math.inf), point.x

    def score(self, q: Tensor) -> Tensor:
        x = self.zmatrix.to_cartesian(q)
        weights = x.new_full((len(x), len(self.potential.parts)), 1 / self.kt)
        return self.zmatrix.score(q, x, self.potential.forces(x, weights))


class FunctionSpace:
    """A torch function's own coordinates. It is called with the dtype and on the device of `like`, its samples."""

    capturable = harmonic = False

    def __init__(self, function: Energy, like: Tensor, device: torch.device, symmetry: Symmetry | None = None) -> None:
        self._function, self._like, self.symmetry = function, like, symmetry
        self._reach = _BLOWN_UP * (1 + float(like.abs().max()))
        self.periodic = torch.zeros(like.shape[1], dtype=torch.bool, device=device)

    def to_internal(self, x: Tensor) -> Tensor:
        return x.double()

    def watched(self, x: Tensor) -> Tensor:
        powers = (2,) if isinstance(self.symmetry, Particles) else (1, 2)
        seen, usual = (torch.stack([(v**power).mean(1) for power in powers], 1) for v in (x, self._like.to(x)))
        return (seen - usual.mean(0)) / usual.std(0)

    def watched_name(self, column: int) -> str:
        return "the coordinates' mean" + " square" * (column > 0 or isinstance(self.symmetry, Particles))

    def energy(self, q: Tensor) -> tuple[Tensor, Tensor]:
        u = self._function(q.to(self._like)).detach().to(q.device, torch.float64)
        u = torch.where((q.abs() < self._reach).all(1), u, math.inf)
        require_defined(u, q)
        return u, q

    def score(self, q: Tensor) -> Tensor:
        check_cutoff()
        with torch.enable_grad():
            x = q.detach().to(self._like).requires_grad_()
            return -torch.autograd.grad(self._function(x).sum(), x)[0].to(q.device, torch.float32)


class ScaledSpace:
    """A function's space, with its energy scaled by `beta_scale`."""

    def __init__(self, space: Space, beta_scale: float) -> None:
        self._space, self._beta_scale = space, beta_scale
        self.periodic, self.capturable, self.symmetry = space.periodic, space.capturable, space.symmetry
        self.harmonic = space.harmonic

    def to_internal(self, x: Tensor) -> Tensor:
        return self._space.to_internal(x)

    def watched(self, x: Tensor) -> Tensor:
        return self._space.watched(x)

    def watched_name(self, column: int) -> str:
        return self._space.watched_name(column)

    def energy(self, q: Tensor) -> tuple[Tensor, Tensor]:
        u, x = self._space.energy(q)
        return self._beta_scale * u, x

    def score(self, q: Tensor) -> Tensor:
        return self._beta_scale * self._space.score(q)
