"""A set of equilibrium windows, from whichever program."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feat.errors import InputError
from feat.readers.engines import read_amber, read_namd
from feat.readers.multistate import read_multistate
from feat.readers.npy import read_matrix
from feat.readers.series import MAX_ENERGIES, Series, State, by_state, state_name
from feat.readers.text import HEAD, kind, program_of, read_bytes, size_on_disk
from feat.readers.units import Conditions
from feat.readers.xvg import read_xvgs

MAX_GIGABYTES = 2
_REMEDIES = {
    "GROMACS": "Add the windows between them, or rerun with one λ schedule and calc-lambda-neighbors = -1.",
    "NAMD": "Add the files of a run in the other direction, or rerun with alchLambdaIDWS.",
}


@dataclass(frozen=True)
class Windows:
    names: list[str]
    """In the order of the λ schedule, whatever the order of the files."""
    energies: list[NDArray[np.float64]]
    """For window k, u_l(x) − u_k(x) in kT, of shape (frames, windows); NaN where a file does not list l."""
    runs: list[list[int]]
    """For each window, how many of those frames each of its runs gave."""
    clocks: list[NDArray[np.intp]] | None
    """Each frame's step, if replicas moved between the windows."""
    missing_ends: list[str]
    """The ends of the schedule for which there is no file."""
    notes: list[str]


def _read_gromacs(paths: Sequence[Path], conditions: Conditions) -> Iterator[Series]:
    for xvg in read_xvgs(paths, conditions):
        if xvg.visited is None and (not xvg.fixed or xvg.start is None):
            raise InputError(f"{xvg.path} has no fixed λ, as a window has. Give switches to --forward and --reverse.")
        if not xvg.differences:
            raise InputError(f"{xvg.path} has dH/dλ but no columns of ΔH. List all states in fep-lambdas, and rerun.")
        listed, energies = list(xvg.differences.values()), xvg.rows[:, list(xvg.differences)]
        if len(bad := np.flatnonzero(~(energies > -np.inf).all(axis=1))):
            raise InputError(f"{xvg.path}, line {xvg.lines[bad[0]]}: an energy is NaN or −inf. Rerun that window.")
        if xvg.visited is None:
            yield Series(str(xvg.path), xvg.start or (), listed, energies, notes=xvg.notes)
            continue
        if not np.isin(xvg.visited, range(len(listed))).all():
            raise InputError(f"{xvg.path} visits states that it does not list. Rerun with calc-lambda-neighbors = -1.")
        yield from by_state(str(xvg.path), listed, xvg.visited[:, None], energies[:, None], xvg.notes)


_READERS: dict[str, Callable[[Sequence[Path], Conditions], Iterator[Series]]] = {
    "GROMACS": _read_gromacs,
    "AMBER": read_amber,
    "NAMD": read_namd,
    "NetCDF": read_multistate,
    "NumPy": read_matrix,
}


def _format(path: Path) -> str:
    by_name = {".xvg": "GROMACS", ".fepout": "NAMD", ".nc": "NetCDF", ".npy": "NumPy", ".npz": "NumPy"}.get(kind(path))
    if not (head := read_bytes(path, HEAD)).strip():
        raise InputError(f"{path} has no rows of data; the run may have stopped before it wrote any.")
    return by_name or program_of(head) or "GROMACS"


def read_windows(paths: Sequence[Path], conditions: Conditions) -> Windows:
    """Read one or more runs for each window, with energy differences to its neighbours at least."""
    if size_on_disk(paths) > MAX_GIGABYTES * 1e9:
        raise InputError(f"These windows hold over {MAX_GIGABYTES} GB, the limit. Keep fewer frames.")
    (program, first), *others = {_format(path): path for path in paths}.items()
    if others:
        raise InputError(f"{first} is read as {program} and {others[0][1]} as {others[0][0]}. Give files of one kind.")
    runs: dict[State, list[Series]] = {}
    frames = 0
    for series in _READERS[program](paths, conditions):
        for twin in runs.setdefault(series.state, []):
            if np.array_equal(twin.energies[: len(series.energies)], series.energies[: len(twin.energies)], True):
                raise InputError(f"{twin.source} and {series.source} hold the same frames, which would count twice.")
        runs[series.state].append(series)
        if (frames := frames + len(series.energies)) * len(runs) > MAX_ENERGIES:
            raise InputError(f"These windows hold over {MAX_ENERGIES:,} energies, the limit. Keep fewer frames.")
    if len(runs) < 2:
        raise InputError("--windows needs the files of at least two windows, at different λ.")
    every = [series for group in runs.values() for series in group]
    schedule = _schedule(every)
    order = [state for state in schedule if state in runs]
    for pair in pairwise(order):
        for own, other in (pair, pair[::-1]):
            if all(other not in series.listed for series in runs[own]):
                remedy = _REMEDIES.get(program, "Give windows that list the same states.")
                raise InputError(
                    f"{runs[own][0].source} has no ΔH to {state_name(other)}, the next window given. {remedy}"
                )
    notes, moving = list(dict.fromkeys(note for series in every for note in series.notes)), every[0].clock is not None
    pooled = {state: len(group) for state, group in runs.items() if group[1:] and not moving and program != "NAMD"}
    notes += [f"{count} files are at {state_name(state)}, and were pooled." for state, count in pooled.items()]
    if skipped := [state_name(state) for state in schedule[1:-1] if state not in runs]:
        notes.append(f"The schedule has states for which no file was given: {'; '.join(skipped)}.")
    missing_ends = [state_name(state) for state in (schedule[0], schedule[-1]) if state not in runs]
    lengths, clocks = [[len(each.energies) for each in runs[state]] for state in order], _clocks(every, order)
    del every
    energies = [np.concatenate([_energies(series, order) for series in runs.pop(state)]) for state in order]
    return Windows(list(map(state_name, order)), energies, lengths, clocks, missing_ends, notes)


def _clocks(every: list[Series], order: list[State]) -> list[NDArray[np.intp]] | None:
    """Several files follow one another on one clock."""
    lengths, steps = dict[str, int](), {state: list[NDArray[np.intp]]() for state in order}
    for series in every:
        if series.clock is None:
            return None
        lengths[series.source] = max(lengths.get(series.source, 0), series.clock[-1] + 1)
    starts = dict(zip(lengths, np.cumsum([0, *lengths.values()]), strict=False))
    for series in every:
        steps[series.state].append(starts[series.source] + series.clock)
    return [np.concatenate(own) for own in steps.values()]


def _schedule(runs: list[Series]) -> list[State]:
    """All states in order, pieced together from the stretch that each run lists."""
    sorter: TopologicalSorter[Any] = TopologicalSorter()
    for series in runs:
        listed: list[Any] = list(dict.fromkeys(series.listed))
        if series.state not in listed:  # as with GROMACS's init-lambda
            listed = sorted([*listed, series.state], reverse=listed[0] > listed[-1])
        sorter.add(listed[0])
        for before, after in pairwise(listed):
            sorter.add(after, before)
    try:
        sorter.prepare()
    except CycleError as error:
        raise InputError(
            "These windows list their λ states in different orders. Give those of one schedule."
        ) from error
    order: list[State] = []
    ready = list(sorter.get_ready())
    while ready:  # where the lists leave the order open, λ rises
        order.append(state := min(ready))
        ready.remove(state)
        sorter.done(state)
        ready += sorter.get_ready()
    return order


def _energies(series: Series, order: list[State]) -> NDArray[np.float64]:
    energies, own = np.full((len(series.energies), len(order)), np.nan), order.index(series.state)
    listed = {k: series.listed.index(state) for k, state in enumerate(order) if state in series.listed}
    energies[:, own] = 0.0
    energies[:, list(listed)] = series.energies[:, list(listed.values())]
    if len(bad := np.flatnonzero(~np.isfinite(energies[:, own]) | (energies == -np.inf).any(axis=1))):
        raise InputError(f"{series.source}, frame {bad[0] + 1}: an energy is NaN or infinite. Rerun that window.")
    return np.asarray(energies - energies[:, [own]])
