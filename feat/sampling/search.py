"""The search for conformers, which gives each chain a start of its own.

All replicas of a chain begin at that one structure. If the moves cannot connect two conformers, whole chains then stay
apart, and the test of convergence sees it. A ladder that began with a mixture would hide it.
"""

import torch
from torch import Tensor

from feat.core.batches import spread
from feat.sampling.replicas import Replicas

SEARCHERS = 64
FROM_INPUT = 2  # of them; the others are embedded afresh
_QUENCH, _QUENCH_SWEEPS = 10.0, 8  # times colder, which leaves little thermal noise in the energy
_NEGLIGIBLE = 8.0  # kT above the best conformer,
_PER_ROTOR = 1.5  # and so much more for each rotor, which the search may have left in a poor place


def chain_starts(searchers: Replicas, chains: int) -> Tensor:
    """One structure for each chain, from searchers on a single rung at the state's temperature.

    They span all conformers found, except those too high to have any weight, such as tangled ones. The level is set
    by the second lowest, so that one odd structure cannot displace all others.
    """
    x = searchers.point.x
    cold = Replicas(searchers.potential, x[None], _QUENCH * searchers.weights, searchers.generator)
    cold.take_tuning(searchers.tensors())
    cold.step_sizes /= _QUENCH**0.5
    cold.adaptation.fill_(0.3)
    for _ in range(_QUENCH_SWEEPS):
        cold.sweep()
    energies, order = (cold.point.parts.double() @ searchers.weights[0].double()).nan_to_num(torch.inf).sort()
    rotors = int((searchers.potential.jumps.rotors[:, 2:].sum(axis=1) > 3).sum())
    kept = spread(order[energies <= energies[1] + _NEGLIGIBLE + _PER_ROTOR * rotors], chains)
    shuffled = torch.randperm(chains, generator=searchers.generator, device=x.device)
    return x[kept[shuffled % len(kept)]]
