"""The `feat` command: picks the subcommand and turns bad input into one message and exit status 2."""

import argparse
import codecs
import errno
import io
import os
import sys
from importlib import import_module

from feat import __version__
from feat.errors import InputError, lacks_memory

# Each subcommand is the module `feat.cli.<name>`, with `main(arguments) -> exit status`.
COMMANDS = {
    "solvation": "solvation free energies, from SMILES or a file of molecules",
    "logp": "partition coefficients, likewise",
    "conformers": "conformers and their populations, likewise",
    "strain": "the free energy that a 3D pose costs in solution",
    "tautomers": "the balance between tautomers, under a quantum-level potential",
    "run": "compute a free energy from a job file or a packaged experiment",
    "list": "show the packaged experiments",
    "analyze": "estimate a free energy from works that you already have",
    "prepare": "make parameters and a job file from SMILES, SDF or MOL2",
    "report": "combine and tabulate finished runs",
}
_SPELLINGS = {"Δ": "Delta ", "λ": "lambda", "σ": "sigma", "→": "->", "±": "+/-", "−": "-", "–": "-", "…": "..."}


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(
        prog="feat",
        description="Molecular free energies with error bars that can be trusted.",
        epilog="\n".join(f"  {name:12}{text}" for name, text in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"feat {__version__}")
    parser.add_argument("command", choices=COMMANDS, help="see `feat COMMAND --help`")
    codecs.register_error("feat.spelled", _spelled)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="feat.spelled")
    command = parser.parse_args(arguments[:1]).command
    try:
        status: int = import_module(f"feat.cli.{command}").main(arguments[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # as with `| head`
        _drop_output()
        return 141
    except InputError as error:
        print(f"feat {command}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(f"feat {command}: stopped.", file=sys.stderr)
        return 130
    except Exception as error:
        if lacks_memory(error):
            cause = "There is too little memory for this job. Free some, or use fewer cores (OMP_NUM_THREADS=1)."
        elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            _drop_output()
            cause = f"Cannot write the output: {error.strerror}."
        else:
            raise
        print(
            f"feat {command}: {cause} What was saved is intact, and the same command goes on from it.", file=sys.stderr
        )
        return 2
    return status


def _drop_output() -> None:
    """So that Python does not try it again on the way out."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _spelled(error: UnicodeError) -> tuple[str, int]:
    """For a console that lacks a character."""
    assert isinstance(error, UnicodeEncodeError)
    lacking = error.object[error.start : error.end]
    return "".join(_SPELLINGS.get(c, c) for c in lacking).encode("ascii", "backslashreplace").decode(), error.end
