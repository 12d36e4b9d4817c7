"""Energy units and temperatures: what a file states, what the user states, and whether they agree."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from feat.constants import EV, GAS_CONSTANT, HARTREE, KJ_PER_KCAL
from feat.errors import InputError

_KJ_PER_MOL = {"kJ/mol": 1.0, "kcal/mol": KJ_PER_KCAL, "J/mol": 1e-3, "cal/mol": KJ_PER_KCAL / 1000}
_KJ_PER_MOL |= {"eV": EV, "meV": EV / 1000, "Hartree": HARTREE}
UNITS = ("kT", *_KJ_PER_MOL)
_MOLE = r"[\s/*·._]*(?:per[\s_])?mole?"
_SPELLINGS = {
    "kT": r"k_?b?[ *]?T|(?-i:RT)",
    "kJ/mol": rf"(?:kJ|kilojoules?)(?:{_MOLE})?",
    "kcal/mol": rf"(?:kcal|kilocalories?)(?:{_MOLE})?",
    "J/mol": rf"(?:J|joules?){_MOLE}",
    "cal/mol": rf"(?:cal|calories?){_MOLE}",
    "eV": r"eV|electron[ -]?volts?",
    "meV": r"meV",
    "Hartree": r"Hartrees?|(?-i:E_?h|Ha)|a\.u\.",
}
_ANY_UNIT = "|".join(_SPELLINGS.values())
# "kT = 2.49 kJ/mol" and "a spring of 1000 kJ/mol/nm²" give the size of something else.
_QUANTITY = re.compile(rf"(?:k_?b?T\s*[=:]\s*)?(?<![\w.])\d[\d.e+-]* ?(?:{_ANY_UNIT})(?![a-z])", re.I)
_TEMPERATURE = re.compile(r"\b(?:T|temp|temperature|at)\s*[=:]?\s*(\d+(?:\.\d+)?)\s*\(?K\b", re.I)


def mentioned_units(text: str) -> list[str]:
    """The units that a heading, a title or a comment names."""
    text = _QUANTITY.sub("", text)
    return [unit for unit, word in _SPELLINGS.items() if re.search(rf"(?<![a-z])(?:{word})(?![a-z])", text, re.I)]


def is_unit(cell: str) -> bool:
    return bool(re.fullmatch(rf"[(\[]?(?:{_ANY_UNIT})(?:\^?-1)?[)\]]?", cell.strip(), re.I))


def mentioned_temperature(text: str) -> float | None:
    """In K, if the text names just one."""
    found = set(map(float, _TEMPERATURE.findall(text)))
    return found.pop() if len(found) == 1 else None


@dataclass
class Conditions:
    """The unit and the temperature in K of one analysis, from the options and then from the files' own headers."""

    unit: str | None = None
    temperature: float | None = None
    _temperature_source: str = "--temperature"

    def __post_init__(self) -> None:
        if self.unit is not None:
            spelled = [unit for unit in UNITS if unit.lower() == self.unit.lower()]
            if not spelled:
                raise InputError(f"Unknown unit {self.unit!r}: choose from {', '.join(UNITS)}.")
            self.unit = spelled[0]
        if self.temperature is not None:
            self.agree_on_temperature(self.temperature, self._temperature_source)

    @property
    def kT_kj_mol(self) -> float | None:
        return None if self.temperature is None else GAS_CONSTANT * self.temperature

    def agree_on_temperature(self, temperature: float, source: str, rounding: float = 0.0) -> None:
        """Take the temperature that `source` states, unless another was stated before."""
        if not 0 < temperature < math.inf:
            raise InputError(f"{source} gives a temperature of {temperature:g}; it must be positive, in K.")
        if self.temperature is None:
            self.temperature, self._temperature_source = temperature, source
        elif not math.isclose(temperature, self.temperature, rel_tol=1e-5, abs_tol=rounding):  # headers hold six digits
            raise InputError(
                f"{source} says the temperature is {temperature:g} K, but {self._temperature_source} says "
                f"{self.temperature:g} K. One analysis needs one temperature."
            )

    def to_kt(self, source: str, stated: Sequence[str] = ()) -> float:
        """The factor that turns the energies of `source` into kT; `stated` are the units that it names itself."""
        if stated and self.unit and self.unit not in stated:
            raise InputError(f"{source} says its energies are in {' or '.join(stated)}, but --unit says {self.unit}.")
        if stated[1:] and not self.unit:
            raise InputError(f"{source} names the units {' and '.join(stated)}. Say which its works have with --unit.")
        unit = self.unit or next(iter(stated), None)
        if unit is None:
            raise InputError(f"{source} does not state its unit, and none is assumed. Give --unit: {', '.join(UNITS)}.")
        if unit == "kT":
            return 1.0
        if self.kT_kj_mol is None:
            raise InputError(f"{source} is in {unit}, so a temperature is needed. Give --temperature, in K.")
        return _KJ_PER_MOL[unit] / self.kT_kj_mol
