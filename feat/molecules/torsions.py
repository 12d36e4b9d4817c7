"""Torsions by their atoms' indices or names, by a SMARTS pattern, or by a peptide's names for them."""

import re
from collections.abc import Iterator, Sequence
from numbers import Integral

import networkx as nx
import openmm.app

from feat.errors import InputError
from feat.molecules.chemistry import lewis_structure, require_rdkit, skeleton_of, smiles_of
from feat.molecules.connectivity import bond_graph, bond_pairs
from feat.molecules.molecule import Molecule

Torsion = tuple[int, int, int, int]

# The atom that ends chi1, in IUPAC's order of priority.
GAMMA_ATOMS = ("SG", "OG", "OG1", "CG", "CG1")
# The caps call their alpha carbon CH3, or C in NME, or CAY and CAT in CHARMM.
ALPHA_ATOMS = ("CA", "CH3", "C", "CAY", "CAT")


def resolve_torsion(
    topology: openmm.app.Topology, spec: str | Sequence[int | str], molecule: Molecule | None = None
) -> Torsion:
    """The four atom indices that `spec` means. It holds indices or atom names, or is a name such as "phi:2".

    Given the `molecule`, it may also be a SMARTS pattern.
    """
    if isinstance(spec, str):
        words = re.split(r"[\s,–-]+", spec.strip())
        peptide = re.match(r"(?i)(phi|psi|omega|chi)", words[0])
        named = len(set(words)) == 4 and all(_called(topology, word) for word in words)
        if molecule and not (peptide or named) and (matched := _by_pattern(molecule, spec.strip())):
            return matched
        if peptide or len(words) != 4:
            return _by_name(topology, spec)
        spec = words
    a, b, c, d = atom_indices(topology, spec, 4)
    return a, b, c, d


def atom_names(topology: openmm.app.Topology) -> list[str]:
    """With their residues, as in ALA2:CA, if there are several."""
    several = topology.getNumResidues() > 1
    return [f"{atom.residue.name}{atom.residue.id}:" * several + atom.name for atom in topology.atoms()]


def _called(topology: openmm.app.Topology, name: str) -> list[int]:
    """Letter case counts only where it tells atoms apart."""
    forms = [(full, full.rpartition(":")[2]) for full in atom_names(topology)]
    exact = [k for k, own in enumerate(forms) if name in own]
    return exact or [k for k, own in enumerate(forms) if name.upper() in map(str.upper, own)]


def _named_atom(topology: openmm.app.Topology, name: str) -> int:
    found, names = _called(topology, name.strip()), atom_names(topology)
    if len(found) > 1:
        choices = ", ".join(f"{names[k]} (index {k})" for k in found[:8])
        raise InputError(f"Several atoms are called {name!r}: {choices}. Give its full name or its index.")
    if not found:
        raise InputError(f"The molecule has no atom called {name!r}. It has {', '.join(names[:60])}.")
    return found[0]


def _by_pattern(molecule: Molecule, smarts: str) -> Torsion | None:
    """None if this is no SMARTS pattern. Matches must be one torsion, or differ by a turn of a symmetric group."""
    require_rdkit()
    from rdkit import Chem, rdBase

    with rdBase.BlockLogs():
        if " " in smarts or (pattern := Chem.MolFromSmarts(smarts)) is None:
            return None
    marks = sorted((atom.GetAtomMapNum(), atom.GetIdx()) for atom in pattern.GetAtoms() if atom.GetAtomMapNum())
    if len(chosen := [index for _, index in marks] or list(range(pattern.GetNumAtoms()))) != 4:
        raise InputError(f"The SMARTS pattern {smarts} must have four atoms, or mark four as in [C:1] to [C:4].")
    mol, names = lewis_structure(molecule), atom_names(molecule.topology)
    matches = (tuple(match[k] for k in chosen) for match in mol.GetSubstructMatches(pattern, uniquify=False))
    found = sorted({each if each[1] < each[2] else each[::-1] for each in matches})
    if not found:
        raise InputError(f"The SMARTS pattern {smarts} matches nothing in {smiles_of(mol)}. A hydrogen is [#1].")
    (a, b, c, d), kinds = found[0], list(Chem.CanonicalRankAtoms(skeleton_of(mol), breakTies=False))

    def symmetric(centre: int) -> bool:
        others = {atom.GetIdx() for atom in mol.GetAtomWithIdx(centre).GetNeighbors()} - {b, c}
        return len({kinds[k] for k in others}) == 1

    if any(i[1:3] != (b, c) or (i[0] != a and not symmetric(b)) or (i[3] != d and not symmetric(c)) for i in found):
        listed = ", ".join("-".join(names[k] for k in each) for each in found[:8])
        raise InputError(f"The SMARTS pattern {smarts} matches several torsions. Narrow it, or give one of: {listed}.")
    return a, b, c, d


def atom_indices(topology: openmm.app.Topology, spec: Sequence[int | str], count: int) -> tuple[int, ...]:
    """The atoms of a torsion (4) or of a distance (2), checked."""
    what, many = ("torsion", "four") if count == 4 else ("distance", "two")
    try:
        indices = [] if isinstance(spec, str) else list(spec)
    except TypeError:
        indices = []
    if len(indices) == count:
        indices = [_named_atom(topology, each) if isinstance(each, str) else each for each in indices]
    if len(indices) != count or not all(isinstance(i, Integral) and not isinstance(i, bool) for i in indices):
        fault = "neither four whole atom indices nor a name such as phi:2" if count == 4 else "not two atom indices"
        raise InputError(f"The {what} {spec} is {fault}.")
    found, atoms = [int(i) for i in indices], topology.getNumAtoms()
    if outside := [i for i in found if not 0 <= i < atoms]:
        raise InputError(
            f"Atom index {outside[0]} in the {what} {found} is out of range. The molecule has {atoms} atoms; "
            f"count them from 0 to {atoms - 1}."
        )
    if len(set(found)) < count:
        raise InputError(f"The {what} {found} repeats an atom. Give {many} different atoms.")
    return tuple(found)


def named_torsions(topology: openmm.app.Topology) -> dict[str, Torsion]:
    """Every phi, psi, omega and chi1, under labels such as "phi:ALA2".

    A residue's omega is the peptide bond before it, so that omega:PRO3 is the bond that is cis in a cis-proline.
    Where two chains share a residue's name and number, the chain comes first: "phi:B/CYS2".
    """
    graph, atoms = bond_graph(topology.getNumAtoms(), bond_pairs(topology)), list(topology.atoms())
    labels = [f"{r.name}{r.id}{r.insertionCode.strip()}".upper() for r in topology.residues()]
    torsions = {}
    for residue, label in zip(topology.residues(), labels, strict=True):
        chain = f"{residue.chain.id.upper()}/" if labels.count(label) > 1 else ""
        for kind, torsion in _torsions_of(residue, atoms, graph):
            torsions[f"{kind}:{chain}{label}"] = torsion
    return torsions


def _torsions_of(
    residue: openmm.app.Residue, atoms: list[openmm.app.Atom], graph: nx.Graph
) -> Iterator[tuple[str, Torsion]]:
    def neighbour(atom: int | None, names: Sequence[str], skip: int | None = None) -> int | None:
        found = {} if atom is None else {atoms[i].name.upper(): i for i in graph[atom] if i != skip}
        return next((found[name] for name in names if name in found), None)

    ca = next((atom.index for atom in residue.atoms() if atom.name.upper() == "CA"), None)
    n, c, cb = (neighbour(ca, [name]) for name in ("N", "C", "CB"))
    if n is None or c is None:
        return
    previous_c = neighbour(n, ["C", "CY"])
    candidates = {
        "phi": (previous_c, n, ca, c),
        "psi": (n, ca, c, neighbour(c, ["N", "NT"])),
        "omega": (neighbour(previous_c, ALPHA_ATOMS), previous_c, n, ca),
        "chi1": (n, ca, cb, neighbour(cb, GAMMA_ATOMS)),
    }
    for kind, (i, j, k, m) in candidates.items():
        if i is not None and j is not None and k is not None and m is not None:
            yield kind, (i, j, k, m)


def _by_name(topology: openmm.app.Topology, spec: str) -> Torsion:
    torsions = named_torsions(topology)
    if not torsions:
        raise InputError(
            f"Cannot find the torsion {spec!r}: the molecule has no amino-acid residue with atoms N, CA and C. "
            "Give four atom indices or names, such as [C1, C2, C3, O1], or a valid SMARTS pattern."
        )
    kind, *where = re.split(r"[\s:]+", spec.strip().upper())
    wanted = "".join(where)
    matches = [label for label in torsions if label.startswith(f"{kind.lower()}:") and _names(label, wanted)]
    if not matches:
        raise InputError(
            f"The molecule has no torsion {spec!r}. Give four atom indices, or one of: {', '.join(torsions)}."
        )
    if len(matches) > 1:
        raise InputError(f"The torsion {spec!r} is ambiguous. Give one of: {', '.join(matches)}.")
    return torsions[matches[0]]


def _names(label: str, wanted: str) -> bool:
    """Whether `wanted` is the label's residue: in full, without its chain, by its number alone, or left out."""
    place = label.partition(":")[2]
    residue = place.rpartition("/")[2]
    number = re.sub(r"^.{3}[A-Z]*", "", residue)
    return wanted in ("", place, residue, number)
