"""Runs the kernel on the CPU: blocks of `LANES` replicas, shared out between threads."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from feat.core.threads import fair_share
from feat.molecules.parameters.layout import BORN, CACHE_SLOTS, OUTSIDE, PAIR, SOLVENT, STATE_SLOTS, SUM_SLOTS
from feat.potentials.kernel import tree
from feat.potentials.kernel.box import simulate
from feat.potentials.kernel.caching import cached
from feat.potentials.kernel.jumps import jump
from feat.potentials.kernel.lanes import LANES
from feat.potentials.kernel.launch import as_arrays
from feat.potentials.kernel.moves import advance

WIDTH, SUMS = LANES, torch.float32  # the replicas in a block of buffers, and the type of the buffers that are added to
_WORK_PER_THREAD = 30_000  # terms × blocks × steps below which handing over to a thread costs more than it saves


@cached(njit, nogil=True, error_model="numpy")
def _blocks(
    first: int, last: int, starts: Any, atoms: Any, values: Any, grid: Any, rotors: Any, flips: Any,
    x: Any, v: Any, controls: Any, jumps: Any, steps: int, x_out: Any, v_out: Any, parts: Any,
) -> None:  # fmt: skip
    count, width = x.shape
    n = width // 3
    cached = CACHE_SLOTS * (starts[BORN] - starts[PAIR]) * (starts[SOLVENT + 1] - starts[SOLVENT])
    sizes = STATE_SLOTS * n, SUM_SLOTS * n + OUTSIDE + 1, controls.shape[1]
    memory = np.empty((sizes[0] + sizes[1] + sizes[2] + cached + 1) * LANES, np.float32)
    state = memory[(-np.int64(memory.ctypes.data) % 64) // 4 :]  # aligned to a cache line
    sums = state[sizes[0] * LANES :]
    knobs = sums[sizes[1] * LANES :]
    cache = knobs[sizes[2] * LANES :]
    for block in range(first, last):
        for lane in range(LANES):
            replica = min(block * LANES + lane, count - 1)
            for slot in range(width):
                state[slot * LANES + lane] = x[replica, slot]
            for slot in range(width if steps > 0 else 0):
                state[(width + slot) * LANES + lane] = v[replica, slot]
            for slot in range(sizes[2]):
                knobs[slot * LANES + lane] = controls[replica, slot]
        if len(jumps):
            jump((starts, atoms, values, grid), rotors, flips, n, state, sums, cache, knobs, jumps)
        else:
            advance((starts, atoms, values, grid), n, state, sums, cache, knobs, steps)
        for lane in range(min(LANES, count - block * LANES)):
            replica = block * LANES + lane
            for slot in range(width):
                x_out[replica, slot] = state[slot * LANES + lane]
            for slot in range(width if steps >= 0 else 0):
                at = (width + slot) * LANES + lane
                v_out[replica, slot] = state[at] if steps else sums[slot * LANES + lane] + sums[at]
            for part in range(OUTSIDE + 1):
                parts[replica, part] = sums[(SUM_SLOTS * n + part) * LANES + lane]


@cached(njit, nogil=True, error_model="numpy")
def _boxes(first: int, last: int, model: Any, b: Any, m: int, steps: int, bulk: bool) -> None:
    for k in range(first, last):
        simulate(
            model, (b[0][k], b[1][k], b[2][k], b[3][k], b[4][k], b[5][k], b[6][k], b[7][k], b[8][k]), m, steps, bulk
        )


@cached(njit, nogil=True)
def _place(first: int, last: int, rows: Any, q: Any, x: Any) -> None:
    for i in range(first, last):
        tree.place(rows, q[i], x[i])


@cached(njit, nogil=True)
def _pull(first: int, last: int, rows: Any, x: Any, forces: Any, out: Any) -> None:
    for i in range(first, last):
        tree.pull(rows, x[i], forces[i], out[i])


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Threads start on demand. A forked process has none of its parent's, and so needs a pool of its own."""
    return ThreadPoolExecutor(256, thread_name_prefix="feat-kernel")


def _spread(function: Callable[..., None], count: int, work: int, arguments: Sequence[Any]) -> None:
    """Call `function(first, last, *arguments)` over range(count), on as many threads as `work` repays."""
    threads = max(1, min(fair_share(), count, work // _WORK_PER_THREAD))
    edges = [count * k // threads for k in range(threads + 1)]
    others = [_pool(os.getpid()).submit(function, edges[k], edges[k + 1], *arguments) for k in range(1, threads)]
    function(0, edges[1], *arguments)
    for other in others:
        other.result()


def read(sums: Tensor) -> Tensor:
    return sums


def place(rows: Tensor, q: Tensor, x: Tensor) -> None:
    _spread(_place, len(x), x.numel(), [t.numpy() for t in (rows, q, x)])


def pull(rows: Tensor, x: Tensor, forces: Tensor, out: Tensor) -> None:
    _spread(_pull, len(x), x.numel(), [t.numpy() for t in (rows, x, forces, out)])


def boxes(model: tuple[Any, ...], buffers: tuple[Tensor, ...], m: int, steps: int, bulk: bool) -> None:
    """See `box.simulate`. Each buffer is (blocks, slots · WIDTH)."""
    arguments = (as_arrays(model, Tensor.numpy), as_arrays(buffers, Tensor.numpy), m, steps, bulk)
    _spread(_boxes, len(buffers[0]), m * m * len(buffers[0]) * (steps + 1) // 10, arguments)


class Launcher:
    """The kernel bound to one force field. See `Kernel.run` for the arguments of a call."""

    def __init__(self, arrays: list[Tensor]) -> None:
        self._arrays = [array.numpy() for array in arrays]

    def __call__(self, inputs: list[Tensor], steps: int, outputs: list[Tensor]) -> None:
        arguments = (*self._arrays, *(t.numpy() for t in inputs), steps, *(t.numpy() for t in outputs))
        blocks = -(-len(inputs[0]) // LANES)
        _spread(_blocks, blocks, len(self._arrays[1]) * blocks * (abs(steps) // 2 + len(inputs[3]) + 1), arguments)
