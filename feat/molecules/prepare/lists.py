"""Lists of compounds as people save them: SMILES files, spreadsheets' CSV, SDF and MOL2."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path

from rdkit import Chem

from feat.errors import InputError
from feat.molecules.files.reading import existing_file
from feat.molecules.prepare.structure import SDF_SUFFIXES, parse_mol2, parse_sdf, parse_smiles

MAX_COMPOUNDS, MAX_MEGABYTES = 100_000, 500
_TABLES, _LINES = (".csv", ".tsv"), (".smi", ".smiles", ".ism", ".txt")
STRUCTURES = (*SDF_SUFFIXES, ".mol2")
_TITLE_LINES = 20  # that may come before a table's heading
_SMILES = re.compile(r"(?i)#?\s*((canonical|isomeric)[ _]?)?smiles")
_NAMES = ("name", "compound name", "molecule name", "compound", "molecule", "title", "id")  # the first that is there


@dataclass(frozen=True)
class Listed:
    """`read` gives the compound, or raises InputError. `columns` is whatever else the file says of it."""

    name: str
    smiles: str | None  # as written
    read: Callable[[], Chem.Mol]
    columns: dict[str, str] = field(default_factory=dict)


def read_list(source: str) -> list[Listed]:
    """The compounds of a file, or the one of a SMILES string."""
    suffix = Path(source).suffix.lower()
    if suffix not in (*_TABLES, *_LINES, *STRUCTURES):
        if re.fullmatch(r"\.(xlsx?|ods|gz|zip)", suffix):
            raise InputError(f"{source} is not plain text. Save or unpack it as a .csv, .smi, .sdf or .mol2 file.")
        return [_of_smiles(source, "")]
    try:
        text = existing_file(source, "input", MAX_MEGABYTES).read_text(encoding="utf-8-sig")
        reader = _sdf if suffix in SDF_SUFFIXES else _mol2 if suffix == ".mol2" else _rows
        found = list(islice(reader(text, source), MAX_COMPOUNDS + 1))
    except UnicodeDecodeError as error:
        raise InputError(f"{source} is not UTF-8 text. Save it as that, or as CSV UTF-8 from a spreadsheet.") from error
    except csv.Error as error:
        raise InputError(f"Cannot read {source} as a table: {error}. Look for a stray quotation mark.") from error
    if not 0 < len(found) <= MAX_COMPOUNDS:
        raise InputError(f"{source} holds {f'over {MAX_COMPOUNDS:,} molecules. Split it' if found else 'no molecule'}.")
    return found


def listed(smiles: Iterable[str]) -> list[Listed]:
    found = [_of_smiles(str(each), "") for each in islice(smiles, MAX_COMPOUNDS + 1)]
    if not 0 < len(found) <= MAX_COMPOUNDS:
        raise InputError(f"Give from 1 to {MAX_COMPOUNDS:,} SMILES.")
    return found


def _of_smiles(smiles: str, name: str, columns: dict[str, str] | None = None) -> Listed:
    return Listed(name or smiles, smiles, partial(parse_smiles, smiles), columns or {})


def _refuse(message: str) -> Chem.Mol:
    raise InputError(message)


def _rows(text: str, source: str) -> Iterator[Listed]:
    lines, plain = text.split("\n"), Path(source).suffix.lower() in _LINES
    for first, line in enumerate(lines[:_TITLE_LINES]):
        ways = {each: next(csv.reader([line], delimiter=each, skipinitialspace=True), []) for each in ",;\t|"}
        ways = {each: cells for each, cells in ways.items() if any(_SMILES.fullmatch(cell.strip()) for cell in cells)}
        delimiter = max(ways, key=lambda each: len(ways[each]), default=None)
        if delimiter and (ways[delimiter][1:] or not plain):
            body = io.StringIO("\n".join(lines[first:]))
            return _table(csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True), source, first)
        words = line.lstrip("# ").split()
        if plain and any(map(_SMILES.fullmatch, words[:2])) and not (words[2:] and line.startswith("#")):
            rows = (each.split(None, max(len(words) - 1, 1)) for each in _uncommented(lines[first + 1 :]))
            return _table(chain([words if words[1:] else [*words, "name"]], rows), source, first)
    if not plain:
        raise InputError(f"{source} has no column called smiles. Give it a heading such as `name,smiles`.")
    pairs = ([*re.split(r"[\s,]+", line.strip(), maxsplit=1), ""] for line in _uncommented(lines) if line.strip())
    return (_of_smiles(smiles, name) for smiles, name, *_ in pairs)


def _uncommented(lines: list[str]) -> list[str]:
    return ["" if line.lstrip().startswith("#") else line for line in lines]


def _table(rows: Iterator[list[str]], source: str, skipped: int) -> Iterator[Listed]:
    heading = [cell.strip() or f"column {k}" for k, cell in enumerate(next(rows), 1)]
    plain = [re.sub(r"[\s_]+", " ", cell.lower()) for cell in heading]
    structures = [k for k, cell in enumerate(plain) if cell == "smiles"]
    structures = structures or [k for k, cell in enumerate(plain) if _SMILES.fullmatch(cell)]
    if structures[1:]:
        raise InputError(f"{source} has {len(structures)} columns of SMILES. Call just one of them smiles.")
    if repeated := [cell for cell, count in Counter(heading).items() if count > 1]:
        raise InputError(f"{source} has two columns called {repeated[0]!r}. Rename one.")
    named = next((plain.index(cell) for cell in _NAMES if cell in plain), None)
    carried = [k for k, cell in enumerate(plain) if k != structures[0] and cell != "name"]
    for number, row in enumerate(rows, skipped + 2):
        cells = [cell.strip() for cell in row] + [""] * (len(heading) - len(row))
        if not any(cells) or cells == heading:
            continue
        smiles, name = cells[structures[0]], "" if named is None else cells[named]
        columns = {heading[k]: cells[k] for k in carried if cells[k] or not heading[k].startswith("column ")}
        if any(cells[len(heading) :]):
            problem = f"Row {number} of {source} has more cells than its heading. Quote any cell with a separator."
        elif not smiles:
            problem = f"Row {number} of {source} has no SMILES."
        else:
            yield _of_smiles(smiles, name, columns)
            continue
        yield Listed(name or f"row {number}", smiles or None, partial(_refuse, problem), columns)


def _sdf(text: str, source: str) -> Iterator[Listed]:
    for number, record in enumerate(filter(str.strip, re.split(r"(?m)^\$\$\$\$.*\n?", text)), 1):
        lines, place = record.split("\n"), f"molecule {number} of {source}"
        counts = next((k for k, line in enumerate(lines) if re.search(r"V[23]000\s*$", line)), 3)
        record = "\n".join(["", "", "", *lines][counts:])  # three lines come before the counts, blank or not
        tags = {key: value.strip() for key, value in re.findall(r"(?m)^>.*<(.+)>.*\n((?:.+\n?)*)", record)}
        read = partial(parse_sdf, record, place)
        if len(re.findall("(?m)^M  END", record)) > 1:
            read = partial(_refuse, f"There is no line $$$$ after {place}.")
        yield Listed(record.partition("\n")[0].strip() or f"molecule {number}", None, read, tags)


def _mol2(text: str, source: str) -> Iterator[Listed]:
    start = "@<TRIPOS>MOLECULE"
    for number, record in enumerate(text.split(start)[1:], 1):
        name = "".join(record.split("\n")[1:2]).strip() or f"molecule {number}"
        yield Listed(name, None, partial(parse_mol2, start + record, f"molecule {number} of {source}"))
