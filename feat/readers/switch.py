"""The work of one GROMACS switch, in which λ passes the states of its schedule at even times."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from feat.errors import InputError
from feat.readers.series import state_name
from feat.readers.xvg import Xvg


@dataclass(frozen=True)
class Switch:
    path: Path
    work: float
    """In kT, done on the system in the direction that the switch ran. NaN if dH/dλ is anywhere not finite."""
    duration: float
    line: int
    """The first line whose dH/dλ is not finite, or else the last line."""
    notes: list[str]


def integrated(xvg: Xvg, *, reverse: bool) -> Switch:
    """W = Σ ∫ ∂H/∂λ dλ over the components of λ, by the trapezoid rule, in the direction that the switch ran."""
    path = xvg.path
    if xvg.visited is not None:
        raise InputError(f"{xvg.path} is from an expanded-ensemble run, which is no switch. Give it to --windows.")
    if xvg.fixed:
        raise InputError(f"{path} is an equilibrium λ window, not a switch. Give all the windows to --windows.")
    if xvg.start and float(reverse) not in xvg.start:
        raise InputError(
            f"{path} starts at {state_name(xvg.start)}, so it cannot be a {'reverse' if reverse else 'forward'} "
            "switch. --forward takes the switches from λ = 0 to 1, and --reverse those from 1 to 0."
        )
    if not xvg.derivatives:
        raise InputError(f"{path} has no column labelled dH/dλ. If it lists works, give --format table.")
    times, slopes = xvg.rows[:, 0], xvg.rows[:, xvg.derivatives]
    if len(times) < 3:
        raise InputError(f"{path} is incomplete: a switch needs more than {len(times)} rows.")
    steps = np.diff(times)
    if steps.max() > 1.5 * steps.min() and len(gaps := np.flatnonzero(steps > 1.5 * np.median(steps))):
        k = gaps[0]
        raise InputError(
            f"{path}, line {xvg.lines[k + 1]}: rows are missing from time {times[k]:g} to {times[k + 1]:g}."
        )
    duration = float(times[-1] - times[0])
    if len(bad := np.flatnonzero(~np.isfinite(slopes).all(axis=1))):
        return Switch(path, math.nan, duration, int(xvg.lines[bad[0]]), xvg.notes)
    schedule = _schedule(xvg, reverse)
    knots = np.linspace(times[0], times[-1], len(schedule))
    work = sum(
        np.trapezoid(slope, np.interp(times, knots, values)) for slope, values in zip(slopes.T, schedule.T, strict=True)
    )
    return Switch(path, float(work), duration, int(xvg.lines[-1]), xvg.notes)


def _schedule(xvg: Xvg, reverse: bool) -> NDArray[np.float64]:
    """The states (n, components) that λ passes at even times. GROMACS lists them as the columns of ΔH."""
    ends = np.repeat([[float(reverse)], [float(not reverse)]], len(xvg.derivatives), axis=1)
    if not xvg.differences:
        return ends
    columns = list(xvg.differences)[:: 1 if next(iter(xvg.differences.values())) == xvg.start else -1]
    schedule = np.array([xvg.differences[k] for k in columns])
    listed = "; ".join(state_name(xvg.differences[k]) for k in columns)
    changing = np.ptp(schedule, axis=0) > 0
    if schedule.shape[1] != ends.shape[1] or not changing.any() or (schedule[[0, -1]] != ends)[:, changing].any():
        raise InputError(
            f"{xvg.path} lists only a part of its λ schedule ({listed}), so the rate of its switch is unknown. "
            "Run from one end to the other, with calc-lambda-neighbors = -1."
        )
    # The energy difference to each state vanishes just when λ passes it.
    times = xvg.rows[:, 0]
    for column, time in zip(columns, np.linspace(times[0], times[-1], len(columns)), strict=True):
        gaps = xvg.rows[:, column]
        early = column == columns[-1] and gaps.any() and not gaps[-max(3, len(gaps) // 50) :].any()
        if early or abs(np.interp(time, times, gaps)) > 0.01 + (0.01 + 1 / len(gaps)) * np.median(np.abs(gaps)):
            raise InputError(
                f"{xvg.path}: λ does not run evenly through its schedule ({listed}), for it does not reach "
                f"{state_name(xvg.differences[column])} at {time:g} ps. The switch is incomplete, or nsteps times "
                "delta-lambda is not 1."
            )
    return schedule


def check_durations(switches: list[Switch]) -> None:
    """All switches of one repeat follow one protocol; stretching a short one over 0 → 1 would give a wrong work."""
    longest = max(switches, key=lambda switch: switch.duration, default=None)
    short = [s for s in switches if longest and s.duration < longest.duration * (1 - 1e-6) and not math.isnan(s.work)]
    if longest and short:
        others = f" So do {len(short) - 1} more." if short[1:] else ""
        raise InputError(
            f"{short[0].path}, line {short[0].line}: the switch is incomplete (truncated): it stops after "
            f"{short[0].duration:g} ps, short of the {longest.duration:g} ps of {longest.path}.{others} "
            "Finish or rerun it; both directions must take the same time."
        )
