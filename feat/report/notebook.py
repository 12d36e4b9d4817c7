"""Progress in a notebook."""

import sys
import time
from collections.abc import Callable
from typing import Any

_EVERY = 0.5  # seconds


def default_progress() -> Callable[[str, str, float], None]:
    """In a notebook, a line for each leg that is kept up to date. Elsewhere, nothing."""
    if "ipykernel" not in sys.modules:
        return lambda *_: None
    from IPython.display import display

    lines: dict[str, tuple[Any, float]] = {}

    def show(leg: str, stage: str, share: float) -> None:
        handle, when = lines.get(leg) or (display({"text/plain": ""}, raw=True, display_id=True), 0.0)
        if share == 1 or time.monotonic() - when > _EVERY:
            handle.update({"text/plain": f"{leg}: {stage}, {share:.0%}"}, raw=True)
            lines[leg] = handle, time.monotonic()

    return show
