"""`feat analyze`: a free energy from works or λ windows that the user already has."""

import argparse
import json
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Any

from feat.errors import InputError
from feat.estimators import verdict as policy
from feat.estimators.equilibration import settled
from feat.estimators.leg import analyze_leg
from feat.estimators.repeats import combine_repeats
from feat.estimators.result import Result, from_legs
from feat.estimators.windows import analyze_windows
from feat.readers.units import UNITS, Conditions
from feat.readers.windows import read_windows
from feat.readers.works import FORMATS, NAN_CHOICES, WORK_HEADING, Options, Works, read_repeat
from feat.report.page import render
from feat.report.summary import summary
from feat.runs.folder import RECORD, RESULT, SWEEP, read_json
from feat.storage import write_atomic, write_csv

MAX_BOOTSTRAP = 100_000


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="feat analyze",
        description="Estimate Δf = f(B) − f(A) from nonequilibrium works or from equilibrium λ windows.",
        epilog="Each further --forward/--reverse pair is an independent repeat. "
        "Exit status: 0 a result, 2 bad input, 3 no trustworthy estimate.",
    )
    for flag, action, text in (
        ("--forward", "append", "works done on the system going A → B: text, CSV, .npy, pmx or GROMACS .xvg"),
        ("--reverse", "append", "works done on the system going B → A"),
        ("--windows", "append", "equilibrium windows: GROMACS, AMBER or NAMD output, openmmtools' .nc, or a u_kn"),
    ):
        parser.add_argument(flag, action=action, nargs="+", type=Path, default=[], metavar="FILE", help=text)
    parser.add_argument("--unit", help=f"{', '.join(UNITS)}; needed unless the files state theirs")
    parser.add_argument("--temperature", type=float, metavar="K", help="needed unless in kT or in the xvg header")
    parser.add_argument("--format", type=str.lower, choices=FORMATS, help="pmx: reverse works are stored negated")
    parser.add_argument("--column", help="the column of works in a table: its heading, or its number from 1")
    parser.add_argument("--nan", choices=NAN_CHOICES, default="stop", help="what to do with a NaN work (default: stop)")
    parser.add_argument("--skip", type=float, metavar="SHARE", help="of each window's start (default: while it drifts)")
    parser.add_argument("--bootstrap", type=int, default=0, metavar="DRAWS", help="also take a block-bootstrap error")
    parser.add_argument("--json", action="store_true", help="print the result record, in kT, and nothing else")
    parser.add_argument("--output", type=Path, metavar="DIR", help="write result.json, report.html and the works here")
    return parser


def main(arguments: list[str]) -> int:
    began = time.perf_counter()
    given = _parser().parse_args(arguments)
    inputs = _distinct(path for group in given.forward + given.reverse + given.windows for path in group)
    conditions = Conditions(given.unit, given.temperature)
    result, works = _from_windows(given, conditions) if given.windows else _from_works(given, conditions)
    result = replace(result, seconds={"total": time.perf_counter() - began})
    record = result.to_dict()
    if given.output:
        first = [str(path) for groups in (given.forward, given.reverse, given.windows) for path, *_ in groups[:1]]
        names = [*works, "report.html", RESULT]
        if clash := [name for name in names if (given.output / name).resolve() in inputs]:
            raise InputError(f"--output would overwrite the input {given.output / clash[0]}. Choose another folder.")
        record["analysis"] = _claim(given, names)
        write_atomic(given.output / RESULT, json.dumps(record, indent=2, allow_nan=False) + "\n")
        for name, direction in works.items():
            write_csv(given.output / name, _works_table(direction))
        write_atomic(given.output / "report.html", render(result, title=" and ".join(first)).encode(errors="replace"))
    print(json.dumps(record, indent=2, allow_nan=False) if given.json else summary(result, estimators=True))
    return 3 if result.verdict == "unreliable" else 0


def _claim(given: argparse.Namespace, names: list[str]) -> dict[str, Any]:
    """The record of which analysis owns these files. It may replace its own, also once it has more inputs."""
    folder, kinds = given.output, ("forward", "reverse", "windows")
    inputs = [f"{kind} {path.resolve()}" for kind in kinds for group in getattr(given, kind) for path in group]
    options = {key: getattr(given, key) for key in ("unit", "temperature", "format", "column", "nan")}
    options |= {} if given.skip is None else {"skip": given.skip}
    own: list[str] = []
    with suppress(InputError, KeyError, TypeError):
        earlier = read_json(folder / RESULT)["analysis"]
        if earlier["options"] == options and set(earlier["inputs"]) <= set(inputs):
            own = earlier["files"]
    if taken := [name for name in (RECORD, SWEEP, *names) if (folder / name).exists() and name not in own]:
        raise InputError(f"{folder} already has a {taken[0]} that is not from this analysis. Give a new --output.")
    return {"inputs": inputs, "options": options, "files": sorted({*own, *names})}


def _distinct(paths: Iterable[Path]) -> set[Path]:
    seen: set[Path] = set()
    for path in paths:
        if path.resolve() in seen:
            raise InputError(f"{path} is given twice, which would count its works twice.")
        seen.add(path.resolve())
    return seen


def _from_works(given: argparse.Namespace, conditions: Conditions) -> tuple[Result, dict[str, Works]]:
    if not given.forward:
        raise InputError("Give the works with --forward FILE (and --reverse FILE), or λ windows with --windows FILE...")
    if given.skip is not None:
        raise InputError("--skip is for --windows. Each switch is a run of its own.")
    if given.reverse and len(given.reverse) != len(given.forward):
        raise InputError(
            f"There are {len(given.forward)} --forward and {len(given.reverse)} --reverse flags. Each pair is one "
            "repeat; put all the files of one repeat after one flag."
        )
    if given.bootstrap > MAX_BOOTSTRAP:
        raise InputError(f"--bootstrap takes at most {MAX_BOOTSTRAP:,} draws; 200 is usual.")
    options = Options(given.format, given.column, given.nan)
    pairs = zip(given.forward, given.reverse or [[]] * len(given.forward), strict=True)
    repeats = [read_repeat(forward, reverse, conditions, options) for forward, reverse in pairs]
    results = []
    tables: dict[str, Works] = {}
    for number, (forward, reverse) in enumerate(repeats, 1):
        read = {"forward": forward} | ({"reverse": reverse} if reverse else {})
        leg = analyze_leg(forward.values, reverse.values if reverse else None, bootstrap=given.bootstrap)
        if dropped := sum(works.dropped for works in read.values()):
            leg = leg.doubted(policy.dropped_reason(dropped))
        result = from_legs(["A", "B"], [leg], method="switching", absolute=False, kT_kj_mol=conditions.kT_kj_mol)
        results.append(replace(result, notes=[note for works in read.values() for note in works.notes] + result.notes))
        tables |= {f"works-{name}{f'-{number}' if repeats[1:] else ''}.csv": works for name, works in read.items()}
    return combine_repeats(results), tables


def _from_windows(given: argparse.Namespace, conditions: Conditions) -> tuple[Result, dict[str, Works]]:
    for flag in ("forward", "reverse", "format", "column", "bootstrap", "nan"):
        if getattr(given, flag) and getattr(given, flag) != "stop":
            raise InputError(f"--{flag} is for works; it cannot be used with --windows.")
    if given.skip is not None and not 0 <= given.skip < 1:
        raise InputError(f"--skip takes a share from 0 to below 1, such as 0.1, not {given.skip:g}.")
    results = []
    for paths in given.windows:
        windows = read_windows(paths, conditions)
        names, energies = windows.names, windows.energies
        kept, note = settled(names, energies, windows.runs, given.skip)
        for k, own in enumerate(kept):  # one at a time, which saves memory
            energies[k] = energies[k][own]
        clocks = windows.clocks and [clock[own] for clock, own in zip(windows.clocks, kept, strict=True)]
        doubts = [policy.missing_end_reason(name) for name in windows.missing_ends]
        result = analyze_windows(names, energies, kT_kj_mol=conditions.kT_kj_mol, doubts=doubts, clocks=clocks)
        results.append(replace(result, notes=[*windows.notes, note, *result.notes]))
    return combine_repeats(results), {}


def _works_table(works: Works) -> Iterator[tuple[str, object]]:
    yield "file", WORK_HEADING
    for path, values in works.files.items():
        yield from zip(repeat(str(path)), map(float, values))
