"""Files that are either whole or absent."""

import csv
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from feat.errors import InputError

_NUMBER = re.compile(r"[+-]\d*[.,]?\d+([eE][+-]?\d+)?")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to; it replaces `path` once it is complete and on disk."""
    temporary = path.with_name(f".writing-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. What was saved before is intact; "
            "free some space or fix the folder, then run the same command again."
        ) from error


def write_atomic(path: Path, content: str | bytes) -> None:
    """Write text (as UTF-8) or bytes to `path` in one step."""
    with atomic(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def _inert(cell: object) -> object:
    """Text that a spreadsheet would run as a formula, behind an apostrophe. Numbers stay numbers."""
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if formula else cell


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    """With the byte-order mark by which a spreadsheet knows UTF-8."""
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        csv.writer(file).writerows(map(_inert, row) for row in rows)


def digest(data: bytes) -> str:
    """A short name for some content."""
    return hashlib.sha256(data).hexdigest()[:16]
