"""A call from this very process. Its handler runs on the caller's thread, as the reply is read."""

from __future__ import annotations

import functools
import math
import types
from collections import deque
from collections.abc import Awaitable, Callable, Generator
from contextlib import suppress
from typing import Any, TypeVar

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from shapewire._base.buffers import ByteArray, allocate, view_bytes
from shapewire._base.limits import MIB
from shapewire._base.tasks import Task
from shapewire._errors import InvalidArgumentError
from shapewire._wire.streams import OwnedBuffers, Part, PartReader
from shapewire_server.rpc.call import Call, Fill, Handler
from shapewire_server.rpc.resources import Resources
from shapewire_server.runtime.waiting import Waiter

M = TypeVar("M", bound=Message)

_FILL_BYTES = 4 * MIB  # Whole huge pages, so that two workers seldom fault in the same one.
_MOST_EARLY_BYTES = 4 * _FILL_BYTES  # Beyond this, one result has enough parts to occupy workers.


class _UntilRead:
    """Suspends the handler until its caller has read all that was sent."""

    def __await__(self) -> Generator[_UntilRead, None, None]:
        yield self


class InProcessCall(Call):
    def __init__(
        self,
        resources: Resources,
        method: MethodDescriptor,
        waiter: Waiter,
        handler: Handler[Call],
        receive: Callable[[], Awaitable[Part | None]],
    ) -> None:
        super().__init__(resources, method, waiter)
        self.stream = PartReader(receive, InvalidArgumentError)
        self._unread: deque[Part | None] = deque()  # None is the End.
        self._handling = self._handle(handler)

    @property
    def largest_early_result(self) -> int:
        bytes_per_job = self.budget.total // 8 // (self.work.depth + 1)
        return min(_MOST_EARLY_BYTES, bytes_per_job)

    async def request(self, kind: type[M]) -> M:
        return await self.stream.header(kind)

    async def send(self, *parts: Part) -> None:
        for part in parts:
            if isinstance(part, Message | OwnedBuffers) or len(part) <= _FILL_BYTES:
                self._unread.append(part)
            else:  # The caller's own thread would take long to copy it.
                await self.send_filled(len(part), functools.partial(_copy, view_bytes(part)))
        await _UntilRead()

    async def send_filled(self, size: int, fill: Fill, bytes_ahead: int = 0) -> None:
        whole = allocate(size)  # The caller's result, and so not charged to the budget.
        starts = iter(range(0, size, _FILL_BYTES))

        def fill_some() -> Task[None]:
            for at in starts:
                yield from fill(at, whole[at : at + _FILL_BYTES])

        jobs = min(
            max(self.work.workers, bytes_ahead // _FILL_BYTES), math.ceil(size / _FILL_BYTES)
        )
        for job in [self.work.run(fill_some) for _ in range(jobs)]:
            await job
        self._unread.append(OwnedBuffers(whole))

    async def flush(self) -> None:
        pass

    async def finish(self, *parts: Part) -> None:
        await self.stream.finish()
        if parts:
            await self.send(*parts)
        self._unread.append(None)

    async def next_part(self) -> Part | None:
        """Runs the handler until it has sent a part, and returns that. Returns None at the End."""
        while not self._unread:
            await self.work.waiter.take_turns()
            await self._until_pause()
        return self._unread.popleft()

    def close(self) -> None:
        super().close()
        self._handling.close()
        self._unread.clear()

    async def _handle(self, handler: Handler[Call]) -> None:
        await self.admit()
        await handler(self)

    @types.coroutine
    def _until_pause(self) -> Generator[Any, None, None]:
        """Runs the handler as `await` would, but returns when it awaits `_UntilRead`."""
        with suppress(StopIteration):
            awaited = self._handling.send(None)
            while not isinstance(awaited, _UntilRead):
                try:
                    yield awaited  # An event loop's own future.
                except BaseException as error:
                    awaited = self._handling.throw(error)
                else:
                    awaited = self._handling.send(None)


def _copy(source: ByteArray, at: int, target: ByteArray) -> Task[None]:
    target[:] = source[at : at + len(target)]
    yield None
