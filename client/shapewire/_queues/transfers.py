"""Keeps elements from being lost or doubled, whatever becomes of the connection.

Each attempt has a request id. When one ends with no word from the server, Settle tells what it did,
and only the remainder is tried again. `docs/architecture.md` draws the states.
"""

from __future__ import annotations

import enum
import functools
import math
import os
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias, TypeVar

from shapewire._base.buffers import Array
from shapewire._base.limits import (
    DURABLE_RECOVERY_SECONDS,
    KEEPALIVE_SECONDS,
    RECOVERY_SECONDS,
    REPLAY_SECONDS,
)
from shapewire._base.per_process import PerProcess
from shapewire._errors import DeadlineExceededError, Error, UnavailableError
from shapewire._queues.acknowledger import SETTLE, Acknowledger, Receipt
from shapewire._rpc.retries import Backoff, Deadline
from shapewire._rpc.session import Session
from shapewire._rpc.transport import closed_error
from shapewire._strings import StringTensor
from shapewire.v1 import queues_pb2

Components: TypeAlias = tuple[Array | StringTensor, ...]

T = TypeVar("T")
TOO_LATE = "the connection broke, and the server was not asked in time"
_FAREWELL_SECONDS = 2
INTERRUPTED_SECONDS = 1  # How long Ctrl-C or a cancellation waits for a server that is away.


class State(enum.Enum):
    IDLE = enum.auto()  # The server has nothing of it that is unsettled.
    ASKED = enum.auto()  # A request is out, and what it did is not known.
    HELD = enum.auto()  # The server keeps a batch, or a fill's place, for a repeat of the request.
    ARRIVED = enum.auto()  # The batch is here. Unless it is leased, it is the caller's.
    RETURNING = enum.auto()  # Nobody wants it any more, and the server must be told.


class Target(NamedTuple):
    """A queue, as one client reaches it."""

    transfers: Transfers
    handle: queues_pb2.QueueHandle
    is_durable: bool

    @property
    def patience(self) -> float:
        """How long the server may be out of reach before an outcome counts as unknown."""
        return DURABLE_RECOVERY_SECONDS if self.is_durable else RECOVERY_SECONDS

    async def retrying(
        self, attempt: Callable[[Deadline], Awaitable[T]], timeout: float | None
    ) -> T:
        """Retries a call that is safe to repeat. For a stored queue, it waits out a restart."""
        session = self.transfers.session
        deadline = session.deadline(timeout)
        backoff, away = session.backoff(deadline), None
        while True:
            try:
                return await attempt(deadline)
            except Error as error:
                if self.is_durable and isinstance(error, UnavailableError):
                    seconds = math.inf if deadline.remaining is None else deadline.remaining
                    patience = Deadline(min(seconds, self.patience))
                    away = away or Backoff(session.transport, patience, math.inf)
                    await away.wait_or_raise(error)
                else:
                    await backoff.wait_or_raise(error)


class Transfer:
    """Tracks one enqueue, dequeue or fill through its attempts."""

    _is_undone_in_time = False  # Whether a request that the server has forgotten did nothing.

    def __init__(self, target: Target, deadline: Deadline) -> None:
        self.state = State.IDLE
        self.request_id = b""
        self._target = target
        self._transfers = target.transfers
        self._session = target.transfers.session
        self._deadline = deadline
        self._backoff: Backoff | None = None  # None while all goes well.
        # When the whole request had left, by the one clock that runs while the machine sleeps.
        self._sent: float | None = None
        self._began = 0.0  # When the attempt did.
        self._last_outcome: queues_pb2.SettleResponse | None = None  # If it was ended for good.

    def claim(self) -> bool:
        """Claims the right to finish the transfer. Of its caller and `close`, only one gets it."""
        return self._transfers.unsettled.pop(self, None) is not None

    async def give_back(self, patience: float = INTERRUPTED_SECONDS) -> None:
        """Abandons the transfer for a caller who will never see the reply, even if it arrived.

        If the server is not reached in time, the next dequeue or `close` tries again.
        """
        if self.state not in (State.IDLE, State.RETURNING):
            self.state = State.RETURNING
            self._transfers.unsettled[self] = os.getpid()
            is_returned = False
            try:
                is_returned = await self._session.transport.shielded(self.abandon(patience))
            finally:
                if not is_returned:
                    self._transfers.overdue[self] = os.getpid()

    async def abandon(self, patience: float | None = None) -> bool:
        """Ends the transfer on the server, which takes back any batch that it holds for it.

        Returns whether the server was reached.
        """
        self.state = State.RETURNING
        try:
            self._last_outcome = await self._settle(queues_pb2.SETTLEMENT_RETURN, patience)
        except Error:
            self._rest()
            return False
        self._rest()
        return True

    def _ask(self) -> None:
        """Begins an attempt. Only a repeat for what the server holds keeps its id."""
        if self.state is not State.HELD:
            self.request_id, self._sent, self._last_outcome = os.urandom(16), None, None
        self.state, self._began = State.ASKED, time.time()
        self._transfers.unsettled[self] = os.getpid()
        if self._transfers.is_closing:  # Checked second, so that `close` cannot miss this one.
            raise closed_error()

    def _carry(self, header: queues_pb2.EnqueueHeader | queues_pb2.DequeueHeader) -> list[Receipt]:
        """Adds the ids of replies that arrived to the header. Returns the dequeues' receipts."""
        receipts = self._transfers.acknowledger().carry(self._target.is_durable)
        header.received[:] = [
            *self._transfers.take_received(),
            *[receipt.request_id for receipt in receipts],
        ]
        return receipts

    def _heard(self, error: Error) -> Error:
        """Marks a stored queue's "stopping" error as unanswered, so the next server is asked."""
        if self._target.is_durable and isinstance(error, UnavailableError) and error.retryable:
            error._answered, error.enqueued = False, None
        return error

    def _arrive(self) -> None:
        """Notes that an enqueue's or a fill's reply is whole, for a later request to report."""
        self._rest()
        self._transfers.delivered.append(self.request_id)

    def _rest(self) -> None:
        self.state = State.IDLE
        self._transfers.unsettled.pop(self, None)

    async def _outcome(self) -> queues_pb2.SettleResponse:
        """Stops the attempt that is out, and learns what it did."""
        try:
            outcome = await self._settle(queues_pb2.SETTLEMENT_UNSPECIFIED)
        except Error:
            self._rest()
            if self._last_outcome is None:
                raise
            outcome = self._last_outcome  # The client has closed, but asked first.
        if outcome.is_forgotten and not self._is_undone_in_time:
            self._rest()
            raise UnavailableError(f"{TOO_LATE}, so the call may or may not have taken effect")
        if 0 < outcome.uptime_seconds < time.time() - self._began:
            self._backoff = None  # A restart uses up no retry.
        return outcome

    async def _pause_or_raise(self, error: Error) -> None:
        """Waits before the next attempt, or raises if there is to be none."""
        if self._transfers.is_closing:
            raise closed_error()
        # An attempt that waited this long did not fail for the reason that the last one did.
        has_lasted = self._sent is not None and time.time() - self._sent > REPLAY_SECONDS
        backoff = None if has_lasted else self._backoff
        self._backoff = backoff or self._session.backoff(self._deadline)
        if not error._answered:
            self._session.transport.drop_idle_streams()
            if not self._deadline.allows(0):
                raise DeadlineExceededError(f"timed out after the connection broke: {error}")
            if backoff is None:  # It may only have crossed the end of an idle stream.
                return
        try:
            await self._backoff.wait_or_raise(error)
        except UnavailableError:
            # Too little time is left for the pause, and so the attempts would not have run out.
            if error._answered or self._backoff.is_spent:
                raise
            raise DeadlineExceededError(f"timed out after the connection broke: {error}") from None

    async def _settle(
        self, settlement: queues_pb2.Settlement, patience: float | None = None
    ) -> queues_pb2.SettleResponse:
        session = self._session
        request = queues_pb2.SettleRequest(
            request_id=self.request_id, settlement=settlement, queue=self._target.handle
        )
        deadline = Deadline(self._target.patience if patience is None else patience)
        backoff = Backoff(session.transport, deadline, math.inf)
        while True:
            request.age_seconds = 0 if self._sent is None else time.time() - self._sent
            try:
                return await session.call(SETTLE, request, queues_pb2.SettleResponse, deadline)
            except Error as error:
                if error._answered and not error.retryable:
                    raise
                try:
                    await backoff.wait_or_raise(error)
                except Error:
                    raise UnavailableError(
                        f"the server was out of reach for {self._target.patience} seconds, so the "
                        f"call may or may not have taken effect: {error}"
                    ) from None


class Transfers:
    """The transfers that one client has yet to settle. Any thread may use it."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.unsettled: dict[Transfer, int] = {}  # With their process, since a fork copies them.
        self.delivered: deque[bytes] = deque()  # The next request acknowledges these ids.
        self.overdue: dict[Transfer, int] = {}  # Their return was interrupted, or failed.
        self.is_closing = False
        self.acknowledger = PerProcess(functools.partial(Acknowledger, session))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.session,)

    def take_received(self) -> list[bytes]:
        received = []
        with suppress(IndexError):  # Another thread took the last.
            while self.delivered:
                received.append(self.delivered.popleft())
        return received

    async def return_overdue(self, patience: float | None = None) -> None:
        for transfer, process in self.overdue.copy().items():
            if process == os.getpid() and not await transfer.abandon(patience):
                patience = 0
            self.overdue.pop(transfer, None)

    async def close(self) -> None:
        """Ends unfinished transfers, and acknowledges finished ones."""
        self.is_closing = True
        await self.return_overdue(INTERRUPTED_SECONDS)
        is_in_reach = True
        for transfer, process in self.unsettled.copy().items():
            if process == os.getpid() and transfer.claim():
                is_in_reach &= await transfer.abandon(RECOVERY_SECONDS if is_in_reach else 0)
        if is_in_reach:
            await self.acknowledge()
        if acknowledger := self.acknowledger.if_made():
            await self.session.transport.offload(acknowledger.close)

    async def acknowledge(self) -> None:
        """Tells which enqueues and fills have ended, without waiting for a request to carry it."""
        if received := self.take_received():
            request = queues_pb2.SettleRequest(received=received)
            with suppress(Error):  # In time, the server forgets them anyway.
                deadline = Deadline(_FAREWELL_SECONDS)
                await self.session.call(SETTLE, request, queues_pb2.SettleResponse, deadline)


def beyond(deadline: Deadline) -> Deadline:
    """Returns a later deadline for gRPC. The server ends a wait itself, unless it hangs."""
    remaining = deadline.remaining
    return deadline if remaining is None else Deadline(remaining + 2 * KEEPALIVE_SECONDS)
