"""A handle to one queue."""

from __future__ import annotations

import functools
import numbers
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from shapewire._calls import Calls
from shapewire._errors import (
    CancelledError,
    Error,
    InvalidArgumentError,
    OutOfRangeError,
    located,
    quote,
)
from shapewire._features import Feature
from shapewire._literal.conversion import convert
from shapewire._queues.dequeue import Dequeue
from shapewire._queues.enqueue import Enqueue
from shapewire._queues.fill import Fill
from shapewire._queues.transfers import Components, Target, Transfers, beyond
from shapewire._records.plan import OnSkip, RecordsPlan
from shapewire._rpc.retries import Deadline
from shapewire._shape import whole_number
from shapewire._sources import Sources
from shapewire.v1 import queues_pb2


class Queue(Calls):
    """A queue of tensor tuples on a server. Get one from `queue` or `open_queue`.

    `shapewire.Queue` describes each method in full.
    """

    def __init__(self, transfers: Transfers, info: queues_pb2.QueueInfo) -> None:
        super().__init__(transfers.session)
        self._target = Target(transfers, info.queue, info.spec.durable)
        self._handle = info.queue
        self._types = tuple(info.spec.types)

    @property
    def name(self) -> str:
        """What other processes pass to `open_queue`."""
        return self._handle.name

    async def enqueue(self, components: Any, timeout: float | None = None) -> None:
        """Adds one element: a list or tuple with one value per component."""
        values = self._converted(components)
        await Enqueue(self._target, self._session.deadline(timeout), values, many=False).run()

    async def enqueue_many(self, components: Any, timeout: float | None = None) -> None:
        """Adds each slice along the components' first dimension, in order, as room appears."""
        values = self._converted(components)
        await Enqueue(self._target, self._session.deadline(timeout), values, many=True).run()

    async def dequeue(self, timeout: float | None = None) -> Components:
        """Removes one element. A dequeue that times out or is cancelled removes nothing."""
        return await self._dequeue(None, timeout).run()

    async def dequeue_many(self, n: int, timeout: float | None = None) -> Components:
        """Removes `n` elements, stacked on a new first dimension. `n` may pass the capacity."""
        return await self._dequeue(whole_number("n", n), timeout).run()

    async def dequeue_up_to(self, n: int, timeout: float | None = None) -> Components:
        """Like `dequeue_many`, and waits for all `n`, but a closed queue gives what it has left."""
        return await self._dequeue(whole_number("n", n), timeout, up_to=True).run()

    async def batches(
        self, n: int, timeout: float | None = None
    ) -> AsyncGenerator[Components, None]:
        """Batches of `n`, and perhaps a shorter last one, until the queue is closed and drained."""
        whole_number("n", n, 1)
        with suppress(OutOfRangeError):
            while True:
                yield await self.dequeue_up_to(n, timeout)

    async def __aiter__(self) -> AsyncGenerator[Components, None]:
        with suppress(OutOfRangeError):
            while True:
                yield await self.dequeue()

    @asynccontextmanager
    async def lease(
        self, n: int | None = None, *, seconds: float = 60, timeout: float | None = None
    ) -> AsyncIterator[Components]:
        """Lends one element, or a batch as `dequeue_up_to(n)` would, for the length of a block."""
        if not isinstance(seconds, numbers.Real) or not float(seconds) > 0:
            raise InvalidArgumentError(f"a lease's seconds must be above 0, but are {seconds!r}")
        count = None if n is None else whole_number("n", n)
        lease = self._dequeue(count, timeout, up_to=True, lease_seconds=seconds)
        try:
            yield await lease.run()
        except BaseException:
            await lease.give_back()
            raise
        await lease.acknowledge()

    async def fill(
        self,
        source: Sources,
        features: Mapping[str, Feature] | None = None,
        *,
        close: bool = False,
        split: str | None = None,
        shard: tuple[int, int] | None = None,
        skip_damaged: bool = False,
        on_skip: OnSkip = None,
        timeout: float | None = None,
    ) -> int:
        """Has the server decode TFRecord files into this queue. Returns the number of elements."""
        plan = RecordsPlan(
            source,
            features,
            shard,
            skip_damaged,
            on_skip,
            split=split,
            private=self._session.is_private,
        )
        return await Fill(self._target, Deadline(timeout), plan, bool(close)).run()

    async def size(self, *, timeout: float | None = None) -> int:
        """Counts the elements, less any that a waiting batch has gathered or that are on lease."""
        return (await self._state(timeout)).size

    async def is_closed(self, *, timeout: float | None = None) -> bool:
        """Whether it refuses further enqueues. It may still hold elements."""
        return (await self._state(timeout)).is_closed

    async def close(
        self, cancel_pending_enqueues: bool = False, *, timeout: float | None = None
    ) -> None:
        """Refuses further enqueues. It waits behind blocked ones, unless it cancels them."""
        may_have_closed = False

        async def attempt(deadline: Deadline) -> None:
            nonlocal may_have_closed
            request = queues_pb2.CloseQueueRequest(
                queue=self._handle,
                cancel_pending_enqueues=bool(cancel_pending_enqueues),
                wait_seconds=deadline.remaining,
            )
            reply, patience = queues_pb2.CloseQueueResponse, beyond(deadline)
            try:
                await self._session.call("Queues/CloseQueue", request, reply, patience)
            except Error as error:
                if not (may_have_closed and isinstance(error, CancelledError)):
                    may_have_closed |= not error._answered
                    raise

        await self._target.retrying(attempt, timeout)

    def __repr__(self) -> str:
        return f"<Queue {quote(self.name)} of ({', '.join(self._types)})>"

    def _converted(self, components: Any) -> Components:
        values = components if isinstance(components, list | tuple) else [components]
        if len(values) != len(self._types):
            raise InvalidArgumentError(
                f"the queue's elements have {len(self._types)} components, but got {len(values)}"
            )
        converted = []
        for index, (value, name) in enumerate(zip(values, self._types, strict=True)):
            try:
                converted.append(convert(value, name))
            except InvalidArgumentError as error:
                raise located(error, f"component {index}") from None
        return tuple(converted)

    def _dequeue(
        self,
        count: int | None,
        timeout: float | None,
        *,
        up_to: bool = False,
        lease_seconds: float = 0,
    ) -> Dequeue:
        header = queues_pb2.DequeueHeader(
            queue=self._handle, count=count, up_to=up_to, lease_seconds=lease_seconds
        )
        return Dequeue(self._target, self._session.deadline(timeout), header)

    async def _state(self, timeout: float | None) -> queues_pb2.QueueInfo:
        request = queues_pb2.GetQueueRequest(queue=self._handle)
        reply = queues_pb2.GetQueueResponse
        attempt = functools.partial(self._session.call, "Queues/GetQueue", request, reply)
        return (await self._target.retrying(attempt, timeout)).info
