"""Pictures of conformers, and the page of a run that found them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from feat import __version__
from feat.estimators.result import Result
from feat.report import figures, wording
from feat.report.page import document, figure_row, header, picture_row
from feat.report.structures import portrait, sticks
from feat.tables import html_table, tag

if TYPE_CHECKING:
    from rdkit import Chem

MAX_DRAWN = 24  # conformers of one molecule


def gallery(mol: "Chem.Mol", structures: np.ndarray) -> list[str]:
    """Of the first structures (n, atoms, 3) in nm, all at one scale, and each turned to look most like the first."""
    heavy = np.array([atom.GetAtomicNum() > 1 for atom in mol.GetAtoms()])
    x = structures[:MAX_DRAWN] - structures[:MAX_DRAWN, heavy].mean(1, keepdims=True)
    weighted = x * np.where(heavy, 1.0, 0.1)[:, None]
    first = weighted[0] @ _rotation(np.linalg.svd(weighted[0]).Vh.T)
    turned = np.array([own @ _rotation(moved.T @ first) for own, moved in zip(x, weighted, strict=True)])
    return [sticks(mol, own, np.abs(turned).max((0, 1))[:2]) for own in turned]


def _rotation(matrix: np.ndarray) -> np.ndarray:
    """The nearest one, which never mirrors."""
    left, _, right = np.linalg.svd(matrix)
    return left * [1, 1, np.sign(np.linalg.det(left @ right))] @ right  # type: ignore[no-any-return]


def page(result: Result, mol: "Chem.Mol", settings: Mapping[str, str], arrays: Mapping[str, np.ndarray]) -> str:
    title = f"Conformers in {settings['solvent']}"
    body = [tag("h1", title), picture_row(portrait(mol, settings["force field"]))]
    if result.delta_f is None:
        return document(title, [*body, header(result, "No trustworthy list of conformers", [])])
    found, names, scale = result.metrics["conformers"], result.metrics["torsions"], result.kcal_per_kt or 1.0
    table = [["conformer", "ΔG (kcal/mol)", "population (%)", *names]]
    for k, (f, error, share, share_error, _, degrees) in enumerate(zip(*found.values(), strict=True), 1):
        values = wording.plus_minus(f, error, scale, 2), wording.plus_minus(share, share_error, 100, 2)
        table.append([str(k), *values, *map(str, degrees)])
    captions = (f"{number}: {value} kcal/mol" for number, value, *_ in table[1:])
    headline = f"{len(table) - 1} within 3 kcal/mol, with {sum(found['shares']):.1%} of the population"
    body += [
        header(result, headline, []),
        picture_row(dict(zip(captions, gallery(mol, arrays["structures"]), strict=False))),
    ]
    body += [html_table(table), tag("h2", f"Torsions in all {result.metrics['frames']:,} frames")]
    body.append(figure_row(map(figures.torsion_histogram, arrays["degrees"].T, names)))
    body += [html_table(wording.settings_table({"all conformers": settings}))]
    return document(title, [*body, tag("footer", f"feat {__version__}. Each ± is one standard error.")])
