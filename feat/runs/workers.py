"""Runs the parts of a job side by side, in a pool of processes or else of threads. A part returns all that it finds.

A part makes very many small torch calls, so two threads spend a third of their time passing Python's lock. The
processes are forked, which spares each of them two seconds of imports.
"""

import logging
import mmap
import multiprocessing
import os
import pickle
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from logging.handlers import QueueHandler
from threading import Event, Thread
from types import SimpleNamespace
from typing import Any, TypeVar

import torch
from threadpoolctl import threadpool_limits

from feat.core.stages import Progress
from feat.core.threads import allocated_cores, share_of_cores
from feat.errors import InputError

Output = TypeVar("Output")
_TORCH_THREADS = 4  # the networks are too small to gain from more
_POLL = 0.02  # seconds
_STOP, _ABORT = 1, 2  # what a pool's processes can be told
_worker = SimpleNamespace()  # in a process of a pool: its work, and its queue to the parent


def can_fork() -> bool:
    """Only on Linux do the system's libraries survive a fork, and torch's autograd only without a GPU."""
    return sys.platform == "linux" and not torch.cuda.device_count() and not multiprocessing.current_process().daemon


def side_by_side(
    parts: Sequence[Callable[[Progress], Output]], workers: int, stop: Event, progress: Progress, learns: bool = True
) -> list[Output]:
    """Run the parts, `workers` at a time. On a failure or an interrupt, set `stop` and let the others save first.

    Unless a part `learns`, torch gets one thread: more would spin on the cores that the kernel needs.
    """
    cores, before, busy = allocated_cores(), torch.get_num_threads(), mmap.mmap(-1, len(parts))

    def work(index: int, progress: Progress) -> Output:
        torch.set_num_threads(min(_TORCH_THREADS, max(1, cores // workers)) if learns else 1)
        share_of_cores.set(lambda: max(1, cores // busy[:].count(1)))
        busy[index] = 1
        try:
            return parts[index](progress)
        finally:
            busy[index] = 0

    forks = workers > 1 and can_fork()
    futures: list[Future[Any]] = []
    try:
        pool = (_processes if forks else _threads)(work, len(parts), workers, stop, progress)
        with threadpool_limits(1, "blas"), pool as futures:
            for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                future.result()
    except BaseException as error:
        for future in futures:  # such as a full disk at the last save
            if future.done() and not future.cancelled() and isinstance(own := future.exception(), InputError):
                raise own from None
        if isinstance(error, BrokenProcessPool):
            raise MemoryError("A worker process was killed, most likely for lack of memory.") from None
        raise
    finally:
        torch.set_num_threads(before)
    return [pickle.loads(future.result()) if forks else future.result() for future in futures]


@contextmanager
def _threads(work: Callable[..., Any], count: int, workers: int, stop: Event, progress: Progress) -> Iterator[list]:
    with ThreadPoolExecutor(workers, thread_name_prefix="feat") as pool:
        try:
            yield [pool.submit(work, index, progress) for index in range(count)]
        except BaseException:
            stop.set()
            pool.shutdown(cancel_futures=True)
            raise


@contextmanager
def _processes(work: Callable[..., Any], count: int, workers: int, stop: Event, progress: Progress) -> Iterator[list]:
    context, command, futures = multiprocessing.get_context("fork"), mmap.mmap(-1, 1), list[Future[bytes]]()
    queue, failures = context.SimpleQueue(), list[BaseException]()
    pool = ProcessPoolExecutor(workers, context, _enter_pool, (work, queue, stop, command))

    def fork_and_listen() -> None:
        """Fork from this new thread, since the caller's OpenMP threads would be missing in the child. Then listen."""
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about other threads' locks
                futures.extend(pool.submit(_work_in_pool, index) for index in range(count))
        except Exception as error:
            failures.append(error)
        started.set()
        while message := queue.get():
            try:
                progress(*message) if isinstance(message, tuple) else logging.getLogger(message.name).handle(message)
            except BaseException as error:  # the user's callback may end the run
                failures.append(error)
                command[0] = _STOP

    started, listener = Event(), Thread(target=fork_and_listen, daemon=True)
    listener.start()
    try:
        started.wait()
        yield futures
    except BaseException as error:
        command[0] = _ABORT if isinstance(error, BrokenProcessPool) else _STOP
        raise
    finally:
        pool.shutdown(cancel_futures=True)
        if command[0] != _ABORT:  # a killed process may hold the queue's lock
            queue.put(None)
            listener.join()
        if failures:
            raise failures[0]


def _enter_pool(work: Callable[..., Any], queue: Any, stop: Event, command: mmap.mmap) -> None:
    """A process leaves signals to its parent, follows the parent's `command`, and ends at once if the parent dies."""

    def follow(parent: Any) -> None:
        while parent.is_alive() and command[0] != _ABORT:
            if command[0]:
                stop.set()
            parent.join(_POLL)
        os._exit(1)

    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_IGN)
    _worker.work, _worker.queue, logger = work, queue, logging.getLogger("feat")
    logger.handlers, logger.propagate = [QueueHandler(SimpleNamespace(put_nowait=queue.put))], False
    Thread(target=follow, args=[multiprocessing.parent_process()], daemon=True).start()


def _work_in_pool(index: int) -> bytes:
    """Pickled here, because the pool's own pickler would pass tensors through shared memory."""
    return pickle.dumps(_worker.work(index, lambda *news: _worker.queue.put(news)))
