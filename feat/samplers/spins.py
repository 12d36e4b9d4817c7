"""An energy of ±1 spins, and the heat-bath moves that refresh training data and give an independent check."""

import math

import torch
from torch import Tensor

from feat.core.resampling import systematic
from feat.core.task import Task
from feat.errors import InputError
from feat.samplers.target import Counted, in_its_precision
from feat.states.space import Energy
from feat.states.symmetry import Lattice


def random_spins(n: int, sites: int, generator: torch.Generator) -> Tensor:
    return 2 * torch.randint(2, (n, sites), generator=generator, device=generator.device, dtype=torch.float32) - 1


class SpinTarget(Counted):
    """`even` says whether the energy stayed the same on trial states when all of their spins were turned over."""

    def __init__(self, energy: Energy, sites: int, symmetry: Lattice | None, device: torch.device) -> None:
        super().__init__(sites, device)
        probes = random_spins(64 + (sites == 64), sites, torch.Generator().manual_seed(0)).to(device)
        probes[0] = 1
        self.symmetry, self._energy = symmetry, in_its_precision(energy, probes)
        u = self(probes)
        self.fingerprint = " ".join(f"{value:.4g}" for value in u[:4].tolist())

        def same(values: Tensor) -> bool:
            return torch.allclose(values, u, rtol=1e-4, atol=1e-3)

        if not same(torch.cat([self(part) for part in probes.split(40)])):
            raise InputError("The energy of a row changes with the rest of its batch, or from call to call.")
        for name, image in symmetry.images(probes).items() if symmetry else ():
            if not same(self(image)):
                raise InputError(f"The energy does not have the symmetry {symmetry}: it changes when {name}.")
        self.even = same(self(-probes))

    def __call__(self, spins: Tensor) -> Tensor:
        self.count(spins)
        u = self._energy(spins).detach().double()
        if not math.isfinite(total := float(u.sum())):
            raise InputError(
                f"The energy of some spins is {total}. It must be finite; forbid a state with a large one."
            )
        return u

    def configuration(self, spins: Tensor) -> Tensor:
        return spins

    def sweep(self, spins: Tensor, beta: float, generator: torch.Generator) -> Tensor:
        """Redraw each spin in turn, in place, under β u; return u."""
        u = self(spins)
        thresholds = torch.rand(self.dim, len(spins), generator=generator, device=spins.device).logit() / beta
        for column, threshold in zip(spins.unbind(1), thresholds, strict=True):
            column.neg_()
            turned = self(spins)
            accepted = turned - u < threshold
            column.mul_(2 * accepted - 1)
            u = torch.where(accepted, turned, u)
        return u


def resampled(spins: Tensor, log_weights: Tensor, generator: torch.Generator) -> Tensor:
    return spins[systematic(log_weights.softmax(0)[None], generator)[0]]


class Cooling(Task):
    """Population annealing from random spins, whose last few sweeps are at the target itself."""

    def __init__(self, target: SpinTarget, count: int, generator: torch.Generator) -> None:
        self._betas = [*torch.linspace(0, 1, 17 + 2 * math.isqrt(target.dim)).tolist(), 1.0, 1.0, 1.0]
        super().__init__(len(self._betas) - 1, generator)
        self._target, self.samples = target, torch.zeros(count, target.dim, device=target.device)

    def tensors(self) -> dict[str, Tensor]:
        return {"samples": self.samples}

    def hurry(self, used: float) -> None:
        """Spins that are not yet cold would check nothing."""

    def work(self, index: int) -> None:
        spins = self.samples if index else random_spins(len(self.samples), self._target.dim, self.generator)
        before, beta = self._betas[index : index + 2]
        self.samples.copy_(resampled(spins, (before - beta) * self._target(spins), self.generator))
        self._target.sweep(self.samples, beta, self.generator)
