"""Asks one question of many molecules, each in a run folder of its own, and keeps the table of their answers."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import cached_property, partial
from itertools import cycle, groupby
from pathlib import Path
from threading import Event
from typing import Any

from feat.core.stages import Progress
from feat.core.threads import allocated_cores
from feat.errors import InputError, lacks_memory
from feat.molecules.chemistry import known_structure
from feat.molecules.files import load_molecule
from feat.questions.base import MAY_CHANGE, Answer, Question
from feat.questions.compounds import Compound
from feat.report import library as report
from feat.report.structures import picture_of_smiles, portrait
from feat.runs.folder import FORMAT, locked, read_json, write_json
from feat.runs.workers import can_fork, side_by_side
from feat.storage import atomic, write_atomic, write_csv
from feat.tables import Table

log = logging.getLogger(__name__)

RECORD, ANSWER, RESULTS, PAGE = "library.json", "answer.json", "results.csv", "report.html"
_SAVE_EVERY = 60.0  # seconds between two saves of an unfinished table
_DONE = "done"


def calculate(question: Question, compounds: Sequence[Compound], root: Path, progress: Progress) -> None:
    """Leave an answer in each compound's folder. A molecule that fails does so alone.

    Side by side, molecules keep the cores busier than the parts of one job do.
    """
    stop, workers = Event(), min(allocated_cores(), len(compounds)) if can_fork() else 1

    def one(compound: Compound, tell: Progress) -> None:
        def heed(*_: object) -> None:
            if stop.is_set():
                raise KeyboardInterrupt

        heed()
        try:
            _keep(question.answer(compound, root / compound.folder, heed), root / compound.folder)
        except Exception as error:
            if lacks_memory(error):
                raise
            if not isinstance(error, InputError):
                log.exception("%s failed.", compound.name)
            cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            _keep(Answer([{"reasons": [cause]}]), root / compound.folder)
        tell(compound.folder, _DONE, 1.0)

    if workers > 1:
        side_by_side([partial(one, compound) for compound in compounds], workers, stop, progress)
    else:
        for compound in compounds:
            one(compound, progress)


def _keep(answer: Answer, folder: Path) -> None:
    write_json(folder / ANSWER, {"format": FORMAT} | asdict(answer))


class Library:
    def __init__(self, question: Question, compounds: list[Compound], root: Path) -> None:
        if len(compounds) == 1 and compounds[0].problem:
            raise InputError(compounds[0].problem)
        self.question, self.compounds, self.root = question, compounds, root
        self.distinct = list({each.folder: each for each in compounds if not each.problem}.values())
        self._formulas: dict[str | None, str] = {}  # pictures, by SMILES
        self._portrait: dict[str, str] = {}  # of a molecule that is asked about alone
        question.check(self.distinct)

    def run(self, progress: Progress, launch: Callable[[], object] | None = None) -> Table:
        """Calculate whatever is not finished, here or through `launch`, and write the table and its page."""
        with self._held():
            if len(self.compounds) == 1 and not launch:  # whose failure is the command's
                folder = self.root / self.compounds[0].folder
                _keep(self.question.answer(self.compounds[0], folder, progress), folder)
                if not self.question.compares:
                    molecule = load_molecule(**self.compounds[0].files_in(folder, self.question.charges))
                    self._portrait = portrait(mol, molecule.force_field) if (mol := known_structure(molecule)) else {}
            else:
                try:
                    launch() if launch else calculate(self.question, self.distinct, self.root, self._counter(progress))
                except BaseException:
                    with suppress(InputError):
                        self._write()
                    raise
            return self._write()

    @contextmanager
    def _held(self) -> Iterator[None]:
        """Own the folder, unless that would lose answers to another question or for other molecules."""
        job = {key: value for key, value in asdict(self.question).items() if key not in MAY_CHANGE}
        job |= {"question": self.question.name, "files": self.compounds[0].files}
        folders, other = [compound.folder for compound in self.distinct], "Give a new output folder."
        ours = RESULTS, PAGE, self.question.structures, "molecule", "molecules"
        with locked(self.root):
            if (self.root / RECORD).exists():
                stored = read_json(self.root / RECORD)
                answered = [
                    each for each in stored.get("folders", []) if any((self.root / each).glob("**/result.json"))
                ]
                begun = any((self.root / each).exists() for each in stored.get("folders", []))
                if begun and (changed := [key for key in job if stored.get("job", {}).get(key) != job[key]]):
                    before = stored.get("job", {}).get(changed[0])
                    raise InputError(f"{self.root} holds another job, whose {changed[0]} was {before!r}. {other}")
                if lost := {*answered} - {*folders}:
                    raise InputError(f"{self.root} holds {len(lost)} molecules that this list lacks. {other}")
            elif taken := [name for name in ours if name and (self.root / name).exists()]:
                raise InputError(f"{self.root} already has a {taken[0]} that is not from this job. {other}")
            write_json(self.root / RECORD, {"format": FORMAT, "job": job, "folders": folders})
            yield

    def _counter(self, progress: Progress) -> Progress:
        """Turns each finished molecule into news of the whole list, and now and then saves the table."""
        waiting = {each.folder for each in self.distinct if not (self.root / each.folder / ANSWER).exists()}
        total, fresh, began = len(self.distinct), len(waiting), time.monotonic()
        saved = began

        def count(folder: str = "", *_: object) -> None:
            nonlocal saved
            waiting.discard(folder)
            stage, now = f"{total - len(waiting)} of {total} done", time.monotonic()
            if 0 < len(waiting) < fresh:
                stage += f", about {math.ceil((now - began) / 60 * len(waiting) / (fresh - len(waiting))):,} min left"
            progress("molecules", stage, 1 - len(waiting) / max(total, 1))
            if now - saved > _SAVE_EVERY:
                self._write()
                saved = time.monotonic()

        count()
        return count

    @cached_property
    def _columns(self) -> dict[str, str]:
        """The user's own, by their names in the table."""
        ours, names = self._blank(Compound("", None)), dict[str, str]()
        given = dict.fromkeys(column for compound in self.compounds for column in compound.columns)
        for column in given:
            name = column
            while name.lower() in ours or name in names or (name != column and name in given):
                name = f"input_{name}"
            names[name] = column
        return names

    def _blank(self, compound: Compound) -> dict[str, Any]:
        row: dict[str, Any] = {"name": compound.name, "smiles": compound.smiles, **dict.fromkeys(self.question.keys)}
        row |= {"verdict": "unreliable", "reasons": [compound.problem or "It has not been calculated yet."]}
        return row | {"notes": []} | dict.fromkeys(("force_field", "model_error", "folder"))

    def _answer(self, compound: Compound) -> Answer:
        """With whole rows, which end in the user's own columns."""
        blank, answer = self._blank(compound), Answer([{}])
        if not compound.problem and (path := self.root / compound.folder / ANSWER).exists():
            stored = read_json(path)
            answer = Answer(stored["rows"], stored["pictures"])
            blank["folder"] = compound.folder if path.with_name(PAGE).exists() else None
        columns = {name: compound.columns.get(column) for name, column in self._columns.items()}
        rows: list[dict[str, Any]] = [blank | row | columns for row in answer.rows]
        rows[0]["notes"] = compound.notes + rows[0]["notes"]
        return Answer(rows, answer.pictures)

    def quantity(self, rows: Table) -> report.Quantity:
        return self.question.quantity(next((row["force_field"] for row in rows if row["force_field"]), None))

    def _formula(self, smiles: str | None) -> str:
        if smiles and smiles not in self._formulas:
            self._formulas[smiles] = picture_of_smiles(smiles.split()[0])
        return self._formulas.get(smiles, "")

    def _write(self) -> Table:
        rows, pictures, drawn = Table(), list[str](), 0
        for compound in self.compounds:
            answer = self._answer(compound)
            own = (
                answer.pictures or [self._formula(None if compound.problem else compound.smiles)]
                if drawn < report.MAX_PICTURES
                else []
            )
            rows += answer.rows
            pictures += own + [""] * (len(answer.rows) - len(own))
            drawn += len(own)
        cells = ([" ".join(value) if isinstance(value, list) else value for value in row.values()] for row in rows)
        write_csv(self.root / RESULTS, [rows[0], *cells])
        write_atomic(
            self.root / PAGE, report.page(self.quantity(rows), rows, list(self._columns), pictures, self._portrait)
        )
        if name := self.question.structures:
            with atomic(self.root / name) as path, path.open("w", encoding="utf-8", errors="replace") as file:
                file.writelines(self._records(name, rows))
        return rows

    def _records(self, name: str, rows: Table) -> Iterator[str]:
        """The structure of each row that has an answer, with that row's name and values."""
        keys = self.question.keys
        for folder, own in groupby(rows, lambda row: row[keys[0]] is not None and row["folder"]):
            records = (self.root / folder / name).read_text().split("$$$$\n")[:-1] if folder else []
            for row, record in zip(own, cycle(records)):  # a molecule may be listed twice running
                tags = "".join(f">  <{key}>\n{row[key]}\n\n" for key in (*keys, "verdict") if row[key] != "")
                yield f"{' '.join(row['name'].split()).lstrip('$')}{record[record.index(chr(10)) :]}{tags}$$$$\n"
