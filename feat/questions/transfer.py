"""The free energy of moving a molecule from one phase to another: solvation, and partitioning between two solvents."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from feat import arguments
from feat.constants import GAS_CONSTANT, KJ_PER_KCAL
from feat.core.stages import Progress
from feat.errors import InputError
from feat.molecules.liquids import LIQUIDS
from feat.molecules.prepare.ambertools import charge_model, search_path
from feat.molecules.solvent import MODELS
from feat.questions.accuracy import MEASURED
from feat.questions.compounds import Compound
from feat.report.library import Quantity
from feat.runs.free_energy import free_energy, usable_device
from feat.states.state import MAX_TEMPERATURE, State

MAY_CHANGE = ("error", "max_minutes", "device")  # without making it another question


@dataclass(frozen=True)
class Transfer:
    """Plain data, checked. `question` is `solvation`, from the gas, or `logp`, from water."""

    question: str
    solvent: str
    error: float = 0.1  # in the unit of the answer
    temperature: float = 298.15
    charges: str = "abcg2"
    box: float | None = None
    timestep: float | None = None
    seed: int = 0
    max_minutes: float = 30.0
    device: str = "auto"

    def __post_init__(self) -> None:
        solvents = [name for name in LIQUIDS if name != "water"] if self.partitions else [*LIQUIDS, *MODELS]
        object.__setattr__(self, "solvent", arguments.choice(str(self.solvent).strip().lower(), "solvent", solvents))
        object.__setattr__(self, "temperature", arguments.number(self.temperature, "temperature", 1, MAX_TEMPERATURE))
        for name in {self.solvent, self.start} & LIQUIDS.keys():
            LIQUIDS[name].require_liquid(self.temperature)
        for name in ("error", "max_minutes"):
            arguments.positive(getattr(self, name), name)
        arguments.whole(self.seed, "seed")
        charge_model(self.charges)

    @property
    def partitions(self) -> bool:
        return self.question == "logp"

    @property
    def start(self) -> str:
        return "water" if self.partitions else "vacuum"

    @property
    def keys(self) -> tuple[str, str]:
        """Of the answer and its error."""
        return ("logp", "error") if self.partitions else ("dg_kcal_mol", "error_kcal_mol")

    @property
    def _per_kt(self) -> float:
        return -1 / math.log(10) if self.partitions else GAS_CONSTANT * self.temperature / KJ_PER_KCAL

    def answer(self, compound: Compound, folder: Path, progress: Progress) -> dict[str, Any]:
        usable_device(self.device, needs_kernel=True)  # before the charges, which take a while
        files: dict[str, Any] = compound.files_in(folder, self.charges) | {"temperature": self.temperature}
        box: dict[str, Any] = {"box": self.box, "timestep": self.timestep}
        start = State.from_files(**files, solvent=self.start, name=self.start, **(box if self.partitions else {}))
        end = State.from_files(**files, solvent=self.solvent, name=self.solvent, **box)
        limits: dict[str, Any] = {"target_error": self.error / abs(self._per_kt), "max_minutes": self.max_minutes}
        result = free_energy(start, end, seed=self.seed, device=self.device, output=folder, progress=progress, **limits)
        molecule, scales = start.stand_in.molecule, (self._per_kt, abs(self._per_kt))
        row: dict[str, Any] = {
            key: None if value is None else value * scale
            for key, value, scale in zip(self.keys, (result.delta_f, result.error), scales, strict=True)
        }
        accuracy = MEASURED.get((self.question, self.solvent, molecule.force_field))
        notes = [*end.stand_in.molecule.notes, *(accuracy.outside(molecule) if accuracy else [])]
        if not compound.files and molecule.smiles != compound.smiles:
            notes.append(f"Its open stereochemistry was taken as {molecule.smiles}, which does not change the answer.")
        if result.delta_f is not None and not result.target_reached:
            notes.append(f"The target error was not reached in {self.max_minutes:g} minutes.")
        model = {"force_field": molecule.force_field, "model_error": accuracy and accuracy.rmse}
        return row | {"verdict": result.verdict, "reasons": result.reasons, "notes": notes} | model

    def quantity(self, force_field: str | None) -> Quantity:
        where, unit = f"{self.solvent} at {self.temperature:g} K", "log units" if self.partitions else "kcal/mol"
        if self.partitions:
            title, heading = f"log P between water and {where}", "log P"
            meaning = f"This is log10([{self.solvent}] / [water]) for the neutral molecule, between the pure solvents."
        else:
            title, heading = f"Solvation free energy in {where}", "ΔG (kcal/mol)"
            meaning = "This is G(solution) − G(gas), at equal concentrations."
        model = f"{force_field or 'These parameters'} in {self.solvent} has not been measured against experiment here."
        if accuracy := MEASURED.get((self.question, self.solvent, force_field)):
            model = f"{force_field} is {accuracy.rmse:.1f} {unit} from experiment (RMSE) on {accuracy.basis}."
        return Quantity(title, heading, *self.keys, [meaning, f"Reliable means converged, not accurate. {model}"])

    def check(self, compounds: list[Compound]) -> None:
        """Refuse at once what every molecule would fail on."""
        if self.solvent not in LIQUIDS and (self.box or self.timestep):
            raise InputError("box and timestep apply only with an explicit solvent, such as water.")
        if not any(compound.files for compound in compounds):
            search_path()
