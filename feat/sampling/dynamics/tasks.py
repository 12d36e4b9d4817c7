"""What comes before the switches that count: equilibrium runs of both states, and a pilot that sets the length."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from feat.core.task import Task
from feat.sampling.dynamics.engine import STEPS_PER_INCREMENT, Engine, Snapshot
from feat.sampling.dynamics.protocol import Protocol
from feat.sampling.starts import Starts, warm_up
from feat.states.simulated import SimulatedState

CHAINS = 4  # for each state
EQUILIBRATION = 20.0  # ps, which a freshly built water box needs to find its density
MIN_SPACING = 2.0  # ps between the starts that one chain gives
DISSIPATION = 2.0  # kT. The cost of an error is flat from 1 to 3, and rises on either side.
MAX_INCREMENTS = 4096  # in one stage
_PILOT_PAIRS = 6  # switches each way in one round of the pilot
_PILOT_ROUNDS = 8
_FIRST_INCREMENTS = 4
_MAX_GROWTH = 4.0  # from one round to the next


class Trajectories(Starts):
    """Equilibrium runs of one state, which take turns to give a start. A switch does not move its chain."""

    movable = True

    def __init__(self, state: SimulatedState, engine: Engine) -> None:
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


def switch_steps(protocol: Protocol) -> int:
    return (sum(protocol.increments) - 1) * STEPS_PER_INCREMENT


def switch_pair(ends: Sequence[Trajectories], protocol: Protocol, iteration: int, seed: int) -> np.ndarray:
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

    def work(self, index: int) -> None:
        engine, seed = self._ends[0].engine, self.generator.initial_seed()
        with engine.seeded(seed):
            for side, end in enumerate(self._ends):
                start = end.snapshot(0) if index else engine.prepared(end.state, seed + side)
                end.place(engine.run(start, end.state.global_parameters, engine.steps(MIN_SPACING)), slice(None))


class Pilot(Task):
    """Rounds of a few switches each way, each round slower than the last, until they dissipate about `DISSIPATION`.

    The dissipation of a stage is (W_F + W_R)/2, in which its Δf cancels. These works serve for nothing else.
    """

    def __init__(self, ends: Sequence[Trajectories], protocol: Protocol, generator: torch.Generator) -> None:
        super().__init__(_PILOT_ROUNDS * _PILOT_PAIRS, generator)
        self._ends, self._protocol = ends, protocol
        self._increments = torch.full((len(protocol.increments),), _FIRST_INCREMENTS)
        self._losses = torch.zeros(_PILOT_PAIRS, len(protocol.increments), dtype=torch.float64)
        self._last = torch.tensor(math.inf, dtype=torch.float64)  # the dissipation of the last whole round
        self._blown_up = torch.tensor(0)
        self._offered = torch.tensor(0.0)  # the seconds that the leg had left when the pilot last set out

    def offer(self, seconds: float) -> None:
        """A pilot that was cut short goes on if its leg now has over twice the time. Later switches then start anew."""
        if not self.settled and seconds > 2 * float(self._offered):
            self._offered.fill_(seconds)
            self.slices = _PILOT_ROUNDS * _PILOT_PAIRS

    @property
    def protocol(self) -> Protocol:
        return self._protocol.cut(self._increments.tolist())

    @property
    def blown_up(self) -> int:
        return int(self._blown_up)

    @property
    def settled(self) -> bool:
        """Whether it found switches that are slow enough, rather than running out of time or of length."""
        return float(self._last) <= 1.5 * DISSIPATION

    def tensors(self) -> dict[str, Tensor]:
        own = {"increments": self._increments, "losses": self._losses, "last": self._last, "blown_up": self._blown_up}
        return _tensors(self._ends) | own | {"offered": self._offered}

    def work(self, index: int) -> None:
        works = switch_pair(self._ends, self.protocol, index, self.generator.initial_seed())
        self._blown_up += int(np.isinf(works).any(axis=1).sum())
        self._losses[index % _PILOT_PAIRS] = torch.from_numpy(works.mean(axis=0))
        if (index + 1) % _PILOT_PAIRS:
            return
        # Medians, since one hard collision can cost any amount. Survivors set the length if there are any: where
        # they dissipate little, it was not speed that made the others blow up.
        losses, counts = self._losses.numpy(), self._increments.numpy()
        if (survived := np.isfinite(losses).all(axis=1)).any():
            losses = losses[survived]
        self._last.fill_(float(np.median(losses.sum(axis=1))))
        planned = planned_increments(counts, np.median(losses, axis=0))
        if self.settled or (planned == counts).all():
            self.slices = index + 1
        self._increments.copy_(torch.from_numpy(planned))


def planned_increments(counts: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """The fewest increments for each stage that should dissipate `DISSIPATION` in all.

    A stage that lost D in n increments loses ζ/m in m, with ζ = D n. The least Σm for a given Σζ/m has m ∝ √ζ.
    A few works measure D poorly, so no stage is cut by more than half or grows by more than `_MAX_GROWTH`.
    """
    roots = np.sqrt(np.clip(losses, 0.05 * DISSIPATION, 1e6) * counts)
    wanted = np.clip(roots * roots.sum() / DISSIPATION, counts / 2, counts * _MAX_GROWTH)
    return np.clip(np.ceil(wanted), _FIRST_INCREMENTS, MAX_INCREMENTS).astype(np.int64)
