"""Shows a run's progress and its log on standard error: bars on a terminal, sparse lines anywhere else."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Report = Callable[[str, str, float], None]

LINE_EVERY = 60.0  # seconds, within one stage

log = logging.getLogger(__name__)


def _lines() -> Report:
    last: dict[str, tuple[str, float]] = {}

    def report(leg: str, stage: str, share: float) -> None:
        before, when = last.get(leg, ("", 0.0))
        if stage != before or time.monotonic() - when > LINE_EVERY:
            log.info("%s: %s%s", leg, stage, f", {share:.0%}" if stage == before else "")
            last[leg] = stage, time.monotonic()

    return report


@contextmanager
def _logging(pattern: str) -> Iterator[None]:
    logger, handler = logging.getLogger("feat"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter(pattern, "%Y-%m-%d %H:%M:%S"))
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate


@contextmanager
def shown() -> Iterator[Report]:
    """Yield the `progress` argument of `free_energy`."""
    if not sys.stderr.isatty():
        with _logging("%(asctime)s %(message)s"):
            yield _lines()
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeElapsedColumn

    texts = [TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[stage]:20}")]
    columns = (*texts, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    bars = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=4)
    tasks: dict[str, TaskID] = {}

    def report(leg: str, stage: str, share: float) -> None:
        if leg not in tasks:
            bars.update(loading, visible=False)
            tasks[leg] = bars.add_task(leg, total=1.0, stage=stage)
        # rich stops a task's clock once it is complete, and this one has more stages to come.
        bars.update(tasks[leg], completed=min(share, 0.999), stage=stage)

    with bars, _logging("%(message)s"):
        loading = bars.add_task("", total=None, stage="loading")
        yield report
