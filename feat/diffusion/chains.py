"""Markov chains on a learned energy. They test the modes' relative depths, which denoised samples do not show."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from feat import arguments
from feat.core.device import default_dtype
from feat.diffusion import inputs
from feat.diffusion.model import Model
from feat.diffusion.networks import Network
from feat.diffusion.score_model import together
from feat.errors import InputError
from feat.estimators import verdict as policy
from feat.estimators.estimate import Verdict
from feat.estimators.verdict import judge
from feat.mcmc.diagnostics import chain_moments, disagreement
from feat.mcmc.exchange import ReplicaExchange
from feat.mcmc.integrators import Leapfrog
from feat.mcmc.moves import JumpMaker, Moves
from feat.molecules.jumps import Jumps
from feat.potentials.base import Point, Potential

_LEAPFROG = 6
_MAX_RUNGS = 32


@dataclass(frozen=True)
class Chains:
    """`between` is the largest share of any coordinate's variance that lies between chains, or between their halves."""

    samples: Tensor
    between: float
    verdict: Verdict
    reasons: list[str]


class _Learned(Potential):
    """The energy at zero noise."""

    def __init__(self, network: Network) -> None:
        self.network, self.device = network, network.mean.device

    def evaluate(self, x: Tensor, weights: Tensor | None = None) -> tuple[Point, Tensor]:
        u, score = self.network.energy_and_score(x, x.new_zeros(1), x[:, :0])
        return Point(x, u.detach()[:, None], x.new_zeros(len(x))), score if weights is None else weights * score

    def point(self, x: Tensor) -> Point:
        return Point(x, self.network.energy(x, x.new_zeros(1), x[:, :0])[:, None], x.new_zeros(len(x)))


class _Turns(JumpMaker):
    """Every periodic coordinate is a rotor that can turn with any other."""

    def __init__(self, potential: _Learned) -> None:
        super().__init__(potential, Jumps(np.zeros((len(potential.network.angles), 2), np.int32)))
        self._angles = potential.network.angles

    def moved(self, x: Tensor, jump: Tensor, directions: Tensor) -> Tensor:
        return x.index_add(1, self._angles[jump], torch.atan2(directions[:, 1::2], directions[:, ::2]))


def _between(frames: Tensor, periodic: Tensor) -> float:
    features = torch.cat([frames[..., ~periodic], frames[..., periodic].cos(), frames[..., periodic].sin()], dim=2)
    return disagreement(torch.stack([chain_moments(half.double()) for half in features.chunk(2)]), negligible=0.0).share


@torch.no_grad()
@default_dtype(torch.float32)
def mcmc(
    model: Model, n: int = 4000, seed: int = 0, *, chains: int = 64, sweeps: int = 600, rungs: int | None = None
) -> Chains:
    """n samples of the energy that a model of kind `energy` has learned, by Hamiltonian Monte Carlo.

    The chains start from denoised samples, and the first third of the sweeps is left out. They cross between modes by
    turns of the periodic coordinates or, if there are none, by exchanges along a ladder of `rungs` temperatures.
    """
    network = together([model])[0][0].base
    if model.controls or not isinstance(network, Network) or network.shape.kind != "energy":
        raise InputError("This model has no learned energy. Train one with kind='energy'.")
    chains, sweeps = arguments.count(chains, "chains", 4, 4096), arguments.count(sweeps, "sweeps", 12, 10**6)
    burn_in, generator = sweeps // 3, inputs.seeded(seed, "mcmc", model.device)
    n = arguments.count(n, "n (at most two thirds of chains × sweeps)", 1, chains * (sweeps - burn_in))
    arguments.count(chains * sweeps, "chains × sweeps", 1, 10 * inputs.MAX_NUMBERS // model.dim)
    hottest = min(4 * model.schedule.width**2 / float(model.reference.variance.max()), 1.0)
    if rungs is None:
        rungs = 1 if len(network.angles) else min(1 + math.ceil(-math.log(hottest) * model.dim**0.5 / 1.6), _MAX_RUNGS)
    rungs = arguments.count(rungs, "rungs", 1, _MAX_RUNGS)
    starts = model.draw(rungs * chains, 64, generator)[0].view(rungs, chains, -1)
    potential = _Learned(network)
    exchange = ReplicaExchange(Moves(Leapfrog(potential), _Turns(potential)), starts, torch.ones(()), generator)
    exchange.scales.copy_(hottest ** torch.linspace(0, 1, rungs))
    exchange.step_sizes.copy_(model.schedule.width * exchange.scales.rsqrt() / 2)
    sweep, frames = exchange.sweeper(_LEAPFROG), []
    for index in range(sweeps):
        exchange.adaptation.fill_(0.2 * max(1 - index / burn_in, 0))
        sweep()
        if index >= burn_in:
            frames.append(exchange.replica().x.clone())
    table = torch.stack(frames)
    between = _between(table, model.reference.periodic)
    kept = table.transpose(0, 1).flatten(0, 1)[torch.linspace(0, chains * len(table) - 1, n).long()]
    reasons = [*model.doubts, *policy.chain_reasons(between)]
    reasons += policy.guess_reasons(float(model.outside(kept).double().mean()))
    samples = model.coordinates.decode(kept, kept[:, :0])
    return Chains(samples, between, judge(reasons), [reason.text for reason in policy.warned(reasons)])
