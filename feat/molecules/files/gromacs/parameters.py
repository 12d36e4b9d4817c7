"""The sections of a top file that give parameters by atom type, and GROMACS's rules for looking them up."""

import math
from collections import defaultdict
from dataclasses import dataclass

from feat.molecules.files.gromacs.text import Line

Types = tuple[str, ...]
WILDCARD = "X"
SECTIONS = ("bondtypes", "angletypes", "dihedraltypes", "pairtypes", "nonbond_params", "cmaptypes")


@dataclass(frozen=True)
class AtomType:
    bonded: str
    """The type under which its bonds, angles and dihedrals are listed."""
    atomic_number: int | None
    mass: float
    charge: float
    lennard_jones: list[float]


def numbers(fields: list[str]) -> list[float]:
    return [float(field) for field in fields]


def _table(section: str, function: int) -> tuple[str, int]:
    """Proper dihedrals of the functions 1 and 9 share their parameters."""
    return section, 1 if (section, function) == ("dihedraltypes", 9) else function


class Parameters:
    def __init__(self) -> None:
        self.atom_types: dict[str, AtomType] = {}
        self.rule, self.generates_pairs, self.scale_lennard_jones, self.scale_coulomb = 0, False, 1.0, 1.0
        self._entries: dict[tuple[str, int], dict[Types, list[list[float]]]] = defaultdict(dict)
        self._last_types: Types = ()

    def read_defaults(self, line: Line) -> None:
        form, rule, *rest = line.fields
        pairs, lennard_jones, coulomb, power = [*rest, *("no", "1", "1", "12")[len(rest) :]][:4]
        if form.lower() not in ("1", "lj") or float(power) != 12:
            raise line.error("only the 12-6 Lennard-Jones form is supported, not Buckingham's or another power.")
        if self.rule or rule not in ("1", "2", "3"):
            raise line.error("there must be one such line, with the combination rule 1, 2 or 3.")
        self.rule, self.generates_pairs = int(rule), pairs.lower().startswith("y")
        self.scale_lennard_jones, self.scale_coulomb = float(lennard_jones), float(coulomb)

    def read_atom_type(self, line: Line) -> None:
        """The bonded type and the atomic number are optional. The particle type, one letter, shows which are there."""
        name, *rest = line.fields
        letter = next(k for k in (4, 3, 2) if k < len(rest) and len(rest[k]) == 1 and rest[k].isalpha())
        if rest[letter].upper() not in "AVD":
            raise line.error(f"{name} is a shell particle, which does not move at the atoms' temperature.")
        optional = rest[: letter - 2]
        bonded = optional.pop(0) if len(optional) == 2 or (optional and not optional[0].isdigit()) else name
        mass, charge = numbers(rest[letter - 2 : letter])
        atomic_number = int(optional[0]) if optional else None
        self.atom_types[name] = AtomType(bonded, atomic_number, mass, charge, numbers(rest[letter + 1 : letter + 3]))

    def read_types(self, line: Line) -> None:
        """A later line replaces one for the same types, except that adjacent dihedrals of function 9 add up."""
        section, fields = line.section, line.fields
        count = {"angletypes": 3, "dihedraltypes": 4, "cmaptypes": 5}.get(section, 2)
        if section == "dihedraltypes" and len(fields[2]) == 1 and fields[2].isdigit():
            a, b, *rest = fields  # the outer atoms of a harmonic improper, or else the inner ones
            fields = [a, WILDCARD, WILDCARD, b, *rest] if rest[0] == "2" else [WILDCARD, a, b, WILDCARD, *rest]
        types, function, values = tuple(fields[:count]), int(fields[count]), numbers(fields[count + 1 :])
        entries = self._entries[_table(section, function)]
        if section != "cmaptypes" and types not in entries and types[::-1] in entries:
            types = types[::-1]
        if function != 9 or types not in entries:
            entries[types] = [values]
        elif types == self._last_types:
            entries[types].append(values)
        elif values not in entries[types]:
            raise line.error(f"{' '.join(types)} already has other parameters of function 9, which grompp refuses.")
        self._last_types = types if function == 9 and types == next(reversed(entries)) else ()

    def listed(self, section: str, function: int, types: Types) -> list[float] | None:
        """The parameters for exactly these types, in either direction."""
        entries = self._entries[section, function]
        found = entries.get(types) or entries.get(types[::-1])
        return found[0] if found else None

    def dihedral(self, function: int, types: Types) -> tuple[Types, list[list[float]]] | None:
        """The first entry with the fewest wildcards that fits, in the direction of `types`; and its terms."""
        fitting = (
            (pattern, terms)
            for entry, terms in self._entries[_table("dihedraltypes", function)].items()
            for pattern in (entry, entry[::-1])
            if all(wanted in (WILDCARD, own) for wanted, own in zip(pattern, types, strict=True))
        )
        return min(fitting, key=lambda found: found[0].count(WILDCARD), default=None)

    def cmap(self, types: Types, residues: Types) -> list[float] | None:
        """The grid's two sizes and its energies. An entry may name each atom's residue too, as XC-ALA or N-*."""
        for entry, (values,) in self._entries["cmaptypes", 1].items():
            atoms = zip(entry, types, residues, strict=True)
            if all(wanted in (own, f"{own}-*", f"{own}-{residue}") for wanted, own, residue in atoms):
                return values
        return None

    def coefficients(self, first: float, second: float) -> tuple[float, float]:
        """C6 and C12 from a line's two numbers, which are those or else σ and ε. A negative σ means no attraction."""
        if self.rule == 1:
            return first, second
        return 4 * second * max(first, 0.0) ** 6, 4 * second * first**12

    def lennard_jones(self, a: str, b: str) -> tuple[float, float]:
        """C6 and C12 between two atom types."""
        if given := self.listed("nonbond_params", 1, (a, b)):
            return self.coefficients(*given[:2])
        (v_a, w_a), (v_b, w_b) = self.atom_types[a].lennard_jones, self.atom_types[b].lennard_jones
        v = (abs(v_a) + abs(v_b)) / 2 if self.rule == 2 else math.sqrt(abs(v_a * v_b))
        return self.coefficients(-v if min(v_a, v_b) < 0 else v, math.sqrt(w_a * w_b))

    def pair(self, a: str, b: str) -> tuple[float, float] | None:
        """C6 and C12 of a 1-4 pair that has none of its own."""
        if given := self.listed("pairtypes", 1, (a, b)):
            return self.coefficients(*given[:2])
        c6, c12 = self.lennard_jones(a, b)
        return (self.scale_lennard_jones * c6, self.scale_lennard_jones * c12) if self.generates_pairs else None
