"""Takes elements so that the caller gets them, or else they go back."""

from __future__ import annotations

import time

from shapewire._base.limits import REPLAY_SECONDS
from shapewire._errors import Error, FailedPreconditionError, UnavailableError, quote
from shapewire._queues.acknowledger import Receipt
from shapewire._queues.transfers import (
    INTERRUPTED_SECONDS,
    Components,
    State,
    Target,
    Transfer,
    beyond,
)
from shapewire._rpc.retries import Deadline
from shapewire._wire.tensors import read_values
from shapewire.v1 import queues_pb2

_FREE_COLLECTIONS = 10  # Later attempts at one batch pause, and use up retries.
_ENDS_OF_A_WAIT = "DEADLINE_EXCEEDED", "OUT_OF_RANGE"


class Dequeue(Transfer):
    _is_undone_in_time = True

    def __init__(
        self, target: Target, deadline: Deadline, header: queues_pb2.DequeueHeader
    ) -> None:
        super().__init__(target, deadline)
        self.receipt = Receipt(target.handle, target.is_durable)
        self._acknowledger = self._transfers.acknowledger()
        self._header = header
        self._collections = 0  # Attempts at a batch that the server is known to hold.

    async def run(self) -> Components:
        self._acknowledger.raise_failure()
        try:
            await self._transfers.return_overdue()
            while True:
                try:
                    if components := await self._attempt():
                        return components
                except Error as error:
                    await self._recover(self._heard(error))
        except BaseException:  # Also when cancelled, interrupted or out of memory.
            await self.give_back()
            raise

    async def acknowledge(self) -> None:
        """Ends a lease whose work is done."""
        self._rest()
        if not (await self._settle(queues_pb2.SETTLEMENT_ACKNOWLEDGE)).acknowledged:
            raise FailedPreconditionError(
                f"the {self._header.lease_seconds:g}-second lease ran out, and its elements went "
                f"back to queue {quote(self._target.handle.name)}"
            )

    async def give_back(self, patience: float = INTERRUPTED_SECONDS) -> None:
        self._acknowledger.drop(self.receipt)
        await super().give_back(patience)

    async def _attempt(self) -> Components | None:
        """Asks for the batch. Gives None if it went back while this process was paused."""
        header = self._header
        deadline = Deadline(None) if self.state is State.HELD else beyond(self._deadline)
        self._ask()
        header.request_id = self.request_id
        receipts = self._carry(header)
        if (remaining := self._deadline.remaining) is not None:
            header.wait_seconds = remaining
        self._sent = held_since = time.time()
        try:
            async with self._session.exchange("Queues/Dequeue", [header], deadline) as reply:
                dequeued = await reply.header(queues_pb2.Dequeued)
                components = tuple([await read_values(reply, info) for info in dequeued.components])
        except Error as error:
            if error._answered and error.code.name in _ENDS_OF_A_WAIT:
                self._acknowledger.confirm(receipts)
            raise
        self._acknowledger.confirm(receipts)
        if header.lease_seconds:
            self.state = State.ARRIVED
            return components
        # The reply may have lain unread for long. Asking also starts the server's wait again.
        if time.time() - held_since > REPLAY_SECONDS / 2:
            held_since = time.time()
            if not (await self._outcome()).holds_batch:
                self._rest()
                return None
        # Nothing may wait from here on: a cancellation could no longer put the batch back.
        if not self.claim():
            raise FailedPreconditionError(
                "the client was closed, and the batch went back to its queue"
            )
        self.state = State.ARRIVED
        self.receipt.request_id, self.receipt.since = self.request_id, held_since
        self._acknowledger.add(self.receipt)
        return components

    async def _recover(self, error: Error) -> None:
        """Leaves the transfer HELD or IDLE, for another attempt, or else raises."""
        if self._transfers.is_closing and self._sent is None:
            self._rest()
        elif not error._answered:
            outcome = await self._outcome()
            if outcome.holds_batch and not self._transfers.is_closing:
                self.state = State.HELD
                self._collections += 1
                if self._collections > _FREE_COLLECTIONS:
                    await self._pause_or_raise(error)
                return
            if outcome.holds_batch:
                await self.give_back()
        elif self._collections or not _took_nothing(error):
            await self.give_back(self._target.patience)
        if self.state is not State.RETURNING:
            self._rest()
        self._collections = 0
        await self._pause_or_raise(error)


def _took_nothing(error: Error) -> bool:
    """Whether the error ended a wait. Any other may come after the server took a batch."""
    return error.code.name in (*_ENDS_OF_A_WAIT, "NOT_FOUND") or (
        isinstance(error, UnavailableError) and not error.retryable
    )
