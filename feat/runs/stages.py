"""Runs tasks under a clock, and saves them so that a run can be resumed.

A route is straight-line code that asks for its stages by name. To resume, it is simply run again: a stage that is on
disk is loaded instead of computed, and one that was interrupted goes on from its last slice.
"""

import hashlib
import logging
import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

import safetensors
import safetensors.torch
import torch

from feat.core.task import Task, derive_seed
from feat.runs import probes
from feat.storage import write_atomic

log = logging.getLogger(__name__)

Progress = Callable[[str, str, float], None]
"""Told a leg's name, what it is doing, and the share of that which is done."""

SAVE_EVERY = 20.0  # seconds


class Stopped(Exception):
    """The run was asked to stop, and this leg has saved its work."""


def _checksum(tensors: dict[str, torch.Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].numpy().tobytes())
    return digest.hexdigest()


@dataclass
class Stages:
    """The stages of one leg. Without a `folder` nothing is saved."""

    name: str
    seed: int
    folder: Path | None
    deadline: float  # on time.monotonic()
    stop: Event
    progress: Progress
    on_save: Callable[[], None] = lambda: None
    probes: Path | None = None  # where the values of a user's function are kept
    seconds: Counter[str] = field(default_factory=Counter)
    hurried: bool = False
    _saved: dict[str, int] = field(default_factory=dict)
    _last_save: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        self._budget = max(self.remaining, 0.0)

    @property
    def remaining(self) -> float:
        return self.deadline - time.monotonic()

    def complete(self, key: str, label: str, task: Task, share: float) -> bool:
        """Bring a task to its end, hurrying it if it takes more than `share` of the time left; say whether it was."""
        self.load(key, task)
        self.run(key, label, task, share)
        self.save(key, task)
        self.hurried |= task.hurried
        return task.hurried

    def keep_probes(self, energy: Callable[[torch.Tensor], torch.Tensor], x: torch.Tensor) -> None:
        if self.probes:
            probes.keep(self.probes, energy, x)

    def begun(self, text: str) -> bool:
        """Whether a stage with this text in its name is on disk."""
        return bool(self.folder and any(self.folder.glob(f"*{text}*.safetensors")))

    def run(self, key: str, label: str, task: Task, share: float) -> None:
        began, allowed = time.monotonic(), max(share * self.remaining, 1e-9)
        while task.done < task.slices:
            if self.stop.is_set():
                self.save(key, task)
                raise Stopped
            if time.monotonic() - self._last_save > SAVE_EVERY:
                self.save(key, task)
            task.advance(derive_seed(self.seed, key))
            task.hurry((time.monotonic() - began) / allowed)
            self.progress(self.name, label, task.done / task.slices)
        self.seconds[label.split()[0]] += time.monotonic() - began  # type: ignore[assignment]

    def _path(self, key: str) -> Path | None:
        return self.folder and self.folder / f"{key}.safetensors"

    def save(self, key: str, task: Task) -> None:
        path = self._path(key)
        if path is None or self._saved.get(key, 0) == task.done:
            return
        tensors = {name: t.detach().cpu().contiguous().clone() for name, t in task.tensors().items()}
        tensors["progress"] = torch.tensor([task.done, task.slices, task.hurried, math.ceil(self._budget)])
        write_atomic(path, safetensors.torch.save(tensors, {"sha256": _checksum(tensors)}))
        self._saved[key], self._last_save = task.done, time.monotonic()
        self.on_save()

    def load(self, key: str, task: Task) -> None:
        path = self._path(key)
        if path is None or not path.exists():
            return
        try:
            with safetensors.safe_open(path, "pt") as file:
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
                if (file.metadata() or {}).get("sha256") != _checksum(tensors):
                    raise ValueError("its checksum is wrong")
        except (safetensors.SafetensorError, OSError, ValueError) as error:
            log.warning("The checkpoint %s is damaged (%s). That stage runs again; the others are kept.", path, error)
            return
        done, slices, hurried, budget = tensors["progress"].tolist()
        if hurried and self._budget > 2 * budget:  # there is now time to do it properly, and all that was built on it
            since = path.stat().st_mtime_ns
            for later in sorted(path.parent.glob("*.safetensors"), key=lambda file: -file.stat().st_mtime_ns):
                if later.stat().st_mtime_ns >= since and later.stem not in self._saved:
                    later.unlink()
            return
        task.done, task.slices, task.hurried = done, slices, bool(hurried)
        task.restore(tensors)
        self._saved[key] = task.done
