"""One leg of a learned transport: sample, train and run paths, and go round again at a higher level if need be."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from feat.core.schedules import best_length
from feat.core.task import derive_seed
from feat.estimators.leg import analyze_leg
from feat.learning.one_sided import OneSidedTransport
from feat.learning.two_sided import TwoSidedTransport
from feat.mcmc.equilibrium.base import EquilibriumSampler
from feat.mcmc.starts import Starts
from feat.methods.base import Ending, LegPlan, Outcome
from feat.methods.collection import Collection, with_lost_paths
from feat.methods.stopping import STOPPING, collect
from feat.methods.transport.correction import SURROGATE_SHARE, corrected
from feat.methods.transport.paths import Appended
from feat.methods.transport.settings import LEVELS, PATHS

REFERENCE = "reference"  # the name of the normalised start of a one-sided leg


@dataclass(frozen=True)
class TrainingData:
    """What one level learns from: each state's sampler and frames. `key` names the level's stages."""

    plan: LegPlan
    key: str
    level: int
    samplers: Sequence[EquilibriumSampler]
    frames: Sequence[Tensor]
    generator: torch.Generator
    stored: dict[str, Tensor] | None = None  # a model to take in place of training

    @property
    def seed(self) -> int:
        return derive_seed(self.plan.stages.seed, self.key)

    def seeded(self) -> torch.Generator:
        return self.generator.manual_seed(self.seed)


@dataclass(frozen=True)
class TrainedTransport:
    transport: OneSidedTransport | Appended | TwoSidedTransport
    tensors: dict[str, Tensor]  # to store
    losses: np.ndarray | None
    collection: Callable[[list[Starts]], Collection]
    map_overlap: Callable[[list[Tensor]], float | None]  # without the networks, on held-out frames
    metrics: dict[str, Any]

    @property
    def length(self) -> int:
        """Of a path. It follows the target, so it is in the name of the stage that runs the paths."""
        return int(self.metrics["path_steps"] + self.metrics.get("anneal_steps", 0))


def overlap_of(forward: Tensor, reverse: Tensor) -> float:
    forward, reverse = with_lost_paths(forward).cpu(), with_lost_paths(reverse).cpu()
    return analyze_leg(forward.numpy(), reverse.numpy(), escorted=True).overlap or 0.0


def choose_steps(
    module: OneSidedTransport | TwoSidedTransport, candidates: list[int], trial: Callable[[], float]
) -> float:
    """Give the module more steps until the overlap of a `trial` is good, or no longer repays them; return it."""

    def overlap(steps: int) -> float:
        module.use_steps(steps)
        return trial()

    steps, found = best_length(candidates, overlap, PATHS.repays, lambda found: found >= PATHS.good_overlap)
    module.use_steps(steps)
    return found


def run_levels(
    plan: LegPlan, train: Callable[[TrainingData], TrainedTransport], stored: dict[str, Tensor] | None = None
) -> Outcome:
    """From the reference to the state of a plan with one sampler, or else between its two. Level 0 may be `stored`."""
    stages, samplers, generator, began = plan.stages, plan.samplers, torch.Generator(plan.device), time.monotonic()
    pools = [[stored["samples"].to(plan.device) if stored else sampler.pilot.frames] for sampler in samplers]
    outcomes, transports = [], []
    corrects = plan.states[0].expensive and not plan.states[0].stands_in
    for level in range(LEVELS.last + 1):
        key, reused = f"level{level}", None if level else stored
        for side, sampler in enumerate(samplers if level else ()):
            pools[side].append(sampler.sample(stages, f"{key}-frames{side}", level).frames)
        trained = train(
            TrainingData(plan, key, level, samplers, [torch.cat(pool) for pool in pools], generator, reused)
        )
        group = "reused" if reused else key  # never the chains that a stored model may have learned from
        starts = [each.held_out(stages, f"{group}-held-out{k}", level, generator) for k, each in enumerate(samplers)]

        # The next level takes three or four times as long as all before it; without that time, stay on this one.
        short = stages.budget.remaining < 4 * (time.monotonic() - began) and not stages.begun(f"level{level + 1}")
        patience = LEVELS.patience * 3**level * len(samplers) ** 4  # two-sided chains mix slowly
        own = replace(plan, patience=math.inf if level == LEVELS.last or short else patience)
        own = replace(own, target=SURROGATE_SHARE * plan.target) if corrects else own
        settings = replace(STOPPING, first=STOPPING.first // (2 if "anneal_steps" in trained.metrics else 1))
        ends = (REFERENCE, *plan.names)[-2:]
        outcome = collect(own, f"{key}-{trained.length}-step", trained.collection(starts), ends, settings)
        held_out = [outcome.samples[name].flatten(0, 1) for name in plan.names]
        metrics = {"map_overlap": trained.map_overlap(held_out), "level": level} | trained.metrics
        outcomes.append(outcome := replace(outcome, model=trained.tensors, losses=trained.losses, metrics=metrics))
        transports.append(trained.transport)
        if outcome.ending is not Ending.ESCALATE:
            break
        # These chains join the training set, and the next level starts chains of its own.
        for pool, sampler, frames in zip(pools, samplers, held_out, strict=True):
            pool += [frames.to(plan.device)] * sampler.renewable
    if outcome.ending is Ending.OUT_OF_TIME:
        level = min(range(len(outcomes)), key=lambda level: outcomes[level].rank)
        outcome = replace(outcomes[level], ending=outcome.ending)
    if corrects and outcome.leg.verdict != "unreliable":
        transport = transports[level]
        assert isinstance(transport, OneSidedTransport)
        return corrected(plan, f"level{level}", transport, outcome)
    return outcome
