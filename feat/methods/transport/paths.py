"""Runs a one-sided transport's paths in both directions."""

import copy
import math

import torch
from torch import Tensor

from feat.coordinates.spaces import Space
from feat.core.device import Replayed
from feat.learning.one_sided import OneSidedTransport
from feat.mcmc.annealing import Annealing
from feat.mcmc.starts import Starts
from feat.methods.collection import ITERATIONS_PER_SLICE, Collection, with_lost_paths


class Appended:
    """A learned transport to an easy state, and a switch on to a harder one, whose `space` this is. Their works add."""

    def __init__(self, transport: "OneSidedTransport | Appended", annealing: Annealing, space: Space) -> None:
        self.transport, self.annealing, self.space = transport, annealing, copy.copy(space)
        self.space.capturable = False  # the annealing records its own graphs

    def forward_paths(self, n: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        works, x = self.transport.forward_paths(n, generator)
        more, x = self.annealing.run(x, 1)
        return works + more, x

    def reverse_paths(self, x: Tensor, generator: torch.Generator) -> Tensor:
        works, x = self.annealing.run(x, -1)
        return works + self.transport.reverse_paths(x, generator)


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
        starts: Starts,
        offers: int,
        counted: int,
        generator: torch.Generator,
    ) -> None:
        """`counted` forward paths enter the estimate for each reverse one."""
        super().__init__([starts], [transport.space], generator)
        self._transport, self._offers = transport, offers if starts.movable else 0
        self._shape = ITERATIONS_PER_SLICE, self._offers + counted, len(starts.x)
        capturable = transport.space.capturable
        self._forward = Replayed(
            lambda: transport.forward_paths(math.prod(self._shape), generator), generator, capturable
        )
        self._reverse = Replayed(lambda: transport.reverse_paths(starts.x, generator), generator, capturable)

    def work(self, index: int) -> None:
        starts, (works, ends) = self.starts[0], self._forward()
        works, ends = with_lost_paths(works).view(self._shape), ends.view(*self._shape, *ends.shape[1:])
        reverse, frames = [], []
        for k in range(ITERATIONS_PER_SLICE):
            if starts.advance(index * ITERATIONS_PER_SLICE + k):
                frames.append(starts.x.clone())
                if self._offers:
                    reverse.append(with_lost_paths(self._reverse()))
                    self._resample(reverse[-1], *(t[k, : self._offers] for t in (works, ends)))
        if frames and not self._offers:  # no chain waits for a path, so all can run at once
            reverse = list(
                with_lost_paths(self._transport.reverse_paths(torch.cat(frames), self.generator)).chunk(len(frames))
            )
        self._keep("forward", list(works[:, self._offers :].flatten(1)))
        self._keep("reverse", reverse)
        self._keep_frames(0, index, frames)

    def _resample(self, reverse: Tensor, works: Tensor, ends: Tensor) -> None:
        starts = self.starts[0]
        log_weights = torch.cat([reverse[None], -works])
        gumbel = -torch.empty_like(log_weights).exponential_(generator=self.generator).log()
        winner, chain = (log_weights + gumbel).argmax(0), torch.arange(len(reverse), device=reverse.device)
        starts.adopt(torch.cat([starts.x[None], ends])[winner, chain])
