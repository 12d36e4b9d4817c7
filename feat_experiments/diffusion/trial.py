"""What every diffusion job has: its settings, its clock and its folder."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import torch

from feat.core.stages import Stages
from feat.diffusion.training import Settings
from feat.errors import InputError
from feat.estimators.distances import Distance
from feat.states.state import State
from feat_experiments.diffusion.findings import Findings

Value = TypeVar("Value")


@dataclass(frozen=True)
class Trial:
    """`options` is the job's `diffusion` section."""

    options: dict[str, Any]
    states: list[State]
    first_stages: Stages
    device: torch.device
    folder: Path
    findings: Findings

    @property
    def stages(self) -> Stages:
        """A sequence of its own for each training and each reference, none of which depends on another."""
        return replace(self.first_stages)

    def needed(self, key: str) -> Any:
        if key not in self.options:
            raise InputError(f"diffusion.task={self.findings.task} needs diffusion.{key}.")
        return self.options[key]

    def settings(self, **fixed: Any) -> Settings:
        own: dict[str, Any] = {k: v for k, v in self.options.items() if k in ("kind", "regulariser", "width", "depth")}
        return Settings(steps=self.options.get("training_steps"), **own | fixed)

    def sizes(self, particles: int) -> dict[str, Any]:
        """The keywords that `sample`, `steer` and `superpose` share."""
        steps = {"steps": self.options["steps"]} if "steps" in self.options else {}
        return {"n": self.options.get("particles", particles), "seed": self.stages.seed} | steps

    def timed(self, label: str, work: Callable[[], Value]) -> Value:
        """Do the work, and note its CPU seconds."""
        self.stages.progress(self.stages.name, label, 0.0)
        began, value = time.process_time(), work()
        self.findings.seconds[label] = time.process_time() - began
        return value

    def add_distances(self, row: str, found: dict[str, Distance], **more: Any) -> None:
        """A row of distances; the floor's row stays last."""
        self.findings.tables.get("distances", {}).pop("floor", None)
        self.findings.add("distances", row, **{name: each.value for name, each in found.items()}, **more)
        self.findings.add("distances", "floor", **{name: each.floor for name, each in found.items()})
