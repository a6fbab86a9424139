"""Tells the server which batches have reached their callers, since all others go back.

The next request usually carries that word. If none follows at once, a thread sends it, so neither a
busy caller nor a blocked event loop holds it up.
"""

from __future__ import annotations

import _thread
import math
import multiprocessing.util
import time
import weakref
from collections.abc import Iterable
from dataclasses import dataclass

from shapewire._base.limits import DURABLE_RECOVERY_SECONDS, RECOVERY_SECONDS, REPLAY_SECONDS
from shapewire._base.protobuf import parse_message
from shapewire._errors import Error, FailedPreconditionError, UnavailableError, quote
from shapewire._rpc.blocking_transport import BlockingTransport, spawn
from shapewire._rpc.coroutines import run
from shapewire._rpc.session import Session
from shapewire.v1 import queues_pb2

SETTLE = "Queues/Settle"
_PAUSE_SECONDS = 0.01  # How long a receipt waits for a request to carry it.
_CARRIED_SECONDS = 1  # How long it then waits for that request's reply.
_ATTEMPT_SECONDS = 2
_RETRY_SECONDS = 0.2


@dataclass(eq=False, slots=True)
class Receipt:
    """An acknowledgement of one dequeue's batch, which the server has yet to confirm."""

    queue: queues_pb2.QueueHandle
    is_durable: bool
    request_id: bytes = b""
    since: float = 0  # The server's wait for it began no earlier, by `time.time`.
    due: float = 0  # When the thread is to send it, by `time.monotonic`.
    is_carried: bool = False
    is_withheld: bool = False  # Ctrl-C may yet keep the batch from its caller.

    @property
    def age(self) -> float:
        return time.time() - self.since


class Acknowledger:
    """Sends one client's receipts, in one process. Callers take no lock, because of Ctrl-C."""

    def __init__(self, session: Session) -> None:
        shared = session.transport
        self._transport = (
            shared if isinstance(shared, BlockingTransport) else BlockingTransport(shared.endpoint)
        )
        self._owns_transport = self._transport is not shared
        self._is_private = session.is_private
        self._receipts: dict[Receipt, None] = {}
        self._failures: list[Error] = []
        self._sending = _thread.allocate_lock()
        self._finish_by = math.inf
        # Unlike `atexit`, this also runs in multiprocessing's children, and never in another fork.
        multiprocessing.util.Finalize(self, _close_at_exit, [weakref.ref(self)], exitpriority=0)

    def add(self, receipt: Receipt) -> None:
        receipt.due = time.monotonic() + _PAUSE_SECONDS
        self._receipts[receipt] = None
        if not self._sending.locked():
            spawn(self._send_all)

    def drop(self, receipt: Receipt) -> None:
        self._receipts.pop(receipt, None)

    def carry(self, is_durable: bool) -> list[Receipt]:
        """Returns receipts for a request to carry. If it is answered, give them to `confirm`.

        Args:
            is_durable: Whether the request is for a stored queue. Only then does its reply wait
                until the receipts are on disk.
        """
        carried = []
        for receipt in self._receipts.copy():
            if not (receipt.is_carried or receipt.is_withheld) and receipt.is_durable <= is_durable:
                receipt.is_carried, receipt.due = True, time.monotonic() + _CARRIED_SECONDS
                carried.append(receipt)
        return carried

    def confirm(self, receipts: Iterable[Receipt]) -> None:
        """Drops receipts that the server has. One that may have been late stays, to be checked."""
        for receipt in receipts:
            if receipt.age < REPLAY_SECONDS:
                self.drop(receipt)

    def raise_failure(self) -> None:
        """Raises, once, if a batch that a caller has may also reach another."""
        if self._failures:
            failures, self._failures = self._failures, []
            if failures:  # Or another thread has taken them.
                raise failures[0]

    def close(self) -> None:
        """Blocks until all receipts are sent, or the server has stayed out of reach."""
        self._finish_by = time.monotonic() + RECOVERY_SECONDS
        if self._receipts:
            spawn(self._send_all)
        while self._receipts and time.monotonic() < self._finish_by:
            time.sleep(_PAUSE_SECONDS / 5)
        for receipt in self._receipts.copy():
            self._give_up(receipt)
        if self._owns_transport:
            run(self._transport.close())
        self.raise_failure()

    def _send_all(self) -> None:
        # The outer loop takes up a receipt that was added just as the inner one ended.
        while self._receipts and self._sending.acquire(blocking=False):
            try:
                while self._receipts:
                    time.sleep(_PAUSE_SECONDS)
                    self._send_due()
            finally:
                self._sending.release()

    def _send_due(self) -> None:
        now = time.monotonic() if self._finish_by == math.inf else math.inf
        due = [each for each in self._receipts.copy() if each.due <= now and not each.is_withheld]
        timely = [receipt for receipt in due if receipt.age < REPLAY_SECONDS]
        try:
            if timely:
                self._settle(queues_pb2.SettleRequest(received=[r.request_id for r in timely]))
                self.confirm(timely)
            for receipt in due:
                if receipt in self._receipts:
                    self._send_late(receipt)
        except Error:
            for receipt in due:
                patience = DURABLE_RECOVERY_SECONDS if receipt.is_durable else REPLAY_SECONDS
                if self._is_private:  # A private server that does not answer has ended.
                    self.drop(receipt)
                elif receipt.age > patience:
                    self._give_up(receipt)
            time.sleep(_RETRY_SECONDS)

    def _send_late(self, receipt: Receipt) -> None:
        request = queues_pb2.SettleRequest(
            request_id=receipt.request_id,
            settlement=queues_pb2.SETTLEMENT_ACKNOWLEDGE,
            queue=receipt.queue,
        )
        outcome = self._settle(request)
        has_queue_ended = not receipt.is_durable and outcome.uptime_seconds < receipt.age
        if not (outcome.acknowledged or has_queue_ended):
            cause = f"this process was paused or cut off for over {REPLAY_SECONDS} seconds"
            self._failures.append(FailedPreconditionError(_may_repeat(receipt, cause)))
        self.drop(receipt)

    def _give_up(self, receipt: Receipt) -> None:
        if receipt in self._receipts and not receipt.is_withheld:
            cause = "the server stayed out of reach"
            self._failures.append(UnavailableError(_may_repeat(receipt, cause)))
        self.drop(receipt)

    def _settle(self, request: queues_pb2.SettleRequest) -> queues_pb2.SettleResponse:
        reply = self._transport.call_on_this_thread(
            SETTLE, request.SerializeToString(), _ATTEMPT_SECONDS, waits=not self._is_private
        )
        return parse_message(queues_pb2.SettleResponse, reply)


def _may_repeat(receipt: Receipt, cause: str) -> str:
    return (
        f"an earlier dequeue from queue {quote(receipt.queue.name)} was not acknowledged, since "
        f"{cause}; nothing is lost, but its elements may be delivered again, so check for repeats"
    )


def _close_at_exit(reference: weakref.ref[Acknowledger]) -> None:
    if (acknowledger := reference()) and (acknowledger._receipts or acknowledger._failures):
        acknowledger.close()
