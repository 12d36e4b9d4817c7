"""Pictures of molecules, as SVG."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from feat.molecules.chemistry import bonds_of, smiles_of

if TYPE_CHECKING:
    from rdkit import Chem

_BOND = {False: 18, True: 52}  # pixels, without names and with them
_STICKS = 250  # pixels in a nm
_COLOURS = {"H": "#c4cad2", "C": "#4a5462", "N": "#2a5fd6", "O": "#d6372a", "S": "#d1a514", "P": "#e07b1a"}
_OTHER = "#2e9e57"


def picture(mol: "Chem.Mol", names: Sequence[str] = ()) -> str:
    """A flat drawing. With `names`, each atom carries its own; hydrogens on carbon are left out."""
    from rdkit import Chem
    from rdkit.Chem.Draw import rdMolDraw2D

    shown = Chem.RWMol(mol)
    shown.RemoveAllConformers()
    Chem.KekulizeIfPossible(shown, clearAromaticFlags=True)
    for atom, name in zip(shown.GetAtoms(), names, strict=False):
        atom.SetProp("atomNote", name)
        if atom.GetAtomicNum() == 1 and any(other.GetAtomicNum() != 6 for other in atom.GetNeighbors()):
            atom.SetAtomicNum(0)  # so that it stays
            atom.SetProp("atomLabel", "H")
    drawer = rdMolDraw2D.MolDraw2DSVG(-1, -1)
    options: Any = drawer.drawOptions()
    options.scalingFactor, options.clearBackground = _BOND[bool(names)] / 1.5, False
    options.fixedFontSize, options.annotationFontScale, options.addStereoAnnotation = 16 if names else 11, 0.7, False
    rdMolDraw2D.PrepareAndDrawMolecule(drawer, Chem.RemoveHs(shown, sanitize=False))
    drawer.FinishDrawing()
    text: str = drawer.GetDrawingText()
    return text[text.index("<svg") :]


def picture_of_smiles(smiles: str) -> str:
    from rdkit import Chem

    return picture(Chem.MolFromSmiles(smiles))


def portrait(mol: "Chem.Mol", force_field: str | None) -> dict[str, str]:
    """A `lewis_structure` with its atoms' names, by its caption."""
    names = [atom.GetProp("name") for atom in mol.GetAtoms()]
    return {", ".join(filter(None, (smiles_of(mol), force_field))): picture(mol, names)}


def sticks(mol: "Chem.Mol", x: np.ndarray, reach: np.ndarray) -> str:
    """Atoms at x in nm, seen from above, in a frame that goes so far from the origin. Near bonds hide far ones."""
    (width, height), lines = 2 * (_STICKS * reach + 8), []
    symbols, points = [atom.GetSymbol() for atom in mol.GetAtoms()], x[:, :2] * (_STICKS, -_STICKS)

    def line(start: np.ndarray, end: np.ndarray, colour: str, thickness: float) -> str:
        ends = " ".join(f"{value:.1f}" for value in (*start, *end))
        return f'<path d="M{ends}" stroke="{colour}" stroke-width="{thickness}"/>'

    for bond in sorted(map(list, bonds_of(mol)), key=lambda bond: x[bond, 2].sum()):
        middle, thickness = points[bond].mean(0), 3 if "H" in (symbols[k] for k in bond) else 6
        halo = (points[bond] + middle) / 2
        lines.append(line(halo[0], halo[1], "#fff", thickness + 3))
        lines += [line(points[k], middle, _COLOURS.get(symbols[k], _OTHER), thickness) for k in bond]
    box = f"{-width / 2:.0f} {-height / 2:.0f} {width:.0f} {height:.0f}"
    shrunk = min(1, 260 / width)
    size = f'width="{shrunk * width:.0f}" height="{shrunk * height:.0f}"'
    return f'<svg viewBox="{box}" {size} stroke-linecap="round">{"".join(lines)}</svg>'
