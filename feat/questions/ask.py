"""The questions as Python functions."""

import os
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from feat.core.stages import Progress
from feat.errors import InputError
from feat.questions.compounds import FILE_KEYS, read_compounds, together
from feat.questions.conformers import Conformers
from feat.questions.library import Library
from feat.questions.strain import Strain
from feat.questions.tautomers import Tautomers
from feat.questions.transfer import LogP, Solvation
from feat.report.notebook import default_progress
from feat.tables import Table

QUESTIONS = {each.name: each for each in (Solvation, LogP, Conformers, Strain, Tautomers)}
Molecules = str | Path | Sequence[str]


def solvation(
    molecules: Molecules,
    solvent: str = "water",
    *,
    error: float = 0.1,
    output: str | Path | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Table:
    """G(solution) − G(gas) at equal concentrations: a row for each molecule, with `dg_kcal_mol` and `error_kcal_mol`.

    Args:
        molecules: SMILES or a list of them; a .smi, .csv, .sdf or .mol2 file; or a topology, with `coordinates`.
        solvent: an explicit or an implicit one.
        error: the target, in kcal/mol.
        output: a folder for the table, its page and each molecule's run. The same call resumes from it.
        progress: as in `free_energy`.
        settings: `temperature`, `charges`, `potential`, `weights`, `box`, `timestep`, `seed`, `device`, and
            `max_minutes` for each molecule. A topology also takes the keys of `State.from_files` that name files.
    """
    return _asked("solvation", molecules, output, progress, solvent=solvent, error=error, **settings)


def logp(
    molecules: Molecules,
    solvent: str = "octanol",
    *,
    error: float = 0.1,
    output: str | Path | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Table:
    """log10([solvent] / [water]) for the neutral form as given: a row for each molecule, with `logp` and `error`.

    The target `error` is in log units. The rest is as in `solvation`.
    """
    return _asked("logp", molecules, output, progress, solvent=solvent, error=error, **settings)


def conformers(
    molecules: Molecules,
    solvent: str = "obc2",
    *,
    error: float = 0.1,
    output: str | Path | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Table:
    """A row for each conformer within 3 kcal/mol of a molecule's lowest, with `dg_kcal_mol` and `population`.

    `error` is the target for the RMS error of those within 2 kcal/mol, and `output` also gets `conformers.sdf`. An
    implicit solvent takes another liquid's `dielectric` constant. The rest is as in `solvation`.
    """
    return _asked("conformers", molecules, output, progress, solvent=solvent, error=error, **settings)


def strain(
    poses: str | Path,
    solvent: str = "obc2",
    *,
    error: float = 0.1,
    output: str | Path | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Table:
    """A row for each pose of a 3D SDF or MOL2 file, with the free energy that it costs in solution as `dg_kcal_mol`.

    That is −RT ln of the share of free molecules whose heavy-atom torsions are all within 30° of the pose's. The rest
    is as in `solvation`.
    """
    return _asked("strain", poses, output, progress, solvent=solvent, error=error, **settings)


def tautomers(
    molecules: Molecules,
    solvent: str = "water",
    *,
    error: float = 0.1,
    output: str | Path | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Table:
    """A row for each tautomer, with `dg_kcal_mol` from the first and `population`.

    One SMILES, or each molecule of a file, has its tautomers enumerated, and the lowest comes first. A list of SMILES
    is compared as given. `potential` is by default the most accurate that is installed. The rest is as in `solvation`.
    """
    return _asked("tautomers", molecules, output, progress, solvent=solvent, error=error, **settings)


def library(question: str, molecules: Molecules, root: Path, **settings: Any) -> Library:
    files = {key: value for key in FILE_KEYS if (value := settings.pop(key, None))}
    if unknown := settings.keys() - (known := [field.name for field in fields(QUESTIONS[question])]):
        raise InputError(f"Unknown setting {min(unknown)!r}. There are {', '.join([*known, *FILE_KEYS])}.")
    asked = QUESTIONS[question](**settings)
    compounds = read_compounds(molecules, files, asked.posed)
    if asked.compares and not isinstance(molecules, str | os.PathLike):
        compounds = [together(compounds)]
    if "charges" in settings and compounds[0].files:
        raise InputError("A topology has charges of its own. Leave `charges` out, or give SMILES.")
    return Library(asked, compounds, root)


def _asked(question: str, molecules: Molecules, output: Any, progress: Progress | None, **settings: Any) -> Table:
    if output is None:
        with TemporaryDirectory(prefix="feat-") as scratch:
            return Table(row | {"folder": None} for row in _asked(question, molecules, scratch, progress, **settings))
    return library(question, molecules, Path(output), **settings).run(progress or default_progress())
