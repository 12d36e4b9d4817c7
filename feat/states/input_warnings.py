"""Says back what a state means in the molecule's own terms, and points out settings that look like mistakes."""

import math
from itertools import pairwise

import networkx as nx
import numpy as np

from feat.errors import InputError
from feat.molecules.connectivity import bond_graph, bond_pairs
from feat.molecules.graph import Restraint
from feat.molecules.molecule import Molecule
from feat.molecules.torsions import atom_names

_STRETCH = 1.15  # of its bonds' lengths: more than a chain ever spans
_CELSIUS = 100.0  # K, up to which a temperature may have been meant in °C


def _bonds(molecule: Molecule) -> nx.Graph:
    return bond_graph(len(molecule.positions), bond_pairs(molecule.topology))


def _names(molecule: Molecule, restraint: Restraint) -> str:
    names = atom_names(molecule.topology)
    return "–".join(names[k] for k in restraint.atoms)


def _chained(bonds: nx.Graph, atoms: tuple[int, ...]) -> bool:
    return all(bonds.has_edge(*pair) for pair in pairwise(atoms))


def check_distances(molecule: Molecule, region: tuple[Restraint, ...]) -> None:
    """Raise InputError for a restraint that lies beyond its atoms' reach, or that holds all of it."""
    for restraint in (each for each in region if len(each.atoms) == 2):
        chain = molecule.positions[nx.shortest_path(_bonds(molecule), *restraint.atoms)]
        reach = _STRETCH * float(np.linalg.norm(np.diff(chain, axis=0), axis=1).sum())
        low, high = restraint.middle - restraint.half_width, restraint.middle + restraint.half_width
        if low > reach or (low < 1e-9 and high > reach):
            raise InputError(
                f"The restraint from {low:.3g} to {high:.3g} nm on {_names(molecule, restraint)} excludes "
                f"{'everything' if low > reach else 'nothing'}: these atoms are never over {reach:.2f} nm apart. "
                "Distances are in nm, not Å, and atoms count from 0."
            )


def notes(molecule: Molecule, temperature: float, region: tuple[Restraint, ...]) -> list[str]:
    bonds, said, doubts = _bonds(molecule), [], []
    for restraint in region:
        names, (low, high) = _names(molecule, restraint), restraint.middle + np.array([-1, 1]) * restraint.half_width
        if len(restraint.atoms) == 2:
            said.append(f"{names} from {low:.3g} to {high:.3g} nm")
            continue
        said.append(f"{names} from {math.degrees(low):.4g}° up to {math.degrees(high):.4g}°")
        improper = any(bonds.subgraph(restraint.atoms).degree[atom] == 3 for atom in restraint.atoms)
        if not (improper or _chained(bonds, restraint.atoms)):
            shifted = [atom - 1 for atom in restraint.atoms]
            hint = f" {shifted} is one: indices count from 0." if _chained(bonds, tuple(shifted)) else ""
            doubts.append(f"The torsion {list(restraint.atoms)}, {names}, is not a chain of bonds.{hint}")
        if max(abs(low), abs(high)) < math.radians(2 * math.pi + 0.01):
            doubts.append(f"The restraint on {names} is very narrow. Its angles are read as degrees, not radians.")
    if temperature <= _CELSIUS:
        doubts.append(f"The temperature is {temperature:g} K, not °C.")
    return [f"The region is {'; '.join(said)}."] * bool(said) + doubts + list(molecule.notes)
