"""The job that finds one state's conformers. Its Δf is that from the whole state to the lowest conformer."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from feat.constants import KJ_PER_KCAL
from feat.core.batches import in_blocks, spread
from feat.core.budget import OutOfTime
from feat.core.stages import Progress
from feat.core.task import derive_seed
from feat.estimators import verdict as policy
from feat.estimators.estimate import Estimate
from feat.estimators.result import Result, StateResult, out_of_time
from feat.mcmc.equilibrium.choice import sampler_for
from feat.mcmc.equilibrium.molecules import MolecularSampler
from feat.methods.conformers.census import CENSUS, Symmetries
from feat.methods.conformers.counting import Counted, count, reach
from feat.methods.stopping import PATHS
from feat.molecules.chemistry import lewis_structure
from feat.molecules.shape import angles
from feat.molecules.torsions import atom_names
from feat.molecules.trajectory import write_frames
from feat.report.conformers import page
from feat.runs.folder import file_stem
from feat.runs.reuse import state_keys
from feat.runs.runner import Attempt, Job
from feat.runs.workers import side_by_side
from feat.states.solutions import Solution
from feat.states.state import State
from feat.storage import write_atomic

if TYPE_CHECKING:
    from rdkit import Chem

METHOD, ARRAYS = "counting", "samples/conformers.safetensors"
_SAVED = 20_000  # frames
Arrays = dict[str, np.ndarray]
"""`structures` (conformers, atoms, 3) in nm, and `degrees` (frames, torsions) of the torsions that tell them apart.
Until they are saved, there are also those `frames`."""


@dataclass(frozen=True, kw_only=True)
class ConformerJob(Job[Arrays]):
    state: State

    @cached_property
    def mol(self) -> "Chem.Mol":
        return lewis_structure(self.state.stand_in.molecule)

    def identity(self) -> dict[str, Any]:
        name = str(self.state.name)
        return {"states": [name], "seed": int(self.seed), "method": METHOD} | state_keys(name, self.state)

    def compute(self, attempt: Attempt) -> tuple[Result, Arrays]:
        own, name, budget = self.state.components, str(self.state.name), attempt.budget
        sampler, symmetries = sampler_for(self.state.stand_in, self.device), Symmetries(self.state.stand_in.molecule)
        assert isinstance(sampler, MolecularSampler)
        stages = attempt.stages(0, name, derive_seed(int(self.seed), METHOD), f"{METHOD}-{self.device.type}")

        def work(_: Progress) -> Counted:
            with (budget.without_cutoff() if stages.begun(PATHS) else budget).enforced():
                return count(sampler, own if isinstance(own, Solution) else None, symmetries, self.target_error, stages)

        try:
            (counted,) = side_by_side([work], 1, budget.stop, attempt.progress, learns=self.state.expensive)
        except OutOfTime:
            return out_of_time(METHOD, [], self.target_error), {}
        result, arrays = self._result(counted, symmetries)
        return replace(result, notes=result.notes + sampler.notes(), seconds=dict(stages.seconds)), arrays

    def _result(self, counted: Counted, symmetries: Symmetries) -> tuple[Result, Arrays]:
        found, kt, shape, census = counted.populations, self.state.kt, symmetries.shape, counted.census
        reasons = counted.reasons + policy.lowest_conformer_reasons(found.chains[0], found.depth)
        lowest = Estimate(-math.log(found.shares[0]), found.share_errors[0] / found.shares[0], policy.judge(reasons))
        notes = []
        if len(found.f) == CENSUS.most:
            notes.append(f"The list ends early, at its limit of {CENSUS.most:,} conformers.")
        if counted.calls:
            notes.append(f"The potential was called on {counted.calls:,} structures.")
        if found.depth < reach(found, kt):
            reasons.append(policy.shallow_census_reason(found.depth * kt / KJ_PER_KCAL))
        telling = shape.torsions[: shape.bonds][census.wells[: shape.bonds].any(1) & (len(found.f) > 1), :4]
        plain, names = np.hstack([telling, telling[:, 1:3]]), atom_names(self.state.stand_in.molecule.topology)
        metrics: dict[str, Any] = {
            "conformers": {key: getattr(found, key) for key in ("f", "errors", "shares", "share_errors", "chains")}
            | {"degrees": 180 - (180 - np.degrees(angles(counted.structures, plain)).round().astype(int)) % 360},
            "torsions": ["-".join(names[k] for k in atoms) for atoms in telling],
            "frames": len(census.frames),
            "main_error": counted.error,
        }
        lowest = lowest.at_best(policy.judge(reasons))
        result = Result(METHOD, *lowest.shown, lowest.verdict, [reason.text for reason in reasons], notes, kt)
        result = replace(result, target_error=self.target_error, target_reached=counted.error <= self.target_error)
        name, frames = str(self.state.name), in_blocks(spread(counted.frames, _SAVED))
        states, metrics["chains"] = (
            {name: StateResult(*Estimate(0, 0, lowest.verdict).shown, lowest.verdict)},
            {name: frames.shape[1]},
        )
        arrays = {"structures": counted.structures.numpy(), "frames": frames.flatten(0, 1).float().numpy()}
        arrays["degrees"] = np.ascontiguousarray(np.degrees(angles(frames.flatten(0, 1), plain)))
        return Result.from_dict(replace(result, states=states, metrics=metrics).to_dict()), arrays

    def save(self, folder: Path, result: Result, data: Arrays) -> None:
        if (frames := data.pop("frames", None)) is not None:
            path = folder / "samples" / f"{file_stem(0, str(self.state.name))}.dcd"
            write_frames(path, frames, self.state.stand_in.molecule)
        write_atomic(folder / ARRAYS, safetensors.numpy.save(data))
        write_atomic(folder / "report.html", page(result, self.mol, self.state.settings(), data))

    def load(self, folder: Path) -> Arrays | None:
        try:
            return safetensors.numpy.load_file(folder / ARRAYS)
        except (OSError, safetensors.SafetensorError):
            return None
