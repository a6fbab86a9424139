"""The request of a call from this very process, part by part."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Iterator

from shapewire._errors import CancelledError
from shapewire._wire.streams import Part
from shapewire_server.runtime.feed import Feed
from shapewire_server.runtime.pool import Work, WorkerPool, each
from shapewire_server.runtime.waiting import Waiter


class Request:
    """Gives a request's parts. Any but a list may block on a file, so a thread reads them."""

    def __init__(self, parts: Iterable[Part], waiter: Waiter) -> None:
        self.failure: Exception | None = None
        self._thread = WorkerPool(1)  # It starts with its first job.
        self._work = Work(self._thread, 1, waiter)
        self._parts: AsyncIterator[Part | Exception]
        if isinstance(parts, list):
            self._parts = each(parts)
        else:
            self._parts = Feed(self._work, _then_any_error(parts), lambda: 1)

    async def receive(self) -> Part | None:
        part = await anext(self._parts, None)
        if isinstance(part, Exception):
            self.failure = part
            raise CancelledError("the source failed")
        return part

    def close(self) -> None:
        self._work.cancel()
        self._thread.close(wait=False)


def _then_any_error(parts: Iterable[Part]) -> Iterator[Part | Exception]:
    """Yields the source's error as an item, to tell it from an error of the wait."""
    try:
        yield from parts
    except Exception as error:
        yield error
