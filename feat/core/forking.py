"""Runs a piece of work in a forked process, as if it ran in the calling thread.

A leg makes very many small torch calls, and two threads that do so spend a third of their time passing Python's lock.
"""

import logging
import logging.handlers
import os
import pickle
import signal
import sys
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from threading import Event, Lock, Thread
from types import SimpleNamespace
from typing import Any, NoReturn, TypeVar
from weakref import WeakValueDictionary

import torch

Output = TypeVar("Output")

_POLL = 0.02  # seconds
_forking = Lock()  # or two children could each inherit the other's pipe, and neither would see it close
_relayed: WeakValueDictionary[int, Callable[..., None]] = WeakValueDictionary()
_child = SimpleNamespace(pipe=None, cores=0)


def can_fork() -> bool:
    """Elsewhere the system's libraries do not survive a fork, and with a GPU neither does torch's autograd."""
    return sys.platform == "linux" and not torch.cuda.device_count()


def granted_cores() -> int:
    """In a forked process, what its parent last granted it. Otherwise zero."""
    return int(_child.cores)


def relayed(function: Callable[..., None]) -> Callable[..., None]:
    """`function`, which runs in this process even when a forked one calls it."""

    def call(*arguments: Any) -> None:
        if _child.pipe:
            _child.pipe.send((id(call), arguments))
        else:
            function(*arguments)

    _relayed[id(call)] = call
    return call


_log = relayed(lambda record: logging.getLogger(record.name).handle(record))


def forked(job: Callable[[], Output], stop: Event, cores: Callable[[], int]) -> Output:
    """Return or raise what the job does. Its process follows `stop` and `cores`, and ends at once if this one dies."""
    with _forking, warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about locks that other threads hold; the job takes none
        (pipe, far_end), told = Pipe(), (False, cores())
        if not (process := os.fork()):
            pipe.close()
            _serve(job, stop, told[1], far_end)
        far_end.close()
    try:
        while True:
            if (news := (stop.is_set(), cores())) != told:
                with suppress(ConnectionError):
                    pipe.send(told := news)
            if pipe.poll(_POLL):
                key, content = pipe.recv()
                if key is None:
                    break
                _relayed[key](*content)
    except (EOFError, ConnectionResetError):
        raise MemoryError("A worker process was killed, most likely for lack of memory.") from None
    finally:
        pipe.close()
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(process, signal.SIGKILL)
            os.waitpid(process, 0)
    output, error = pickle.loads(content)
    if error:
        raise error
    return output


def _serve(job: Callable[[], Any], stop: Event, cores: int, pipe: Connection) -> NoReturn:
    def listen() -> None:
        with suppress(EOFError, OSError):
            while True:
                stopping, _child.cores = pipe.recv()
                if stopping:
                    stop.set()
        os._exit(1)

    try:
        for number in signal.valid_signals():
            if callable(signal.getsignal(number)):  # the parent handles it, and then says whether to stop
                signal.signal(number, signal.SIG_IGN)
        _child.pipe, _child.cores, logger = pipe, cores, logging.getLogger("feat")
        logger.handlers, logger.propagate = [logging.handlers.QueueHandler(SimpleNamespace(put_nowait=_log))], False
        Thread(target=listen, daemon=True).start()
        try:
            ending: tuple[Any, Exception | None] = job(), None
        except Exception as error:
            error.add_note(traceback.format_exc())
            ending = None, error
        pipe.send((None, pickle.dumps(ending)))  # the pipe's own pickler would pass tensors through shared memory
    finally:
        os._exit(0)
