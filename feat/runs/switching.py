"""The routes that need no network: switching and MBAR between two states of one molecule, or two functions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial

import torch
from torch import Tensor

from feat.core.batches import spread
from feat.errors import InputError
from feat.runs import effort, learners
from feat.runs.options import Switching
from feat.runs.outcome import Outcome
from feat.runs.pilots import TimedPilot
from feat.runs.stages import Stages
from feat.runs.stopping import collect
from feat.runs.supplies.base import Supply
from feat.runs.supplies.molecules import MolecularSupply
from feat.runs.transport import REFERENCE
from feat.sampling.annealing import Annealing
from feat.sampling.bridges import between_functions, between_molecules
from feat.sampling.collection import Collection, PairCollection, PopulationCollection
from feat.sampling.escorted import EscortedSwitch
from feat.sampling.ladder import LadderCollection, bridge_replicas
from feat.sampling.preconditioning import Preconditioned, mean_hessian
from feat.sampling.stages import BurnIn
from feat.transport.appended import Appended
from feat.transport.collecting import OneSidedCollection

_MAX_RUNGS = 80


class _Crossing:
    """What both routes start from: samples of each state, the bridge between them, and a pilot across it."""

    def __init__(self, stages: Stages, supplies: Sequence[Supply], kernel: str) -> None:
        a, b = supplies
        self.generator = torch.Generator(a.device)
        self.frames, self.confined = [each.pilot for each in supplies], False
        self.spaces = [each.space(x) for each, x in zip(supplies, self.frames, strict=True)]
        if isinstance(a, MolecularSupply) and isinstance(b, MolecularSupply):
            self.bridge = between_molecules(a.state, b.state, self.frames)
            self.confined = a.confined and a.state.region == b.state.region
            if self.confined and a.metric:
                chart, seeded = a.metric[0], self.generator.manual_seed(stages.seed)
                other = mean_hessian(b.potential, chart, spread(self.frames[1], 32), b.state.kt, seeded)
                potential = Preconditioned(self.bridge.potential, chart, (a.metric[1] + other) / 2)
                self.bridge = replace(self.bridge, potential=potential)
        else:
            self.bridge = between_functions(self.spaces, self.frames)
        kernel, self._starts = "hmc" if kernel == "langevin" else kernel, a.starts
        self.pilot = TimedPilot(stages, "pilot", self.bridge, self.frames, kernel, self.generator)

    def annealing(self, options: Switching, target: float) -> Annealing:
        steps = options.steps or self.pilot.affordable_steps(effort.work_variance(target), self._starts)
        return self.pilot.annealing(steps, options.kernel)


def _langevin(crossing: _Crossing, options: Switching) -> tuple[Callable[[Tensor, int], Tensor], int]:
    bridge, shape = crossing.bridge, crossing.frames[0].shape[1:]
    steps = options.steps or (100 if options.escort else min(crossing.pilot.steps(0.2), effort.MAX_SWITCH_STEPS))
    times, sizes = crossing.pilot.schedule(steps)
    if options.escort:
        times = torch.linspace(0, 1, steps + 1, dtype=torch.float64)
    diffusion = sizes[1:].double() ** 2 / 8 if options.noise is None else options.noise * times.diff()
    switch = EscortedSwitch(
        partial(bridge.moving_energy, shape=shape),
        options.flat_escort(shape),
        times,
        diffusion,
        options.form == "divergence",
    )
    return lambda x, direction: switch.works(x.flatten(1).double(), direction, crossing.generator), steps


def switching_leg(
    stages: Stages, supplies: Sequence[Supply], names: Sequence[str], target: float, options: Switching, patience: float
) -> Outcome:
    crossing = _Crossing(stages, supplies, options.kernel)
    generator = crossing.generator
    if options.resample and not bool(supplies[0].energy(spread(crossing.frames[1], 2000)).isfinite().all()):
        raise InputError("Resampling runs forward only, and would miss all that the first state forbids. Leave it out.")
    sampled = supplies[:1] if options.resample else supplies
    starts = [each.untrained_starts(stages, f"held-out{k}", generator) for k, each in enumerate(sampled)]
    collection: Collection
    if options.kernel == "langevin":
        paths, steps = _langevin(crossing, options)
        collection = PairCollection(paths, starts, crossing.spaces, generator)
    else:
        annealing = crossing.annealing(options, target)
        steps = len(annealing.weights) - 1
        if options.resample:
            collection = PopulationCollection(annealing, starts, crossing.spaces, generator)
        else:
            collection = PairCollection(lambda x, way: annealing.run(x, way)[0], starts, crossing.spaces, generator)
    mixing, iterations = max(each.mixing for each in supplies), effort.switch_iterations(target, len(starts[0].x))
    stride = effort.start_stride(steps // 10 if options.kernel == "langevin" else steps, mixing, iterations)
    for supply in starts:
        supply.stride = stride
    collection.escorted, collection.exact = options.escort is not None, options.form == "kernel"
    outcome, _ = collect(stages, f"{steps}-step-every{stride}", collection, names, target, patience)
    outcome.metrics = {"switch_steps": steps}
    return options.judged(outcome)


def appended_leg(
    stages: Stages, supplies: Sequence[Supply], names: Sequence[str], target: float, options: Switching
) -> Outcome:
    """From the reference to the first state by a learned transport, and on to the second by switching."""
    crossing = _Crossing(stages, supplies, options.kernel)
    model = learners.one_sided(
        learners.Lesson(stages, "level0", 0, supplies[:1], crossing.frames[:1], crossing.generator, target)
    )
    route = Appended(model.route, crossing.annealing(options, target), crossing.spaces[1])  # type: ignore[arg-type]
    starts = supplies[1].held_out(stages, "held-out", 0, crossing.generator)
    collection = OneSidedCollection(route, starts, 2, 1, crossing.generator)
    steps = len(route.annealing.weights) - 1
    outcome, _ = collect(
        stages, f"{steps}-step-after{model.length}", collection, (REFERENCE, names[1]), target, math.inf
    )
    outcome.losses, outcome.metrics = model.losses, {"switch_steps": steps}
    return outcome


def mbar_leg(
    stages: Stages, supplies: Sequence[Supply], names: Sequence[str], target: float, patience: float
) -> Outcome:
    crossing, (first, second) = _Crossing(stages, supplies, "hmc"), supplies
    schedule, _ = crossing.pilot.schedule(
        min(max(1, math.ceil(crossing.pilot.length / effort.RUNG_SPACING)), _MAX_RUNGS)
    )
    assert isinstance(first, MolecularSupply) and isinstance(second, MolecularSupply)
    plan = effort.Sampling.of(crossing.bridge.potential.jumps.rotors, first.rings, 0, crossing.confined)
    starts = [each.recorded[-1, : first.breadth.ladder_chains] for each in (first, second)]
    replicas, scales = bridge_replicas(
        crossing.bridge, schedule, plan.scales[1:], starts, plan.steps, crossing.generator
    )
    # Where both ends have one region, each rung starts close to its own equilibrium, and needs no second search.
    sweeps, scatter = (
        (3 * plan.burn_in // 2, plan.scatter) if crossing.bridge.steered or plan.confined else (plan.burn_in, 1.0)
    )
    burn_in = BurnIn(replicas, sweeps, scales, scatter)
    replicas.rushed = stages.complete("ladder-burn-in", "sampling (burn-in)", burn_in, share=0.4)
    collection = LadderCollection(replicas, plan.rungs - 1, crossing.spaces)
    outcome, _ = collect(stages, "ladder", collection, names, target, patience, growth=1.6)
    labels = ["-".join(map(str, atoms)) for atoms in crossing.bridge.steered]
    profiles = {label: asdict(found) for label, found in zip(labels, collection.profiles(len(labels)), strict=True)}
    outcome.metrics = {"overlap_matrix": collection.overlaps.round(4), "profiles": profiles}
    return outcome
