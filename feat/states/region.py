"""Regions as users write them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import openmm.app

from feat.errors import InputError
from feat.molecules.graph import Window
from feat.molecules.torsions import resolve_torsion

_EXAMPLE = "{torsion: [4, 6, 8, 14], degrees: [-120, -30]}"


def read_region(region: Sequence[Mapping[str, Any]], topology: openmm.app.Topology) -> tuple[Window, ...]:
    """Each window runs upward from its first angle to its second, wrapping at 360°. A full circle is no window."""
    if isinstance(region, str) or not isinstance(region, Sequence):
        raise InputError(f"A region is a list of windows, such as [{_EXAMPLE}], not {region!r}.")
    windows = []
    for entry in region:
        if not isinstance(entry, Mapping) or set(entry) != {"torsion", "degrees"}:
            raise InputError(f"A region's window has just the keys torsion and degrees, as in {_EXAMPLE}: {entry!r}.")
        atoms = resolve_torsion(topology, entry["torsion"])
        try:
            low, high = (math.nan if isinstance(entry["degrees"], str) else float(a) for a in entry["degrees"])
        except (TypeError, ValueError):
            low = high = math.nan
        if not math.isfinite(low + high):
            raise InputError(f"A window's degrees are two angles, such as [-120, -30], not {entry['degrees']!r}.")
        if high - low >= 360:
            continue
        half_width = math.radians((high - low) % 360) / 2
        if not half_width:
            raise InputError(
                f"The region is empty: the window from {low:g}° to {high:g}° has no width. "
                "It runs upward from the first angle to the second."
            )
        windows.append(Window(tuple(atoms), math.radians(low) + half_width, half_width))
    return tuple(windows)
