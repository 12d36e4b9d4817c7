"""Runs tasks within a budget, and keeps checkpoints so that a run can be resumed.

A method is straight-line code that completes named stages. To resume, it is simply run again: a finished stage is
loaded, and an interrupted one goes on from its last slice. Each checkpoint holds a hash of all that came before it, and
is used only if that hash still matches.
"""

import hashlib
import logging
import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import safetensors
import safetensors.torch
import torch

from feat.core import probes
from feat.core.budget import Budget, Stopped
from feat.core.task import Task, WhenLate, derive_seed
from feat.storage import write_atomic

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")
Progress = Callable[[str, str, float], None]
"""Told a leg's name, what it is doing, and the share of that which is done."""
SAVE_EVERY = 20.0  # seconds


def _checksum(tensors: dict[str, torch.Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].detach().cpu().numpy().tobytes())
    return digest.hexdigest()


@dataclass
class Stages:
    """A sequence of stages, each of which may build on those before it. Without a `folder` nothing is saved."""

    name: str
    seed: int
    budget: Budget = field(default_factory=Budget)
    progress: Progress = lambda *_: None
    folder: Path | None = None
    probes: Path | None = None  # where the values of a user's function are kept
    inputs: int = 0  # the hash of the stages so far
    seconds: Counter[str] = field(default_factory=Counter)
    shortened: bool = False  # whether lack of time has shortened any stage
    _saved: dict[str, int] = field(default_factory=dict)
    _last_save: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        self._allowed = math.ceil(min(max(self.budget.remaining, 0.0), 1e9))  # seconds, as checkpoints note

    def complete(self, key: str, label: str, task: Task, share: float) -> bool:
        """Bring a task to its end in about `share` of the time left, and say whether it had to be shortened."""
        self._load(key, task)
        self._run(key, label, task, share)
        self._save(key, task)
        self.inputs = derive_seed(self.inputs, key, task.done, task.shortened and _checksum(task.tensors()))
        self.shortened |= task.shortened
        return task.shortened

    def run_until(
        self, key: str, task: Task, first: int, growth: float, analyse: Callable[[int, bool], Answer | None]
    ) -> Answer:
        """Run an open-ended task until an interim analysis has an answer.

        `analyse(slices, late)` judges the first so many slices, and must answer if the run is `late`. It is called
        after `first` slices, and then whenever they have grown by the factor `growth`. So a resumed or extended run
        makes the same choices as an unbroken one.
        """
        self._load(key, task)
        slices = first
        while True:
            task.slices = slices
            self._run(key, "paths", task, share=1.0)
            slices = min(slices, task.done)
            if (answer := analyse(slices, slices == task.done and self.budget.remaining <= 0)) is not None:
                self._save(key, task)
                self.inputs = derive_seed(self.inputs, key, slices)
                return answer
            slices = max(math.ceil(slices * growth), slices + 1)

    def keep_probes(self, energy: Callable[[torch.Tensor], torch.Tensor], x: torch.Tensor) -> None:
        if self.probes:
            probes.keep(self.probes, energy, x)

    def begun(self, text: str) -> bool:
        """Whether a stage with this text in its name is on disk."""
        return bool(self.folder and any(self.folder.glob(f"*{text}*.safetensors")))

    def _run(self, key: str, label: str, task: Task, share: float) -> None:
        began, allowed = time.monotonic(), max(share * self.budget.remaining, 1e-9)
        while task.done < task.slices:
            if self.budget.stop.is_set():
                self._save(key, task)
                raise Stopped
            if time.monotonic() - self._last_save > SAVE_EVERY:
                self._save(key, task)
            task.advance(derive_seed(self.seed, key))
            task.time_used = (time.monotonic() - began) / allowed
            if task.time_used >= 1:
                _cut_short(task)
            self.progress(self.name, label, task.done / task.slices)
        self.seconds[label.split()[0]] += time.monotonic() - began  # type: ignore[assignment]

    def _save(self, key: str, task: Task) -> None:
        if self.folder is None or self._saved.get(key, 0) == task.done:
            return
        tensors = {name: t.detach().cpu().contiguous().clone() for name, t in task.tensors().items()}
        tensors["progress"] = torch.tensor([task.done, task.slices, task.shortened, self._allowed, self.inputs])
        content = safetensors.torch.save(tensors, {"sha256": _checksum(tensors)})
        write_atomic(self.folder / f"{key}.safetensors", content)
        self._saved[key], self._last_save = task.done, time.monotonic()

    def _load(self, key: str, task: Task) -> None:
        if self.folder is None or not (path := self.folder / f"{key}.safetensors").exists():
            return
        try:
            with safetensors.safe_open(path, "pt") as file:
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
                if (file.metadata() or {}).get("sha256") != _checksum(tensors):
                    raise ValueError("its checksum is wrong")
        except (safetensors.SafetensorError, OSError, ValueError) as error:
            log.warning("The checkpoint %s is damaged (%s). That stage runs again; the others are kept.", path, error)
            return
        done, slices, shortened, allowed, inputs = tensors["progress"].tolist()
        if inputs != self.inputs or (shortened and self._allowed > 2 * allowed):  # there is now time to do it in full
            return
        task.done, task.slices, task.shortened = done, slices, bool(shortened)
        task.restore(tensors)
        self._saved[key] = task.done


def _cut_short(task: Task) -> None:
    if task.when_late is WhenLate.SKIP_TO_END and task.done < task.slices - 1:
        task.done, task.shortened = task.slices - 1, True
    elif task.when_late in (WhenLate.STOP, WhenLate.PAUSE) and task.done < task.slices:
        task.slices, task.shortened = task.done, task.when_late is WhenLate.STOP
