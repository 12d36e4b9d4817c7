"""Choosing a device, and running a small step many times on it without paying for each launch."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import torch

from feat.errors import InputError

Output = TypeVar("Output")


def resolve_device(name: str | torch.device) -> torch.device:
    """`auto` is the GPU if torch sees one, and otherwise the CPU."""
    name = str(name).lower()
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"device must be auto, cpu or cuda, not {name!r}. CUDA_VISIBLE_DEVICES picks among GPUs.")
    if name == "cuda" and not torch.cuda.is_available():
        cause = "no GPU is visible" if torch.version.cuda else "the installed torch is a CPU build"
        raise InputError(f"device=cuda was asked for, but {cause}. Use device=cpu or device=auto, or get a GPU node.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


class Replayed(Generic[Output]):
    """Calls `step`; on a GPU, from the third call on, as one recorded CUDA graph.

    `step` must keep its state in tensors that it changes in place, draw from `generator` alone, and never read a
    tensor's value on the host. The tensors that it returns may be overwritten by the next call.
    """

    def __init__(self, step: Callable[[], Output], generator: torch.Generator, capturable: bool = True) -> None:
        self._step, self._generator = step, generator
        self._warm_up = 2 if capturable and generator.device.type == "cuda" else float("inf")
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> Output:
        if self._warm_up:
            self._warm_up -= 1
            return self._step()
        if self._graph is None:
            self._graph = torch.cuda.CUDAGraph()
            self._graph.register_generator_state(self._generator)
            gc.disable()  # collecting an old graph now would spoil the recording
            try:
                with torch.cuda.graph(self._graph):
                    self._output = self._step()
            finally:
                gc.enable()
        self._graph.replay()
        return self._output


@contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    """The package computes under float32, and calls a user's function under the default that it was written for."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)
