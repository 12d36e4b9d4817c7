"""Switches with unadjusted Langevin steps and an optional escort, a field that carries samples along with the energy.

The drift is v(x, t) − ε ∇u_t(x) forward and v + ε ∇u_t backward, with noise 2ε. Points are flat, (n, d).
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from feat.core.paths import GaussianKernels, walk
from feat.errors import InputError

Escort = Callable[[Tensor, Tensor], Tensor]
"""Points and a time, a tensor of shape (1,), to a velocity for each point."""

MovingEnergy = Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]
"""Points and a time to u_t (n,) in float64, ∂u_t/∂t (n,), and the force −∇u_t (n, d)."""

_INVERSION_ROUNDS = 50


def _with_jacobian(escort: Escort, x: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    """v (n, d) and ∂v/∂x (n, d, d). It is exact: a random estimate of a trace would bias exp(−W)."""
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        v = escort(x, t) + 0 * x  # a field that ignores x still has a gradient
        rows = [torch.autograd.grad(column.sum(), x, retain_graph=True)[0] for column in v.unbind(1)]
    return v.detach(), torch.stack(rows, dim=1)


@dataclass(frozen=True)
class EscortedSwitch:
    """`times` (N + 1,) rise from 0 to 1, and `diffusion` (N,) is ε h for each step; zero makes the switch a map."""

    energy: MovingEnergy
    escort: Escort | None
    times: Tensor
    diffusion: Tensor
    divergence_form: bool = False

    def works(self, x: Tensor, direction: int, generator: torch.Generator) -> Tensor:
        """The works of switches from x: at t = 0 if `direction` is 1, and at t = 1 if it is −1."""
        times, diffusion = (t.to(x) if direction > 0 else t.flip(0).to(x) for t in (self.times, self.diffusion))
        if self.divergence_form:
            return self._divergence_works(x, times, diffusion, generator)
        if self.diffusion.any():
            onward, back = self._kernels(times, diffusion), self._kernels(times.flip(0), diffusion.flip(0))
            end, log_ratio = walk(x, self._fields, onward, back, generator)
        else:
            end, log_ratio = self._mapped(x, times)
        return self.energy(end, times[-1:])[0] - self.energy(x, times[:1])[0] + log_ratio

    def _velocity(self, x: Tensor, t: Tensor) -> Tensor:
        return torch.zeros_like(x) if self.escort is None else self.escort(x, t)

    def _fields(self, x: Tensor, t: Tensor) -> Tensor:
        return torch.stack([self._velocity(x, t), self.energy(x, t)[2].to(x)], dim=1)

    @staticmethod
    def _kernels(times: Tensor, diffusion: Tensor) -> GaussianKernels:
        gains = torch.stack([times.diff(), diffusion], dim=1)
        return GaussianKernels(times[:-1], torch.ones_like(diffusion), gains, (2 * diffusion).sqrt())

    def _divergence_works(self, x: Tensor, times: Tensor, diffusion: Tensor, generator: torch.Generator) -> Tensor:
        """Σ h (∂u/∂t + v·∇u − div v). It has a bias of order h, which more paths do not remove."""
        works = x.new_zeros(len(x), dtype=torch.float64)
        for t, h, spread in zip(times[:-1, None], times.diff(), diffusion, strict=True):
            (_, rate, force), (v, slopes) = self.energy(x, t), _with_jacobian(self._velocity, x, t)
            works += h * (rate - (v * force).sum(1) - slopes.diagonal(dim1=1, dim2=2).sum(1))
            noise = torch.randn(x.shape, generator=generator, device=x.device, dtype=x.dtype)
            x = x + h * v + spread * force.to(x) + (2 * spread).sqrt() * noise
        return works

    def _mapped(self, x: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
        """Targeted free-energy perturbation: Euler steps x + h v(x), or their exact inverses, and −ln |det|."""
        log_ratio, identity = x.new_zeros(len(x), dtype=torch.float64), torch.eye(x.shape[1], device=x.device)
        for here, there in zip(times[:-1, None], times[1:, None], strict=True):
            t, h = torch.minimum(here, there), (there - here).abs()
            if there < here:
                x = self._inverted(x, t, h)
            v, slopes = _with_jacobian(self._velocity, x, t)
            sign, log_det = torch.linalg.slogdet(identity + h * slopes)
            if bool((sign <= 0).any()):
                raise self._too_coarse()
            log_ratio -= (there - here).sign() * log_det
            x = x + h * v if there > here else x
        return x, log_ratio

    def _inverted(self, y: Tensor, t: Tensor, h: Tensor) -> Tensor:
        x = y
        for _ in range(_INVERSION_ROUNDS):
            x, before = y - h * self._velocity(x, t), x
            if bool(((x - before).abs() <= 1e-5 * (y.abs() + y.std())).all()):
                return x
        raise self._too_coarse()

    def _too_coarse(self) -> InputError:
        return InputError(f"With {len(self.diffusion)} steps the escort's map cannot be inverted. Give it more steps.")
