"""A set of GROMACS equilibrium λ windows."""

from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from feat.errors import InputError
from feat.readers.text import size_on_disk
from feat.readers.units import Conditions
from feat.readers.xvg import Lambda, Xvg, lambda_name, read_xvgs

MAX_GIGABYTES = 2
MAX_ENERGIES = 200_000_000  # frames of all windows, times windows


@dataclass(frozen=True)
class Windows:
    names: list[str]
    """In the order of the λ schedule, whatever the order of the files."""
    energies: list[NDArray[np.float64]]
    """For window k, u_l(x) − u_k(x) in kT, of shape (frames, windows); NaN where a file does not list l."""
    missing_ends: list[str]
    """The ends of the schedule for which there is no file."""
    notes: list[str]


def read_windows(paths: Sequence[Path], conditions: Conditions) -> Windows:
    """Read one or more dhdl.xvg files for each window, with energy differences to its neighbours at least."""
    if size_on_disk(paths) > MAX_GIGABYTES * 1e9:
        raise InputError(f"These windows hold over {MAX_GIGABYTES} GB, the limit. Keep fewer frames.")
    files: dict[Lambda, list[Xvg]] = {}
    frames = 0
    for xvg in read_xvgs(paths, conditions):
        if not xvg.fixed or xvg.start is None:
            raise InputError(f"{xvg.path} has no fixed λ, as a window has. Give switches to --forward and --reverse.")
        if not xvg.differences:
            raise InputError(f"{xvg.path} has dH/dλ but no columns of ΔH. List all states in fep-lambdas, and rerun.")
        for twin in files.setdefault(xvg.start, []):
            if np.array_equal(twin.rows[: len(xvg.rows)], xvg.rows[: len(twin.rows)]):
                raise InputError(f"{twin.path} and {xvg.path} hold the same frames, which would count twice.")
        files[xvg.start].append(xvg)
        if (frames := frames + len(xvg.rows)) * len(files) > MAX_ENERGIES:
            raise InputError(f"These windows hold over {MAX_ENERGIES:,} energies, the limit. Keep fewer frames.")
    if len(files) < 2:
        raise InputError("--windows needs the files of at least two windows, at different λ.")
    every = [xvg for group in files.values() for xvg in group]
    schedule = _schedule(every)
    order = [state for state in schedule if state in files]
    for pair in pairwise(order):
        for own, other in (pair, pair[::-1]):
            if all(xvg.column(other) is None for xvg in files[own]):
                raise InputError(
                    f"{files[own][0].path} has no ΔH to {lambda_name(other)}, the next window given. Add the windows "
                    "between them, or rerun with one λ schedule and calc-lambda-neighbors = -1."
                )
    notes = [note for xvg in every for note in xvg.notes]
    notes += [
        f"{len(group)} files are at {lambda_name(k)}, and were pooled." for k, group in files.items() if group[1:]
    ]
    if skipped := [lambda_name(state) for state in schedule[1:-1] if state not in files]:
        notes.append(f"The schedule has states for which no file was given: {'; '.join(skipped)}.")
    missing_ends = [lambda_name(state) for state in (schedule[0], schedule[-1]) if state not in files]
    del every
    energies = [np.concatenate([_energies(xvg, order) for xvg in files.pop(state)]) for state in order]
    return Windows(list(map(lambda_name, order)), energies, missing_ends, notes)


def _schedule(files: list[Xvg]) -> list[Lambda]:
    """All states in order, pieced together from the stretch that each file lists."""
    sorter: TopologicalSorter[Lambda] = TopologicalSorter()
    for xvg in files:
        listed = list(dict.fromkeys(xvg.differences.values()))
        if xvg.start not in listed:  # as with init-lambda
            listed = sorted([*listed, xvg.start or ()], reverse=listed[0] > listed[-1])
        sorter.add(listed[0])
        for before, after in pairwise(listed):
            sorter.add(after, before)
    try:
        sorter.prepare()
    except CycleError as error:
        raise InputError(
            "These windows list their λ states in different orders. Give those of one schedule."
        ) from error
    order: list[Lambda] = []
    ready = list(sorter.get_ready())
    while ready:  # where the lists leave the order open, λ rises
        order.append(state := min(ready))
        ready.remove(state)
        sorter.done(state)
        ready += sorter.get_ready()
    return order


def _energies(xvg: Xvg, order: list[Lambda]) -> NDArray[np.float64]:
    energies = np.full((len(xvg.rows), len(order)), np.nan)
    listed = {k: column for k, state in enumerate(order) if (column := xvg.column(state)) is not None}
    given = xvg.rows[:, list(listed.values())]
    if len(bad := np.flatnonzero(~(given > -np.inf).all(axis=1))):
        raise InputError(f"{xvg.path}, line {xvg.lines[bad[0]]}: an energy is NaN or −inf. Rerun that window.")
    own = order.index(xvg.start or ())
    energies[:, own] = 0.0
    energies[:, list(listed)] = given
    return np.asarray(energies - energies[:, [own]])
