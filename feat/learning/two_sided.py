"""Two-sided FEAT: paths straight from one state to another, along a learned velocity and a learned score."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from feat.coordinates.circles import Unrolling, harmonics
from feat.coordinates.spaces import Space
from feat.coordinates.symmetry import Lattice, Particles, Symmetry
from feat.coordinates.whitening import GaussianMap, soft_angles
from feat.core.batches import draw, in_batches, tamed
from feat.core.paths import walk
from feat.learning.interpolants import End, TwoSided
from feat.learning.networks import network_for
from feat.learning.pairing import paired
from feat.mcmc.escorted import EscortedSwitch

_EPSILON = 0.1
_ORDERS = 3
_ALIGNED_REACH = 0.05  # an aligned partner tells so much that a force holds only this close to its own end
_PAIRS = 200  # batches' worth of pairs to draw from


class _Side(nn.Module):
    """One state's closed-form map onto a line for every coordinate: its unrolled soft angles, then the rest."""

    def __init__(self, space: Space, q: Tensor, soft: Tensor, symmetry: Symmetry | None) -> None:
        super().__init__()
        self.space = space
        self.map = GaussianMap(q, space.periodic, soft, symmetry)
        self.unrolling = Unrolling(q[:, self.map.soft])
        self.soft = len(self.map.soft)

    def encode(self, q: Tensor) -> Tensor:
        angles, y = self.map.encode(q)
        return torch.cat([self.unrolling.to_line(angles), y], dim=1)

    def decode(self, y: Tensor) -> tuple[Tensor, Tensor]:
        angles, on_circles = self.unrolling.to_circle(y[:, : self.soft].double())
        q, log_det = self.map.decode(angles, y[:, self.soft :].double())
        return q, log_det + on_circles

    def energy(self, y: Tensor) -> Tensor:
        q, log_det = self.decode(y)
        return self.space.energy(q)[0] - log_det

    def excess(self, y: Tensor) -> Tensor:
        with torch.enable_grad():
            y = y.detach().requires_grad_()
            q, log_det = self.decode(y)
            (score,) = torch.autograd.grad((q * self.space.score(q.detach())).sum() + log_det.sum(), y)
        return tamed(score + y.detach())


class TwoSidedTransport(nn.Module):
    """Each state is made nearly Gaussian by its own map; the network learns the way between the two images."""

    def __init__(
        self,
        spaces: list[Space],
        samples: list[Tensor],
        width: int,
        depth: int,
        seed: int,
        symmetry: Symmetry | None = None,
    ) -> None:
        super().__init__()
        soft = soft_angles(samples[0], spaces[0].periodic) | soft_angles(samples[1], spaces[1].periodic)
        self.start, self.end = (_Side(space, q, soft, symmetry) for space, q in zip(spaces, samples, strict=True))
        self.steps, self.symmetry = 0, symmetry
        self.escorted: tuple[float, bool] | None = None  # the arguments of `_switch`, if paths are to use it
        features, generator = 4 * _ORDERS * self.start.soft, torch.Generator().manual_seed(seed)
        self.network = network_for(symmetry, len(soft), features, TwoSided.heads, width, depth, generator)
        self.to(soft.device)

    def use_steps(self, steps: int) -> None:
        times = torch.linspace(0, 1, steps + 1, dtype=torch.float64)
        self.steps = steps
        self._kernels = [
            TwoSided.kernels(grid, _EPSILON).to(self.start.map.soft.device) for grid in (times, times.flip(0))
        ]

    def _field(self, x: Tensor, t: Tensor) -> Tensor:
        lines = x[:, : self.start.soft].double().nan_to_num(0.0)
        angles = torch.cat([side.unrolling.to_circle(lines)[0] for side in (self.start, self.end)], dim=1)
        return self.network(x, t, harmonics(angles.float(), _ORDERS))

    def field_loss(self, samples: list[Tensor], batch: int, generator: torch.Generator) -> Callable[[], Tensor]:
        """Samples are paired by optimal transport, except where forces are worth more: in molecules and lattices."""
        pairing, ends = not (self.start.space.harmonic or isinstance(self.symmetry, Lattice)), []
        reach = _ALIGNED_REACH if isinstance(self.symmetry, Particles) else 1.0
        for side, q in zip((self.start, self.end), samples, strict=True):
            y = side.encode(q).float()
            excess = in_batches(side.excess, y)
            ends.append(End(y, excess, excess.square().mean() if self.symmetry else excess.square().mean(0)))
        if pairing:
            ends = list(paired(ends[0], ends[1], self.symmetry, _PAIRS * batch, generator))

        def loss() -> Tensor:
            if pairing:
                rows = draw(batch, generator, *ends[0][:2], *ends[1][:2])
            else:
                rows = [*draw(batch, generator, *ends[0][:2]), *draw(batch, generator, *ends[1][:2])]
            start, end = End(rows[0], rows[1], ends[0].roughness), End(rows[2], rows[3], ends[1].roughness)
            z = torch.randn(start.y.shape, generator=generator, device=generator.device)
            t = torch.rand(batch, generator=generator, device=generator.device)
            x, target, scale = TwoSided.example(start, end, z, t, not pairing, reach)
            return (scale * self._field(x, t) - target).square().sum((1, 2)).mean()

        return loss

    def _switch(self, noise: float, divergence_form: bool) -> EscortedSwitch:
        """The learned velocity as an escort, with the forces of (1 − t) u_A + t u_B in place of the learned score."""

        def energy(y: Tensor, t: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            first, second = self.start.energy(y), self.end.energy(y)
            u = torch.where(t == 0, first, torch.where(t == 1, second, (1 - t) * first + t * second))
            return u, second - first, torch.lerp(self.start.excess(y), self.end.excess(y), t) - y

        times = torch.linspace(0, 1, self.steps + 1, dtype=torch.float64)
        escort = lambda y, t: self._field(y.float(), t.float())[:, 0].double()  # noqa: E731
        return EscortedSwitch(energy, escort, times, noise * times.diff(), divergence_form)

    @torch.no_grad()
    def paths(self, x: Tensor, direction: int, generator: torch.Generator) -> Tensor:
        """The works of paths from configurations x: of the first state if `direction` is 1, of the second if −1."""
        source, target = (self.start, self.end)[::direction]
        y = source.encode(source.space.to_internal(x))
        if not self.steps:
            return target.energy(y) - source.energy(y)
        if self.escorted:
            return self._switch(*self.escorted).works(y, direction, generator)
        onward, back = self._kernels[::direction]
        arrived, log_ratio = walk(y.float(), self._field, onward, back, generator)
        return target.energy(arrived) - source.energy(y) + log_ratio
