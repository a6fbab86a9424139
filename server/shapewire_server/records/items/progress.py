"""Tells a caller who is kept waiting how far the indexing has got."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any

from shapewire.v1.records_pb2 import IndexProgress
from shapewire_server.runtime.pool import Job
from shapewire_server.runtime.waiting import Waiter
from shapewire_server.storage import PinnedFile

_QUIET_SECONDS = 0.5
_REPORT_SECONDS = 0.2


class Indexing:
    """Counts the stored bytes that one call has to index, and those that it has. Workers add."""

    def __init__(self) -> None:
        self._sizes: dict[str, int] = {}
        self._done: dict[str, int] = {}
        self._next_report = time.monotonic() + _QUIET_SECONDS
        self._is_due = False
        self._waiter: Waiter | None = None

    @property
    def progress(self) -> IndexProgress:
        done = sum(self._done.copy().values())
        return IndexProgress(indexed_bytes=done, total_bytes=sum(self._sizes.copy().values()))

    def expect(self, files: Iterable[PinnedFile]) -> None:
        self._sizes.update({file.name: file.version.size for file in files})

    def counter(self, file: PinnedFile) -> Callable[[int], None]:
        """Returns the `on_bytes` for one file."""

        def count(size: int) -> None:
            self._done[file.name] = min(file.version.size, self._done.get(file.name, 0) + size)
            if time.monotonic() >= self._next_report:
                self._is_due = True
                if self._waiter:
                    self._waiter.wake()

        self.expect([file])
        return count

    async def reports(self, waiter: Waiter, job: Job[Any]) -> AsyncIterator[IndexProgress]:
        """Gives a few reports a second until the job is done, and none if the call is quick."""
        self._waiter = waiter
        while True:
            await waiter.until(lambda: job.is_done or self._is_due)
            if not self._is_due:
                return
            self._next_report, self._is_due = time.monotonic() + _REPORT_SECONDS, False
            yield self.progress
