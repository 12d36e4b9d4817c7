"""The time that a run may take, and the flag that asks it to stop."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from threading import Event

GRACE = 30.0  # seconds after `max_minutes` in which a run may still reach its first estimate
_cutoff = ContextVar("cutoff", default=math.inf)


class OutOfTime(Exception):
    """An energy was called after the cutoff."""


class Stopped(Exception):
    """The run was asked to stop, and this part of it has saved its work."""


@dataclass(frozen=True)
class Budget:
    """Times are on `time.monotonic`. Tasks plan for the `deadline`, and heed it between their slices.

    One slice of a very large job can take minutes, so after the `cutoff` every energy call raises OutOfTime.
    """

    deadline: float = math.inf
    cutoff: float = math.inf
    stop: Event = field(default_factory=Event)

    @staticmethod
    def of(minutes: float, spent: float = 0.0) -> "Budget":
        """So many minutes from now, less the seconds `spent` by earlier attempts."""
        deadline = time.monotonic() + 60 * minutes - spent
        return Budget(deadline, max(deadline, time.monotonic()) + GRACE)

    @property
    def remaining(self) -> float:
        return self.deadline - time.monotonic()

    def portion(self, share: float) -> "Budget":
        """This share of the remaining time, with the same cutoff."""
        return replace(self, deadline=time.monotonic() + share * self.remaining)

    def without_cutoff(self) -> "Budget":
        return replace(self, cutoff=math.inf)

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Apply the cutoff to the energy calls of this block and thread."""
        token = _cutoff.set(self.cutoff)
        try:
            yield
        finally:
            _cutoff.reset(token)


def lift_cutoff() -> None:
    """For the rest of the `enforced` block, once there is an estimate that should not be lost."""
    _cutoff.set(math.inf)


def check_cutoff() -> None:
    if time.monotonic() > _cutoff.get():
        raise OutOfTime
