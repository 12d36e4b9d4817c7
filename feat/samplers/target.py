"""The energy that a sampler is aimed at: checked, counted, and under a deadline."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from feat.coordinates.spaces import Space
from feat.coordinates.symmetry import Particles, Symmetry
from feat.core.budget import check_cutoff
from feat.errors import InputError
from feat.potentials.base import Energy
from feat.potentials.checks import check_energy, check_symmetry, in_its_precision, require_defined

WALL = 1e30  # kT: an energy from here up has no weight
_PROBES = 256


class Counted:
    """Counts the points at which an energy is evaluated."""

    def __init__(self, dim: int, device: torch.device) -> None:
        self.dim, self.device, self.calls = dim, device, 0

    def count(self, x: Tensor) -> None:
        check_cutoff()
        self.calls += len(x)


class Target(Counted, ABC):
    """An energy of `dim` free coordinates."""

    symmetry: Symmetry | None = None

    @abstractmethod
    def raw(self, x: Tensor, score: bool) -> tuple[Tensor, Tensor]:
        """The energy u and, if `score`, the force −∇u, with NaN left as it is."""

    @abstractmethod
    def configuration(self, x: Tensor) -> Tensor:
        """The points as the user knows them."""

    def __call__(self, x: Tensor, score: bool = True) -> tuple[Tensor, Tensor]:
        """u in float64 and −∇u in float32. A search reaches points where any formula overflows; NaN counts as +inf."""
        self.count(x)
        u, pull = self.raw(x, score)
        return u.double().nan_to_num(math.inf, math.inf, math.inf), pull.float().nan_to_num(0.0, 0.0, 0.0)

    def require_defined(self, x: Tensor) -> None:
        """Raise InputError if the energy is NaN or −inf at any of these points, which must be ordinary ones."""
        self.count(x)
        require_defined(self.raw(x, False)[0], self.configuration(x))


class SpaceTarget(Target):
    """A molecule in its internal coordinates."""

    def __init__(self, space: Space) -> None:
        super().__init__(len(space.periodic), space.periodic.device)
        self.space = space

    def raw(self, x: Tensor, score: bool) -> tuple[Tensor, Tensor]:
        return self.space.energy(x)[0], self.space.score(x) if score else x

    def configuration(self, x: Tensor) -> Tensor:
        return self.space.energy(x)[1]


class FunctionTarget(Target):
    """A torch function. The centre of mass of `Particles` is left out of the coordinates."""

    def __init__(
        self, energy: Energy, size: int, symmetry: Symmetry | None, starts: Tensor | None, device: torch.device
    ) -> None:
        self._particles = symmetry if isinstance(symmetry, Particles) else None
        super().__init__(size - (self._particles.dimensions if self._particles else 0), device)
        generator = torch.Generator().manual_seed(0)
        probes = torch.randn(_PROBES, self.dim, generator=generator, dtype=torch.float32).to(device)
        self.symmetry, self.starts = symmetry, torch.zeros_like(probes[:1]) if starts is None else self.free(starts)
        if starts is not None:
            probes = self.starts[torch.arange(_PROBES) % len(starts)] + 0.01 * probes
        self._energy = in_its_precision(energy, self.configuration(probes[: _PROBES // 8 + (size == _PROBES // 8)]))
        self.require_defined(probes)
        self.fingerprint = " ".join(f"{value:.4g}" for value in self.raw(probes[:4], False)[0].tolist())
        self._check(probes)

    def _check(self, probes: Tensor) -> None:
        """Test the symmetry, and the gradient at the lowest of the probes once they are spread over several scales."""
        scales = torch.logspace(-1, 1, 5, device=self.device)[:, None, None]
        probes = torch.cat([probes, (probes * scales).flatten(0, 1)])
        u, _ = self(probes, score=False)
        lowest = u.argsort()[:64]
        if len(lowest := lowest[u[lowest] < WALL]) < 8:
            raise InputError(
                "The energy is infinite at nearly all points tried. Give starts=, some points at which it is finite."
            )
        finite = (u < WALL).nonzero()[:64, 0]
        # The target's scale is not yet known, so the gradient need only pass with one length of finite difference.
        for rows, step in (trials := [(lowest, 1e-2), (finite, 1e-3), (finite, 1e-1)]):
            try:
                check_energy(self._energy, self.configuration(probes[rows]), step)
                break
            except InputError:
                if step == trials[-1][1]:
                    raise
        if self.symmetry:
            check_symmetry(
                self._energy, u[finite], self.symmetry.images(self.configuration(probes[finite])), self.symmetry
            )

    def free(self, x: Tensor) -> Tensor:
        x = x.to(self.device, torch.float32)
        return self._particles.free(x) if self._particles else x

    def configuration(self, x: Tensor) -> Tensor:
        return self._particles.full(x) if self._particles else x

    def raw(self, x: Tensor, score: bool) -> tuple[Tensor, Tensor]:
        if not score:
            return self._energy(self.configuration(x.detach())).detach(), x
        with torch.enable_grad():
            full = self.configuration(x.detach()).requires_grad_()
            u = self._energy(full)
            return u.detach(), -self.free(torch.autograd.grad(u.sum(), full)[0])
