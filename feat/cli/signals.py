"""Turns a request to stop into an exception, so that the run saves on its way out."""

import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from feat.cli import overrides


class Interrupted(KeyboardInterrupt):
    """Holds the signals in the order they came."""

    def __init__(self, received: list[signal.Signals]) -> None:
        super().__init__(f"stopped by {received[0].name}")
        self.received = received

    @property
    def status(self) -> int:
        """The exit status that shells and schedulers read as death by that signal."""
        return 128 + self.received[0]


@contextmanager
def stopping_on(*more: signal.Signals) -> Iterator[None]:
    """Raise `Interrupted` at Ctrl-C, SIGTERM or one of `more`. Only the first raises, so that the save goes on."""
    received: list[signal.Signals] = []

    def handle(number: int, frame: FrameType | None) -> None:
        received.append(signal.Signals(number))
        if len(received) == 1:
            raise Interrupted(received)

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM, *more)}
    try:
        yield
    except Exception as error:
        # Compiled code that is interrupted while it loads reports some other error.
        if received:
            raise Interrupted(received) from error
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def say_how_to_resume(command: str, arguments: list[str], folder: Path, stop: Interrupted) -> None:
    kept = [word for word in arguments if not word.lstrip("+").startswith("output=")]
    again = shlex.join(["feat", command, *kept, overrides.written("output", str(folder))])
    print(f"feat {command}: {stop}; its work is saved. Resume with: {again}", file=sys.stderr)
