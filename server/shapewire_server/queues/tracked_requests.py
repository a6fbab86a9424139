"""One request's life on the server, from its arrival until it is settled.

`docs/architecture.md` draws the states.
"""

from __future__ import annotations

import asyncio
import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from shapewire._base.limits import DURABLE_REPLAY_SECONDS, REPLAY_SECONDS
from shapewire._errors import CancelledError, DataLossError, Error, UnavailableError, quote
from shapewire.v1.queues_pb2 import SETTLEMENT_ACKNOWLEDGE, SETTLEMENT_RETURN, Settlement
from shapewire_server.queues.queue import Dequeue, Enqueue, Queue

_CALLER_LEFT = "its caller went away"


class State(enum.Enum):
    RUNNING = enum.auto()  # It waits in its queue's line, or is a fill that is reading.
    TAKEN = enum.auto()  # It has a batch, of which nobody has been told.
    HELD = enum.auto()  # Its batch, or a fill's count, is kept for a repeat of the request.
    SENT = enum.auto()  # A reply got as far as its End, and so may have arrived.
    SETTLED = enum.auto()


class Outcome(NamedTuple):
    enqueued: int = 0
    holds_batch: bool = False
    acknowledged: bool = False
    is_forgotten: bool = False


class TrackedRequest(ABC):
    """A request that is not yet settled. `RequestTracker` hears its outcome by `on_settled`."""

    def __init__(
        self, request_id: bytes, queue: Queue, on_settled: Callable[[TrackedRequest, Outcome], None]
    ) -> None:
        self.request_id = request_id
        self.queue = queue
        self.state = State.RUNNING
        self.enqueued = 0
        self._on_settled = on_settled
        self._expiry: asyncio.TimerHandle | None = None
        self._note()

    @abstractmethod
    def settle(self, settlement: Settlement) -> Outcome:
        """Stops the request, so that its outcome cannot change, and returns that outcome."""

    def note_deleted(self) -> None:
        """Stops storing the request, or holding it for a restart, since its queue was deleted."""
        self.queue.persistence.forget(self)
        if self._expiry:
            self._start_expiry()

    def _note(self) -> None:
        if not self.queue.has_ended:
            self.queue.persistence.note(self)

    def _count(self, added: int) -> None:
        self.enqueued += added
        self._note()

    def _end(self, outcome: Outcome) -> Outcome:
        self.state = State.SETTLED
        self._stop_expiry()
        self.queue.persistence.forget(self)
        self._on_settled(self, outcome)
        return outcome

    def _seconds_to_hold(self) -> float:
        is_durable = self.queue.persistence.is_durable and not self.queue.has_ended
        return DURABLE_REPLAY_SECONDS if is_durable else REPLAY_SECONDS

    def _start_expiry(self) -> None:
        self._stop_expiry()
        self._expiry = asyncio.get_running_loop().call_later(self._seconds_to_hold(), self._expire)

    def _stop_expiry(self) -> None:
        if self._expiry:
            self._expiry.cancel()
            self._expiry = None

    def _expire(self) -> None:
        self.settle(SETTLEMENT_RETURN)


class Enqueuing(TrackedRequest):
    """Tracks an Enqueue, which is settled as soon as it is done."""

    def follow(self, request: Enqueue) -> None:
        self._request = request
        request.on_added, request.on_done = self._count, self._finish

    def settle(self, settlement: Settlement) -> Outcome:
        self.queue.withdraw(self._request, _settled_early())
        return Outcome(self.enqueued)

    def _finish(self) -> None:
        self._end(Outcome(self.enqueued))


class Delivery(TrackedRequest):
    """Tracks a Dequeue, whose batch goes back unless it is acknowledged in time."""

    _calls = 0  # How many calls serve it now. A repeat may arrive before the first has ended.

    def follow(self, request: Dequeue, lease_seconds: float) -> None:
        self.request, self.lease_seconds = request, lease_seconds
        request.on_done = self._finish

    def recover(self, request: Dequeue, lease_seconds: float) -> None:
        """Restores a stored batch. Nobody knows how far its reply got, so it counts as SENT."""
        self.request, self.lease_seconds, self.state = request, lease_seconds, State.SENT
        self._start_expiry()

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Wraps one call. Afterwards the batch is held, unless the call failed before its reply."""
        self._stop_expiry()
        self._calls += 1
        try:
            yield
        except asyncio.CancelledError:
            # Its caller will ask for it. Put back, it could reach a consumer of later elements.
            if self.state is State.TAKEN:
                self.reach(State.HELD)
            raise
        finally:
            self._calls -= 1
            if not self._calls and self.state is State.TAKEN:
                self.settle(SETTLEMENT_RETURN)
            elif not self._calls and self.state is not State.SETTLED:
                self._start_expiry()

    def check_unsettled(self) -> None:
        if self.state is State.SETTLED:
            raise CancelledError("the request was settled before its reply was sent")

    def reach(self, state: State) -> None:
        """Enters HELD as a reply starts, or SENT just before its End. Neither is stored."""
        self.check_unsettled()
        if self.state is not State.SENT:
            self.state = state

    def settle(self, settlement: Settlement) -> Outcome:
        if self.state is State.RUNNING:
            self.queue.withdraw(self.request, _settled_early())
            return Outcome()
        if not settlement:  # It only asks.
            self.reach(State.HELD)
            if self._expiry and not self.lease_seconds:  # Its caller is still there.
                self._start_expiry()
            return Outcome(holds_batch=True)
        is_spent = settlement == SETTLEMENT_ACKNOWLEDGE
        outcome = self._end(Outcome(acknowledged=is_spent))
        if is_spent:
            self.queue.consume(self.request)
        else:
            self.queue.put_back(self.request)
        return outcome

    def _finish(self) -> None:
        if self.request.error:
            self._end(Outcome())
        else:
            self.state = State.TAKEN
            self._note()

    def _seconds_to_hold(self) -> float:
        return self.lease_seconds or REPLAY_SECONDS


class Filling(TrackedRequest):
    """Tracks a FillQueue through its attempts. Each goes on from the count of the one before.

    Attributes:
        closes: Whether it has yet to close its queue.
        fingerprint: Identifies the files, once they have been listed.
    """

    closes = False
    fingerprint: bytes | None = None
    _attempt: object = None
    _request: Enqueue | None = None
    _failure: tuple[type[BaseException], str] = (CancelledError, _CALLER_LEFT)

    def recover(self, enqueued: int, closes: bool, fingerprint: bytes | None) -> None:
        self.enqueued, self.closes, self.fingerprint = enqueued, closes, fingerprint
        self._hold()

    @contextmanager
    def running(self) -> Iterator[object]:
        """Wraps one attempt, and stops any earlier one. Yields a token that names the attempt."""
        self._interrupt()
        self._stop_expiry()
        self._attempt = attempt = object()
        self.state, self._failure = State.RUNNING, Filling._failure
        try:
            yield attempt
        except Error as error:
            error.enqueued = self.enqueued
            if self._attempt is attempt:
                self._failure = type(error), error.message
            raise
        finally:
            if self._attempt is attempt:
                self._hold()

    def check_files(self, fingerprint: bytes) -> None:
        if self.fingerprint not in (None, fingerprint):
            raise DataLossError("the files changed before the fill could resume")
        self.fingerprint = fingerprint

    def check_current(self, attempt: object) -> None:
        if self._attempt is not attempt:
            raise _superseded()

    def follow(self, attempt: object, request: Enqueue) -> None:
        self.check_current(attempt)
        self._request, request.on_added = request, self._count

    def complete(self, attempt: object) -> None:
        self.check_current(attempt)
        if self.closes:
            self.closes = False
            self._note()
            self.queue.close_in_turn()

    def settle(self, settlement: Settlement) -> Outcome:
        if not settlement:  # It only asks.
            self._hold()
            return Outcome(self.enqueued, holds_batch=True)
        self._interrupt()
        kind, cause = self._failure
        # A mistake in the request leaves the queue open, for the corrected one.
        if self.closes and (self.enqueued or kind is DataLossError):
            name = quote(self.queue.name)
            self.queue.close_in_turn(
                f"queue {name} is incomplete, since filling it failed: {cause}"
            )
        return self._end(Outcome(self.enqueued))

    def _hold(self) -> None:
        self._interrupt()
        self.state = State.HELD
        self._start_expiry()

    def _interrupt(self) -> None:
        self._attempt, request, self._request = None, self._request, None
        if request:
            self.queue.withdraw(request, _superseded())


def _settled_early() -> Error:
    return CancelledError("the request was settled while it waited")


def _superseded() -> Error:
    return UnavailableError("the fill was settled or repeated while it ran", retryable=True)
