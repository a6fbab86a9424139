"""Ends a command on SIGTERM or SIGHUP as Ctrl-C does, so that its temporary files are removed."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Terminated(KeyboardInterrupt):
    """A signal asked the command to end."""

    def __init__(self, number: int) -> None:
        self.exit_status = 128 + number


@contextmanager
def raising_on_termination() -> Iterator[None]:
    """Raises Terminated in the block. A signal that is ignored, as under nohup, stays ignored."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [
        number
        for number in (signal.SIGTERM, signal.SIGHUP)
        if is_main_thread and signal.getsignal(number) == signal.SIG_DFL
    ]

    def handle_all(handler: signal._HANDLER) -> None:
        for number in numbers:
            signal.signal(number, handler)

    def terminate(number: int, frame: object) -> None:
        handle_all(lambda *_: None)  # A second signal must not cut the cleaning short.
        raise Terminated(number)

    handle_all(terminate)
    try:
        yield
    finally:
        handle_all(signal.SIG_DFL)
