"""NumPy arrays: a list of works, or pymbar's matrix of reduced energies. Pickled objects are never loaded."""

import io
import math
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from feat.errors import InputError
from feat.readers.series import Series
from feat.readers.text import MAX_BYTES, kind, read_bytes
from feat.readers.units import Conditions

_MOST_STATES = 2000


def _array(data: bytes, source: object) -> NDArray[np.float64]:
    file = io.BytesIO(data)
    try:
        old = np.lib.format.read_magic(file) == (1, 0)
        header = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)
    except ValueError as error:
        raise InputError(f"{source} is not a .npy file: {error}.") from error
    (shape, fortran, dtype), size = header, len(data) - file.tell()
    if dtype.kind not in "fiu" or min(shape, default=1) <= 0:
        raise InputError(f"{source} must hold real numbers, not {dtype} of shape {shape}.")
    if size != (count := math.prod(shape)) * dtype.itemsize:
        state = "is truncated" if size < count * dtype.itemsize else "holds more than one array"
        raise InputError(f"{source} {state}: its header promises {count:,} numbers. Save it again.")
    return np.ndarray(shape, dtype, data, file.tell(), order="F" if fortran else "C").astype(np.float64)


def read_array(path: Path) -> NDArray[np.float64]:
    """The numbers of a .npy file that holds one row or one column of them."""
    if (array := _array(read_bytes(path), path)).size != max(array.shape, default=0):
        raise InputError(f"{path} must hold one row of real numbers, not the shape {array.shape}. Is it for --windows?")
    return array.ravel()


def _arrays(path: Path) -> list[NDArray[np.float64]]:
    if kind(path) == ".npy":
        return [_array(read_bytes(path), path)]
    try:
        with zipfile.ZipFile(io.BytesIO(read_bytes(path))) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path} holds more than {MAX_BYTES / 1e6:g} MB, the limit for one file.")
            names = archive.namelist()
            wanted = [name for name in names if name.lower().removesuffix(".npy") in ("u_kn", "u_nk", "u_kln", "n_k")]
            return [_array(archive.read(name), f"{name} in {path}") for name in wanted or names]
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} is not a whole .npz file: {error}.") from error


def read_matrix(paths: Sequence[Path], conditions: Conditions) -> Iterator[Series]:
    """One u_kn (states, all frames) or u_kln (sampled state, state, frames), and perhaps the counts N_k."""
    arrays, source = [array for path in paths for array in _arrays(path)], str(paths[0])
    matrices, rows = ([each for each in arrays if (each.ndim > 1) == wide] for wide in (True, False))
    if len(matrices) != 1 or rows[1:] or matrices[0].ndim > 3:
        shapes = ", ".join(str(each.shape) for each in arrays)
        raise InputError(f"{source} must give one u_kn and at most one N_k, not arrays of the shapes {shapes}.")
    u = matrices[0] * conditions.to_kt(source, [conditions.unit or "kT"])
    u = u.T if u.ndim == 2 and len(u) > u.shape[1] else u
    states, frames = len(u), u.shape[-1]
    if states > _MOST_STATES or (u.ndim == 3 and u.shape[1] != states):
        raise InputError(f"{source} has the shape {u.shape}, which is no u_kn or u_kln of up to {_MOST_STATES} states.")
    counts = rows[0] if rows else np.full(states, frames if u.ndim == 3 else frames / states)
    whole = counts.shape == (states,) and (counts % 1 == 0).all() and counts.min() >= 0
    if not whole or (counts.max() > frames if u.ndim == 3 else counts.sum() != frames):
        fault = "N_k does not fit" if rows else "do not divide evenly"
        raise InputError(
            f"{source} has {frames:,} frames and {states} states, which {fault}. "
            "Give each state's count as N_k, in the same .npz file or in a second .npy file."
        )
    notes = [f"{source} has no N_k, so each state was taken to have {counts[0]:,.0f} frames, in order."] * (not rows)
    for k, (count, end) in enumerate(zip(counts.astype(int), counts.astype(int).cumsum(), strict=True)):
        if count:
            own = u[k, :, :count] if u.ndim == 3 else u[:, end - count : end]
            yield Series(f"{source} (state {k})", k, range(states), own.T, notes=notes)
