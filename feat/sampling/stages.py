"""The two stages of sampling: burn-in, which tunes the moves and forgets the start, and production."""

import math

import numpy as np
import torch
from torch import Tensor

from feat.core.task import Task
from feat.errors import InputError
from feat.sampling.replicas import SCATTER, Replicas


def _sweeps_per_slice(replicas: Replicas) -> int:
    """Few enough that a slice takes seconds, so that a signal or the clock is heeded soon."""
    atoms = replicas.point.x.shape[1]
    return 10 if atoms <= 60 else 3 if atoms <= 100 else 1


def tempering(rungs: int, top: float) -> Tensor:
    """The scales of a ladder from a state up to where its barriers are low."""
    return top ** torch.linspace(0, 1, rungs)


class BurnIn(Task):
    """Heat all replicas to the scale `scatter`, cool them onto their rungs, then tune steps and spacing."""

    def __init__(
        self, replicas: Replicas, sweeps: int, scales: Tensor, scatter: float = SCATTER, respace: bool = False
    ) -> None:
        """The rungs end at `scales`, or with `respace` at where all neighbours between its ends swap equally often."""
        self._sweeps = min(_sweeps_per_slice(replicas), math.ceil(sweeps / 10))
        super().__init__(max(10, sweeps // self._sweeps), replicas.generator)
        self.replicas, self._free, self._scatter = replicas, respace, scatter
        self._ladder = scales.to(replicas.scales)

    def tensors(self) -> dict[str, Tensor]:
        return self.replicas.tensors()

    def hurry(self, used: float) -> None:
        """Once the time is gone, skip to the last slice, as soon as some replica has found the region."""
        if used >= 1 and self.done < self.slices - 1 and not bool(self.replicas.point.outside.all()):
            self.done, self.hurried = self.slices - 1, True

    @property
    def _scattering(self) -> int:
        return self.slices // 5

    def work(self, index: int) -> None:
        replicas, hot = self.replicas, self._scattering
        if index >= 4 * hot or (index >= hot and not bool(replicas.point.outside.all())):
            self._enter_region()
        cooling = index < 3 * hot or bool(replicas.scales.max() != 1)
        if self._free and not cooling and index % hot == 0:
            self._respace()
        if index in (2 * hot, 4 * hot):
            replicas.tune_jumps()
        replicas.adaptation.fill_(0.3 if cooling else 0.05)
        for sweep in range(self._sweeps):
            if cooling:
                cooled = (index + (sweep + 1) / self._sweeps - hot) / (2 * hot)
                replicas.scales.copy_(self._ladder.clamp(max=self._scatter ** (1 - min(max(cooled, 0.0), 1.0))))
                replicas.swap_losses.zero_()
            (replicas.stir if index < hot and self._scatter <= SCATTER else replicas.sweep)()

    def _enter_region(self) -> None:
        """Replace the replicas that have not found the region with copies of those that have."""
        point = self.replicas.point
        inside, lost = (point.outside == 0).nonzero()[:, 0], (point.outside != 0).nonzero()[:, 0]
        if not len(lost):
            return
        if not len(inside):
            raise InputError(
                f"The region is empty: none of {len(lost)} searches found a structure inside all of its windows. Check "
                "the windows and their atoms; rings, stereocentres and double bonds limit what a molecule can do."
            )
        donors = inside[torch.arange(len(lost), device=lost.device) % len(inside)]
        for tensor in point:
            tensor[lost] = tensor[donors]

    def _respace(self) -> None:
        """Move the inner rungs so that all neighbours swap equally often."""
        replicas = self.replicas
        if replicas.swap_losses.sum() > 0:
            barrier = np.cumsum([0.0, *(replicas.swap_losses + 1e-3).tolist()])
            logs = np.interp(np.linspace(0, barrier[-1], replicas.rungs), barrier, replicas.scales.log().tolist())
            replicas.scales.copy_(torch.as_tensor(logs).exp())
        replicas.swap_losses.zero_()


class Production(Task):
    """Keep the first rung's frames, one in every `stride` sweeps. They are exact only without `adaptation`."""

    def __init__(self, replicas: Replicas, frames_per_chain: int, stride: int, adaptation: float = 0.0) -> None:
        self._adaptation = adaptation
        self._per_slice = max(1, _sweeps_per_slice(replicas) // stride)
        super().__init__(-(-frames_per_chain // self._per_slice), replicas.generator)
        self.replicas, self.stride = replicas, stride
        self._frames = replicas.rung().x.new_zeros(self.slices * self._per_slice, *replicas.rung().x.shape)

    @property
    def frames(self) -> Tensor:
        """(frames, chains, atoms, 3)"""
        return self._frames[: self.done * self._per_slice]

    def tensors(self) -> dict[str, Tensor]:
        return self.replicas.tensors() | {"frames": self.frames}

    def work(self, index: int) -> None:
        self.replicas.adaptation.fill_(self._adaptation)
        for frame in self._frames[index * self._per_slice : (index + 1) * self._per_slice]:
            for _ in range(self.stride):
                self.replicas.sweep()
            frame.copy_(self.replicas.rung().x)
