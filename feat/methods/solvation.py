"""The leg from a molecule alone, or in implicit solvent, to the same molecule in a box of explicit solvent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from feat.core.batches import in_blocks, resampled
from feat.core.stages import Stages
from feat.core.threads import allocated_cores
from feat.estimators import verdict as policy
from feat.estimators.correlation import statistical_inefficiency
from feat.estimators.estimate import Estimate
from feat.estimators.leg import Direction, Leg
from feat.estimators.replicas import Analysis, Replicas, unsettled_shifts
from feat.mcmc.equilibrium.molecules import MolecularSampler
from feat.mcmc.exchange import ReplicaExchange
from feat.mcmc.solvent_ladder import DYNAMICS, Settling, SolventLadder, Sweep
from feat.methods.base import LegPlan, Outcome
from feat.methods.collection import Collection
from feat.methods.screening import ScreenedCollection
from feat.methods.stopping import StoppingSettings, collect
from feat.potentials.box_model import BOX, BoxModel
from feat.potentials.boxes import Boxes
from feat.potentials.force_field import KernelPotential
from feat.states.coupling import PATH
from feat.states.solutions import Solution


@dataclass(frozen=True)
class SolvationSettings:
    windows: int = 32  # which fill two cores; more would each have to settle
    large: int = 60  # atoms, above which there are twice as many
    dissolved: int = 8  # of them that are the solution itself, if its frames are to be reweighted to a potential
    frames_a_call: tuple[int, int] = (8, 16)  # of that potential, until it is sound and then; more would add noise
    most_ladders: int = 4  # more fill more cores, and each has to settle
    warm_up: float = 0.05  # the share of a run that is left out
    first: int = 10  # slices, times the liquid's `memory`, before the first analysis: fewer judge the error poorly
    growth: float = 1.1  # between analyses
    mixed_after: int = 3  # slices for each atom, in which the stand-in's chains should converge: large solutes use few
    chain_sweeps: tuple[int, int] = (3, 24)  # the least and the most that they take in a slice, while the boxes wait
    most_frames: int = 2_000_000  # which bounds the memory


SOLVATION = SolvationSettings()


def box_model(sampler: MolecularSampler, solution: Solution) -> BoxModel:
    assert isinstance(sampler.potential, KernelPotential)
    tables, kt, frames = sampler.potential.tables, sampler.state.kt, sampler.pilot.frames
    barriers, edge = PATH.barriers(sampler.potential, sampler.graph, frames, kt), solution.edge(frames.cpu().numpy())
    return BoxModel(
        tables, barriers, solution.liquid, edge, kt, replace(BOX, timestep=solution.timestep or BOX.timestep)
    )


def dissolving(sampler: MolecularSampler, solution: Solution, stages: Stages) -> tuple[SolventLadder, ReplicaExchange]:
    """Ladders that have settled, from the solution's stand-in to the solution; and chains of that stand-in, which the
    sampler has."""
    model, device, own = box_model(sampler, solution), sampler.device, SOLVATION
    windows = own.windows * (1 + (model.solute.n > own.large))
    ladders = own.most_ladders if device.type == "cuda" else 16 * allocated_cores() // windows
    begun = [count for count in range(1, own.most_ladders + 1) if stages.begun(f"{count}-ladders")]
    ladders = begun[0] if begun else min(max(ladders, 1), own.most_ladders)  # so that a run resumes on any machine
    boxes = Boxes(model, ladders * windows, device)
    dissolved = own.dissolved if sampler.state.expensive else 1
    ladder = SolventLadder(boxes, windows, PATH, sampler.pilot.frames, torch.Generator(device), dissolved)
    stages.complete(f"{ladders}-ladders", "sampling (solvent)", Settling(ladder), share=1.0)
    ladder.use(ladder.schedule)
    return ladder, sampler.untrained_starts(stages, "conformers", ladder.generator).exchange


def solvate(plan: LegPlan, solution: Solution) -> Outcome:
    """The plan's one sampler has the solution's stand-in, and its two names are the stand-in's and the solution's."""
    (sampler,), own = plan.samplers, SOLVATION
    assert isinstance(sampler, MolecularSampler)
    ladder, chains = dissolving(sampler, solution, plan.stages)
    collection = (ReweightedSolvent if sampler.state.expensive else SolventCollection)(
        ladder, chains, sampler, solution
    )
    model, windows = ladder.boxes.model, len(ladder.schedule)
    stopping = StoppingSettings(own.first * model.liquid.memory, own.growth, most_works=own.most_frames)
    outcome = collect(plan, "windows", collection, plan.names, stopping)
    volume, frames = collection.pure_volume, outcome.leg.forward.count
    metrics = {
        "molecules": model.molecules,
        "box_nm": model.edge,
        "cutoff_nm": model.cutoff,
        "timestep_fs": model.settings.timestep,
        "molecules_per_nm3": model.molecules / volume,
        "windows": windows,
        "nanoseconds": frames * DYNAMICS.sweep / 1000,
        "crossings": collection.crossings,
        "blown_up": int(ladder.blown_up),
    }
    note = (
        f"{model.molecules} molecules of {model.liquid.name} at 1 atm, in {windows} windows and "
        f"{metrics['nanoseconds']:.2g} ns in all. Concentrations are equal in every state."
    )
    return replace(
        outcome,
        samples={plan.names[1]: collection.dissolved},
        metrics={"solvent": metrics, "overlap_matrix": collection.analysis.overlaps.round(4)},
        notes=[note, *outcome.leg.notes, *outcome.notes],
    )


class SolventCollection(Collection):
    """Keeps each frame's energy in every window, its torsions, and the solute's frames in the last windows.

    Fresh conformers come from `chains` of the stand-in that keep running. The chance errors of a fixed set of frames
    would never average out, and no error bar would see them.
    """

    analysis: Analysis  # this and the following are from the last analysis
    crossings: int
    pure_volume: float
    dissolved: Tensor

    def __init__(
        self, ladder: SolventLadder, chains: ReplicaExchange, sampler: MolecularSampler, solution: Solution
    ) -> None:
        super().__init__([], [], ladder.generator)
        self.ladder, self._solution, self._space = ladder, solution, sampler.space(sampler.pilot.frames)
        self._sampler, self._last = sampler, slice(-ladder.dissolved, None)
        least, most = SOLVATION.chain_sweeps
        sweeps = sampler.pilot.mixing / (SOLVATION.mixed_after * len(sampler.graph))
        self._chains, self._sweeps = chains, int(min(max(sweeps, least), most))
        self._start: np.ndarray | None = None

    def tensors(self) -> dict[str, Tensor]:
        chains = {f"chains.{name}": tensor for name, tensor in self._chains.tensors().items()}
        return self.ladder.tensors() | chains | super().tensors()

    def work(self, index: int) -> None:
        for _ in range(self._sweeps):
            self._chains.sweep()
        self.ladder.conformers = self._chains.replica().x
        found = self.ladder.slice()
        angles = self._space.watched(found.solutes.flatten(0, 2)).unflatten(0, found.replicas.shape)
        kept = {"energies": found.energies, "replicas": found.replicas.short(), "inside": found.inside}
        kept |= {"angles": angles.half(), "volumes": found.volumes[:, :, [0, -1]]}
        for name, rows in kept.items():
            self._keep(name, rows)
        self._take(index, found)

    def _take(self, index: int, found: Sweep) -> None:
        self._keep("frames", found.glimpses[:, :, :, -1].flatten(1, 2).clone())

    def exhausted(self, slices: int) -> bool:
        return False

    def sampled(self, names: Sequence[str]) -> Sequence[str]:
        return []

    def _counted(self, name: str, slices: int) -> np.ndarray:
        rows = self._first(name, slices)
        return rows[int(SOLVATION.warm_up * len(rows)) :].numpy()

    def last_window(self, slices: int) -> tuple[Tensor, np.ndarray]:
        """The dissolved solute's frames (sweeps, windows of the solution, atoms, 3), and the replica that held each."""
        return self._first("frames", slices), self._first("replicas", slices)[:, :, self._last].flatten(1).numpy()

    def works(self, slices: int) -> dict[str, np.ndarray]:
        return {name: self._counted(name, slices) for name in ("energies", "replicas", "inside")}

    def leg(self, slices: int, start: str, end: str) -> Leg:
        model, replicas = self.ladder.boxes.model, Replicas(**self.works(slices))
        self.analysis = found = replicas.analyse(self._start)
        self._start, self.crossings = found.f, replicas.crossings()
        volumes = self._counted("volumes", slices).astype(float).swapaxes(0, 1).reshape(-1, 2)
        (self.pure_volume, filled), growth = volumes.mean(0), np.log(volumes[:, 1] / volumes[:, 0])
        correction = Estimate(
            model.to_bulk(self.pure_volume, filled),
            math.sqrt(growth.var() * statistical_inefficiency(growth) / len(growth)),
        )
        inside, overlap = replicas.inside[:, :, self._last].reshape(len(replicas.inside), -1).T, found.least_overlap
        frames = self._counted("frames", slices).swapaxes(0, 1)[inside]
        reasons = policy.solvent_ladder_reasons(self.crossings, overlap)
        self.dissolved = in_blocks(torch.as_tensor(frames))
        if (angles := self._counted("angles", slices).astype(np.float32)).shape[-1]:
            shifts = unsettled_shifts(np.concatenate([np.cos(angles), np.sin(angles)], axis=-1), found.influence)
            torsion = self._space.watched_name(int(shifts.argmax()) % angles.shape[-1])
            reasons += policy.unsettled_conformer_reasons(float(shifts.max()), found.error, torsion)
        if len(frames) and not self._solution.holds(frames, model.edge):
            reasons.append(policy.small_box_reason(model.edge))
        estimate = Estimate(found.delta_f, found.error, policy.judge(reasons)) + correction
        count = replicas.replicas.size
        counted = Direction(count, 0, None, count / found.inefficiency, found.inefficiency)
        texts = [reason.text for reason in reasons]
        return Leg(start, end, {"mbar": estimate}, texts, counted, overlap=overlap)


class ReweightedSolvent(SolventCollection, ScreenedCollection):
    """Goes on from the dissolved surrogate to the potential that it stands in for."""

    _sound = False  # whether the last analysis had calls enough

    def _take(self, index: int, found: Sweep) -> None:
        super()._take(index, found)
        frames, inside = found.glimpses.flatten(0, 3), found.glimpsed_inside.flatten()
        self._screen(index, frames, inside, SOLVATION.frames_a_call[self._sound])

    def leg(self, slices: int, start: str, end: str) -> Leg:
        leg, chains = super().leg(slices, start, end), self.last_window(slices)[1].ravel()
        if not self.dissolved.numel():  # hardly a frame has been within the region
            return leg.doubted(*policy.surrogate_reasons(0, 0))
        step, called = self.reweighted(slices, int(SOLVATION.warm_up * len(chains)) * self.ladder.glimpses, chains)
        self._sound, self.lasting = step.meets(leg.estimate.error / 2), step.lasting
        self.dissolved = in_blocks(resampled(called, step.weights))
        reasons = leg.reasons + [reason.text for reason in step.reasons]
        return replace(leg, estimates={"mbar": leg.estimate + step.estimate}, reasons=reasons, notes=[step.note])
