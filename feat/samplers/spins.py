"""An energy of ±1 spins, and the heat-bath moves that refresh training data and give an independent check."""

import math
from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor

from feat.coordinates.symmetry import Lattice
from feat.core.smc import run_smc
from feat.core.task import Task
from feat.errors import InputError
from feat.potentials.base import Energy
from feat.potentials.checks import check_rows_independent, check_symmetry, in_its_precision, unchanged
from feat.samplers.target import Counted


def random_spins(n: int, sites: int, generator: torch.Generator) -> Tensor:
    return 2 * torch.randint(2, (n, sites), generator=generator, device=generator.device, dtype=torch.float32) - 1


class SpinTarget(Counted):
    """An energy of spins. It is `even` if turning all spins over left it the same on trial states."""

    def __init__(self, energy: Energy, sites: int, symmetry: Lattice | None, device: torch.device) -> None:
        super().__init__(sites, device)
        probes = random_spins(64 + (sites == 64), sites, torch.Generator().manual_seed(0)).to(device)
        probes[0] = 1
        self.symmetry, self._energy = symmetry, in_its_precision(energy, probes)
        u = self(probes)
        self.fingerprint = " ".join(f"{value:.4g}" for value in u[:4].tolist())
        check_rows_independent(self, probes, u.float())
        if symmetry:
            check_symmetry(self, u, symmetry.images(probes), symmetry)
        self.even = unchanged(self, -probes, u)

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


class Cooling(Task):
    """Population annealing from random spins, whose last few sweeps are at the target itself."""

    def __init__(self, target: SpinTarget, count: int, generator: torch.Generator) -> None:
        self._betas = [*torch.linspace(0, 1, 17 + 2 * math.isqrt(target.dim)).tolist(), 1.0, 1.0, 1.0]
        super().__init__(1, generator)
        self._target, self.samples = target, torch.zeros(count, target.dim, device=target.device)

    def tensors(self) -> dict[str, Tensor]:
        return {"samples": self.samples}

    def work(self, index: int) -> None:
        spins = self.samples.copy_(random_spins(len(self.samples), self._target.dim, self.generator))

        def steps() -> Iterator[tuple[Tensor, float]]:
            for before, beta in pairwise(self._betas):
                yield (before - beta) * self._target(spins), math.inf
                self._target.sweep(spins, beta, self.generator)

        run_smc(
            steps(),
            lambda parents: spins.copy_(spins[parents]),
            spins.new_zeros(1, len(spins)).double(),
            self.generator,
        )
