"""Trains one level's transport straight from one state to another, and chooses the length of its paths."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from torch import Tensor

from feat.core.batches import spread
from feat.learning.training import Training
from feat.learning.two_sided import TwoSidedTransport
from feat.mcmc.starts import Starts
from feat.methods.collection import PairCollection
from feat.methods.transport.levels import TrainedTransport, TrainingData, choose_steps, overlap_of
from feat.methods.transport.settings import PATHS, NetworkSettings


class LearnedEscort(NamedTuple):
    """Asks for the learned velocity to escort Langevin steps, with these settings of `Switching`."""

    noise: float
    form: str
    steps: int | None


def train(data: TrainingData, escort: LearnedEscort | None = None) -> TrainedTransport:
    generator, spaces = data.generator, [each.space(x) for each, x in zip(data.samplers, data.frames, strict=True)]
    samples = [space.to_internal(x) for space, x in zip(spaces, data.frames, strict=True)]
    symmetry = spaces[0].symmetry if spaces[0].symmetry == spaces[1].symmetry else None
    own = NetworkSettings.of(samples[0].shape[1], data.level, False, symmetry)
    module = TwoSidedTransport(spaces, samples, own.width, own.depth, data.seed, symmetry)
    loss = module.field_loss(samples, own.batch(data.samplers[0].sizes.batch), generator)
    training = Training(module.network, loss, own.steps, own.rate, generator)
    data.plan.stages.complete(f"{data.key}-field", "training", training, share=0.4)

    def overlap(frames: Sequence[Tensor], count: int) -> float:
        starts, seeded = [spread(x, count).to(generator.device) for x in frames], data.seeded()
        return overlap_of(module.paths(starts[0], 1, seeded), module.paths(starts[1], -1, seeded))

    def map_overlap(held_out: list[Tensor]) -> float:
        steps, module.steps = module.steps, 0
        found, module.steps = overlap(held_out, 4 * PATHS.trials), steps
        return found

    def collection(starts: list[Starts]) -> PairCollection:
        paths = PairCollection(partial(module.paths, generator=generator), starts, spaces, generator)
        paths.exact = not escort or escort.form == "kernel"
        return paths

    module.escorted = escort and (escort.noise, escort.form == "divergence")
    candidates = [escort.steps] if escort and escort.steps else PATHS.candidates(data.level, near_gaussian=False)
    choose_steps(module, candidates, lambda: overlap(data.frames, PATHS.trials))
    losses, metrics = training.losses.cpu().numpy(), {"path_steps": module.steps}
    return TrainedTransport(module, module.state_dict(), losses, collection, map_overlap, metrics)
