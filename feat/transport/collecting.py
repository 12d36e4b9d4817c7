"""Runs a one-sided transport's paths in both directions."""

import math

import torch
from torch import Tensor

from feat.core.device import Replayed
from feat.sampling.collection import ITERATIONS_PER_SLICE, Collection, booked
from feat.sampling.starts import Starts
from feat.transport.appended import Appended
from feat.transport.one_sided import OneSidedTransport


class OneSidedCollection(Collection):
    """Forward paths from the reference, and reverse paths from held-out samples.

    Chains also use the transport to mix. A chain's reverse path competes with `offers` fresh forward paths, each
    with the weight exp(−W), and the chain moves to the winner's end. This keeps the state's distribution exactly
    (Andrieu, Doucet and Holenstein, 2010) and crosses every barrier that the model spans; the ladder still brings
    in any basin that the model lacks. The offered paths never enter the estimate.
    """

    def __init__(
        self,
        transport: OneSidedTransport | Appended,
        supply: Starts,
        offers: int,
        counted: int,
        generator: torch.Generator,
    ) -> None:
        """`counted` forward paths enter the estimate for each reverse one."""
        super().__init__([supply], [transport.space], generator)
        self._transport, self._offers = transport, offers if supply.movable else 0
        self._shape = ITERATIONS_PER_SLICE, self._offers + counted, len(supply.x)
        capturable = transport.space.capturable
        self._forward = Replayed(
            lambda: transport.forward_paths(math.prod(self._shape), generator), generator, capturable
        )
        self._reverse = Replayed(lambda: transport.reverse_paths(supply.x, generator), generator, capturable)

    def work(self, index: int) -> None:
        supply, (works, ends) = self.supplies[0], self._forward()
        surcharges = supply.surcharge(ends, booked(works))
        works, surcharges = booked(works + surcharges).view(self._shape), surcharges.view(self._shape)
        ends = ends.view(*self._shape, *ends.shape[1:])
        reverse, frames = [], []
        for k in range(ITERATIONS_PER_SLICE):
            if supply.advance(index * ITERATIONS_PER_SLICE + k):
                frames.append(supply.x.clone())
                if self._offers:
                    reverse.append(booked(self._reverse() - supply.own_surcharge()))
                    self._resample(reverse[-1], *(t[k, : self._offers] for t in (works, ends, surcharges)))
        if frames and not self._offers:  # no chain waits for a path, so all can run at once
            reverse = list(booked(self._transport.reverse_paths(torch.cat(frames), self.generator)).chunk(len(frames)))
        self._keep("forward", list(works[:, self._offers :].flatten(1)))
        self._keep("reverse", reverse)
        self._keep_frames(0, index, frames)

    def _resample(self, reverse: Tensor, works: Tensor, ends: Tensor, surcharges: Tensor) -> None:
        supply = self.supplies[0]
        log_weights = torch.cat([reverse[None], -works])
        gumbel = -torch.empty_like(log_weights).exponential_(generator=self.generator).log()
        winner, chain = (log_weights + gumbel).argmax(0), torch.arange(len(reverse), device=reverse.device)
        own = torch.zeros_like(reverse) + supply.own_surcharge()
        supply.adopt(
            torch.cat([supply.x[None], ends])[winner, chain], torch.cat([own[None], surcharges])[winner, chain]
        )
