"""The NetCDF file of openmmtools' multistate samplers, which OpenFE and YANK write too."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from feat.errors import InputError
from feat.readers.series import MAX_ENERGIES, Series, by_state, library
from feat.readers.units import Conditions


def read_multistate(paths: Sequence[Path], conditions: Conditions) -> Iterator[Series]:
    for path in paths:
        try:
            with library("netCDF4", path).Dataset(path.absolute()) as data:
                yield from _of_run(path, data, conditions)
        except (OSError, RuntimeError) as error:
            raise InputError(f"Cannot read {path} as NetCDF: {getattr(error, 'strerror', None) or error}.") from error


def _of_run(path: Path, data: Any, conditions: Conditions) -> Iterator[Series]:
    if not {"energies", "states", "last_iteration"} <= data.variables.keys():
        raise InputError(f"{path} holds no multistate energies. Give the run's main file, not its checkpoint.")
    if data["energies"].size > MAX_ENERGIES:
        raise InputError(f"{path} holds over {MAX_ENERGIES:,} energies, the limit. Keep fewer frames.")
    conditions.to_kt(str(path), ["kT"])
    if len(temperatures := _temperatures(data)) == 1:  # otherwise the states have no common kT
        conditions.agree_on_temperature(temperatures.pop(), str(path))
    steps = slice(1, int(np.ma.filled(data["last_iteration"][0], 0)) + 1)  # the first is before any dynamics
    energies = np.ma.filled(data["energies"][steps], np.nan)
    if not len(energies):
        raise InputError(f"{path} has no finished iteration.")
    if "neighborhoods" in data.variables:
        energies[np.ma.getdata(data["neighborhoods"][steps]) == 0] = np.nan
    note = f"{path} also has end states that were not sampled, as for a dispersion correction. They are left out."
    notes = [note] * ("unsampled_energies" in data.variables)
    yield from by_state(str(path), range(energies.shape[2]), np.asarray(data["states"][steps]), energies, notes)


def _temperatures(data: Any) -> set[float]:
    """Each state is stored as YAML, of which only this number is looked at."""
    states = data.groups["thermodynamic_states"].variables.values() if "thermodynamic_states" in data.groups else ()
    texts = (np.asarray(state[:]).astype("S").tobytes().decode(errors="replace") for state in states)
    pattern = r"temperature: !Quantity\s+unit: kelvin\s+value: ([\d.]+)"
    return {float(found) for text in texts for found in re.findall(pattern, text)}
