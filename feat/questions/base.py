"""What all of a chemist's questions share: their settings, and the form of an answer."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from feat import arguments
from feat.constants import GAS_CONSTANT, KJ_PER_KCAL
from feat.core.stages import Progress
from feat.errors import InputError
from feat.estimators.result import Result
from feat.molecules.liquids import LIQUIDS
from feat.molecules.molecule import Molecule
from feat.molecules.prepare.ambertools import charge_model, search_path
from feat.molecules.solvent import MAX_DIELECTRIC, MODELS
from feat.potentials.named import checked_name
from feat.questions.accuracy import MEASURED, weak_spots
from feat.questions.compounds import Compound
from feat.report.library import Quantity
from feat.runs.free_energy import usable_device
from feat.states.state import MAX_TEMPERATURE, State

MAY_CHANGE = ("error", "max_minutes", "device")  # without making it another question


@dataclass(frozen=True)
class Answer:
    """For one compound. `pictures` are SVG, for the first rows, in place of its formula."""

    rows: list[dict[str, Any]]
    pictures: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Question(ABC):
    """Plain data, checked, so that it can be sent to another machine."""

    name: ClassVar[str]
    keys: ClassVar[tuple[str, ...]] = ("dg_kcal_mol", "error_kcal_mol")  # of the answer and its error, then others
    unit: ClassVar[str] = "kcal/mol"
    solvents: ClassVar[Sequence[str]] = (*LIQUIDS, *MODELS, "vacuum")
    posed: ClassVar[bool] = False  # whether it is asked of 3D poses
    compares: ClassVar[bool] = False  # whether a list of SMILES is one question, and not one for each
    structures: ClassVar[str | None] = None  # an SDF file that each compound's folder gets, with a record for each row

    solvent: str
    error: float = 0.1  # in the unit of the answer
    temperature: float = 298.15
    charges: str = "abcg2"
    potential: str | None = None
    weights: str | None = None
    dielectric: float | None = None
    box: float | None = None
    timestep: float | None = None
    seed: int = 0
    max_minutes: float = 30.0
    device: str = "auto"

    def __post_init__(self) -> None:
        solvent = arguments.choice(str(self.solvent).strip().lower(), "solvent", self.solvents)
        object.__setattr__(self, "solvent", solvent)
        object.__setattr__(self, "temperature", arguments.number(self.temperature, "temperature", 1, MAX_TEMPERATURE))
        if solvent in LIQUIDS:
            LIQUIDS[solvent].require_liquid(self.temperature)
        for name in ("error", "max_minutes"):
            arguments.positive(getattr(self, name), name)
        if self.dielectric is not None:
            arguments.number(self.dielectric, "dielectric", 1, MAX_DIELECTRIC)
        arguments.whole(self.seed, "seed")
        charge_model(self.charges)
        if self.potential or self.weights:
            object.__setattr__(self, "potential", checked_name(self.potential, self.weights))
            object.__setattr__(self, "weights", self.weights and os.path.abspath(self.weights))

    @abstractmethod
    def answer(self, compound: Compound, folder: Path, progress: Progress) -> Answer: ...

    @abstractmethod
    def wording(self) -> Quantity:
        """How its table is shown, without the remark on the model."""

    def quantity(self, force_field: str | None) -> Quantity:
        model = f"{force_field or 'This force field'} in {self.solvent} has not been measured against experiment here."
        if accuracy := MEASURED.get((self.name, self.solvent, force_field)):
            model = f"{force_field} is {accuracy.rmse:.2g} {self.unit} from experiment (RMSE) on {accuracy.basis}."
            model += f" It is {drugs.rmse:.2g} on {drugs.basis}." if (drugs := accuracy.drugs) else ""
        own = self.wording()
        return own._replace(remarks=[*own.remarks, f"Reliable means converged, not accurate. {model}"])

    def check(self, compounds: list[Compound]) -> None:
        """Refuse at once what every molecule would fail on."""
        if self.solvent not in LIQUIDS and (self.box or self.timestep):
            raise InputError("box and timestep apply only with an explicit solvent, such as water.")
        if self.dielectric is not None and self.solvent not in MODELS:
            raise InputError("dielectric applies only with an implicit solvent, such as obc2.")
        if not any(compound.files for compound in compounds):
            search_path()

    @property
    def where(self) -> str:
        medium = f" with a dielectric constant of {self.dielectric:g}" if self.dielectric else ""
        return f"{self.solvent}{medium} at {self.temperature:g} K"

    @property
    def per_kt(self) -> float:
        """The answer for a Δf of 1 kT."""
        return GAS_CONSTANT * self.temperature / KJ_PER_KCAL

    @property
    def limits(self) -> dict[str, Any]:
        """A job's settings."""
        own = {"target_error": self.error / abs(self.per_kt), "max_minutes": self.max_minutes, "seed": self.seed}
        return own | {"device": self.device}

    def state(self, compound: Compound, folder: Path, solvent: str, **keys: Any) -> State:
        """Named after its solvent, unless the `keys` for `State.from_files` say otherwise."""
        usable_device(self.device, needs_kernel=True)  # before the charges, which take a while
        keys = {"name": solvent, "temperature": self.temperature, **keys}
        keys |= {"potential": self.potential, "weights": self.weights}
        keys |= {"box": self.box, "timestep": self.timestep} if solvent in LIQUIDS else {}
        keys |= {"dielectric": self.dielectric} if solvent in MODELS else {}
        return State.from_files(**compound.files_in(folder, self.charges), solvent=solvent, **keys)

    def _label(self, force_field: str | None) -> str | None:
        """With a potential, the force field only meets the solvent."""
        return " with ".join(filter(None, (self.potential, force_field))) or None

    def row(self, compound: Compound, molecule: Molecule, result: Result) -> dict[str, Any]:
        """With the result's Δf as the answer."""
        row: dict[str, Any] = {}
        if result.delta_f is not None and result.error is not None:
            row = {self.keys[0]: result.delta_f * self.per_kt, self.keys[1]: result.error * abs(self.per_kt)}
        label = self._label(molecule.force_field)
        accuracy = (measured := MEASURED.get((self.name, self.solvent, label))) and measured.of(molecule)
        notes = [*molecule.notes, *weak_spots(molecule), *(accuracy.outside(molecule) if accuracy else [])]
        if not compound.files and molecule.smiles != compound.smiles:
            notes.append(f"Its open stereochemistry was taken as {molecule.smiles}, which does not change the answer.")
        if row and result.target_reached is False:
            notes.append(f"The target error was not reached in {self.max_minutes:g} minutes.")
        model = {"force_field": label, "model_error": accuracy and accuracy.rmse}
        return row | {"verdict": result.verdict, "reasons": result.reasons, "notes": notes} | model
