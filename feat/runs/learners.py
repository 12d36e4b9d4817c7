"""Trains one level's transport, and chooses the length of its paths."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from feat.core.batches import draw, spread
from feat.core.task import derive_seed
from feat.estimators.leg import analyze_leg
from feat.learning.maps import soft_angles
from feat.learning.torsions import TorsionModel
from feat.learning.training import Training
from feat.runs import effort
from feat.runs.options import Switching
from feat.runs.pilots import TimedPilot
from feat.runs.stages import Stages
from feat.runs.supplies.base import Supply
from feat.sampling.annealing import Annealing
from feat.sampling.bridges import cooling
from feat.sampling.collection import Collection, PairCollection, booked
from feat.sampling.replicas import Replicas
from feat.sampling.stages import Production
from feat.sampling.starts import Starts
from feat.states.space import MolecularSpace, Space, Tempered
from feat.transport.appended import Appended
from feat.transport.collecting import OneSidedCollection
from feat.transport.one_sided import OneSidedTransport
from feat.transport.two_sided import TwoSidedTransport

_STORED_FRAMES = 8192  # that go with a model, for its reuse
_TORSION_RATE = 4e-3
_ESCORT_NOISE = 0.02
_PILOT = 512  # paths in each direction


@dataclass(frozen=True)
class Lesson:
    """What one level learns from: a supply and its frames for each state. `key` names the level's stages."""

    stages: Stages
    key: str
    level: int
    supplies: Sequence[Supply]
    frames: Sequence[Tensor]
    generator: torch.Generator
    target: float

    @property
    def seed(self) -> int:
        return derive_seed(self.stages.seed, self.key)

    def seeded(self) -> torch.Generator:
        return self.generator.manual_seed(self.seed)


@dataclass
class Model:
    """A trained transport, as the loop over levels needs it."""

    route: OneSidedTransport | Appended | TwoSidedTransport
    tensors: dict[str, Tensor]
    losses: np.ndarray | None
    collection: Callable[[list[Starts]], Collection]
    map_overlap: Callable[[list[Tensor]], float | None]
    metrics: dict[str, Any]

    @property
    def length(self) -> int:
        """Of a path. It follows the target, so it is in the name of all that is built on the paths."""
        return int(self.metrics["path_steps"] + self.metrics.get("anneal_steps", 0))


def _overlap(forward: Tensor, reverse: Tensor) -> float:
    return analyze_leg(booked(forward).cpu().numpy(), booked(reverse).cpu().numpy(), escorted=True).overlap or 0.0


def _choose_steps(
    module: OneSidedTransport | TwoSidedTransport, candidates: list[int], pilot: Callable[[], float]
) -> float:
    """Give the module more steps until its overlap is good, or no longer repays them; return that overlap."""
    chosen, overlap = candidates[0], 0.0
    for steps in candidates:
        module.use_steps(steps)
        if not effort.repays(overlap, found := pilot()):
            break
        chosen, overlap = steps, found
        if overlap >= effort.GOOD_OVERLAP:
            break
    module.use_steps(chosen)
    return overlap


def _trial(lesson: Lesson, transport: OneSidedTransport, x: Tensor, count: int) -> tuple[Tensor, Tensor]:
    generator = lesson.seeded()
    forward, _ = transport.forward_paths(count, generator)
    return forward, transport.reverse_paths(spread(x, count).to(generator.device), generator)


def _map_overlap(lesson: Lesson, transport: OneSidedTransport, x: Tensor) -> float:
    return _overlap(*_trial(lesson, transport.closed_form(), x, 4 * _PILOT))


def train_torsions(
    stages: Stages, key: str, model: TorsionModel, angles: Tensor, steps: int, batch: int, generator: torch.Generator
) -> None:
    """By maximum likelihood. A single torsion's marginal is already its density."""
    if model.count > 1:
        angles = angles.float()

        def loss() -> Tensor:
            return -model.log_density(*draw(batch, generator, angles)).mean()

        stages.complete(key, "training (torsions)", Training(model, loss, steps, _TORSION_RATE, generator), share=0.1)


def _trained(
    lesson: Lesson, key: str, space: Space, x: Tensor, start: OneSidedTransport | None = None
) -> tuple[OneSidedTransport, np.ndarray | None]:
    """A transport to the frames x, and its losses. Its network begins as that of `start`, if given."""
    stages, generator, q = lesson.stages, lesson.generator, space.to_internal(x)
    plan = effort.Learning.of(q.shape[1], lesson.level, space.harmonic, space.symmetry)
    batch = plan.batch(lesson.supplies[0].breadth)
    module = OneSidedTransport(
        space, q, soft_angles(q, space.periodic, lesson.supplies[0].confined), plan.width, plan.depth, lesson.seed
    )
    if not space.harmonic and _overlap(*_trial(lesson, module, x, _PILOT)) > effort.GAUSSIAN_OVERLAP:
        return module, None
    if start:
        module.network.load_state_dict(start.network.state_dict())
    steps = effort.torsion_steps(module.torsions.count, lesson.level, lesson.supplies[0].largest_ring)
    train_torsions(stages, f"{key}-torsions", module.torsions, q[:, module.map.soft], steps, batch, generator)
    loss = module.field_loss(q, batch, generator)
    steps = plan.steps * (2 if start else 1)  # a second training is for long paths, which repay it
    training = Training(module.network, loss, steps, plan.rate, generator, space.capturable)
    stages.complete(f"{key}-field", "training", training, share=0.3)
    return module, training.losses.cpu().numpy()


def _balance_steps(lesson: Lesson, module: OneSidedTransport, x: Tensor) -> float:
    """Give the module as many steps as the rest of the noise deserves; return the variance that the network leaves."""
    noise = module.survey(module.space.to_internal(x), lesson.seeded())
    module.use_steps(steps := max(16, math.ceil(effort.balanced_steps(noise, math.inf, 0.0) / 2)))
    works = _trial(lesson, module, x, _PILOT // (32 if module.space.symmetry else 2))
    left = max(0.0, sum(float(booked(each).median()) for each in works) - noise / steps)
    module.use_steps(
        effort.balanced_steps(noise, math.inf if isinstance(module.space, Tempered) else left, lesson.target)
    )
    return left


def _warmed(lesson: Lesson, space: Space, warmth: float) -> Tensor:
    """Frames of the state with its energy scaled by `warmth`. They only train, so they need not be exact."""
    (x,) = lesson.frames
    bridge = cooling(space, warmth, x)
    starts = spread(x, 4 * lesson.supplies[0].breadth.training_chains)[None]
    replicas = Replicas(bridge.potential, starts, torch.tensor(warmth), lesson.generator)
    replicas.step_sizes.fill_(bridge.step_size or 0.0)
    warming = Production(replicas, 45, 2, adaptation=0.2)
    lesson.stages.complete(f"{lesson.key}-warm-frames", "sampling (warming)", warming, share=0.2)
    return warming.frames[len(warming.frames) // 2 :].flatten(0, 1).to(x.dtype)


def _cooling(lesson: Lesson, space: Space, warm: Tensor, warmth: float) -> Annealing:
    bridge, frames = cooling(space, warmth, lesson.frames[0]), (warm, *lesson.frames)
    pilot = TimedPilot(lesson.stages, f"{lesson.key}-anneal-pilot", bridge, frames, "long", lesson.generator)
    steps = pilot.affordable_steps(effort.step_variance(lesson.target), lesson.supplies[0].starts)
    return pilot.annealing(steps, "long")


def _function_transport(lesson: Lesson, space: Space, stored: dict[str, Tensor] | None) -> Model:
    """Where the network leaves too much noise, as in a dense liquid, it aims at a warmer state instead, and each path
    ends with a short anneal under the true energy."""
    (cold,), module, losses = lesson.frames, None, None
    warmth = float(stored.get("warmth", 1.0)) if stored else 1.0
    if not stored:
        module, losses = _trained(lesson, lesson.key, space, cold)
        warmth = 1.0 if losses is None else effort.warmth(_balance_steps(lesson, module, cold), lesson.level)
    aim, x = (Tempered(space, warmth), _warmed(lesson, space, warmth)) if warmth < 1 else (space, cold)
    if stored:
        module = OneSidedTransport.restored(aim, aim.to_internal(x), stored)
    elif warmth < 1:
        module, losses = _trained(lesson, f"{lesson.key}-warm", aim, x, module)
    assert module is not None
    if stored or warmth < 1:
        _balance_steps(lesson, module, x)
    route: OneSidedTransport | Appended = module
    metrics: dict[str, Any] = {"path_steps": module.steps}
    if warmth < 1:
        route = Appended(module, anneal := _cooling(lesson, space, x, warmth), space)
        metrics |= {"warmth": warmth, "anneal_steps": len(anneal.weights) - 1}
    counted = 1 if lesson.supplies[0].renewable else 2
    return Model(
        route,
        module.state_dict() | {"samples": spread(cold, _STORED_FRAMES), "warmth": torch.tensor(warmth)},
        losses,
        lambda starts: OneSidedCollection(route, starts[0], 0, counted, lesson.generator),
        lambda held_out: _map_overlap(lesson, module, held_out[0]) if warmth == 1 else None,
        metrics,
    )


def one_sided(lesson: Lesson, stored: dict[str, Tensor] | None = None) -> Model:
    """Train a transport on the frames, or take the `stored` one."""
    (supply,), (x,), generator = lesson.supplies, lesson.frames, lesson.generator
    space = supply.space(x, stored and stored.get("chart"))  # type: ignore[arg-type]
    if not isinstance(space, MolecularSpace):
        return _function_transport(lesson, space, stored)
    q = space.to_internal(x)
    module, losses = (
        (OneSidedTransport.restored(space, q, stored), None) if stored else _trained(lesson, lesson.key, space, x)
    )
    module.survey(q, lesson.seeded())
    pilot = _choose_steps(
        module, effort.path_steps(lesson.level, True), lambda: _overlap(*_trial(lesson, module, x, _PILOT))
    )
    offered, counted = (1, 1) if supply.thrifty else (0 if supply.confined else effort.offers(pilot), 2)
    return Model(
        module,
        module.state_dict() | {"chart": space.chart.rows, "samples": spread(x, _STORED_FRAMES)},
        losses,
        lambda starts: OneSidedCollection(module, starts[0], offered, counted, generator),
        lambda held_out: _map_overlap(lesson, module, held_out[0]),
        {"path_steps": module.steps},
    )


def two_sided(lesson: Lesson, escorted: Switching | None) -> Model:
    generator, frames = lesson.generator, lesson.frames
    spaces = [supply.space(x) for supply, x in zip(lesson.supplies, frames, strict=True)]
    samples = [space.to_internal(x) for space, x in zip(spaces, frames, strict=True)]
    symmetry = spaces[0].symmetry if spaces[0].symmetry == spaces[1].symmetry else None
    plan = effort.Learning.of(samples[0].shape[1], lesson.level, False, symmetry)
    module = TwoSidedTransport(spaces, samples, plan.width, plan.depth, lesson.seed, symmetry)
    loss = module.field_loss(samples, plan.batch(lesson.supplies[0].breadth), generator)
    training = Training(module.network, loss, plan.steps, plan.rate, generator)
    lesson.stages.complete(f"{lesson.key}-field", "training", training, share=0.4)

    def overlap(frames: Sequence[Tensor], count: int) -> float:
        lesson.seeded()
        starts = [spread(x, count).to(generator.device) for x in frames]
        return _overlap(module.paths(starts[0], 1, generator), module.paths(starts[1], -1, generator))

    def map_overlap(held_out: list[Tensor]) -> float:
        steps, module.steps = module.steps, 0
        found, module.steps = overlap(held_out, 4 * _PILOT), steps
        return found

    candidates = effort.path_steps(lesson.level, near_gaussian=False)
    if escorted:
        module.escorted = _ESCORT_NOISE if escorted.noise is None else escorted.noise, escorted.form == "divergence"
        candidates = [escorted.steps] if escorted.steps else candidates
    _choose_steps(module, candidates, lambda: overlap(frames, _PILOT))
    return Model(
        module,
        module.state_dict(),
        training.losses.cpu().numpy(),
        lambda starts: PairCollection(partial(module.paths, generator=generator), starts, spaces, generator),
        map_overlap,
        {"path_steps": module.steps},
    )
