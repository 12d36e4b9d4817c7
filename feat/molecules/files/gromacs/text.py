"""A top file's lines of data, after its #include, #define and #ifdef have been carried out."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from feat.errors import InputError
from feat.molecules.files.reading import existing_file, read_text

_MOST_INCLUDES = 1000


@dataclass(frozen=True)
class Line:
    section: str
    fields: list[str]
    place: str
    leap_order: bool
    """Whether the force field asks for impropers in the atom order of AMBER's LEaP."""

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.place}, in [ {self.section} ]: {problem}")


def _installed_folders() -> list[Path]:
    """Where GROMACS itself would look for a force field."""
    folders = [Path(folder) for folder in os.environ.get("GMXLIB", "").split(os.pathsep) if folder]
    if data := os.environ.get("GMXDATA"):
        folders.append(Path(data, "top"))
    if program := shutil.which("gmx") or shutil.which("gmx_mpi"):
        folders.append(Path(program).parents[1] / "share/gromacs/top")
    return [*folders, Path("/usr/local/gromacs/share/gromacs/top")]


class Preprocessor:
    def __init__(self, top: Path, include_dir: Path | None) -> None:
        self._folders = [top.parent, *([include_dir] if include_dir else _installed_folders())]
        self._defines = {"FLEXIBLE": ""}  # water with bonds, in place of constraints
        self._section, self._included = "", 0

    def lines(self, path: Path) -> Iterator[Line]:
        conditions: list[bool] = []
        for number, text in _joined_lines(read_text(path)):
            place, text = f"{path}, line {number}", text.partition(";")[0].strip()
            if text.startswith("#"):
                command, rest = re.split(r"\b\s*", text[1:].strip() + " ", maxsplit=2)[1:]
                yield from self._command(command, rest.strip(), conditions, path, place)
            elif not text or not all(conditions):
                continue
            elif text.startswith("["):
                self._section = text.strip("[] \t").lower().replace("-", "_")
            elif self._section:  # what comes before the first section is a banner
                fields = [part for word in text.split() for part in self._defines.get(word, word).split()]
                yield Line(self._section, fields, place, "_FF_AMBER_LEAP_ATOM_REORDERING" in self._defines)
        if conditions:
            raise InputError(f"{path} has an #ifdef with no #endif. Check that it is complete.")

    def _command(self, command: str, rest: str, conditions: list[bool], path: Path, place: str) -> Iterator[Line]:
        name, _, value = " ".join(rest.split()).partition(" ")
        if command in ("ifdef", "ifndef"):
            conditions.append((name in self._defines) == (command == "ifdef"))
        elif command == "else" and conditions:
            conditions[-1] = not conditions[-1]
        elif command == "endif" and conditions:
            conditions.pop()
        elif not all(conditions):
            return
        elif command == "define":
            self._defines[name] = " ".join(self._defines.get(word, word) for word in value.split())
        elif command == "undef":
            self._defines.pop(name, None)
        elif command == "include":
            yield from self.lines(self._located(rest.strip('"<>'), path, place))
        else:
            raise InputError(f"{place}: GROMACS would stop at #{command} {rest}.")

    def _located(self, name: str, beside: Path, place: str) -> Path:
        self._included += 1
        if self._included > _MOST_INCLUDES:
            raise InputError(f"{place}: over {_MOST_INCLUDES:,} files are included. Does one include itself?")
        for folder in (beside.parent, *self._folders):
            if (folder / name).is_file():
                return existing_file(folder / name, "included")
        raise InputError(
            f"{place}: the included file {name} is not there. Set `include_dir` to the folder that has it, such as "
            "GROMACS's share/gromacs/top."
        )


def _joined_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line with its number. A backslash at its end joins the next one to it."""
    start = ""
    for number, line in enumerate(text.split("\n"), 1):
        if line.rstrip().endswith("\\"):
            start += line.rstrip()[:-1] + " "
        else:
            yield number, start + line
            start = ""
