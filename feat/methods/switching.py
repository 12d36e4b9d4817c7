"""Nonequilibrium switching: paths along a transformation between two states of one molecule, or two functions."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from feat import arguments
from feat.core.batches import spread
from feat.errors import InputError
from feat.estimators.verdict import Reason
from feat.mcmc.annealing import TRAJECTORY_STEPS, Annealing
from feat.mcmc.equilibrium.base import EquilibriumSampler
from feat.mcmc.escorted import Escort, EscortedSwitch
from feat.methods import costs, requirements
from feat.methods.base import Cost, LegPlan, Method, Outcome
from feat.methods.collection import ITERATIONS_PER_SLICE, Collection, PairCollection, PopulationCollection
from feat.methods.pilot import PILOT, TimedPilot, pilot_across, work_variance
from feat.methods.stopping import STOPPING, collect
from feat.methods.transport import one_sided, two_sided
from feat.methods.transport.levels import REFERENCE, TrainingData, run_levels
from feat.methods.transport.method import Transport
from feat.methods.transport.paths import Appended, OneSidedCollection
from feat.states.state import State

_ESCORT_NOISE = 0.02  # of a learned escort's Langevin steps, unless `noise` is given


@dataclass(frozen=True)
class Switching(Method):
    """The settings of `method="switching"`.

    Attributes:
        kernel: `hmc` or `mala`, which have a Metropolis test, or unadjusted `langevin`, which an escort implies.
        steps: the length of a switch. By default a pilot chooses it.
        resample: switch small populations and resample within them (SMC). This runs forward only.
        escort: a velocity field v(x, t), with x shaped like the samples and t of shape (1,); or "learned".
        noise: ε of the Langevin steps, in units of x² per switch. Zero gives targeted free-energy perturbation.
        form: `kernel`, the ratio of path probabilities, which is exact; or `divergence`, which has a step-size bias.
        after_transport: reach the first state by a learned transport, and switch on from there to each other.
    """

    name = "switching"
    kernel: str = "hmc"
    steps: int | None = None
    resample: bool = False
    escort: Escort | str | None = None
    noise: float | None = None
    form: str = "kernel"
    after_transport: bool = False

    def __post_init__(self) -> None:
        arguments.choice(self.kernel, "A switch's kernel", ("hmc", "mala", "langevin"))
        arguments.choice(self.form, "A switch's form", ("kernel", "divergence"))
        if not (self.escort is None or self.escort == "learned" or callable(self.escort)):
            raise InputError(f'An escort is a function v(x, t) or "learned", not {self.escort!r}.')
        if self.steps is not None:
            arguments.count(self.steps, "A switch's steps", 1, 1_000_000)
        if self.noise is not None:
            arguments.number(self.noise, "A switch's noise", 0)
        if self.escort is not None or self.noise is not None or self.form == "divergence":
            object.__setattr__(self, "kernel", "langevin")
        if self.resample + self.after_transport + (self.kernel == "langevin") > 1:
            raise InputError("Choose one of: resample, after_transport, and Langevin steps (escort, noise or form).")

    @property
    def absolute(self) -> bool:
        return self.after_transport

    @property
    def learns(self) -> bool:
        return self.after_transport or self.escort == "learned"

    def identity(self) -> dict[str, object]:
        escort = getattr(self.escort, "__qualname__", "own") if callable(self.escort) else self.escort
        return vars(self) | {"escort": escort}

    def unsupported(self, states: Mapping[str, State]) -> str | None:
        too_large = self.learns and requirements.size_obstacle(states, "transport", requirements.MAX_TRANSPORT_ATOMS)
        return too_large or requirements.transformation_obstacle(states, "method=switching")

    def cost(self, samplers: Sequence[EquilibriumSampler], target: float) -> Cost:
        def leg(pair: costs.Pair) -> costs.LegCost:
            chains, steps = costs.CHAINS, math.ceil(pair.memory * pair.variance / work_variance(target))
            stride, sweeps = (
                _start_stride(steps, pair.mixing, target, chains),
                costs.sweep(pair.a) + costs.sweep(pair.b),
            )
            independent = min(pair.variance, 1.2) / (chains * target**2)
            needed = max(pair.mixing / stride, independent * max(1, pair.memory / stride))
            recorded = min(pair.a.settings().production, stride * max(needed, costs.LEAST_ITERATIONS))
            iteration = stride * sweeps + 2 * chains * (steps - 1) * pair.switch_move(TRAJECTORY_STEPS["hmc"])
            return costs.LegCost(pair.pilot - recorded * sweeps, iteration, needed)

        return costs.summed(map(leg, costs.pairs(samplers)))

    def run(self, plan: LegPlan) -> Outcome:
        if len(plan.names) == 1:
            return Transport().run(plan)
        if self.escort == "learned":
            escort = two_sided.LearnedEscort(_ESCORT_NOISE if self.noise is None else self.noise, self.form, self.steps)
            outcome = run_levels(plan, lambda data: two_sided.train(data, escort))
        else:
            pilot = pilot_across(plan, "hmc" if self.kernel == "langevin" else self.kernel)
            outcome = (self._after_transport if self.after_transport else self._switched)(plan, pilot)
        text = "The divergence form has a step-size bias that the error does not cover. The kernel form has none."
        return replace(outcome, leg=outcome.leg.doubted(Reason("marginal", text))) if self.form != "kernel" else outcome

    def _annealing(self, plan: LegPlan, pilot: TimedPilot) -> Annealing:
        steps = self.steps or pilot.affordable_steps(work_variance(plan.target), plan.samplers[0].starts)
        return pilot.annealing(steps, self.kernel)

    def _switched(self, plan: LegPlan, pilot: TimedPilot) -> Outcome:
        (first, second), generator = plan.samplers, pilot.generator
        if self.resample and not bool(first.energy(spread(second.pilot.frames, 2000)).isfinite().all()):
            raise InputError(
                "Resampling runs forward only, and would miss all that the first state forbids. Leave it out."
            )
        sampled = enumerate(plan.samplers[: 1 if self.resample else 2])
        starts = [sampler.untrained_starts(plan.stages, f"held-out{k}", generator) for k, sampler in sampled]
        collection: Collection
        if self.kernel == "langevin":
            paths, steps = self._langevin(pilot, first.pilot.frames.shape[1:])
            collection = PairCollection(paths, starts, plan.spaces, generator)
        elif self.resample:
            annealing = self._annealing(plan, pilot)
            collection, steps = PopulationCollection(annealing, starts, plan.spaces, generator), annealing.steps
        else:
            steps = (annealing := self._annealing(plan, pilot)).steps
            collection = PairCollection(lambda x, way: annealing.run(x, way)[0], starts, plan.spaces, generator)
        mixing, sweeps = (
            max(first.pilot.mixing, second.pilot.mixing),
            steps // 10 if self.kernel == "langevin" else steps,
        )
        for each in starts:
            each.stride = stride = _start_stride(sweeps, mixing, plan.target, len(starts[0].x))
        collection.escorted, collection.exact = self.escort is not None, self.form == "kernel"
        outcome = collect(plan, f"{steps}-step-every{stride}", collection, plan.names)
        return replace(outcome, metrics={"switch_steps": steps})

    def _langevin(self, pilot: TimedPilot, shape: torch.Size) -> tuple[Callable[[Tensor, int], Tensor], int]:
        """The works of Langevin switches, as a function of their starts and direction; and their steps."""
        steps = self.steps or (100 if self.escort else min(pilot.steps(0.2), PILOT.most_steps))
        times, sizes = pilot.schedule(steps)
        times = torch.linspace(0, 1, steps + 1, dtype=torch.float64) if self.escort else times
        diffusion = sizes[1:].double() ** 2 / 8 if self.noise is None else self.noise * times.diff()

        def energy(x: Tensor, t: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            u, rate, force = pilot.transformation(x.view(-1, *shape), t)
            return u, rate, force.flatten(1)

        def escort(x: Tensor, t: Tensor) -> Tensor:
            v = self.escort(x.view(-1, *shape).float(), t.float())  # type: ignore[misc, operator]
            if not isinstance(v, Tensor) or v.shape != (len(x), *shape):
                raise InputError(f"The escort must return a tensor of the shape of x, {(len(x), *shape)}.")
            return v.flatten(1).to(x)

        switch = EscortedSwitch(energy, escort if self.escort else None, times, diffusion, self.form == "divergence")
        return lambda x, direction: switch.works(x.flatten(1).double(), direction, pilot.generator), steps

    def _after_transport(self, plan: LegPlan, pilot: TimedPilot) -> Outcome:
        """From the reference to the first state by a learned transport, and on to the second by switching."""
        (first, second), generator = plan.samplers, pilot.generator
        trained = one_sided.train(TrainingData(plan, "level0", 0, [first], [first.pilot.frames], generator))
        paths = Appended(trained.transport, annealing := self._annealing(plan, pilot), plan.spaces[1])  # type: ignore[arg-type]
        collection = OneSidedCollection(paths, second.held_out(plan.stages, "held-out", 0, generator), 2, 1, generator)
        key = f"{annealing.steps}-step-after{trained.length}"
        outcome = collect(plan, key, collection, (REFERENCE, plan.names[1]))
        return replace(outcome, losses=trained.losses, metrics={"switch_steps": annealing.steps})


def _start_stride(steps: int, mixing: float, target: float, chains: int) -> int:
    """Sweeps between the starts of switches. A long switch is worth a start that has had time to change, and the
    iterations that the error needs may as well be spread over the sweeps that the chains need for `mixing`."""
    iterations = max(STOPPING.first * ITERATIONS_PER_SLICE, 1.2 / (chains * target**2))
    return max(min(20, 1 + steps // 4), math.ceil(min(mixing / iterations, 2 * steps)))
