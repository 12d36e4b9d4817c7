"""Energies and forces from OpenMM itself: slow, but the truth for any System."""

import queue
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openmm
import torch
from torch import Tensor

from feat.core.costs import COSTS
from feat.core.threads import fair_share


class ContextEnergy:
    """Evaluates frames one by one on OpenMM's double-precision Reference platform, with a Context for each thread."""

    def __init__(self, system: openmm.System) -> None:
        self._system = system
        self.cost = COSTS.openmm_slowdown * (COSTS.force + COSTS.pair * system.getNumParticles() ** 2)
        self._idle: queue.SimpleQueue[openmm.Context] = queue.SimpleQueue()

    def __call__(self, x: Tensor, forces: bool = True) -> tuple[Tensor, Tensor]:
        """Energies in kJ/mol and forces in kJ/(mol nm), for frames (n, atoms, 3) in nm."""
        frames = x.detach().double().cpu().numpy()
        energies, pulls = np.full(len(frames), np.nan), np.zeros_like(frames)

        def evaluate(indices: np.ndarray) -> None:
            try:
                context = self._idle.get_nowait()
            except queue.Empty:
                platform = openmm.Platform.getPlatformByName("Reference")
                context = openmm.Context(self._system, openmm.VerletIntegrator(0.001), platform)
            for i in indices:
                context.setPositions(frames[i])
                state = context.getState(getEnergy=True, getForces=True)
                energies[i], pulls[i] = state.getPotentialEnergy()._value, state.getForces(asNumpy=True)._value
            self._idle.put(context)

        finite = np.flatnonzero(np.isfinite(frames).all(axis=(1, 2)))
        threads = min(fair_share(), 1 + len(finite) // 32)
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(evaluate, np.array_split(finite, threads)))
        return torch.as_tensor(energies).to(x), torch.as_tensor(pulls).to(x)
