"""Replica exchange between a solute that the solvent does not see and one that is dissolved in it.

Each replica is a periodic box, and neighbours trade windows. The first window is the molecule alone, which feat samples
exactly, so whichever replica is there gets a fresh conformer.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from feat.core.batches import draw
from feat.core.task import Task, WhenLate
from feat.errors import InputError
from feat.mcmc.packing import pack, randomly_turned
from feat.potentials.boxes import Boxes
from feat.states.coupling import CouplingPath


@dataclass(frozen=True)
class DynamicsSettings:
    sweep: float = 0.36  # ps between exchanges: shorter gives frames that are more alike, and each costs a step or two
    friction: float = 0.3  # per ps: more slows the solvent, and less lets it drift from its temperature
    sweeps: int = 12  # in a slice
    glimpses: int = 5  # in a sweep, if several windows are the solution: a solute's vibrations change that fast
    growing: int = 2  # slices in which the solute first grows to each replica's window
    settling: int = 2  # slices, times the liquid's `memory`, before each of two new spacings of the windows
    too_fast: float = 9.0  # thermal spreads: a velocity that chance gives once in 10¹⁸
    retries: int = 3  # of a slice that blew up, with fresh noise


DYNAMICS = DynamicsSettings()


class Sweep(NamedTuple):
    """What was in each window, as (ladders, windows, ...)."""

    energies: Tensor  # in every window, less that in its own
    replicas: Tensor
    inside: Tensor  # whether the solute was within its region
    volumes: Tensor
    solutes: Tensor
    glimpses: Tensor  # of the solutes during the sweep, as (ladders, windows of the solution, glimpses, atoms, 3)
    glimpsed_inside: Tensor


class SolventLadder:
    """Independent ladders of so many windows, of which the last `dissolved` are all the solution itself.

    `conformers` are equilibrium samples of the decoupled solute.
    """

    def __init__(
        self,
        boxes: Boxes,
        windows: int,
        path: CouplingPath,
        conformers: Tensor,
        generator: torch.Generator,
        dissolved: int = 1,
    ) -> None:
        self.boxes, self.path, self.conformers, self.generator = boxes, path, conformers, generator
        self.dissolved, self.glimpses = dissolved, DYNAMICS.glimpses if dissolved > 1 else 1
        self.schedule = (torch.arange(windows, dtype=torch.float64) / (windows - dissolved)).clamp(max=1)
        self.replicas = torch.arange(boxes.count).view(-1, windows)  # that are in each window
        self.inside = torch.ones(boxes.count, dtype=torch.bool)  # whether each replica's solute is within its region
        self.blown_up = torch.zeros((), dtype=torch.int64)  # slices that were run again
        self.steps = round(1000 * DYNAMICS.sweep / self.glimpses / boxes.model.settings.timestep)
        self.use(self.schedule)

    def tensors(self) -> dict[str, Tensor]:
        state = {name: getattr(self.boxes, name) for name in ("solute", "solvent", "knobs")}
        return state | {name: getattr(self, name) for name in ("schedule", "replicas", "inside", "blown_up")}

    def use(self, lam: Tensor) -> None:
        self.boxes.use(self.path(lam))

    def start(self) -> None:
        """Pack the boxes around decoupled solutes."""
        self.use(0 * self.schedule)
        self.boxes.assign(torch.zeros(self.boxes.count, dtype=torch.int64))
        self.boxes.write(self.boxes.solute, 0, self._conformers(self.boxes.count))
        pack(self.boxes, self.generator)

    def _conformers(self, count: int) -> Tensor:
        return randomly_turned(draw(count, self.generator, self.conformers)[0], self.generator)

    def sweep(self) -> Sweep:
        boxes, replicas = self.boxes, self.replicas.clone()
        windows = replicas.flatten().argsort() % len(self.schedule)
        boxes.assign(windows)
        self._renew()
        seen, last = [], replicas[:, -self.dissolved :]
        for _ in range(self.glimpses):
            boxes.run(self.steps, math.exp(-DYNAMICS.friction * DYNAMICS.sweep / self.glimpses), self.generator)
            (energies, inside), solutes = boxes.energies(), boxes.positions()
            seen.append((solutes[last], inside[last]))
        self.inside.copy_(inside)
        energies = energies - energies.gather(1, windows[:, None])
        ends = energies[replicas].float(), replicas, inside[replicas], boxes.volumes.cpu()[replicas], solutes[replicas]
        found = Sweep(*ends, *(torch.stack(each, 2) for each in zip(*seen, strict=True)))
        self._exchange(energies.numpy())
        return found

    def _renew(self) -> None:
        """Fresh conformers at fresh places in the first window. Their walls are hard, so one past a soft wall stays."""
        first, solutes = self.replicas[:, 0], self.boxes.positions()
        places = torch.rand(len(first), 1, 3, generator=self.generator, device=self.generator.device).to(solutes)
        places *= self.boxes.edges[first, None, None] * places.new_tensor([1, 1, math.sqrt(2)])
        fresh = self._conformers(len(first)) + places
        solutes[first] = torch.where(self.inside[first, None, None].to(fresh.device), fresh, solutes[first])
        self.boxes.write(self.boxes.solute, 0, solutes)

    def _exchange(self, energies: np.ndarray) -> None:
        replicas, count = self.replicas.numpy(), len(self.schedule)
        allowed = (
            -torch.rand(replicas.shape, generator=self.generator, device=self.generator.device).log().cpu().numpy()
        )
        for parity in (0, 1):
            k = np.arange(parity, count - 1, 2)
            low, high = replicas[:, k], replicas[:, k + 1]
            swapped = (
                energies[low, k + 1] + energies[high, k] - energies[low, k] - energies[high, k + 1] < allowed[:, k]
            )
            replicas[:, k], replicas[:, k + 1] = np.where(swapped, high, low), np.where(swapped, low, high)

    def slice(self, before: Callable[[int], None] = lambda _: None) -> Sweep:
        """Some sweeps, stacked. If they blow up, they are run again from where they began."""
        saved = {name: tensor.clone() for name, tensor in self.tensors().items() if name != "blown_up"}
        for _ in range(DYNAMICS.retries + 1):
            sweeps = []
            for k in range(DYNAMICS.sweeps):
                before(k)
                sweeps.append(self.sweep())
                if not (self.boxes.fastest < DYNAMICS.too_fast and sweeps[-1].energies.isfinite().all()):
                    break
            else:
                return Sweep(*map(torch.stack, zip(*sweeps, strict=True)))
            self.blown_up += 1
            for name, tensor in saved.items():
                self.tensors()[name].copy_(tensor)
        model = self.boxes.model
        raise InputError(
            f"The dynamics in {model.liquid.name} blew up {DYNAMICS.retries + 1} times in a row, at a time step of "
            f"{model.settings.timestep:g} fs. Give that state a timestep of half as much. If that fails too, look for "
            "a charged atom that no Lennard-Jones term protects."
        )


class Settling(Task):
    """Packs the boxes, grows the solutes, and spaces the windows evenly by how slowly the solvent answers."""

    when_late = WhenLate.FINISH

    def __init__(self, ladder: SolventLadder) -> None:
        self._round = DYNAMICS.settling * ladder.boxes.model.liquid.memory
        super().__init__(1 + DYNAMICS.growing + 2 * self._round, ladder.generator)
        self._ladder, self._divergences = ladder, torch.zeros(len(ladder.schedule) - 1, dtype=torch.float64)

    def tensors(self) -> dict[str, Tensor]:
        return self._ladder.tensors() | {"divergences": self._divergences}

    def work(self, index: int) -> None:
        ladder, grown = self._ladder, index - DYNAMICS.growing
        if index == 0:
            ladder.start()
        elif grown <= 0:
            ladder.slice(
                lambda k: ladder.use(ladder.schedule * (index - 1 + (k + 1) / DYNAMICS.sweeps) / DYNAMICS.growing)
            )
        else:
            ladder.use(ladder.schedule)
            energies = ladder.slice().energies.clamp(max=30).mean((0, 1))
            self._divergences += energies.diagonal(1) + energies.diagonal(-1)
            if grown % self._round == 0:
                self._respace()

    def _respace(self) -> None:
        """Between neighbours, the two mean energy gaps sum to the square of the thermodynamic length."""
        path, gaps = self._ladder.path, len(self._ladder.schedule) - self._ladder.dissolved
        schedule = self._ladder.schedule[: gaps + 1]
        middles, bonding = (schedule[1:] + schedule[:-1]) / 2, self._ladder.boxes.model.liquid.bonding
        slowness = path.at("slowness", middles) + (bonding - 1) * path.at("charge", middles)
        lengths = self._divergences[:gaps].clamp(min=0).sqrt() * slowness
        reached = np.cumsum([0, *(lengths + 0.1 * lengths.mean() + 1e-9).tolist()])
        schedule.copy_(
            torch.as_tensor(np.interp(np.linspace(0, reached[-1], len(schedule)), reached, schedule.numpy()))
        )
        self._divergences.zero_()
