"""The two stages of sampling: burn-in, which tunes the moves and forgets the start, and production."""

import math

import numpy as np
import torch
from torch import Tensor

from feat.core.task import Task, WhenLate
from feat.errors import InputError
from feat.mcmc.exchange import HMC, ReplicaExchange


def _sweeps_per_slice(exchange: ReplicaExchange) -> int:
    """Few enough that a slice takes seconds, so that a signal or the clock is heeded soon."""
    atoms = exchange.point.x.shape[1]
    return 10 if atoms <= 60 else 3 if atoms <= 100 else 1


class BurnIn(Task):
    """Heat all replicas to the scale `hottest`, cool them onto their replicas, then tune steps and spacing."""

    def __init__(
        self,
        exchange: ReplicaExchange,
        sweeps: int,
        scales: Tensor,
        hottest: float = HMC.hottest,
        respace: bool = False,
    ) -> None:
        """The replicas end at `scales`, or with `respace` where all neighbours swap equally often."""
        self._sweeps = min(_sweeps_per_slice(exchange), math.ceil(sweeps / 10))
        super().__init__(max(10, sweeps // self._sweeps), exchange.generator)
        self.exchange, self._free, self._hottest = exchange, respace, hottest
        self._ladder = scales.to(exchange.scales)

    def tensors(self) -> dict[str, Tensor]:
        return self.exchange.tensors()

    @property
    def when_late(self) -> WhenLate:  # type: ignore[override]
        """A late burn-in skips to its end, but not before some replica has found the region."""
        return WhenLate.FINISH if bool(self.exchange.point.outside.all()) else WhenLate.SKIP_TO_END

    @property
    def _hot_slices(self) -> int:
        return self.slices // 5

    def work(self, index: int) -> None:
        exchange, hot = self.exchange, self._hot_slices
        if index >= 4 * hot or (index >= hot and not bool(exchange.point.outside.all())):
            self._enter_region()
        cooling = index < 3 * hot or bool(exchange.scales.max() != 1)
        if self._free and not cooling and index % hot == 0:
            self._respace()
        if index in (2 * hot, 4 * hot):
            exchange.tune_jumps()
        exchange.adaptation.fill_(0.3 if cooling else 0.05)
        for sweep in range(self._sweeps):
            if cooling:
                cooled = (index + (sweep + 1) / self._sweeps - hot) / (2 * hot)
                exchange.scales.copy_(self._ladder.clamp(max=self._hottest ** (1 - min(max(cooled, 0.0), 1.0))))
                exchange.swap_losses.zero_()
            (exchange.hot_sweep if index < hot and self._hottest <= HMC.hottest else exchange.sweep)()

    def _enter_region(self) -> None:
        """Replace the replicas that have not found the region with copies of those that have."""
        point = self.exchange.point
        inside, lost = (point.outside == 0).nonzero()[:, 0], (point.outside != 0).nonzero()[:, 0]
        if not len(lost):
            return
        if not len(inside):
            raise InputError(
                f"The region is empty: none of {len(lost)} searches found a structure inside all of its restraints. "
                "Check them and their atoms; rings, stereocentres and double bonds limit what a molecule can do."
            )
        donors = inside[torch.arange(len(lost), device=lost.device) % len(inside)]
        for tensor in point:
            tensor[lost] = tensor[donors]

    def _respace(self) -> None:
        """Move the inner replicas so that all neighbours swap equally often."""
        exchange = self.exchange
        if exchange.swap_losses.sum() > 0:
            barrier = np.cumsum([0.0, *(exchange.swap_losses + 1e-3).tolist()])
            logs = np.interp(np.linspace(0, barrier[-1], exchange.replicas), barrier, exchange.scales.log().tolist())
            exchange.scales.copy_(torch.as_tensor(logs).exp())
        exchange.swap_losses.zero_()


class Production(Task):
    """Keep the first replica's frames, one in every `stride` sweeps. They are exact only without `adaptation`."""

    def __init__(self, exchange: ReplicaExchange, frames_per_chain: int, stride: int, adaptation: float = 0.0) -> None:
        self._adaptation = adaptation
        self._per_slice = max(1, _sweeps_per_slice(exchange) // stride)
        super().__init__(-(-frames_per_chain // self._per_slice), exchange.generator)
        self.exchange, self.stride = exchange, stride
        self._frames = exchange.replica().x.new_zeros(self.slices * self._per_slice, *exchange.replica().x.shape)

    @property
    def frames(self) -> Tensor:
        """(frames, chains, atoms, 3)"""
        return self._frames[: self.done * self._per_slice]

    def tensors(self) -> dict[str, Tensor]:
        return self.exchange.tensors() | {"frames": self.frames}

    def work(self, index: int) -> None:
        self.exchange.adaptation.fill_(self._adaptation)
        for frame in self._frames[index * self._per_slice : (index + 1) * self._per_slice]:
            for _ in range(self.stride):
                self.exchange.sweep()
            frame.copy_(self.exchange.replica().x)
