"""What every program's equilibrium output comes down to: frames from one state, with their energies in others."""

import importlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from feat.errors import InputError

MAX_ENERGIES = 200_000_000  # frames of all windows, times windows
Lambda = tuple[float, ...]
State = Lambda | int
"""A λ, or only a number where the file gives none."""


def state_name(state: State) -> str:
    if isinstance(state, int):
        return f"state {state}"
    values = ", ".join(f"{value:g}" for value in state)
    return f"λ = ({values})" if state[1:] else f"λ = {values}"


@dataclass(frozen=True)
class Series:
    """One run's frames of one `state`, in order of time."""

    source: str
    state: State
    listed: Sequence[State]  # in the order of the schedule
    energies: NDArray[np.float64]  # (frames, listed) in kT; if its own state is not listed, then less that one's
    clock: NDArray[np.intp] | None = None  # each frame's step, if the run moves between states
    notes: list[str] = field(default_factory=list)


def by_state(
    source: str, listed: Sequence[State], visited: np.ndarray, energies: np.ndarray, notes: list[str]
) -> Iterator[Series]:
    """Of a run whose replicas move between states. `visited` (steps, replicas) holds places in `listed`, and
    `energies` is (steps, replicas, listed)."""
    for state in dict.fromkeys(listed):
        own = np.isin(visited, [k for k, other in enumerate(listed) if other == state])
        if own.any():
            yield Series(source, state, listed, energies[own], own.nonzero()[0], notes)


def library(name: str, source: object) -> ModuleType:
    """One that only some formats need."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"Reading {source} needs feat's extra: `pip install '.[analyze]'` ({error}).") from error
