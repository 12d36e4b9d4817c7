"""Keeps compiled code on disk, in step with the kernel's source and with the machine."""

import hashlib
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding

from feat.molecules.parameters import layout
from feat.potentials.base import SLOPE, WALL

log = logging.getLogger(__name__)


@cache
def _stamp() -> str:
    """Numba itself watches only a function's own file, and numbers the code of different CPUs without a lock."""
    source = b"".join(
        path.read_bytes() for path in [*sorted(Path(__file__).parent.glob("*.py")), Path(layout.__file__)]
    )
    machine = numba.__version__, binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    return hashlib.sha256(source + repr((machine, WALL, SLOPE)).encode()).hexdigest()[:12]


@cache
def _warn() -> None:
    log.warning("No folder can hold the compiled kernel, so each run compiles it. Set NUMBA_CACHE_DIR to one.")


def cached(jit: Callable[..., Any], **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`jit` with these options, and with a disk cache if there is anywhere to write one."""

    def compiled(function: Callable[..., Any]) -> Any:
        function.__qualname__ += "_" + _stamp()
        try:
            return jit(cache=True, **options)(function)
        except RuntimeError:
            _warn()
            return jit(**options)(function)

    return compiled
