"""Adds elements exactly once."""

from __future__ import annotations

import time
from collections.abc import Iterator

from shapewire._base.limits import CHUNK_BYTES
from shapewire._errors import Error
from shapewire._queues.transfers import Components, Target, Transfer, beyond
from shapewire._rpc.retries import Deadline
from shapewire._wire.streams import Part
from shapewire._wire.tensors import lay_out_values
from shapewire.v1 import queues_pb2

_METHOD = "Queues/Enqueue"


class Enqueue(Transfer):
    def __init__(
        self, target: Target, deadline: Deadline, components: Components, many: bool
    ) -> None:
        super().__init__(target, deadline)
        self._components = components
        self._many = many
        self._total = components[0].shape[0] if many and components[0].shape else 1
        self._done = 0

    async def run(self) -> None:
        try:
            while True:
                try:
                    await self._attempt()
                    break
                except Error as error:
                    if await self._recover(self._heard(error)):
                        return
        finally:
            self._rest()
        if self._target.is_durable:  # Or its outcome would stay on disk for minutes.
            self._arrive()

    async def _attempt(self) -> None:
        self._ask()
        header = queues_pb2.EnqueueHeader(
            queue=self._target.handle,
            many=self._many,
            wait_seconds=self._deadline.remaining,
            request_id=self.request_id,
        )
        receipts = self._carry(header)
        parts: list[Part] = [header]
        size = 0
        for value in self._components:
            info, pieces = lay_out_values(value[self._done :] if self._done else value)
            header.components.append(info)
            parts += pieces
            size += sum(map(len, pieces))
        if size <= CHUNK_BYTES:
            self._sent = time.time()
        request = parts if self._sent else self._timed(parts)
        async with self._session.exchange(_METHOD, request, beyond(self._deadline)) as reply:
            await reply.header(queues_pb2.Enqueued)
        self._transfers.acknowledger().confirm(receipts)

    def _timed(self, parts: list[Part]) -> Iterator[Part]:
        """Yields the parts, and notes when the last left. An upload has no effect before then."""
        yield from parts
        self._sent = time.time()

    async def _recover(self, error: Error) -> bool:
        """Counts what went in. Returns True if that was all, or else pauses or raises."""
        added = error.enqueued
        if added is None and (not error._answered or (self._transfers.is_closing and self._sent)):
            added = (await self._outcome()).enqueued
        self._rest()
        if added:
            self._done, self._backoff = self._done + added, None
            if self._done == self._total:
                return True
        try:
            await self._pause_or_raise(error)
        except Error as final:
            if self._many and (self._done or final.enqueued is not None):
                final.args = (f"{final.message}; {self._done} of {self._total} elements went in",)
            final.enqueued = self._done
            raise
        return False
