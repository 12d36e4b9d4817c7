"""Energies from programs that take one structure at a time, such as OpenMM: slow, but the truth for any System."""

import queue
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openmm
import torch
from torch import Tensor

from feat.core.costs import COSTS
from feat.core.threads import fair_share

Calculator = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""From positions (atoms, 3) in nm to the energy in kJ/mol and the forces in kJ/(mol nm)."""


class OneByOne(ABC):
    """A `MolecularEnergy` that shares the frames among threads, each with a calculator of its own."""

    cost: float
    per_thread = 1  # the frames that repay one more thread
    far_from_zero = True  # whether its energies need double precision, whatever that of the positions

    def __init__(self) -> None:
        self._idle: queue.SimpleQueue[Calculator] = queue.SimpleQueue()

    @abstractmethod
    def calculator(self) -> Calculator: ...

    def __call__(self, x: Tensor, forces: bool = True) -> tuple[Tensor, Tensor]:
        frames = x.detach().double().cpu().numpy()
        energies, pulls = np.full(len(frames), np.nan), np.zeros_like(frames)

        def evaluate(indices: np.ndarray) -> None:
            try:
                calculator = self._idle.get_nowait()
            except queue.Empty:
                calculator = self.calculator()
            for i in indices:
                energies[i], pulls[i] = calculator(frames[i])
            self._idle.put(calculator)

        finite = np.flatnonzero(np.isfinite(frames).all(axis=(1, 2)))
        threads = min(fair_share(), 1 + len(finite) // self.per_thread)
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(evaluate, np.array_split(finite, threads)))
        return torch.as_tensor(energies).to(x.double() if self.far_from_zero else x), torch.as_tensor(pulls).to(x)


class ContextEnergy(OneByOne):
    """On OpenMM's double-precision Reference platform."""

    per_thread, far_from_zero = 32, False

    def __init__(self, system: openmm.System) -> None:
        super().__init__()
        self._system = system
        self.cost = COSTS.openmm_slowdown * (COSTS.force + COSTS.pair * system.getNumParticles() ** 2)

    def calculator(self) -> Calculator:
        platform = openmm.Platform.getPlatformByName("Reference")
        context = openmm.Context(self._system, openmm.VerletIntegrator(0.001), platform)

        def calculate(x: np.ndarray) -> tuple[float, np.ndarray]:
            context.setPositions(x)
            state = context.getState(getEnergy=True, getForces=True)
            return state.getPotentialEnergy()._value, state.getForces(asNumpy=True)._value

        return calculate
