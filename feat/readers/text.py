"""A file's text, decompressed if its name says so."""

import bz2
import gzip
import lzma
import os
import re
import signal
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from feat.cores import usable_cores
from feat.errors import InputError

MAX_BYTES = 200_000_000  # after decompression
HEAD = 4000  # bytes, which tell one program's text from another's
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_OTHER_PROGRAMS = {
    "AMBER": rb"Amber +\d+ +(?:SANDER|PMEMD)|NSTEP += +\d+ +TIME",
    "NAMD": rb"#NEW FEP WINDOW|(?m:^FepE(?:nergy|_back):)",
}
_CHUNK = 1 << 22
_PER_WORKER = 2_000_000  # bytes

Content = TypeVar("Content")


def kind(path: Path) -> str:
    """The suffix that tells the format, in lower case and past any compression."""
    return (Path(path.stem) if path.suffix.lower() in _OPENERS else path).suffix.lower()


def natural_order(path: Path) -> list[tuple[int, str]]:
    """dhdl2 before dhdl10, which is the order in which they were run; a shell sorts them the other way."""
    return [(int(digits or 0), text) for digits, text in re.findall(r"(\d*)(\D*)", str(path))]


def program_of(data: bytes) -> str | None:
    """The one that wrote this, if it is neither GROMACS's nor a table."""
    return next((name for name, banner in _OTHER_PROGRAMS.items() if re.search(banner, data[:HEAD])), None)


def read_bytes(path: Path, first: int | None = None) -> bytes:
    """All of them, or only the `first` so many."""
    chunks: list[bytes] = []
    try:
        size = path.stat().st_size
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            if first:
                return file.read(first)  # type: ignore[no-any-return]
            while size <= MAX_BYTES and (chunk := file.read(_CHUNK)):
                chunks.append(chunk)
                size = sum(map(len, chunks))
    except EOFError as error:
        raise InputError(f"{path} is truncated: its compressed data end early. Copy it again.") from error
    except (OSError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    if size > MAX_BYTES:
        raise InputError(f"{path} holds more than {MAX_BYTES / 1e6:g} MB, the limit for one file. Split or thin it.")
    return b"".join(chunks)


def decoded_lines(path: Path, data: bytes, expected: str | None = None) -> tuple[list[str], bool]:
    """The lines of a UTF-8 file with these bytes, and whether the last one ends in a newline.

    Of the programs that `program_of` knows, only the `expected` one may have written it.
    """
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save it as plain text in UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{path} holds zero bytes, so it is damaged or not UTF-8 text. Save it as UTF-8.")
    if (program := program_of(data)) not in (None, expected):
        raise InputError(f"{path} is output of {program}, which holds no works. Give it to --windows, with no others.")
    return text.splitlines(), text.endswith(("\n", "\r"))


def size_on_disk(paths: Sequence[Path]) -> int:
    """A file that cannot be read counts as empty, and is reported when its turn comes."""
    return sum(os.path.getsize(path) for path in paths if os.path.isfile(path))


def in_parallel(read: Callable[[Path], Content], paths: Sequence[Path]) -> Iterator[Content]:
    """`read` of each file in order, on several cores if there is enough to read: parsing holds Python's lock."""
    cores = usable_cores() if sys.platform == "linux" else 1  # elsewhere forking is not safe
    if (workers := min(cores, len(paths), size_on_disk(paths) // _PER_WORKER, 8)) < 2:
        yield from map(read, paths)
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    pool = ProcessPoolExecutor(workers, get_context("fork"), signal.signal, (signal.SIGINT, signal.SIG_IGN))
    try:
        yield from pool.map(read, paths)
    finally:
        pool.shutdown(cancel_futures=True)


def refuse_cut_number(path: Path, cells: list[str], line: int) -> None:
    """Check the last column of a file with no final newline: programs write every number to about as many decimals."""
    *others, last = (len(cell.strip().partition(".")[2]) for cell in cells[-20:])
    if len(others) >= 5 and min(others) >= 3 and last < max(min(others) - 2 * (max(others) > min(others)), 3):
        raise InputError(
            f"{path}, line {line}: the file is incomplete (truncated): it stops at {cells[-1][:40]!r} with no newline. "
            "Finish the run or copy the file again; if that number is whole, end the line."
        )
