"""How far each model has been from experiment, and whether a molecule is like those on which that was measured."""

from dataclasses import dataclass

from feat.molecules.chemistry import known_structure
from feat.molecules.molecule import Molecule

_SMALL = 30  # atoms


@dataclass(frozen=True)
class Accuracy:
    """The figures of docs/solvation.md and docs/potentials.md. Nothing is fitted to them."""

    rmse: float  # in the unit of the answer
    basis: str
    most_atoms: int
    elements: tuple[str, ...]
    drugs: "Accuracy | None" = None  # which holds instead for a molecule of drug size

    def of(self, molecule: Molecule) -> "Accuracy":
        return self.drugs if self.drugs and len(molecule.positions) > _SMALL else self

    def outside(self, molecule: Molecule) -> list[str]:
        symbols = [atom.element.symbol for atom in molecule.topology.atoms()]
        ways = [f"has {len(symbols)} atoms, and they had up to {self.most_atoms}"] * (len(symbols) > self.most_atoms)
        ways += [f"has {symbol}, and none of them had" for symbol in sorted({*symbols} - {*self.elements})]
        return [f"It is unlike the molecules on which the model's error was measured: it {way}." for way in ways]


def weak_spots(molecule: Molecule) -> list[str]:
    """What is known to go wrong with its parameters, whatever the question."""
    if molecule.force_field != "GAFF2/ABCG2" or not (mol := known_structure(molecule)):
        return []
    from rdkit import Chem

    note = (
        "ABCG2 gives the ring nitrogens of a pyrimidine or triazine a third of their usual charge, which can make the "
        "molecule several kcal/mol less soluble in water. Compare with charges=am1bcc."
    )
    return [note] * mol.HasSubstructMatch(Chem.MolFromSmarts("[nX2;r6]c[nX2;r6]"))


_ORGANIC = ("H", "C", "N", "O", "S", "Cl", "Br", "I")
# By question, solvent and force field.
MEASURED: dict[tuple[str, str, str | None], Accuracy] = {
    ("solvation", "water", "GAFF2/ABCG2"): Accuracy(
        0.95,
        "120 small molecules of FreeSolv, to which ABCG2 was fitted",
        39,
        (*_ORGANIC, "F", "P"),
        Accuracy(3.8, "15 drug-like ones", 52, ("H", "C", "N", "O", "F", "P", "S", "Cl", "Br")),
    ),
    ("solvation", "water", "GAFF2/AM1-BCC"): Accuracy(0.84, "30 small molecules of FreeSolv", 30, _ORGANIC),
    ("logp", "octanol", "GAFF2/AM1-BCC"): Accuracy(
        0.82, "11 aromatic drug-like molecules of SAMPL6", 39, ("H", "C", "N", "O", "F", "Cl")
    ),
    ("tautomers", "water", "aimnet2 with GAFF2/ABCG2"): Accuracy(
        3.6, "57 pairs of Tautobase, where the worst was off by 12", 30, ("H", "C", "N", "O", "S", "Cl")
    ),
    ("tautomers", "water", "gfn2-xtb with GAFF2/ABCG2"): Accuracy(
        5.5, "8 pairs of Tautobase", 27, ("H", "C", "N", "O", "Cl")
    ),
    ("logp", "octanol", "GAFF2/ABCG2"): Accuracy(1.8, "6 molecules of SAMPL6", 37, ("H", "C", "N", "O", "F", "Cl")),
}
