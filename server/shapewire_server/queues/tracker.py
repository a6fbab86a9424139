"""Remembers what became of each request, so that a caller who lost the reply can find out.

A request id has one outcome. Settling an id ends its wait, or bars it if it has not arrived, so
the answer stays true.
"""

from __future__ import annotations

import asyncio
import time
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from shapewire._base.limits import DURABLE_REPLAY_SECONDS, MAX_REQUEST_ID_BYTES, REPLAY_SECONDS
from shapewire._errors import FailedPreconditionError, InvalidArgumentError
from shapewire.v1.queues_pb2 import SETTLEMENT_ACKNOWLEDGE, Settlement
from shapewire_server.queues.persistence import IN_MEMORY, Persistence
from shapewire_server.queues.queue import Queue
from shapewire_server.queues.tracked_requests import (
    Delivery,
    Filling,
    Outcome,
    State,
    TrackedRequest,
)

E = TypeVar("E", bound=TrackedRequest)


@dataclass(eq=False, slots=True)
class Settled:
    request_id: bytes
    outcome: Outcome
    at: float  # By a clock that stands still while no server runs.


class _Outcomes:
    """Remembers each request's outcome for at least `seconds`."""

    def __init__(self, seconds: float, persistence: Persistence, stored: Iterable[Settled]) -> None:
        self.seconds = seconds
        self._persistence = persistence
        self._settled: OrderedDict[bytes, Settled] = OrderedDict()
        self._clock_offset = 0.0
        for settled in sorted(stored, key=lambda settled: settled.at):
            self._settled[settled.request_id] = settled
            self._clock_offset = settled.at - time.monotonic()

    def get(self, request_id: bytes) -> Outcome | None:
        settled = self._settled.get(request_id)
        return None if settled is None else settled.outcome

    def add(self, request_id: bytes, outcome: Outcome) -> None:
        now = time.monotonic() + self._clock_offset
        self.drop(request_id)
        self._settled[request_id] = settled = Settled(request_id, outcome, now)
        self._persistence.note(settled)
        while (oldest := next(iter(self._settled.values()))).at < now - self.seconds:
            self.drop(oldest.request_id)

    def drop(self, request_id: bytes) -> None:
        if settled := self._settled.pop(request_id, None):
            self._persistence.forget(settled)


class RequestTracker:
    def __init__(self) -> None:
        self.persistence = IN_MEMORY
        self._open: dict[bytes, TrackedRequest] = {}
        self._recent = _Outcomes(REPLAY_SECONDS, IN_MEMORY, ())
        self._stored = _Outcomes(DURABLE_REPLAY_SECONDS, IN_MEMORY, ())
        self._has_settled = asyncio.Event()

    def recover(
        self, persistence: Persistence, stored: Iterable[Settled], interrupted: dict[bytes, Outcome]
    ) -> None:
        """Loads a store's outcomes. From now on, those of stored queues go to `persistence`.

        Args:
            interrupted: The outcomes of requests that were under way when the last server ended.
        """
        self.persistence = persistence
        self._stored = _Outcomes(DURABLE_REPLAY_SECONDS, persistence, stored)
        for request_id, outcome in interrupted.items():
            self._stored.add(request_id, outcome)

    def open(self, kind: type[E], request_id: bytes, queue: Queue) -> E:
        _check_length(request_id)
        if request_id in self._open or self._outcome(request_id) is not None:
            raise FailedPreconditionError("this request id was used before; Settle has its outcome")
        self._open[request_id] = tracked = kind(request_id, queue, self._close)
        return tracked

    def batch_of(self, request_id: bytes) -> Delivery | None:
        tracked = self._open.get(request_id)
        if isinstance(tracked, Delivery) and tracked.state is not State.RUNNING:
            return tracked
        return None

    def fill_of(self, request_id: bytes, queue: Queue) -> Filling | None:
        tracked = self._open.get(request_id)
        return tracked if isinstance(tracked, Filling) and tracked.queue is queue else None

    def note_received(self, request_ids: Iterable[bytes]) -> None:
        """Acknowledges requests whose replies have arrived, and which nobody will ask about."""
        for request_id in request_ids:
            tracked = self._open.get(request_id)
            if tracked and (tracked.state is not State.RUNNING or isinstance(tracked, Filling)):
                tracked.settle(SETTLEMENT_ACKNOWLEDGE)
            if (outcome := self._stored.get(request_id)) is not None:
                self._stored.drop(request_id)
                self._recent.add(request_id, outcome)

    def note_deleted(self, queue: Queue) -> None:
        for tracked in self._open.values():
            if tracked.queue is queue:
                tracked.note_deleted()

    def settle(
        self, request_id: bytes, settlement: Settlement, age: float = 0, *, is_durable: bool = False
    ) -> Outcome:
        """Ends the request, or bars it if it has not arrived, and gives its outcome.

        Args:
            age: How long ago the request was sent, which tells forgotten from never seen.
            is_durable: Whether it was meant for a stored queue.
        """
        _check_length(request_id)
        if tracked := self._open.get(request_id):
            return tracked.settle(settlement)
        outcome = self._outcome(request_id)
        outcomes = self._stored if is_durable else self._recent
        if outcome is None:
            outcome = Outcome(is_forgotten=age >= outcomes.seconds)
        outcomes.add(request_id, outcome)
        return outcome

    def is_stored(self, request_id: bytes) -> bool:
        if tracked := self._open.get(request_id):
            return tracked.queue.persistence.is_durable
        return self._stored.get(request_id) is not None

    async def await_stored_batches(self) -> None:
        """Waits until each batch that is out of a stored queue is acknowledged or put back."""
        for request_id in list(filter(self.is_stored, self._open)):
            while self.batch_of(request_id):
                self._has_settled.clear()
                await self._has_settled.wait()

    def _outcome(self, request_id: bytes) -> Outcome | None:
        outcome = self._recent.get(request_id)
        return self._stored.get(request_id) if outcome is None else outcome

    def _close(self, tracked: TrackedRequest, outcome: Outcome) -> None:
        del self._open[tracked.request_id]
        outcomes = self._stored if tracked.queue.persistence.is_durable else self._recent
        outcomes.add(tracked.request_id, outcome)
        self._has_settled.set()


def _check_length(request_id: bytes) -> None:
    if len(request_id) > MAX_REQUEST_ID_BYTES:
        raise InvalidArgumentError(
            f"a request id may have {MAX_REQUEST_ID_BYTES} bytes, but has {len(request_id)}"
        )
