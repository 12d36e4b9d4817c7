"""The molecule types of a top file, with the parameters of each of their terms looked up."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from feat.errors import InputError
from feat.molecules.files.gromacs import parameters
from feat.molecules.files.gromacs.parameters import WILDCARD, Parameters, Types, numbers
from feat.molecules.files.gromacs.text import Line, Preprocessor

# For each section: the atoms on a line, and how many parameters each supported function has in state A.
_TERMS = {
    "bonds": (2, {1: 2, 2: 2, 6: 2}),
    "angles": (3, {1: 2, 2: 2, 5: 4}),
    "dihedrals": (4, {1: 3, 2: 2, 3: 6, 4: 3, 5: 4, 9: 3}),
    "pairs": (2, {1: 2, 2: 5}),
    "pairs_nb": (2, {1: 4}),
    "cmap": (5, {1: 0}),
    "constraints": (2, {1: 0, 2: 0}),
    "virtual_sites2": (3, {1: 1, 2: 1}),
    "virtual_sites3": (4, {1: 2, 2: 2}),
}
_WITHOUT_ENERGY = ("system", "constrainttypes", "implicit_genborn_params", "implicit_surface_params")


class Atom(NamedTuple):
    type: str
    residue_id: str
    residue: str
    name: str
    charge: float
    mass: float


class Term(NamedTuple):
    section: str
    function: int
    atoms: tuple[int, ...]
    values: list[float]
    """As in the file; but C6 and C12 for a pair, which are followed by its product of charges."""


@dataclass
class MoleculeType:
    excluded_bonds: int
    lines: dict[str, list[Line]] = field(default_factory=lambda: defaultdict(list))


@contextmanager
def _parsing(line: Line) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise line.error(f"{error} is not defined.") from error
    except (ValueError, IndexError, StopIteration) as error:
        raise line.error(f"{' '.join(line.fields)[:80]!r} lacks a field, or has one that is no number.") from error


class Top:
    """`molecules` lists each molecule type of the system with its count. Types that it does not use are not read."""

    def __init__(self, path: Path, include_dir: Path | None) -> None:
        self.parameters = Parameters()
        self.molecules: list[tuple[MoleculeType, int]] = []
        self._types: dict[str, MoleculeType] = {}
        for line in Preprocessor(path, include_dir).lines(path):
            with _parsing(line):
                self._take(line)
        if not self.molecules:
            raise InputError(f"{path} lists no [ molecules ]. Give the whole .top file, not an included .itp.")
        if not self.parameters.rule:
            raise InputError(f"{path} has no [ defaults ]. Include its force field.")

    def _take(self, line: Line) -> None:
        if line.section in _WITHOUT_ENERGY:
            return
        if line.section == "defaults":
            self.parameters.read_defaults(line)
        elif line.section == "atomtypes":
            self.parameters.read_atom_type(line)
        elif line.section in parameters.SECTIONS:
            self.parameters.read_types(line)
        elif line.section == "moleculetype":
            self._types[line.fields[0].lower()] = MoleculeType(int(line.fields[1]))
        elif line.section == "molecules":
            self.molecules += [(self._types[line.fields[0].lower()], count)] if (count := int(line.fields[1])) else []
        elif self._types and not self.molecules:
            next(reversed(self._types.values())).lines[line.section].append(line)
        elif line.section in ("atoms", *_TERMS) and not self._types:
            raise line.error("a [ moleculetype ] must come first.")
        else:
            raise _unsupported(line)

    def atoms(self, molecule: MoleculeType) -> list[Atom]:
        atoms = []
        for number, line in enumerate(molecule.lines["atoms"], 1):
            with _parsing(line):
                index, name, residue_id, residue, atom, *rest = line.fields
                if int(index) != number:
                    raise line.error(f"atom {number} has the number {index}. Number them from 1, without gaps.")
                own, kind = numbers(rest[1:3]), self.parameters.atom_types[name]
                atoms.append(Atom(name, residue_id, residue, atom, *own, *(kind.charge, kind.mass)[len(own) :]))
        return atoms

    def terms(self, molecule: MoleculeType, atoms: list[Atom]) -> list[Term]:
        terms: list[Term] = []
        leap = _LeapOrder()
        for section, lines in molecule.lines.items():
            for line in lines if section != "atoms" else ():
                with _parsing(line):
                    terms += self._terms(line, atoms, leap)
        return terms

    def _terms(self, line: Line, atoms: list[Atom], leap: "_LeapOrder") -> list[Term]:
        section, fields = line.section, line.fields
        if section == "settles":
            first = _indices(line, fields[:1], atoms)[0]
            return [Term("constraints", 1, (first, first + k), []) for k in (1, 2)]
        if section == "exclusions":
            first, *others = _indices(line, fields, atoms)
            return [Term(section, 1, (first, other), []) for other in others if other != first]
        if section not in _TERMS:
            raise _unsupported(line)
        count, functions = _TERMS[section]
        indices, function = _indices(line, fields[:count], atoms), int(fields[count]) if fields[count:] else 1
        if len(set(indices)) < count:
            raise line.error(f"it needs {count} different atoms.")
        if function not in functions:
            known = ", ".join(map(str, functions))
            raise line.error(f"function {function} is not supported, and feat leaves no term out. It reads {known}.")
        own = [atoms[k] for k in indices]
        types = tuple(self.parameters.atom_types[atom.type].bonded for atom in own)
        given = [numbers(fields[count + 1 :])] if fields[count + 1 :] else []
        if section == "constraints":
            return [Term(section, function, indices, [])]
        if section in ("pairs", "pairs_nb"):
            return [Term("pairs", 1, indices, self._pair(line, function, own, given[0] if given else None))]
        if section == "cmap":
            grid = self.parameters.cmap(types, tuple(atom.residue for atom in own))
            given = [grid] if grid else []
        elif section == "dihedrals" and not given and (found := self.parameters.dihedral(function, types)):
            pattern, given = found
            if line.leap_order and function in (2, 4):
                indices = leap.reordered(indices, pattern, given[0])
        elif not given and (listed := self.parameters.listed(f"{section[:-1]}types", function, types)):
            given = [listed]
        if not given or len(given[0]) < functions[function]:
            raise line.error(f"the types {' '.join(types)} have no parameters of function {function}.")
        return [Term(section, function, indices, values[: functions[function] or None]) for values in given]

    def _pair(self, line: Line, function: int, atoms: list[Atom], given: list[float] | None) -> list[float]:
        (a, b), table = atoms, self.parameters
        if line.section == "pairs_nb" or function == 2:
            *factors, v, w = given or [0.0, 0.0]
            if len(factors) != (3 if function == 2 else 2):
                raise ValueError
            return [*table.coefficients(v, w), factors[-1] * factors[-2] * (factors[0] if function == 2 else 1.0)]
        if not (found := table.coefficients(given[0], given[1]) if given else table.pair(a.type, b.type)):
            raise line.error(f"the types {a.type} {b.type} are not in [ pairtypes ], and gen-pairs is off.")
        return [*found, table.scale_coulomb * a.charge * b.charge]


def _unsupported(line: Line) -> InputError:
    return line.error("this section is not supported, and feat leaves no term out of the energy. Remove it.")


def _indices(line: Line, fields: list[str], atoms: list[Atom]) -> tuple[int, ...]:
    if outside := [field for field in fields if not 1 <= int(field) <= len(atoms)]:
        raise line.error(f"there is no atom {outside[0]} in a molecule of {len(atoms)}.")
    return tuple(int(field) - 1 for field in fields)


class _LeapOrder:
    """grompp's imitation of LEaP, for AMBER's newer force fields. The order of an improper's atoms sets its angle."""

    def __init__(self) -> None:
        self._seen: set[Types] = set()

    def reordered(self, atoms: tuple[int, ...], pattern: Types, values: list[float]) -> tuple[int, ...]:
        names = tuple(" " if name == WILDCARD else name for name in pattern)
        if values[1] and (names[0], names[1]) > (names[3], names[2]):
            atoms, names = atoms[::-1], names[::-1]
        if names not in self._seen:  # the first improper of its types stays as it is
            self._seen.add(names)
            return atoms
        (_, a), (_, b), (_, c) = sorted((names[k], atoms[k]) for k in (0, 1, 3))
        return a, b, atoms[2], c
