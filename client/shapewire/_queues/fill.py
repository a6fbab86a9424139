"""Has the server read records into a queue, each exactly once."""

from __future__ import annotations

import time

from shapewire._errors import Error, UnavailableError
from shapewire._queues.transfers import TOO_LATE, State, Target, Transfer
from shapewire._records.plan import RecordsPlan
from shapewire._rpc.retries import Deadline
from shapewire._rpc.transport import closed_error
from shapewire.v1 import queues_pb2, records_pb2


class Fill(Transfer):
    """Tracks a fill. A repeat resumes at the last progress, and the server skips what it added."""

    def __init__(self, target: Target, deadline: Deadline, plan: RecordsPlan, close: bool) -> None:
        super().__init__(target, deadline)
        self._plan = plan
        self._close = close
        self._passed = 0  # Elements before the plan's cursor.
        self._enqueued = 0  # The most that are known to have gone in.

    async def run(self) -> int:
        try:
            while error := await self._attempt():
                await self._recover(error)
        except Error as error:
            await self._give_up(error)
            raise
        except BaseException:  # Cancelled, interrupted, or stopped by `on_skip`.
            await self.give_back()
            raise
        self._arrive()
        await self._transfers.acknowledge()
        return self._passed

    async def _attempt(self) -> Error | None:
        self._ask()
        self._sent = time.time()
        parts = self._plan.parts(self._header)
        try:
            async with self._session.exchange("Queues/FillQueue", parts, self._deadline) as reply:
                while progress := await reply.next_header(queues_pb2.FillProgress):
                    self._note(progress)
        except Error as error:
            return self._heard(error)
        return None

    def _header(self, request: records_pb2.RecordsRequest) -> queues_pb2.FillQueueHeader:
        return queues_pb2.FillQueueHeader(
            queue=self._target.handle,
            records=request,
            close=self._close,
            request_id=self.request_id,
            enqueued_before=self._passed,
        )

    def _note(self, progress: queues_pb2.FillProgress) -> None:
        self._sent, self._passed = time.time(), progress.enqueued
        self._count(progress.enqueued)
        if progress.HasField("cursor"):
            self._plan.request.cursor.CopyFrom(progress.cursor)
        self._plan.report(progress.dropped)

    def _count(self, enqueued: int) -> None:
        if enqueued > self._enqueued:
            self._enqueued, self._backoff = enqueued, None

    async def _recover(self, error: Error) -> None:
        """Leaves the fill HELD or IDLE, for another attempt, or else raises."""
        if not (error.retryable and self._plan.repeatable):
            raise error
        outcome = await self._outcome()
        self._count(outcome.enqueued)
        if outcome.holds_batch:
            self.state = State.HELD
        else:
            self._rest()
            if self._transfers.is_closing or self._enqueued:
                final = closed_error() if self._transfers.is_closing else UnavailableError(TOO_LATE)
                final.enqueued = self._enqueued
                raise final
        await self._pause_or_raise(error)

    async def _give_up(self, error: Error) -> None:
        """Ends the fill on the server, which closes the queue if asked to. Sets `enqueued`."""
        is_stopping = isinstance(error, UnavailableError) and not error.retryable
        if is_stopping and error.enqueued is not None:  # Its queue ends with the server.
            self._rest()
        await self.give_back(self._target.patience)
        outcome = self._last_outcome
        if outcome and not outcome.is_forgotten:
            error.enqueued = max(self._enqueued, outcome.enqueued)
        error.retryable &= error.enqueued == 0  # A new call would add them again.
