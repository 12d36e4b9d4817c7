"""AMBER's and NAMD's output, through alchemlyb's parsers."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from feat.errors import InputError
from feat.readers.series import Series, library
from feat.readers.text import decoded_lines, in_parallel, natural_order, read_bytes
from feat.readers.units import Conditions


def _parsed(program: str, paths: Sequence[Path], parse: Callable[[Any, list[str]], Any]) -> Any:
    """`parse` gets alchemlyb's module and copies of the files in plain text, whatever their compression."""
    module = library(f"alchemlyb.parsing.{program.lower()}", f"{program}'s output")
    module.logger.disable("alchemlyb")
    with TemporaryDirectory() as folder:
        copies = [str(Path(folder, str(k))) for k in range(len(paths))]
        for path, copy in zip(paths, copies, strict=True):
            lines, _ = decoded_lines(path, read_bytes(path), program)
            kept = lines if program == "AMBER" else filter(str.strip, lines)  # where an empty line means nothing
            Path(copy).write_text("".join(f"{line}\n" for line in kept), encoding="ascii", errors="replace")
        try:
            return parse(module, copies)
        except (ValueError, IndexError, StopIteration, TypeError, UnboundLocalError) as error:
            cause = re.sub(rf"{re.escape(folder)}.(\d+)", lambda found: str(paths[int(found[1])]), str(error))
            others, cause = f" and {len(paths) - 1} more" * bool(paths[1:]), " ".join(cause.split()) or "no windows"
            raise InputError(f"Cannot read {paths[0]}{others} as {program}'s output: {cause}.") from error


def _amber_file(path: Path) -> tuple[float, Any]:
    def parse(amber: Any, copies: list[str]) -> tuple[float, Any]:
        return (temperature := amber.file_validation(copies[0]).T), amber.extract_u_nk(copies[0], temperature)

    return _parsed("AMBER", [path], parse)  # type: ignore[no-any-return]


def read_amber(paths: Sequence[Path], conditions: Conditions) -> Iterator[Series]:
    library("alchemlyb.parsing.amber", "AMBER's output")  # once, before the workers start
    for path, (temperature, table) in zip(paths, in_parallel(_amber_file, paths), strict=True):
        conditions.agree_on_temperature(float(temperature), str(path), rounding=0.01)
        conditions.to_kt(str(path), ["kcal/mol"])
        if table is None or not len(table):
            raise InputError(f"{path} has no MBAR energies. Run with ifmbar = 1, and with clambda among mbar_lambda.")
        listed = [(float(each),) for each in table.columns]
        yield Series(str(path), (round(table.index[0][1], 4),), listed, table.to_numpy(np.float64))


def _namd_runs(paths: Sequence[Path], temperature: float) -> list[tuple[Path, Any]]:
    """The files of one run are read together, since a window may go on in the next. A run back is another run."""

    def run(own: Sequence[Path]) -> tuple[Path, Any]:
        return own[0], _parsed("NAMD", own, lambda namd, copies: namd.extract_u_nk(copies, temperature))

    try:
        return [run(paths)]
    except InputError as error:
        if not re.search("change direction|More than one lambda", str(error)) or not paths[1:]:
            raise
    folders = [list(own) for _, own in groupby(paths, lambda path: path.parent)]
    return list(map(run, folders if folders[1:] else [[path] for path in paths]))


def read_namd(paths: Sequence[Path], conditions: Conditions) -> Iterator[Series]:
    conditions.to_kt(str(paths[0]), ["kcal/mol"])
    for first, table in _namd_runs(sorted(paths, key=natural_order), float(conditions.temperature or 0)):
        for state, rows in table.groupby(level="fep-lambda", sort=True):
            if len(known := rows.dropna(axis=1, how="all").sort_index(axis=1).dropna(how="all")):
                listed = [(float(each),) for each in known.columns]
                yield Series(f"{first} (λ = {state:g})", (float(state),), listed, known.to_numpy(np.float64))
