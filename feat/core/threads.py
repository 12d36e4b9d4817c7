"""Shares the job's cores between the pieces of work that run side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from threading import Event
from typing import TypeVar

import torch
from threadpoolctl import threadpool_limits

from feat.core import forking
from feat.cores import usable_cores
from feat.errors import InputError

Outcome = TypeVar("Outcome")
_TORCH_THREADS = 4  # the networks are too small to gain from more

_running: list[int] = []  # the cores of the whole job, once for each piece of work under way


def allocated_cores() -> int:
    """The usable cores, or torch's threads if those are fewer. They follow OMP_NUM_THREADS."""
    return min(torch.get_num_threads(), usable_cores())


def fair_share() -> int:
    """The cores free for this piece of work now. Only for code whose results do not depend on the count."""
    if granted := forking.granted_cores():
        return granted
    running = list(_running)
    return max(1, running[0] // len(running)) if running else torch.get_num_threads()


def side_by_side(
    jobs: Sequence[Callable[[], Outcome]], workers: int, stop: Event, kernel_only: bool = False
) -> list[Outcome]:
    """Run so many jobs at a time. On a failure or an interrupt, set `stop` and let the others wind up first.

    With several workers a job may run in a forked process, so it must return whatever it has changed. If its heavy
    work is `kernel_only`, torch gets no threads, which would spin on the cores that the kernel needs.
    """
    cores, before = allocated_cores(), torch.get_num_threads()

    def run(job: Callable[[], Outcome]) -> Outcome:
        torch.set_num_threads(1 if kernel_only else min(_TORCH_THREADS, max(1, cores // workers)))
        _running.append(cores)
        try:
            return forking.forked(job, stop, fair_share) if workers > 1 and forking.can_fork() else job()
        finally:
            _running.remove(cores)

    futures: list[Future[Outcome]] = []
    try:
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(workers, thread_name_prefix="feat") as pool:
            try:
                futures += [pool.submit(run, job) for job in jobs]
                for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                    future.result()
            except BaseException:
                stop.set()
                pool.shutdown(cancel_futures=True)
                for future in futures:  # such as a full disk at the last save
                    if not future.cancelled() and isinstance(error := future.exception(), InputError):
                        raise error from None
                raise
        return [future.result() for future in futures]
    finally:
        torch.set_num_threads(before)
