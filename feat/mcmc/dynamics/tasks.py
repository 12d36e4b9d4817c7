"""What comes before the switches that count: equilibrium runs of both states, and a pilot that sets the length."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from feat.core.schedules import steps_per_stretch
from feat.core.task import Task
from feat.mcmc.dynamics.engine import STEPS_PER_INCREMENT, Engine, Snapshot
from feat.mcmc.starts import Starts, warm_up
from feat.states.openmm_systems import OpenMMSystem
from feat.states.parameter_paths import ParameterPath

CHAINS = 4  # for each state
EQUILIBRATION = 20.0  # ps, which a freshly built water box needs to find its density
MIN_SPACING = 2.0  # ps between the starts that one chain gives
DISSIPATION = 2.5  # kT. Faster switches lose their overlap, and slower ones are too few to judge.
PIECES = 8  # of each straight line, each with a pace of its own
MAX_INCREMENTS = 512  # in one piece
_PILOT_PAIRS = 6  # switches each way in one round of the pilot
_PILOT_ROUNDS = 8
_MAX_GROWTH = 4.0  # from one round to the next


class Trajectories(Starts):
    """Equilibrium runs of one state, which take turns to give a start. A switch does not move its chain."""

    movable = True

    def __init__(self, state: OpenMMSystem, engine: Engine) -> None:
        self.state, self.engine = state, engine
        self.x, self._velocities = torch.zeros(2, CHAINS, *state.positions.shape, dtype=torch.float64).unbind()
        self._boxes = torch.zeros(CHAINS, 3, 3, dtype=torch.float64)
        self.spacing = engine.steps(MIN_SPACING)

    def tensors(self) -> dict[str, Tensor]:
        return {"x": self.x, "velocities": self._velocities, "boxes": self._boxes}

    def snapshot(self, iteration: int) -> Snapshot:
        return Snapshot(*(tensor[iteration % CHAINS].numpy() for tensor in self.tensors().values()))

    def place(self, snapshot: Snapshot, chains: int | slice) -> None:
        for tensor, values in zip(self.tensors().values(), snapshot, strict=True):
            tensor[chains] = torch.from_numpy(values)

    def advance(self, iteration: int) -> bool:
        moved = self.engine.run(self.snapshot(iteration), self.state.global_parameters, self.spacing)
        self.place(moved, iteration % CHAINS)
        return True

    def arrange(self, works: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        kept = np.arange(warm_up(len(works)), len(works))
        kept = kept[np.argsort(kept % CHAINS, kind="stable")]
        return works.ravel()[kept], kept % CHAINS


def switch_steps(protocol: ParameterPath) -> int:
    return (sum(protocol.increments) - 1) * STEPS_PER_INCREMENT


def switch_pair(ends: Sequence[Trajectories], protocol: ParameterPath, iteration: int, seed: int) -> np.ndarray:
    """Move one chain of each state on, and switch from it. Works in kT, of shape (2, stages), forward first."""
    engine, works = ends[0].engine, []
    with engine.seeded(seed):
        for end, way in zip(ends, (protocol, protocol.mirrored()), strict=True):
            # A System that needs long switches relaxes slowly, so its starts must lie further apart too.
            end.spacing = max(engine.steps(MIN_SPACING), switch_steps(protocol) // 3)
            end.advance(iteration)
            works.append(engine.switch(end.snapshot(iteration), way))
    return np.stack([works[0], works[1][::-1]])


def _tensors(ends: Sequence[Trajectories]) -> dict[str, Tensor]:
    return {f"{side}.{key}": tensor for side, end in enumerate(ends) for key, tensor in end.tensors().items()}


class Equilibration(Task):
    """One run of each state from its own structure. That state's chains all set out from its end."""

    SLICES = round(EQUILIBRATION / MIN_SPACING)

    def __init__(self, ends: Sequence[Trajectories], generator: torch.Generator) -> None:
        super().__init__(self.SLICES, generator)
        self._ends = ends

    def tensors(self) -> dict[str, Tensor]:
        return _tensors(self._ends)

    def restore(self, saved: dict[str, Tensor]) -> None:
        """An equilibration that lack of time cut short goes on to its full length."""
        super().restore(saved)
        self.slices, self.shortened = self.SLICES, False

    def work(self, index: int) -> None:
        engine, seed = self._ends[0].engine, self.generator.initial_seed()
        with engine.seeded(seed):
            for side, end in enumerate(self._ends):
                start = end.snapshot(0) if index else engine.prepared(end.state, seed + side)
                end.place(engine.run(start, end.state.global_parameters, engine.steps(MIN_SPACING)), slice(None))


class OpenMMPilot(Task):
    """Rounds of a few switches each way, each round slower than the last, until they dissipate about `DISSIPATION`.

    Each piece of the way slows by what was lost in it. These works serve for nothing else.
    """

    def __init__(self, ends: Sequence[Trajectories], protocol: ParameterPath, generator: torch.Generator) -> None:
        super().__init__(_PILOT_ROUNDS * _PILOT_PAIRS, generator)
        self._ends, self._protocol = ends, protocol.cut([PIECES] * len(protocol.increments)).subdivided()
        self._increments = torch.tensor(self._protocol.increments)
        self._works = torch.zeros(_PILOT_PAIRS, 2, len(self._increments), dtype=torch.float64)
        self._last = torch.tensor(math.inf, dtype=torch.float64)  # the dissipation of the last whole round
        self._blown_up = torch.tensor(0)

    @property
    def protocol(self) -> ParameterPath:
        return self._protocol.cut(self._increments.tolist())

    @property
    def blown_up(self) -> int:
        return int(self._blown_up)

    @property
    def settled(self) -> bool:
        """Whether its last round dissipated little enough to extrapolate from."""
        return float(self._last) <= 2 * DISSIPATION

    def tensors(self) -> dict[str, Tensor]:
        own = {"increments": self._increments, "works": self._works, "last": self._last, "blown_up": self._blown_up}
        return _tensors(self._ends) | own

    def work(self, index: int) -> None:
        works = switch_pair(self._ends, self.protocol, index, self.generator.initial_seed())
        self._blown_up += int(np.isinf(works).any(axis=1).sum())
        self._works[index % _PILOT_PAIRS] = torch.from_numpy(works)
        if (index + 1) % _PILOT_PAIRS:
            return
        losses, counts = dissipations(self._works.numpy()), self._increments.numpy()
        self._last.fill_(float(losses.sum()))
        planned = planned_increments(counts, losses)
        if self.settled or (planned == counts).all():
            self.slices = index + 1
        self._increments.copy_(torch.from_numpy(planned))


def dissipations(works: np.ndarray) -> np.ndarray:
    """What each stage dissipates, in kT, from a few works (pairs, forward and reverse, stages).

    There are two measures: (W_F + W_R)/2, in which Δf cancels, and half the variance of the work, which is the more
    precise where little is lost. One hard collision can cost any amount, so medians bound both. Pairs that blew up
    matter only if nearly all did: where the others dissipate little, speed was not the cause.
    """
    whole = works[np.isfinite(works).all(axis=(1, 2))]
    if len(whole) < 2:
        return np.full(works.shape[2], math.inf)
    total = float(np.median(whole.mean(axis=1).sum(axis=1)))
    by_sum, by_spread = np.median(whole.mean(axis=1), axis=0).clip(0), whole.var(axis=0, ddof=1).mean(axis=0) / 2
    losses = np.minimum((by_sum + by_spread) / 2, max(total, DISSIPATION))
    return losses * max(1.0, total / max(losses.sum(), 1e-12))  # slow motions tie stages together, and add to the total


def planned_increments(counts: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """The fewest increments for each stage that should dissipate `DISSIPATION` in all.

    A stage that lost D in n increments has the thermodynamic length √(D n), in the units of D.
    A few works measure D poorly, so no stage is cut by more than half or grows by more than `_MAX_GROWTH`.
    """
    roots = np.sqrt(np.clip(losses, 0.005 * DISSIPATION, 1e6) * counts)
    wanted = np.clip(steps_per_stretch(roots, DISSIPATION), counts / 2, counts * _MAX_GROWTH)
    return np.clip(np.round(wanted), 1, MAX_INCREMENTS).astype(np.int64)
