"""Pictures of molecules, as SVG."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rdkit import Chem

_BOND = {False: 18, True: 52}  # pixels, without names and with them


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
