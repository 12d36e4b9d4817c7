"""Keeps Numba's disk cache in step with the kernel's source."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any


def stamped(function: Callable[..., Any]) -> Callable[..., Any]:
    """Put a digest of the whole kernel in a function's name: Numba itself watches only the function's own file."""
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    function.__qualname__ += "_" + hashlib.sha256(source).hexdigest()[:12]
    return function
