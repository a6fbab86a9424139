"""Tells the user that a read is waiting for its files to be indexed."""

from __future__ import annotations

import logging
import sys
from time import monotonic
from typing import Self

from shapewire._base import status_line
from shapewire._wire.streams import StreamReader
from shapewire.v1.records_pb2 import IndexProgress, RecordRun

_LONG_SECONDS = 10


async def next_run(reply: StreamReader) -> RecordRun | None:
    """Reads the next run's header, and shows any reports of progress that come before it."""
    run = await reply.next_header(RecordRun)
    if run and run.HasField("indexing"):
        with ColdStart() as cold_start:
            while run and run.HasField("indexing"):
                cold_start.show(run.indexing)
                run = await reply.next_header(RecordRun)
    return run


class ColdStart:
    """Shows progress on a terminal. Of a long wait it also logs one warning, terminal or not."""

    def __init__(self, command: str = "shapewire index") -> None:
        self._command = command
        self._first: tuple[float, int] | None = None  # The first report's time and bytes.
        self._has_warned = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.clear()

    def show(self, progress: IndexProgress) -> None:
        done, total = progress.indexed_bytes, max(1, progress.total_bytes)
        self._first = self._first or (monotonic(), done)
        passed, gained = monotonic() - self._first[0], done - self._first[1]
        left = passed * (total - done) / gained if gained else 0
        # The first moments say little about the rest.
        is_long = passed >= _LONG_SECONDS / 5 and passed + left >= _LONG_SECONDS
        estimate = f", about {_duration(left)} left" if left else ""
        if is_long and not self._has_warned:
            self._has_warned = True
            self.clear()
            logging.getLogger("shapewire").warning(
                f"shapewire is indexing {_size(total)} of records before the first read{estimate}. "
                f"To do that only once, run `{self._command}` with SHAPEWIRE_CACHE_DIR set to a "
                "folder that every node shares or copies."
            )
        if sys.stderr and sys.stderr.isatty():
            status_line.detailed.add(self)
            line = f"indexing: {100 * done // total}% of {_size(total)}{estimate}"
            status_line.show(sys.stderr, line)

    def clear(self) -> None:
        if self in status_line.detailed:
            status_line.show(sys.stderr, "")
            status_line.detailed.remove(self)


def _size(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def _duration(seconds: float) -> str:
    return f"{seconds / 60:,.0f} min" if seconds >= 120 else f"{max(1, seconds):.0f} s"
