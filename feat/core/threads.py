"""How many cores a job has, and how many of them are free for one of its parts."""

from collections.abc import Callable
from contextvars import ContextVar

import torch

from feat.cores import usable_cores

share_of_cores: ContextVar[Callable[[], int]] = ContextVar("share_of_cores", default=torch.get_num_threads)


def allocated_cores() -> int:
    """The usable cores, or torch's threads if those are fewer. They follow OMP_NUM_THREADS."""
    return min(torch.get_num_threads(), usable_cores())


def fair_share() -> int:
    """The cores that are free for this thread's work now. Only for code whose results do not depend on the count."""
    return share_of_cores.get()()
