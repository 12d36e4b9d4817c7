"""A NumPy array of works. Pickled objects are never loaded."""

import io
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from feat.errors import InputError
from feat.readers.text import read_bytes


def read_array(path: Path) -> NDArray[np.float64]:
    """The real numbers of a .npy file that holds one row or one column of them."""
    file = io.BytesIO(read_bytes(path))
    try:
        old = np.lib.format.read_magic(file) == (1, 0)
        shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)
    except ValueError as error:
        raise InputError(f"{path} is not a .npy file: {error}.") from error
    count = math.prod(shape)
    if dtype.kind not in "fiu" or count <= 0 or count != max(shape, default=0):
        raise InputError(f"{path} must hold one row of real numbers, not {dtype} of shape {shape}.")
    data = file.read()
    if len(data) != count * dtype.itemsize:
        state = "is truncated" if len(data) < count * dtype.itemsize else "holds more than one array"
        raise InputError(f"{path} {state}: its header promises {count:,} works. Save it again.")
    return np.frombuffer(data, dtype).astype(np.float64)
