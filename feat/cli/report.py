"""`feat report`: finished runs, combined and tabulated."""

import argparse
import csv
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from feat.errors import InputError
from feat.report import wording
from feat.report.summary import summary, wrapped
from feat.runs.folder import FORMAT
from feat.runs.gather import Gathered, Repeats, gather
from feat.storage import write_csv
from feat.tables import aligned

_COLUMNS = [
    "job",
    "from",
    "to",
    "delta_f_kT",
    "error_kT",
    "kT_kj_mol",
    "verdict",
    "repeats",
    "seeds",
    "reasons",
    "folders",
]
_SEPARATOR = " | "  # between folders


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="feat report",
        description="Combine the repeats of each job, tabulate different jobs, and list the runs that do not count.",
        epilog="Exit status: 0 every job has a result, 2 bad input, 3 a job has no trustworthy estimate.",
    )
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help="a run, or a folder with runs below it")
    parser.add_argument("--json", action="store_true", help="print one record, in kT, and nothing else")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="also write the table to this .csv file")
    given = parser.parse_intermixed_args(arguments)
    if given.csv and given.csv.suffix.lower() != ".csv":
        raise InputError(f"--csv takes the name of a .csv file to write, not {given.csv}.")
    gathered = gather(given.folders)
    if not gathered.jobs and all(skipped.status == "empty" for skipped in gathered.skipped):
        raise InputError(f"There is no run in {given.folders[0]}. Give the output folders of `feat run`.")
    if given.csv:
        rows = _rows(gathered)
        if given.csv.exists() and not _superseded(given.csv, rows):
            raise InputError(f"{given.csv} exists, and is not an earlier report of these runs. Give another name.")
        write_csv(given.csv, [_COLUMNS, *rows])
    return show(gathered, given.json)


def _superseded(path: Path, rows: list[list[Any]]) -> bool:
    """Whether the file is a table that this command wrote, of runs that are all in the new `rows`."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            heading, *earlier = csv.reader(file)
    except (OSError, ValueError, csv.Error):
        return False
    folders = {folder for row in rows for folder in row[-1].split(_SEPARATOR)}
    return heading == _COLUMNS and all(folders.issuperset(row[-1].split(_SEPARATOR)) for row in earlier if row)


def show(gathered: Gathered, as_json: bool) -> int:
    """Print the report, and return its exit status."""
    print(json.dumps(_record(gathered), indent=2, allow_nan=False) if as_json else _text(gathered))
    return 0 if gathered.jobs and all(job.result.verdict != "unreliable" for job in gathered.jobs) else 3


def _record(gathered: Gathered) -> dict[str, Any]:
    """With one job, this is also that job's result record."""
    jobs = [
        {"name": job.name, "runs": [{"folder": str(run.folder), "seed": run.seed} for run in job.runs]}
        | job.result.to_dict()
        for job in gathered.jobs
    ]
    skipped = [vars(skipped) | {"folder": str(skipped.folder)} for skipped in gathered.skipped]
    return (jobs[0] if len(jobs) == 1 else {"format": FORMAT}) | {"jobs": jobs, "skipped": skipped}


def _text(gathered: Gathered) -> str:
    jobs = gathered.jobs
    parts = _one_job(jobs[0]) if len(jobs) == 1 else _many_jobs(jobs) if jobs else ["No run has finished."]
    if gathered.skipped:
        lines = [wrapped(f"{s.folder} ({s.status}): {s.reason}", "  - ") for s in gathered.skipped]
        parts.append("\n".join(["Not counted:", *lines]))
    return "\n\n".join(parts)


def _one_job(job: Repeats) -> list[str]:
    table = [["repeat", "seed", f"{wording.quantity(job.result)} (kT)", "verdict", "folder"]]
    for number, run in enumerate(job.runs, 1):
        value = wording.plus_minus(run.result.delta_f, run.result.error)
        table.append([str(number), str(run.seed), value, run.result.verdict, str(run.folder)])
    return [summary(replace(job.result, legs=[])), aligned(table)]


def _many_jobs(jobs: list[Repeats]) -> list[str]:
    table, remarks = [["job", "quantity", "value (kT)", "repeats", "verdict"]], []
    for job in jobs:
        result = job.result
        value = wording.plus_minus(result.delta_f, result.error)
        table.append([job.name, wording.quantity(result), value, str(len(job.runs)), result.verdict])
        # `meaning` also says which state is lower, which the sign in the table shows.
        cautions = wording.meaning(replace(result, comparison=None) if result.comparison == "stability" else result)
        remarks += [wrapped(f"{job.name}: {text}", "  - ") for text in result.reasons + cautions]
    return [aligned(table), *["\n".join(remarks)] * bool(remarks)]


def _rows(gathered: Gathered) -> list[list[Any]]:
    """A row for each state after a job's first (or for its only one), then one for each run that is not counted."""
    rows: list[list[Any]] = []
    for job in gathered.jobs:
        result, names = job.result, list(job.result.states)
        first, seeds = names[0] if names[1:] else "", " ".join(str(run.seed) for run in job.runs)
        folders = _SEPARATOR.join(str(run.folder.resolve()) for run in job.runs)
        for name in names[1:] or names:
            own = result if name == names[-1] else result.states[name]
            figures = [own.delta_f, own.error, result.kT_kj_mol, own.verdict]
            rows.append([job.name, first, name, *figures, len(job.runs), seeds, " ".join(own.reasons), folders])
    return rows + [
        [str(s.folder), *[None] * 5, s.status, 0, None, s.reason, str(s.folder.resolve())] for s in gathered.skipped
    ]
