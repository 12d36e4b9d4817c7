"""The search for conformers, which gives each chain a start of its own.

All replicas of a chain begin at that one structure. If the moves cannot connect two conformers, whole chains then stay
apart, and the test of convergence sees it. A ladder that began with a mixture would hide it.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from feat.core.batches import spread
from feat.mcmc.exchange import ReplicaExchange


@dataclass(frozen=True)
class SearchSettings:
    structures: int = 64  # more find rarer conformers, and lengthen every job's start
    from_input: int = 2  # of them; the others are embedded afresh
    quench: float = 10.0  # times colder: more leaves less thermal noise in the energies, and relaxes more slowly
    quench_sweeps: int = 8
    negligible: float = 8.0  # kT above the best: keeping higher conformers raises false alarms, and fewer miss some
    per_rotor: float = 1.5  # kT more for each rotor, which the search may have left in a poor place


SEARCH = SearchSettings()


def chain_starts(searchers: ReplicaExchange, chains: int) -> Tensor:
    """One starting structure for each chain, from the searchers' structures at the state's temperature.

    They span all conformers found, except those too high to have any weight, such as tangled ones. The level is set
    by the second lowest, so that one odd structure cannot displace all others.
    """
    x = searchers.point.x
    cold = ReplicaExchange(searchers.moves, x[None], SEARCH.quench * searchers.weights, searchers.generator)
    cold.take_tuning(searchers.tensors())
    cold.step_sizes /= SEARCH.quench**0.5
    cold.adaptation.fill_(0.3)
    for _ in range(SEARCH.quench_sweeps):
        cold.sweep()
    energies, order = (cold.point.parts.double() @ searchers.weights[0].double()).nan_to_num(torch.inf).sort()
    rotors = int((searchers.moves.jump_maker.jumps.rotors[:, 2:].sum(axis=1) > 3).sum())
    kept = spread(order[energies <= energies[1] + SEARCH.negligible + SEARCH.per_rotor * rotors], chains)
    shuffled = torch.randperm(chains, generator=searchers.generator, device=x.device)
    return x[kept[shuffled % len(kept)]]
