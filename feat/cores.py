"""How many cores this process may use. It imports nothing heavy, for the sake of `feat analyze`."""

import os


def usable_cores() -> int:
    """The fewer of this process's CPU affinity and Slurm's grant."""
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(affinity, int(os.environ.get("SLURM_CPUS_PER_TASK", affinity)))
