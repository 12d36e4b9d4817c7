"""What all readers share: finding the file, and turning a library's failure into one message."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

from openmm import app

from feat.errors import InputError

log = logging.getLogger(__name__)

MAX_MEGABYTES = 32
# Every System is built for one flexible molecule in open space.
FLEXIBLE = {"nonbondedMethod": app.NoCutoff, "constraints": None, "rigidWater": False, "removeCMMotion": False}


def existing_file(path: str | Path, role: str, max_megabytes: float = MAX_MEGABYTES) -> Path:
    """`path`, once it is known to be a readable file that is neither empty nor too large."""
    path = Path(path)
    try:
        if not path.is_file():
            problem = "is not a file" if path.exists() else "does not exist"
            raise InputError(f"The {role} file {path} {problem}. Check the path.")
        with path.open("rb") as file:
            empty = not file.read(65536).strip()
        megabytes = path.stat().st_size / 1e6
    except OSError as error:
        raise InputError(f"Cannot open the {role} file {path}: {error.strerror}. Check its permissions.") from error
    if empty:
        raise InputError(f"The {role} file {path} is empty. Write it again.")
    if megabytes > max_megabytes:
        raise InputError(
            f"The {role} file {path} has {megabytes:.0f} MB, and the limit is {max_megabytes:.0f}. "
            "Save the one molecule alone, without solvent, and with fewer frames if it has many."
        )
    return path


def read_text(path: Path) -> str:
    """The file's text, with plain line ends and no blank lines at its end."""
    return path.read_text(encoding="utf-8-sig", errors="replace").rstrip() + "\n"


@contextmanager
def text_file(text: str, name: str = "input") -> Iterator[str]:
    """`text` as a temporary ASCII file, for the OpenMM readers that take only a file name."""
    with TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_text(text, encoding="ascii", errors="replace")
        yield str(path)


@contextmanager
def reading(path: Path, kind: str, advice: str = "Check that it is complete and in that format.") -> Iterator[None]:
    """Run a library's reader: its prints are dropped, its warnings logged, and any failure is an InputError."""
    with warnings.catch_warnings(record=True) as caught, redirect_stdout(io.StringIO()):
        warnings.simplefilter("always")
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # the parsers raise anything, bare Exception included
            detail = " ".join("".join(c if c.isprintable() else " " for c in str(error)).split())[:400].rstrip(".")
            if isinstance(error, KeyError):
                detail = f"{detail} is missing"
            elif isinstance(error, ImportError):
                advice = "Install that Python package, or convert the file."
            elif isinstance(error, IndexError | AttributeError) or "NoneType" in detail or not detail:
                detail = "a line or a section is missing or cut short"
            raise InputError(f"Cannot read {path} as {kind}: {detail}. {advice}") from error
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        # Radii that the solvent model was not fitted with change the answer; the rest is chatter.
        log.log(logging.WARNING if "GB parameters" in message else logging.DEBUG, "%s: %s", path, message)
