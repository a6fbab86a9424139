"""Runs an iterator on the workers, ahead of the call that reads it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Generic, Self, TypeVar

from shapewire._base.tasks import Pause, Task
from shapewire_server.runtime.pool import Work

T = TypeVar("T")


class Feed(Generic[T]):
    """Takes items from an iterator on a worker, starting at once, until `depth` lie unread.

    Args:
        items: The iterator. It may also yield a Pause, which the reader never sees.
        depth: How many items may lie unread. With 0, each is made only when it is asked for.
    """

    def __init__(self, work: Work, items: Iterator[T | Pause], depth: Callable[[], int]) -> None:
        self._work = work
        self._items = items
        self._depth = depth
        self._unread: deque[T] = deque()
        self._is_paused = False
        self._job = work.run(self._fill)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        while not self._unread:
            await self._work.waiter.until(lambda: self._unread or self._job.is_done)
            if not self._unread and not self._resume():
                await self._job  # Its error, if it has one, comes after its items.
                raise StopAsyncIteration
        item = self._unread.popleft()
        if self._has_room():
            self._resume()
        return item

    def _has_room(self) -> bool:
        return len(self._unread) < self._depth()

    def _resume(self) -> bool:
        if not (self._job.is_done and self._is_paused):
            return False
        self._is_paused = False
        self._job = self._work.run(self._fill)
        return True

    def _fill(self) -> Task[None]:
        for item in self._items:
            if isinstance(item, Future):
                yield item
            elif item is not None:
                self._unread.append(item)
                self._work.waiter.wake()
                if not self._has_room():
                    self._is_paused = True
                    return
            del item
            yield None
