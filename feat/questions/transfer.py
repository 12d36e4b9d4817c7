"""The free energy of moving a molecule from one phase to another: solvation, and partitioning between two solvents."""

import math
from dataclasses import dataclass
from pathlib import Path

from feat.core.stages import Progress
from feat.errors import InputError
from feat.molecules.liquids import LIQUIDS
from feat.questions.base import Answer, Question
from feat.questions.compounds import Compound
from feat.report.library import Quantity
from feat.runs.free_energy import free_energy


class Solvation(Question):
    name, start = "solvation", "vacuum"
    solvents = Question.solvents[:-1]

    def answer(self, compound: Compound, folder: Path, progress: Progress) -> Answer:
        start, end = (self.state(compound, folder, solvent) for solvent in (self.start, self.solvent))
        result = free_energy(start, end, output=folder, progress=progress, **self.limits)
        return Answer([self.row(compound, end.stand_in.molecule, result)])

    def wording(self) -> Quantity:
        meaning = "This is G(solution) − G(gas), at equal concentrations."
        return Quantity(f"Solvation free energy in {self.where}", "ΔG (kcal/mol)", self.keys, [meaning])

    def check(self, compounds: list[Compound]) -> None:
        super().check(compounds)
        if self.dielectric is not None:
            raise InputError("A dielectric constant alone gives no sound solvation free energy. Name a real solvent.")


@dataclass(frozen=True)
class LogP(Solvation):
    charges: str = "am1bcc"  # which agree better with measured partitioning; see docs/solvation.md

    name, start, unit, keys = "logp", "water", "log units", ("logp", "error")
    solvents = tuple(name for name in LIQUIDS if name != "water")
    per_kt = -1 / math.log(10)

    def wording(self) -> Quantity:
        meaning = f"This is log10([{self.solvent}] / [water]) for the neutral molecule, between the pure solvents."
        return Quantity(f"log P between water and {self.where}", "log P", self.keys, [meaning])

    def check(self, compounds: list[Compound]) -> None:
        LIQUIDS[self.start].require_liquid(self.temperature)
        super().check(compounds)
