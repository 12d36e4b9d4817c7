"""The kernel as torch sees it: tensors in, tensors out, on either device."""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from feat.core.budget import check_cutoff
from feat.molecules.jumps import Jumps
from feat.molecules.parameters.layout import OUTSIDE
from feat.potentials.base import Point


def backend(device: torch.device) -> ModuleType:
    """The module that runs the kernel there: `cpu` or `cuda`."""
    return import_module(f"feat.potentials.kernel.{device.type}")


def as_arrays(value: Any, view: Callable[[Tensor], Any]) -> Any:
    """The value with `view` applied to each tensor, in tuples too."""
    if isinstance(value, tuple):
        return tuple(as_arrays(each, view) for each in value)
    return view(value) if isinstance(value, Tensor) else value


def cuda_problem() -> str | None:
    """Why Numba cannot run a kernel on the GPU, if it cannot."""
    try:
        rows = torch.tensor([[0] * 6, [1] + [0] * 5, [2, 0, 1, 0, 0, 0]], device="cuda")
        backend(rows.device).place(rows, torch.ones(1, 3, device="cuda"), torch.zeros(1, 3, 3, device="cuda"))
    except Exception as error:  # a missing toolkit fails in many ways, on import or on compiling
        cause = f"{type(error).__name__}: {str(error).strip()[:200]}".splitlines()[0]
        return f"Numba cannot compile for the GPU ({cause}). Install feat with its cuda12 or cuda13 extra."
    return None


class Kernel:
    """A force field's packed tables on a device, with the jumps that it can make."""

    def __init__(self, tables: tuple[np.ndarray, ...], device: torch.device, jumps: Jumps = Jumps()) -> None:  # noqa: B008
        arrays = (*tables, jumps.rotors.astype(np.int32), jumps.flips.astype(np.int32))
        self._launch = backend(device).Launcher([torch.as_tensor(array, device=device) for array in arrays])
        self._no_jumps = torch.zeros(0, 2, dtype=torch.int64, device=device)

    def run(
        self, x: Tensor, knobs: Tensor, steps: int, v: Tensor | None = None, jumps: Tensor | None = None
    ) -> tuple[Point, Tensor]:
        """Take `steps` leapfrog steps from velocities `v`, or offer the numbered `jumps`.

        x, v: (replicas, atoms, 3), float32. `knobs` has a row for each replica, as `layout` describes. Returns the new
        point, with parts in kJ/mol; and the new velocities, or with no steps the weighted forces, to which any step
        size but zero adds a push into the region.
        """
        check_cutoff()
        flat = x.reshape(len(x), -1).contiguous()
        moved, pushed, parts = torch.empty_like(flat), torch.empty_like(flat), flat.new_empty(len(x), OUTSIDE + 1)
        velocities = flat if v is None else v.reshape(flat.shape).contiguous()
        inputs = [flat, velocities, knobs.contiguous(), self._no_jumps if jumps is None else jumps]
        self._launch(inputs, steps, [moved, pushed, parts])
        return Point(moved.view(x.shape), parts[:, :OUTSIDE], parts[:, OUTSIDE]), pushed.view(x.shape)
