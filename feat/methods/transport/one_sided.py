"""Trains one level's transport from a Gaussian to a state, and chooses the length of its paths."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from feat.coordinates.spaces import MolecularSpace, ScaledSpace, Space
from feat.coordinates.whitening import soft_angles
from feat.core.batches import spread
from feat.learning.one_sided import OneSidedTransport
from feat.learning.training import Training
from feat.mcmc.exchange import ReplicaExchange
from feat.mcmc.moves import Moves
from feat.mcmc.tasks import Production
from feat.methods.collection import with_lost_paths
from feat.methods.pilot import TimedPilot
from feat.methods.transport.levels import TrainedTransport, TrainingData, choose_steps, overlap_of
from feat.methods.transport.paths import Appended, OneSidedCollection
from feat.methods.transport.settings import LEVELS, PATHS, NetworkSettings
from feat.states.transformations import cooling


def train(data: TrainingData) -> TrainedTransport:
    (sampler,), (x,), stored = data.samplers, data.frames, data.stored
    space = sampler.space(x, stored.get("chart") if stored else None)
    if not isinstance(space, MolecularSpace):
        return _of_function(data, space)
    q = space.to_internal(x)
    module, losses = (
        (OneSidedTransport.restored(space, q, stored), None) if stored else _fitted(data, data.key, space, x)
    )
    module.fit_kernels(q, data.seeded())
    overlap = choose_steps(module, PATHS.candidates(data.level, True), lambda: overlap_of(*_trial(data, module, x)))
    offered = 0 if sampler.confined else PATHS.offers(overlap)
    return TrainedTransport(
        module,
        module.state_dict() | {"chart": space.zmatrix.rows, "samples": spread(x, LEVELS.stored_frames)},
        losses,
        lambda starts: OneSidedCollection(module, starts[0], offered, 2, data.generator),
        lambda held_out: _map_overlap(data, module, held_out[0]),
        {"path_steps": module.steps},
    )


def _trial(
    data: TrainingData, module: OneSidedTransport, x: Tensor, count: int = PATHS.trials
) -> tuple[Tensor, Tensor]:
    """Forward and reverse works that serve only to choose settings."""
    forward, _ = module.forward_paths(count, generator := data.seeded())
    return forward, module.reverse_paths(spread(x, count).to(generator.device), generator)


def _map_overlap(data: TrainingData, module: OneSidedTransport, x: Tensor) -> float:
    return overlap_of(*_trial(data, module.closed_form(), x, 4 * PATHS.trials))


def _fitted(
    data: TrainingData, key: str, space: Space, x: Tensor, start: OneSidedTransport | None = None
) -> tuple[OneSidedTransport, np.ndarray | None]:
    """A transport to the frames x, and its losses. Its network begins as that of `start`, if given."""
    (sampler,), stages, q = data.samplers, data.plan.stages, space.to_internal(x)
    own = NetworkSettings.of(q.shape[1], data.level, space.harmonic, space.symmetry)
    batch, soft = own.batch(sampler.sizes.batch), soft_angles(q, space.periodic, sampler.confined)
    module = OneSidedTransport(space, q, soft, own.width, own.depth, data.seed)
    if not space.harmonic and overlap_of(*_trial(data, module, x)) > PATHS.untrained_overlap:
        return module, None
    if start:
        module.network.load_state_dict(start.network.state_dict())
    module.train_torsions(stages, f"{key}-torsions", q, data.level, sampler.largest_ring, batch)
    steps = own.steps * (2 if start else 1)  # a second training is for long paths, which repay it
    loss = module.field_loss(q, batch, data.generator)
    training = Training(module.network, loss, steps, own.rate, data.generator, space.capturable)
    stages.complete(f"{key}-field", "training", training, share=0.3)
    return module, training.losses.cpu().numpy()


def _balance_steps(data: TrainingData, module: OneSidedTransport, x: Tensor) -> float:
    """Choose steps whose noise matches the network's own, and return the variance that the network leaves."""
    noise = module.fit_kernels(module.space.to_internal(x), data.seeded())
    module.use_steps(steps := max(16, math.ceil(PATHS.balanced_steps(noise, math.inf, 0.0) / 2)))
    works = _trial(data, module, x, PATHS.trials // (32 if module.space.symmetry else 2))
    left = max(0.0, sum(float(with_lost_paths(each).median()) for each in works) - noise / steps)
    annealed = isinstance(module.space, ScaledSpace)
    module.use_steps(PATHS.balanced_steps(noise, math.inf if annealed else left, data.plan.target))
    return left


def _heated(data: TrainingData, space: Space, beta_scale: float) -> Tensor:
    """Frames of the state with its energy scaled by `beta_scale`. They only train, so they need not be exact."""
    (x,), chains = data.frames, 4 * data.samplers[0].sizes.training_chains
    transformation = cooling(space, beta_scale, x)
    moves = Moves.of(transformation.potential)
    exchange = ReplicaExchange(moves, spread(x, chains)[None], torch.tensor(beta_scale), data.generator)
    exchange.step_sizes.fill_(transformation.step_size or 0.0)
    heating = Production(exchange, 45, 2, adaptation=0.2)
    data.plan.stages.complete(f"{data.key}-warm-frames", "sampling (heating)", heating, share=0.2)
    return heating.frames[len(heating.frames) // 2 :].flatten(0, 1).to(x.dtype)


def _of_function(data: TrainingData, space: Space) -> TrainedTransport:
    """Where the network leaves too much noise, as in a dense liquid, it aims at a hotter state instead, and each path
    ends with a short anneal under the true energy."""
    (sampler,), (cold,), stored, module, losses = data.samplers, data.frames, data.stored, None, None
    scale = float(stored.get("warmth", 1.0)) if stored else 1.0  # as models and results name the β scale
    if not stored:
        module, losses = _fitted(data, data.key, space, cold)
        scale = 1.0 if losses is None else PATHS.beta_scale(_balance_steps(data, module, cold), data.level)
    aim, x = (ScaledSpace(space, scale), _heated(data, space, scale)) if scale < 1 else (space, cold)
    if stored:
        module = OneSidedTransport.restored(aim, aim.to_internal(x), stored)
    elif scale < 1:
        module, losses = _fitted(data, f"{data.key}-warm", aim, x, module)
    assert module is not None
    if stored or scale < 1:
        _balance_steps(data, module, x)
    paths: OneSidedTransport | Appended = module
    metrics: dict[str, Any] = {"path_steps": module.steps}
    if scale < 1:
        moves = Moves.of((transformation := cooling(space, scale, cold)).potential)
        pilot = TimedPilot(
            data.plan.stages, f"{data.key}-anneal-pilot", transformation, moves, (x, cold), "long", data.generator
        )
        steps = pilot.affordable_steps(PATHS.step_variance(data.plan.target), sampler.starts)
        paths = Appended(module, pilot.annealing(steps, "long"), space)
        metrics |= {"warmth": scale, "anneal_steps": steps}
    return TrainedTransport(
        paths,
        module.state_dict() | {"samples": spread(cold, LEVELS.stored_frames), "warmth": torch.tensor(scale)},
        losses,
        lambda starts: OneSidedCollection(paths, starts[0], 0, 1 if sampler.renewable else 2, data.generator),
        lambda held_out: _map_overlap(data, module, held_out[0]) if scale == 1 else None,
        metrics,
    )
