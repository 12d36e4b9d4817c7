"""A learned transport to an easy state, with a switch on to a harder one."""

import copy

import torch
from torch import Tensor

from feat.sampling.annealing import Annealing
from feat.states.space import Space
from feat.transport.one_sided import OneSidedTransport


class Appended:
    """The two paths make one, so their works add. `space` is the harder state's."""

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
