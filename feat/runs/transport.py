"""The transport route for one leg: sample, train, run paths, and go round again at a higher level if need be."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from feat.core.task import derive_seed
from feat.estimators.leg import analyze_leg
from feat.learning.maps import soft_angles
from feat.learning.training import Training
from feat.runs import effort
from feat.runs.options import Switching
from feat.runs.outcome import Ending, Outcome
from feat.runs.stages import Stages
from feat.runs.stopping import collect
from feat.runs.supply import Supply
from feat.sampling.collection import Collection, PairCollection, booked
from feat.sampling.starts import Starts
from feat.states.space import MolecularSpace
from feat.transport.batches import spread
from feat.transport.collecting import OneSidedCollection
from feat.transport.one_sided import OneSidedTransport
from feat.transport.two_sided import TwoSidedTransport

REFERENCE = "reference"
_STORED_FRAMES = 8192  # that go with a model, for its reuse
_ESCORT_NOISE = 0.02
_PILOT = 512  # paths in each direction


@dataclass
class _Model:
    """A trained transport, as the loop over levels needs it."""

    module: OneSidedTransport | TwoSidedTransport
    tensors: dict[str, Tensor]
    losses: np.ndarray | None
    collection: Callable[[list[Starts]], Collection]
    map_overlap: Callable[[list[Tensor]], float]


def _overlap(forward: Tensor, reverse: Tensor) -> float:
    return analyze_leg(booked(forward).cpu().numpy(), booked(reverse).cpu().numpy(), escorted=True).overlap or 0.0


def _choose_steps(
    module: OneSidedTransport | TwoSidedTransport, candidates: list[int], pilot: Callable[[], float]
) -> float:
    """Give the module the fewest steps that make its overlap good, or else the most; return that overlap."""
    for steps in candidates:
        module.use_steps(steps)
        if (overlap := pilot()) >= effort.GOOD_OVERLAP:
            break
    return overlap


def learn_one_sided(
    stages: Stages,
    key: str,
    level: int,
    supplies: Sequence[Supply],
    frames: list[Tensor],
    generator: torch.Generator,
    stored: dict[str, Tensor] | None = None,
) -> _Model:
    """Train a transport on the frames, or take the `stored` one."""
    (supply,), (x,) = supplies, frames
    space, batch = supply.space(x, stored and stored.get("chart")), supply.breadth.batch  # type: ignore[arg-type]
    q, seed, losses = space.to_internal(x), derive_seed(stages.seed, key), None
    if stored:
        module = OneSidedTransport.restored(space, q, stored)
    else:
        plan = effort.Learning.of(q.shape[1], level, near_gaussian=supply.renewable)
        module = OneSidedTransport(space, q, soft_angles(q, space.periodic), plan.width, plan.depth, seed)
        if module.torsions.count > 1:
            steps = effort.torsion_steps(module.torsions.count, level)
            task = Training(module.torsions, module.torsion_loss(q, batch, generator), steps, plan.rate, generator)
            stages.complete(f"{key}-torsions", "training (torsions)", task, share=0.1)
        loss = module.field_loss(q, batch, generator)
        training = Training(module.network, loss, plan.steps, plan.rate, generator, space.capturable)
        stages.complete(f"{key}-field", "training", training, share=0.3)
        losses = training.losses.cpu().numpy()

    def overlap(transport: OneSidedTransport, x: Tensor, count: int) -> float:
        generator.manual_seed(seed)
        forward, _ = transport.forward_paths(count, generator)
        return _overlap(forward, transport.reverse_paths(spread(x, count).to(generator.device), generator))

    module.survey(q, generator.manual_seed(seed))
    pilot = _choose_steps(module, effort.path_steps(level, supply.renewable), lambda: overlap(module, x, _PILOT))
    offered, counted = (1, 1) if supply.thrifty else (effort.offers(pilot), 2)
    chart = {"chart": space.chart.rows} if isinstance(space, MolecularSpace) else {}
    return _Model(
        module,
        module.state_dict() | chart | {"samples": spread(x, _STORED_FRAMES)},
        losses,
        lambda starts: OneSidedCollection(module, starts[0], offered, counted, generator),
        lambda held_out: overlap(module.closed_form(), held_out[0], 4 * _PILOT),
    )


def _two_sided(
    stages: Stages,
    key: str,
    level: int,
    supplies: Sequence[Supply],
    frames: list[Tensor],
    generator: torch.Generator,
    escorted: Switching | None,
) -> _Model:
    spaces = [supply.space(x) for supply, x in zip(supplies, frames, strict=True)]
    samples = [space.to_internal(x) for space, x in zip(spaces, frames, strict=True)]
    plan, seed = effort.Learning.of(samples[0].shape[1], level, near_gaussian=False), derive_seed(stages.seed, key)
    module = TwoSidedTransport(spaces, samples, plan.width, plan.depth, seed)
    loss = module.field_loss(samples, supplies[0].breadth.batch, generator)
    training = Training(module.network, loss, plan.steps, plan.rate, generator)
    stages.complete(f"{key}-field", "training", training, share=0.4)

    def overlap(frames: list[Tensor], count: int) -> float:
        generator.manual_seed(seed)
        starts = [spread(x, count).to(generator.device) for x in frames]
        return _overlap(module.paths(starts[0], 1, generator), module.paths(starts[1], -1, generator))

    def map_overlap(held_out: list[Tensor]) -> float:
        steps, module.steps = module.steps, 0
        found, module.steps = overlap(held_out, 4 * _PILOT), steps
        return found

    candidates = effort.path_steps(level, near_gaussian=False)
    if escorted:
        module.escorted = _ESCORT_NOISE if escorted.noise is None else escorted.noise, escorted.form == "divergence"
        candidates = [escorted.steps] if escorted.steps else candidates
    _choose_steps(module, candidates, lambda: overlap(frames, _PILOT))
    losses = training.losses.cpu().numpy()
    return _Model(
        module,
        module.state_dict(),
        losses,
        lambda starts: PairCollection(partial(module.paths, generator=generator), starts, spaces, generator),
        map_overlap,
    )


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
        lesson = stages, key, level, supplies, [torch.cat(pool) for pool in pools], generator
        model = learn_one_sided(*lesson, reused) if len(supplies) == 1 else _two_sided(*lesson, escorted)
        group = "reused" if reused else f"level{level}"  # never the chains that a stored model may have learned from
        starts = [s.held_out(stages, f"{group}-held-out{k}", level, generator) for k, s in enumerate(supplies)]
        # The next level takes three or four times as long as all before it; without that time, stay on this one.
        short = stages.remaining < 4 * (time.monotonic() - began) and not stages.begun(f"level{level + 1}")
        last = level == effort.MAX_LEVEL or short
        ends = (REFERENCE, *names)[-2:]
        patience = math.inf if last else effort.patience(level) * len(supplies) ** 4  # two-sided chains mix slowly
        collection = model.collection(starts)
        collection.exact = escorted is None or escorted.form == "kernel"
        outcome, slices = collect(stages, f"{key}-paths", collection, ends, target, patience)
        held_out = [outcome.samples[name].flatten(0, 1) for name in names]
        outcome.model, outcome.losses = model.tensors, model.losses
        outcome.metrics = {"map_overlap": model.map_overlap(held_out), "path_steps": model.module.steps, "level": level}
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
