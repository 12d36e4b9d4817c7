"""The conventional route for the Lennard-Jones clusters: replica exchange from the gas to the droplet, with BAR.

It runs wholly inside the kernel. The trap is a spring from each particle to one free extra point, which gives the
same distribution about the centre of mass.
"""

import time

import numpy as np
import torch

import feat
from feat.mcmc.exchange import ReplicaExchange
from feat.mcmc.moves import Moves
from feat.molecules.parameters import layout
from feat.molecules.parameters.tables import Tables
from feat.potentials.force_field import KernelPotential

CHAINS, BURN_IN, SWEEPS = 16, 60, 120


def ladder(count: int, seed: int = 0) -> tuple[float, float, float]:
    """Δf, its error by a jackknife over chains, and the CPU seconds of the sweeps that count."""
    tables = Tables(count + 1)
    tables.pairs[:count, :count, :2] = 8.0
    for particle in range(count):
        tables.add(layout.BOND, (particle, count), (0.0, 1.0))
    potential = KernelPotential(tables, (), torch.device("cpu"))
    scales = torch.linspace(0, 1, round(5 * count**0.5) + 1) ** 6  # a core's volume goes as the fourth root
    generator = torch.Generator().manual_seed(seed)
    row = 1.2 * torch.arange(6.0)
    grid = torch.cartesian_prod(row, row, row) - 2.9
    starts = grid[grid.norm(dim=1).argsort()[: count + 1]].expand(len(scales), CHAINS, -1, -1)
    weights = torch.stack([scales**0, scales**0, scales, scales**0], dim=1)
    exchange = ReplicaExchange(Moves.of(potential), starts, weights, generator)
    sweep = exchange.sweeper(80)
    exchange.step_sizes.fill_(0.008)
    exchange.adaptation.fill_(0.2)
    for _ in range(BURN_IN):
        sweep()
    exchange.adaptation.zero_()
    began, pairs = time.process_time(), []
    for _ in range(SWEEPS):
        sweep()
        pairs.append(exchange.point.parts[:, 2].view(len(scales), CHAINS).double().clone())
    seconds, u, gaps = time.process_time() - began, torch.stack(pairs, 2).numpy(), scales.diff().double().numpy()

    def total(chains: np.ndarray) -> float:
        steps = zip(gaps, u[:-1, chains], u[1:, chains], strict=True)
        return sum(feat.crooks(gap * a.ravel(), -gap * b.ravel()).legs[0].estimate.delta_f for gap, a, b in steps)

    everything = np.arange(CHAINS)
    without = [total(np.delete(everything, chain)) for chain in everything]
    return total(everything), float(np.std(without) * (CHAINS - 1) ** 0.5), seconds
