"""Runs the kernel on a GPU: a block of threads for each replica, with its buffers in shared memory.

The force field is the CPU's source, bound to the primitives below instead of those in `lanes`. Sums are 64-bit fixed
point, so that they do not depend on the order in which threads arrive, and a seed reproduces.
"""

import math
import types
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numba import config, cuda, float32, int64
from torch import Tensor

from feat.molecules.parameters.layout import BORN, CACHE_SLOTS, OUTSIDE, PAIR, SOLVENT, STATE_SLOTS, SUM_SLOTS
from feat.potentials.kernel import box, jumps, lanes, moves, tree
from feat.potentials.kernel.caching import cached
from feat.potentials.kernel.launch import as_arrays

WIDTH, SUMS = 1, torch.int64  # as in `cpu`
_SCALE = np.float32(2.0**28)
_LIMIT = np.float32(2.0**24)  # of one contribution, so that 2048 of them cannot overflow
_SIMULATED = bool(config.ENABLE_CUDASIM)
_WARP = 3 if _SIMULATED else 32  # the simulator runs each thread as a Python thread
_device = cuda.jit(device=True, fastmath=True)
_kernel = cuda.jit(fastmath=True) if _SIMULATED else cached(cuda.jit, fastmath=True)


def _add(sums: Any, slot: int, value: Any) -> None:
    bounded = max(value, -_LIMIT) if value < _LIMIT else _LIMIT  # NaN counts as huge
    cuda.atomic.add(sums, slot, np.int64(bounded * _SCALE))


def _store(buffer: Any, slot: int, value: Any) -> None:
    buffer[slot] = value


def _clear(sums: Any, slot: int) -> None:
    sums[slot] = 0


def _share(start: int, stop: int) -> range:
    return range(start + cuda.threadIdx.x, stop, cuda.blockDim.x)


def _barrier() -> None:
    cuda.syncthreads()


_PRIMITIVES: dict[str, Any] = {
    "load": lambda buffer, slot: buffer[slot],
    "store": _store,
    "add": _add,
    "total": lambda sums, slot: np.float32(sums[slot]) / _SCALE,
    "clear": _clear,
    "share": _share,
    "barrier": _barrier,
    "constant": lambda value: np.float32(value),
    "if_less": lambda a, b, then, otherwise: then if a < b else otherwise,
    "any_less": lambda a, b: a < b,
    "floor": lambda x: np.float32(math.floor(x)),
    "fused": lambda a, b, c: a * b + c,
    "nearest_whole": lambda x: np.float32(math.floor(x + np.float32(0.5))),
    "rough_inverse_root": lambda x: np.float32(1.0) / math.sqrt(x),
    "lookup": lambda table, offset, index: table[offset + np.int32(index)],
    "exp": lambda x: math.exp(x),
    "log": lambda x: math.log(x),
    "atan2": lambda y, x: math.atan2(y, x),
}
_bound = {getattr(lanes, name): _device(function) for name, function in _PRIMITIVES.items()}


def _retarget(original: Any) -> Any:
    """A CPU routine as a device function, with its callees retargeted too and its literals in single precision."""
    if original not in _bound:
        function = original.py_func
        scope = dict(function.__globals__)
        for name in function.__code__.co_names:
            value = scope.get(name)
            if hasattr(value, "py_func") or (name in _PRIMITIVES and value is not None):
                scope[name] = _retarget(value)
        literals = tuple(np.float32(c) if type(c) is float else c for c in function.__code__.co_consts)
        _bound[original] = _device(types.FunctionType(function.__code__.replace(co_consts=literals), scope))
    return _bound[original]


_jump, _advance, _place_one, _pull_one = map(_retarget, (jumps.jump, moves.advance, tree.place, tree.pull))
_simulate, _total, _my_share = _retarget(box.simulate), _bound[lanes.total], _bound[lanes.share]


@_kernel
def _replicas(
    starts: Any, atoms: Any, values: Any, grid: Any, rotors: Any, flips: Any,
    x: Any, v: Any, controls: Any, chosen: Any, steps: int, x_out: Any, v_out: Any, parts: Any, cache: Any,
) -> None:  # fmt: skip
    replica, width = cuda.blockIdx.x, x.shape[1]
    n = width // 3
    sums = cuda.shared.array(0, int64)
    state = cuda.shared.array(0, float32)[2 * (SUM_SLOTS * n + OUTSIDE + 1) :]  # the same memory, after `sums`
    knobs = controls[replica]
    for slot in _my_share(0, width):
        state[slot] = x[replica, slot]
        state[width + slot] = v[replica, slot]
    cuda.syncthreads()
    if len(chosen):
        _jump((starts, atoms, values, grid), rotors, flips, n, state, sums, cache[replica], knobs, chosen)
    else:
        _advance((starts, atoms, values, grid), n, state, sums, cache[replica], knobs, steps)
    for slot in _my_share(0, width):
        x_out[replica, slot] = state[slot]
        v_out[replica, slot] = state[width + slot] if steps else _total(sums, slot) + _total(sums, width + slot)
    for part in _my_share(0, OUTSIDE + 1):
        parts[replica, part] = _total(sums, SUM_SLOTS * n + part)


@_kernel
def _boxes(model: Any, b: Any, m: int, steps: int, bulk: bool) -> None:
    k = cuda.blockIdx.x
    _simulate(model, (b[0][k], b[1][k], b[2][k], b[3][k], b[4][k], b[5][k], b[6][k], b[7][k], b[8][k]), m, steps, bulk)


@_kernel
def _place(rows: Any, q: Any, x: Any) -> None:
    i = cuda.grid(1)
    if i < len(x):
        _place_one(rows, q[i], x[i])


@_kernel
def _pull(rows: Any, x: Any, forces: Any, out: Any) -> None:
    i = cuda.grid(1)
    if i < len(x):
        _pull_one(rows, x[i], forces[i], out[i])


def _view(tensor: Tensor) -> Any:
    return tensor.numpy() if _SIMULATED else cuda.as_cuda_array(tensor, sync=False)


def _launch(kernel: Any, blocks: int, threads: int, arguments: Sequence[Any], shared_bytes: int = 0) -> None:
    """Queue a kernel on torch's current stream, so that it orders with torch's work and lands in its graphs."""
    stream = 0 if _SIMULATED else cuda.external_stream(torch.cuda.current_stream().cuda_stream)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Grid size")  # a small batch is not a fault
        kernel[blocks, threads, stream, shared_bytes](*as_arrays(tuple(arguments), _view))


def read(sums: Tensor) -> Tensor:
    return sums.float() / float(_SCALE)


def boxes(model: tuple[Any, ...], buffers: tuple[Tensor, ...], m: int, steps: int, bulk: bool) -> None:
    _launch(_boxes, len(buffers[0]), _WARP * min(8, 1 + m // 96), (model, buffers, m, steps, bulk))


def place(rows: Tensor, q: Tensor, x: Tensor) -> None:
    _launch(_place, -(-len(x) // _WARP), _WARP, (rows, q, x))


def pull(rows: Tensor, x: Tensor, forces: Tensor, out: Tensor) -> None:
    _launch(_pull, -(-len(x) // _WARP), _WARP, (rows, x, forces, out))


class Launcher:
    """The kernel bound to one force field. See `Kernel.run` for the arguments of a call."""

    def __init__(self, arrays: list[Tensor]) -> None:
        self._arrays = arrays
        starts = arrays[0].tolist()
        pairs = starts[BORN] - starts[PAIR]
        self._cached = max(1, CACHE_SLOTS * pairs * (starts[SOLVENT + 1] - starts[SOLVENT]))
        self._threads = _WARP * min(8, 1 + pairs // 256)

    def __call__(self, inputs: list[Tensor], steps: int, outputs: list[Tensor]) -> None:
        x = inputs[0]
        n = x.shape[1] // 3
        shared_bytes = 8 * (SUM_SLOTS * n + OUTSIDE + 1) + 4 * STATE_SLOTS * n
        arguments: list[Tensor | int] = [*self._arrays, *inputs, steps, *outputs, x.new_empty(len(x), self._cached)]
        _launch(_replicas, len(x), self._threads, arguments, shared_bytes)
