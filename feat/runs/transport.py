"""The transport route for one leg: sample, train, run paths, and go round again at a higher level if need be."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from feat.runs import effort, learners
from feat.runs.options import Switching
from feat.runs.outcome import Ending, Outcome
from feat.runs.stages import Stages
from feat.runs.stopping import collect
from feat.runs.supplies.base import Supply

REFERENCE = "reference"


def transport_leg(
    stages: Stages,
    supplies: Sequence[Supply],
    names: Sequence[str],
    target: float,
    stored: dict[str, Tensor] | None = None,
    escorted: Switching | None = None,
) -> Outcome:
    """One-sided to the state of a single supply, starting from a `stored` model if there is one; or two-sided between
    the states of two, as an `escorted` switch if its settings are given."""
    generator, began = torch.Generator(supplies[0].device), time.monotonic()
    pools: list[list[Tensor]] = [[] for _ in supplies]
    outcomes, key = [], "level0"
    for level in range(effort.MAX_LEVEL + 1):
        if reused := None if level else stored:
            supplies[0].prepare(stages, generator)
            pools[0].append(reused["samples"].to(generator.device))
        for side, supply in enumerate(() if reused else supplies):
            pools[side].append(supply.training_frames(stages, f"level{level}-frames{side}", level, generator))
        lesson = learners.Lesson(stages, key, level, supplies, [torch.cat(pool) for pool in pools], generator, target)
        model = learners.one_sided(lesson, reused) if len(supplies) == 1 else learners.two_sided(lesson, escorted)
        group = "reused" if reused else f"level{level}"  # never the chains that a stored model may have learned from
        starts = [s.held_out(stages, f"{group}-held-out{k}", level, generator) for k, s in enumerate(supplies)]
        # The next level takes three or four times as long as all before it; without that time, stay on this one.
        short = stages.remaining < 4 * (time.monotonic() - began) and not stages.begun(f"level{level + 1}")
        last = level == effort.MAX_LEVEL or short
        ends = (REFERENCE, *names)[-2:]
        patience = math.inf if last else effort.patience(level) * len(supplies) ** 4  # two-sided chains mix slowly
        collection = model.collection(starts)
        collection.exact = escorted is None or escorted.form == "kernel"
        key, look = f"{key}-{model.length}-step", effort.FIRST_LOOK // (2 if "anneal_steps" in model.metrics else 1)
        outcome, slices = collect(stages, key, collection, ends, target, patience, first_look=look)
        held_out = [outcome.samples[name].flatten(0, 1) for name in names]
        outcome.model, outcome.losses = model.tensors, model.losses
        outcome.metrics = {"map_overlap": model.map_overlap(held_out), "level": level} | model.metrics
        outcomes.append(outcome)
        if outcome.ending is not Ending.ESCALATE:
            break
        # These chains have served. They join the training set, and the next level starts chains of its own.
        for pool, supply, frames in zip(pools, supplies, held_out, strict=True):
            if supply.renewable:
                pool.append(frames.to(supply.device))
        key = f"{key}-after{slices}-level{level + 1}"
    if outcome.ending is Ending.OUT_OF_TIME:
        return replace(min(outcomes, key=lambda o: o.rank), ending=outcome.ending)
    return outcome
