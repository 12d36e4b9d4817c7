"""Trial switches across a transformation, from which switching and MBAR choose their steps and replicas."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from feat.core.batches import spread
from feat.core.stages import Stages
from feat.mcmc.annealing import SwitchPilot
from feat.mcmc.equilibrium.molecules import MolecularSampler
from feat.mcmc.integrators import InternalLeapfrog, mean_hessian
from feat.mcmc.moves import Moves
from feat.methods.base import LegPlan
from feat.methods.collection import ITERATIONS_PER_SLICE
from feat.states.transformations import Transformation, between_functions, between_molecules


@dataclass(frozen=True)
class PilotSettings:
    switches: int = 96  # each way: more measure the length better, and delay every result
    moves: int = 34  # about as many as one of them makes
    most_steps: int = 4000  # of a switch that it may choose: a longer one could not be interrupted in good time


PILOT = PilotSettings()


def work_variance(target: float) -> float:
    """The variance that a switch aims at. A loose target allows quick switches, as a verdict needs many anyway."""
    return min(max(800 * target**2, 2.0), 8.0)


class TimedPilot(SwitchPilot):
    """A pilot that has been run, from some of each end's `frames`."""

    def __init__(
        self,
        stages: Stages,
        key: str,
        transformation: Transformation,
        moves: Moves,
        frames: Sequence[Tensor],
        kernel: str,
        generator: torch.Generator,
    ) -> None:
        super().__init__(transformation, moves, [spread(x, PILOT.switches) for x in frames], kernel, generator)
        self.transformation, self.moves, self._stages, began = transformation, moves, stages, time.monotonic()
        stages.complete(key, "pilot", self, share=1.0)
        self._seconds_per_move = (time.monotonic() - began) / (2 * PILOT.switches * PILOT.moves)

    def affordable_steps(self, variance: float, starts: int) -> int:
        """`steps`, or fewer if the time is short: a slice of switches from so many `starts` cannot be interrupted."""
        steps = min(self.steps(variance), PILOT.most_steps)
        affordable = self._stages.budget.remaining / (3 * ITERATIONS_PER_SLICE * starts * self._seconds_per_move)
        if max(affordable, 2) < steps:
            steps, self._stages.shortened = max(2, int(affordable)), True
        return steps


def pilot_across(plan: LegPlan, kernel: str) -> TimedPilot:
    """Build the transformation between a leg's two states, and run its pilot."""
    (a, b), frames, integrator = plan.samplers, [sampler.pilot.frames for sampler in plan.samplers], None
    if isinstance(b, MolecularSampler):
        transformation = between_molecules(a.state, b.state, frames)
        if a.pilot.metric and a.state.region == b.state.region:
            (zmatrix, hessian), seeded = a.pilot.metric, torch.Generator(plan.device).manual_seed(plan.stages.seed)
            other = mean_hessian(b.potential, zmatrix, spread(frames[1], 32), b.state.kt, seeded)
            integrator = InternalLeapfrog(transformation.potential, zmatrix, (hessian + other) / 2)
    else:
        transformation = between_functions(plan.spaces, frames)
    moves = Moves.of(transformation.potential, transformation.jumps, integrator)
    return TimedPilot(plan.stages, "pilot", transformation, moves, frames, kernel, torch.Generator(plan.device))
