"""Energy units and temperatures: what a file states, what the user states, and whether they agree."""

import math
import re
from dataclasses import dataclass

from feat.errors import InputError

GAS_CONSTANT = 0.00831446261815324  # kJ/(mol K)
KJ_PER_KCAL = 4.184
UNITS = ("kT", "kJ/mol", "kcal/mol")
_MENTIONS = {"kT": r"k_?b?T", "kJ/mol": r"kJ(?:mol)?", "kcal/mol": r"kcal(?:mol)?"}


def mentioned_unit(label: str) -> str | None:
    """The unit that a column or axis label names, if it names just one."""
    found = [unit for unit, word in _MENTIONS.items() if re.search(rf"(?<![a-z]){word}(?![a-z])", label, re.I)]
    return found[0] if len(found) == 1 else None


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

    def agree_on_temperature(self, temperature: float, source: str) -> None:
        """Take the temperature that `source` states, unless another was stated before."""
        if not 0 < temperature < math.inf:
            raise InputError(f"{source} gives a temperature of {temperature:g}; it must be positive, in K.")
        if self.temperature is None:
            self.temperature, self._temperature_source = temperature, source
        elif not math.isclose(temperature, self.temperature, rel_tol=1e-5):  # headers hold six digits
            raise InputError(
                f"{source} says the temperature is {temperature:g} K, but {self._temperature_source} says "
                f"{self.temperature:g} K. One analysis needs one temperature."
            )

    def to_kt(self, source: str, stated: str | None = None) -> float:
        """The factor that turns the energies of `source` into kT; `stated` is the unit in its own header."""
        if stated and self.unit and stated != self.unit:
            raise InputError(f"{source} says its energies are in {stated}, but --unit says {self.unit}.")
        unit = stated or self.unit
        if unit is None:
            raise InputError(
                f"{source} does not state its unit, and none is assumed. Give --unit {' or '.join(UNITS)}."
            )
        if unit == "kT":
            return 1.0
        if self.kT_kj_mol is None:
            raise InputError(f"{source} is in {unit}, so a temperature is needed. Give --temperature, in K.")
        return (KJ_PER_KCAL if unit == "kcal/mol" else 1.0) / self.kT_kj_mol
