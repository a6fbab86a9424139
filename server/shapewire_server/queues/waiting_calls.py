"""The calls that wait on a server's queues."""

from __future__ import annotations

from contextlib import suppress

from shapewire._base.limits import MAX_QUEUE_WAITERS
from shapewire._errors import DeadlineExceededError, ResourceExhaustedError, quote
from shapewire_server.queues.queue import Close, Dequeue, Enqueue, Queue
from shapewire_server.runtime.waiting import LoopWaiter


class WaitingCalls:
    def __init__(self) -> None:
        self.count = 0

    async def perform(
        self, queue: Queue, request: Enqueue | Close | Dequeue, seconds: float | None
    ) -> None:
        """Submits a request, waits for it, and raises its error. It is never left in the queue."""
        queue.submit(request)
        if not request.is_done:
            await self._wait(queue, request, seconds)
        if error := request.error:
            if isinstance(request, Enqueue):
                error.enqueued = request.enqueued
            await queue.persistence.commit()  # An error tells of the queue's state too.
            raise error

    async def _wait(
        self, queue: Queue, request: Enqueue | Close | Dequeue, seconds: float | None
    ) -> None:
        if self.count >= MAX_QUEUE_WAITERS:
            message = f"{self.count} calls are already waiting on this server's queues"
            queue.withdraw(request, ResourceExhaustedError(message, retryable=True))
            return
        waiter = LoopWaiter(seconds)
        request.wake = waiter.wake
        self.count += 1
        try:
            with suppress(DeadlineExceededError):
                await waiter.until(lambda: request.is_done)
        finally:
            self.count -= 1
            if not request.is_done:
                queue.withdraw(request, DeadlineExceededError(_timed_out(queue, request)))


def _timed_out(queue: Queue, request: Enqueue | Close | Dequeue) -> str:
    name = f"queue {quote(queue.name)}"
    if isinstance(request, Dequeue):
        present = request.taken_count + queue.size
        return (
            f"timed out waiting for {request.count} elements of {name}, which keeps its {present}"
        )
    if isinstance(request, Enqueue):
        return f"timed out waiting for room in {name}"
    return f"timed out behind blocked enqueues; {name} is still open"
