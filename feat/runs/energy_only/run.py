"""The course that every sampler's run takes: set up, train, tune, then fresh paths under frozen parameters."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event

import numpy as np
import torch

from feat import arguments
from feat.core.batches import spread
from feat.core.clock import OutOfTime, ending_soon_after
from feat.core.device import default_dtype
from feat.estimators import verdict as policy
from feat.estimators.exponential import exponential_average
from feat.estimators.result import from_legs, out_of_time
from feat.report.page import render
from feat.runs import folder as run_folder
from feat.runs import probes
from feat.runs.energy_only.draw import Draw
from feat.runs.energy_only.setups import Setup
from feat.runs.outputs import probes_path
from feat.runs.stages import Progress, Stages
from feat.samplers.judging import judged
from feat.samplers.sampler import Draws, Rehearsal, Returns, Sampler, Trials
from feat.storage import write_atomic

_MAX_NUMBERS = 2**27  # in all of the samples together


@dataclass(frozen=True)
class Run:
    """See `sample` for the settings."""

    setup: Setup
    method: str
    n: int | None
    training_steps: int | None
    target_error: float
    max_minutes: float
    seed: int

    def __post_init__(self) -> None:
        arguments.optional_counts(_MAX_NUMBERS // self.setup.target.dim, n=self.n)
        arguments.optional_counts(10_000_000, training_steps=self.training_steps)
        arguments.positive(self.target_error, "target_error")
        arguments.positive(self.max_minutes, "max_minutes")
        arguments.whole(self.seed, "seed")

    def start(self, output: str | Path | None, config: str | None, progress: Progress | None) -> Draw:
        if output is None:
            return self._timed(None, progress)
        own = {"method": self.method, "seed": int(self.seed), "n": self.n, "training_steps": self.training_steps}
        with run_folder.held(Path(output), {"states": [self.setup.name]} | own | self.setup.identity()) as folder:
            probes.check(probes_path(folder.path, 0, self.setup.name), self.setup.energy, self.setup.name)
            result = folder.stored_result(self.target_error, self.max_minutes)
            if result and (draw := Draw.stored(folder.path, result)):
                return draw
            limits = {"target_error": float(self.target_error), "max_minutes": float(self.max_minutes)}
            with folder.running(config, **limits, device=self.setup.target.device.type):
                return self._timed(folder, progress)

    def _timed(self, folder: run_folder.RunFolder | None, progress: Progress | None) -> Draw:
        setup, began = self.setup, time.monotonic() - (folder.earlier_seconds if folder else 0.0)
        setup.target.deadline = began + 60 * self.max_minutes
        saves = folder.path / "stages" / setup.target.device.type if folder else None
        stages = Stages(
            setup.name, int(self.seed), saves, setup.target.deadline, Event(), progress or (lambda *_: None)
        )
        stages.on_save = folder.note if folder else stages.on_save
        stages.probes = probes_path(folder.path, 0, setup.name) if folder else None
        losses: dict[str, np.ndarray] = {}
        with default_dtype(torch.float32), ending_soon_after(max(stages.deadline, time.monotonic())):
            try:
                draw = self._drawn(stages, losses)
            except OutOfTime:
                draw = self._nothing()
        metrics = setup.metrics | draw.result.metrics | {"log_z": draw.log_z, "energy_calls": setup.target.calls}
        seconds = {"total": time.monotonic() - began, **stages.seconds}
        draw = replace(draw, result=replace(draw.result, metrics=metrics, seconds=seconds))
        if folder:
            kept = folder.result_to_keep(draw.result)
            draw = (kept and Draw.stored(folder.path, kept)) or draw
            draw.save(folder.path)
            write_atomic(folder.path / "report.html", render(draw.result, title=setup.name, training=losses))
            run_folder.write_json(folder.path / run_folder.RESULT, draw.to_dict())
        return draw

    def _trained(self, sampler: Sampler, stages: Stages, generator: torch.Generator) -> tuple[np.ndarray, list[str]]:
        """Train and tune; return the losses, and any note on how that went."""
        untrained = {name: p.detach().clone() for name, p in sampler.named_parameters()}
        losses = np.zeros(0)
        if untrained:
            training = Rehearsal(sampler, self.training_steps or sampler.training_steps, generator)
            stages.complete("training", "training", training, share=0.6)
            losses = training.losses.cpu().numpy()
        trials = Trials(sampler, untrained, 0.45 * stages.remaining, generator)
        stages.complete("trials", "paths (trials)", trials, share=1.0)
        notes = ["max_minutes shortened the work, so this seed may not give the same again."] * stages.hurried
        if trials.harm > policy.DIVERGED:
            self.setup.doubts.append(policy.diverged_reason())
        elif trials.harm > 0:
            notes.append("Training made the paths a little worse, so the untrained network drew them.")
        return losses, notes

    def _drawn(self, stages: Stages, losses: dict[str, np.ndarray]) -> Draw:
        setup, generator = self.setup, torch.Generator(self.setup.target.device)
        sampler = setup.sampler(stages, generator).to(generator.device)
        setup.metrics["search_calls"] = setup.target.calls
        curve, notes = self._trained(sampler, stages, generator)
        losses |= {setup.name: curve} if np.isfinite(curve).any() else {}
        reverse = {}
        for k, (name, x) in enumerate(setup.witnesses.items()):
            returns = Returns(sampler, spread(x, sampler.batch // (1 if sampler.brief else 8)), generator)
            stages.complete(f"reverse-{k}", "paths (reverse)", returns, share=0.2)
            reverse[name] = returns.works.numpy()
        draws = Draws(
            sampler,
            self.n or sampler.batch * (4 if sampler.brief else 1),
            self.target_error,
            _MAX_NUMBERS // setup.target.dim,
            generator,
        )
        stages.complete(f"forward-{self.target_error:g}", "paths", draws, share=1.0)
        if not (found := draws.tensors()):
            raise OutOfTime
        leg = judged(found["works"].numpy(), reverse, setup.name, sampler.population)
        settings = {"method": self.method, "target_error": self.target_error, "kT_kj_mol": setup.kt}
        result = from_legs([setup.name], [leg], absolute=True, doubts={setup.name: setup.doubts}, **settings)  # type: ignore[arg-type]
        ess = exponential_average(found["works"].numpy()).ess / len(found["works"])
        metrics = {"ess": ess, "steps": sampler.steps, "population": sampler.population}
        return Draw(
            replace(result, notes=setup.notes + notes, metrics=metrics),
            setup.configurations(found["ends"]),
            -found["works"],
        )

    def _nothing(self) -> Draw:
        result = replace(out_of_time(self.method, [self.setup.name], self.target_error), metrics={"ess": 0.0})
        return Draw(result, torch.zeros(0, self.setup.target.dim), torch.zeros(0, dtype=torch.float64))
