"""The balance between a molecule's tautomers, from the absolute free energy of each under a quantum-level potential."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from feat.core.stages import Progress
from feat.errors import InputError
from feat.estimators.estimate import finite, worst
from feat.estimators.result import Result, unique
from feat.molecules.connectivity import STRETCH, bond_pairs
from feat.molecules.isomers import Compound as Isomer
from feat.potentials.base import Potential
from feat.potentials.force_field import make_potential
from feat.potentials.harmonic import quantum_correction, relaxed
from feat.potentials.named import MODELS, installed
from feat.questions.base import Answer, Question
from feat.questions.compounds import Compound
from feat.report.library import Quantity, Row
from feat.report.structures import picture_of_smiles
from feat.runs.free_energy import free_energy
from feat.states.state import State

HOPELESS = 10.0  # kcal/mol above the lowest minimum: more than entropy, conformers and real solvent together make up
_PARTS = ("classical_kcal_mol", "zero_point_kcal_mol", "symmetry_kcal_mol")


@dataclass(frozen=True)
class Form:
    """One stereoisomer of a tautomer, or a pair of enantiomers, relaxed under the potential and implicit solvent."""

    compound: Compound
    count: int
    state: State
    potential: Potential
    x: torch.Tensor
    u: float  # in kT


class Total(NamedTuple):
    """For one tautomer, in kT."""

    parts: np.ndarray  # as _PARTS names them
    error: float
    row: dict[str, Any]


class Tautomers(Question):
    name, compares = "tautomers", True
    keys = (*Question.keys, "population", *_PARTS, "potential")

    def __post_init__(self) -> None:
        if not (potential := self.potential or next(iter(installed()), None)):
            raise InputError("Tautomers need a quantum-level potential. Install one: `pip install '.[gfn2-xtb]'`.")
        object.__setattr__(self, "potential", potential)
        super().__post_init__()
        if self.potential not in MODELS:
            raise InputError(f"A force field cannot rank tautomers. Take one of {', '.join(MODELS)}.")

    def check(self, compounds: list[Compound]) -> None:
        if any(compound.files for compound in compounds):
            raise InputError("Each tautomer needs parameters of its own, so give SMILES in place of a topology.")
        super().check(compounds)

    def answer(self, compound: Compound, folder: Path, progress: Progress) -> Answer:
        from feat.molecules.prepare.tautomers import enumerated, forms, opened

        given, found, dropped = str(compound.smiles).split(), dict[str, list[Form]](), list[str]()
        candidates = opened(given) if given[1:] else {each: each for each in enumerated(given[0])}
        for k, (smiles, loose) in enumerate(candidates.items()):
            progress("tautomers", f"relaxing {len(candidates)}", k / len(candidates))
            found[smiles] = [self._form(each, count, folder) for each, count in forms(loose).items()]
        lowest = min(form.u for own in found.values() for form in own)
        for smiles, own in list(found.items()):
            floor = min(form.u for form in own)
            found[smiles] = [form for form in own if (form.u - floor) * self.per_kt < HOPELESS]
            if (gap := (floor - lowest) * self.per_kt) > HOPELESS and not given[1:]:
                dropped.append(f"{smiles} ({gap:+.0f})")
                del found[smiles]
        share = replace(self, error=self.error / 2**0.5, max_minutes=self.max_minutes / sum(map(len, found.values())))
        totals = {smiles: share._total(smiles, own, folder, progress) for smiles, own in found.items()}
        order = (
            given
            if given[1:]
            else sorted(totals, key=lambda smiles: np.nan_to_num(totals[smiles].parts.sum(), nan=math.inf))
        )
        rows = self._rows({smiles: totals[smiles] for smiles in order}, compound)
        for row in rows * bool(given[1:]):
            row["name"] = row["smiles"]
        if dropped:
            rows[0]["notes"].append(f"These are too high to matter, by so many kcal/mol: {', '.join(dropped)}.")
        return Answer(rows, list(map(picture_of_smiles, order)))

    def _form(self, smiles: str, count: int, folder: Path) -> Form:
        compound = Compound(smiles, smiles)
        state = self.state(compound, folder / compound.folder, self.solvent)
        molecule = state.stand_in.molecule
        potential = make_potential(molecule, (), torch.device("cpu"), gas_phase=state.potential)
        start, (i, j) = torch.as_tensor(molecule.positions)[None].float(), np.array(bond_pairs(molecule.topology)).T
        x, u = relaxed(potential, start, state.kt)
        if ((x[0, i] - x[0, j]).norm(dim=1) > STRETCH * (start[0, i] - start[0, j]).norm(dim=1)).any():
            x, u = relaxed(potential, start, state.kt, iterations=5)  # it slid into another tautomer
        if not u.isfinite():
            raise InputError(f"{self.potential} gives no energy for {smiles}. Try another potential.")
        return Form(compound, count, state, potential, x[0], float(u))

    def _total(self, smiles: str, own: list[Form], folder: Path, progress: Progress) -> Total:
        """The forms' partition functions add. What several forms gain over one counts as symmetry."""
        results, parts = list[Result](), []
        for form in own:
            state, molecule = form.state, form.state.stand_in.molecule
            output = folder / form.compound.folder
            results.append(result := free_energy(state, output=output, progress=progress, **self.limits))
            masses = np.array([atom.element.mass._value for atom in molecule.topology.atoms()])
            symmetry = math.log(Isomer(molecule).symmetry_number() / form.count)
            zero_point = quantum_correction(form.potential, form.x, masses, state.kt)
            parts.append([result.estimate.delta_f, zero_point, symmetry])
        f = np.sum(parts, axis=1)
        with np.errstate(invalid="ignore"):  # one form with no estimate leaves the tautomer with none
            main, total = int(np.nan_to_num(f, nan=math.inf).argmin()), -np.logaddexp.reduce(-f)
        error = float(np.linalg.norm(np.exp(total - f) * [result.estimate.error for result in results]))
        row = self.row(own[main].compound, own[main].state.stand_in.molecule, results[main])
        row |= {"verdict": worst(result.verdict for result in results), "folder": own[main].compound.folder}
        row["reasons"] = unique([reason for result in results for reason in result.reasons])
        if own[1:] or own[0].count > 1 or own[0].compound.smiles != smiles:
            names = (f"{form.compound.smiles}{' with its enantiomer' * (form.count > 1)}" for form in own)
            shares = (f"{name} ({math.exp(total - each):.0%})" for name, each in zip(names, f, strict=True))
            row["notes"] += [f"It counts {', '.join(shares)}."] * math.isfinite(total)
        return Total(np.add(parts[main], [0, 0, total - f[main]]), error, row)

    def _rows(self, totals: dict[str, Total], compound: Compound) -> list[dict[str, Any]]:
        first = next(iter(totals.values()))
        gaps = np.array([total.parts - first.parts for total in totals.values()])
        weights, rows = np.exp(gaps.sum(1).min() - gaps.sum(1)), []
        for (smiles, total), parts, weight in zip(totals.items(), gaps * self.per_kt, weights, strict=True):
            error = 0.0 if total is first else math.hypot(total.error, first.error) * self.per_kt
            values = (parts.sum(), error, weight / weights.sum(), *parts)
            row: dict[str, Any] = total.row | dict(zip(self.keys, [*map(finite, values), self.potential], strict=True))
            row |= {"smiles": smiles, "folder": f"{compound.folder}/{row['folder']}"}
            row["verdict"] = worst([row["verdict"], first.row["verdict"]])
            row["reasons"] = unique(row["reasons"] + first.row["reasons"])
            rows.append(row | dict.fromkeys(self.keys[:-1] if row["verdict"] == "unreliable" else ()))
        return rows

    def wording(self) -> Quantity:
        meaning = (
            "ΔG is from the first tautomer, and is the sum of three parts: the classical free energy with the "
            "solvent; the harmonic zero-point correction; and symmetry numbers, enantiomers and E/Z forms."
        )
        columns: dict[str, Callable[[Row], str]] = {
            "population": lambda row: "" if row["population"] is None else f"{row['population']:.3g}"
        }
        for heading, key in zip(("classical", "zero-point", "symmetry"), _PARTS, strict=True):
            columns[heading] = partial(_signed, key)
        return Quantity(f"Tautomers in {self.where}", "ΔG (kcal/mol)", self.keys, [meaning], columns)


def _signed(key: str, row: Row) -> str:
    return f"{row[key]:+z.2f}"
