"""Regions as users write them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from feat.errors import InputError
from feat.molecules.graph import Restraint
from feat.molecules.molecule import Molecule
from feat.molecules.torsions import atom_indices, resolve_torsion

_TORSION, _DISTANCE = "{torsion: [4, 6, 8, 14], degrees: [-120, -30]}", "{distance: [5, 17], nm: [0, 0.25]}"
_FARTHEST = 100.0  # nm


def read_region(region: Sequence[Mapping[str, Any]], molecule: Molecule) -> tuple[Restraint, ...]:
    if isinstance(region, str) or not isinstance(region, Sequence):
        raise InputError(f"A region is a list of restraints, such as [{_TORSION}], not {region!r}.")
    restraints = []
    for entry in region:
        keys = set(entry) if isinstance(entry, Mapping) else None
        if keys == {"torsion", "degrees"}:
            restraints += _arc(resolve_torsion(molecule.topology, entry["torsion"], molecule), entry["degrees"])
        elif keys == {"distance", "nm"}:
            restraints.append(_stretch(atom_indices(molecule.topology, entry["distance"], 2), entry["nm"]))
        else:
            raise InputError(
                f"A region's restraint has just the keys torsion and degrees, as in {_TORSION}, or distance and nm, as "
                f"in {_DISTANCE}: {entry!r}."
            )
    return tuple(restraints)


def _ends(given: Any) -> tuple[float, float]:
    """NaN for anything but two numbers."""
    try:
        low, high = (math.nan if isinstance(given, str) else float(end) for end in given)
    except (TypeError, ValueError):
        return math.nan, math.nan
    return low, high


def _arc(atoms: tuple[int, ...], degrees: Any) -> list[Restraint]:
    """It runs upward from the first angle to the second, wrapping at 360°. A full circle is no restraint."""
    low, high = _ends(degrees)
    if not math.isfinite(low + high):
        raise InputError(f"A restraint's degrees are two angles, such as [-120, -30], not {degrees!r}.")
    if high - low >= 360:
        return []
    half_width = math.radians((high - low) % 360) / 2
    if not half_width:
        raise InputError(
            f"The region is empty: the restraint from {low:g}° to {high:g}° has no width. "
            "It runs upward from the first angle to the second."
        )
    return [Restraint(atoms, math.radians(low) + half_width, half_width)]


def _stretch(atoms: tuple[int, ...], nm: Any) -> Restraint:
    low, high = _ends(nm)
    high = _FARTHEST if high > _FARTHEST else high
    if not 0 <= low < high:
        raise InputError(f"A restraint's nm are the least distance and a greater one, such as [0, 0.25], not {nm!r}.")
    return Restraint(atoms, (low + high) / 2, (high - low) / 2)
