"""Fitting a file's coordinates to a topology: the same atoms, in its order, in one piece."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import networkx as nx
import numpy as np
import openmm
from openmm import app

from feat.errors import InputError
from feat.molecules.connectivity import COVALENT, absurd_bond, bond_graph, bond_pairs, describe


class AtomName(NamedTuple):
    """An atom as a coordinate file names it."""

    chain: str
    number: int
    insertion: str
    residue: str
    atom: str


@dataclass(frozen=True)
class Frames:
    """What a file holds: `xyz` is (frames, atoms, 3) and `boxes` (frames, 3, 3), both in nm."""

    xyz: np.ndarray
    boxes: np.ndarray | None
    names: list[AtomName] | None


def fit_frames(frames: Frames, system: openmm.System, topology: app.Topology, path: Path) -> np.ndarray:
    """The coordinates in the topology's atom order, made whole across the box, as (frames, atoms, 3).

    Names are tried first and the file's own order second. Either must give every bond a sane length.
    """
    require_atom_count(frames.xyz.shape[1], topology, path)
    require_finite(frames.xyz, path)
    problems = []
    for order in _orders(frames.names, topology):
        xyz = _make_whole(frames.xyz[:, order], frames.boxes, topology)
        problem = _other_element(frames.names, order, topology) or absurd_bond(system, topology, xyz)
        if problem is None:
            return xyz
        problems.append(problem)
    raise InputError(
        f"The coordinates in {path} do not fit the topology: {problems[0]}. Give coordinates of this molecule, with "
        "the topology's atom names or in its atom order; if these are, minimise the structure first."
    )


def require_atom_count(count: int, topology: app.Topology, path: Path) -> None:
    """Refuse a file with another number of atoms than the topology."""
    if count != topology.getNumAtoms():
        raise InputError(
            f"{path} has {count} atoms but the topology has {topology.getNumAtoms()}. Give coordinates of the same "
            "molecule, with its hydrogens and without solvent."
        )


def require_finite(xyz: np.ndarray, path: Path, first_frame: int = 0) -> None:
    """Refuse NaN and infinity in (frames, atoms, 3), a stretch of the file that starts at `first_frame`."""
    if not np.isfinite(xyz).all():
        frame, atom, _ = np.argwhere(~np.isfinite(xyz))[0]
        where = f" of frame {first_frame + frame}" if first_frame + len(xyz) > 1 else ""
        raise InputError(f"{path} has a coordinate that is not finite, at atom {atom}{where}. Give a file without NaN.")


def named_topology(names: list[AtomName]) -> app.Topology:
    """A topology of these names, without elements or bonds."""
    topology = app.Topology()
    for chain_id, in_chain in groupby(names, key=lambda name: name.chain):
        chain = topology.addChain(chain_id.strip() or None)
        for (_, number, insertion, residue_name), in_residue in groupby(in_chain, key=lambda name: name[:4]):
            residue = topology.addResidue(residue_name, chain, str(number), insertion)
            for name in in_residue:
                topology.addAtom(name.atom, None, residue)
    return topology


def standard_names(residue: str, atom: str) -> tuple[str, str]:
    """The PDB's names for a residue and an atom that each program calls something else (HID; HN, 1HB, OT1)."""
    app.PDBFile._loadNameReplacementTables()
    residue = app.PDBFile._residueNameReplacements.get(residue, residue)
    return residue, app.PDBFile._atomNameReplacements.get(residue, {}).get(atom, atom)


def _standard(residue: str, atom: str) -> str:
    return standard_names(residue.upper(), atom.upper())[1]


def _initial(name: str) -> str:
    return name.lstrip("0123456789")[:1].upper()


def _orders(names: list[AtomName] | None, topology: app.Topology) -> Iterator[list[int]]:
    """Candidates for the file's index of each of the topology's atoms."""
    if names is not None and (order := _order_by_name(names, topology)):
        yield order
    yield list(range(topology.getNumAtoms()))


def _order_by_name(names: list[AtomName], topology: app.Topology) -> list[int] | None:
    chains = list(dict.fromkeys(name.chain for name in names))
    places = [(chains.index(name.chain), name.number, name.insertion) for name in names]
    rank = {place: index for index, place in enumerate(sorted(set(places)))}
    theirs = [(rank[place], _standard(name.residue, name.atom)) for place, name in zip(places, names, strict=True)]
    ours = [(atom.residue.index, _standard(atom.residue.name, atom.name)) for atom in topology.atoms()]

    # Equal names pair up first; what is left of a residue pairs up by element, in the file's order.
    keys: list[Callable[[int, str], Hashable]] = [lambda r, name: (r, name), lambda r, name: (r, _initial(name))]
    order: dict[int, int] = {}
    for key in keys:
        free = defaultdict(list)
        for index in sorted(set(range(len(theirs))) - set(order.values())):
            free[key(*theirs[index])].append(index)
        for index, label in enumerate(ours):
            if index not in order and free[key(*label)]:
                order[index] = free[key(*label)].pop(0)
    return [order[index] for index in range(len(ours))] if len(order) == len(ours) else None


def _other_element(names: list[AtomName] | None, order: list[int], topology: app.Topology) -> str | None:
    """Describe an atom that the file names as another element, which bond lengths alone may not show."""
    for atom, index in zip(topology.atoms(), order, strict=True):
        if names is None or atom.element is None:
            continue
        if _initial(names[index].atom) not in (_initial(atom.name), atom.element.symbol[0]):
            return f"the file has {names[index].atom} in the place of atom {describe(atom)}"
    return None


def _make_whole(xyz: np.ndarray, boxes: np.ndarray | None, topology: app.Topology) -> np.ndarray:
    """Walk the bonds, moving each atom to the periodic image that is nearest its parent. Changes `xyz`."""
    # Files without a box often carry a placeholder, of 0 or 1 Å, in which a bond would be wrapped.
    if boxes is None or not (np.isfinite(boxes).all() and (np.einsum("fii->fi", boxes) > 2 * COVALENT[1]).all()):
        return xyz
    inverse = np.linalg.inv(boxes)
    for parent, child in nx.bfs_edges(bond_graph(topology.getNumAtoms(), bond_pairs(topology)), 0):
        images = np.rint(np.einsum("fi,fij->fj", xyz[:, child] - xyz[:, parent], inverse))
        xyz[:, child] -= np.einsum("fi,fij->fj", images, boxes)
    return xyz
