"""A server's queues, by name."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator

from shapewire._base.limits import MAX_QUEUE_NAME_BYTES
from shapewire._errors import (
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
    UnavailableError,
    quote,
)
from shapewire_server.queues.persistence import IN_MEMORY
from shapewire_server.queues.queue import Queue
from shapewire_server.queues.spec import Spec
from shapewire_server.queues.tracker import RequestTracker
from shapewire_server.queues.waiting_calls import WaitingCalls
from shapewire_server.runtime.budget import MemoryBudget


class Registry:
    """A server's queues.

    Args:
        open_store: Runs for the first stored queue, unless a store is open by then. Without it,
            queues are in memory.
    """

    def __init__(
        self,
        memory: MemoryBudget,
        max_queues: int,
        open_store: Callable[[Registry], None] | None = None,
    ) -> None:
        self.memory = memory
        self.tracker = RequestTracker()
        self.commit_observers: list[Callable[[float], None]] = []  # Hear each one's seconds.
        self._open_store = open_store
        self.waiting_calls = WaitingCalls()
        self._started = time.monotonic()
        self._max_queues = max_queues
        self._queues: dict[str, Queue] = {}
        self.is_stopping = False

    def __iter__(self) -> Iterator[Queue]:
        # `copy` is atomic, so the metrics thread may iterate too.
        return (queue for _, queue in sorted(self._queues.copy().items()))

    def __contains__(self, name: str) -> bool:
        return name in self._queues

    def oldest_first(self) -> list[Queue]:
        return list(self._queues.copy().values())

    @property
    def uptime(self) -> float:
        return time.monotonic() - self._started

    def recover(self, queues: list[Queue]) -> None:
        """Adds stored queues, even past --max-queues."""
        self._queues.update((queue.name, queue) for queue in queues)

    def is_durable(self, name: str, queue_id: int) -> bool:
        queue = self._queues.get(name)
        return bool(queue and queue_id in (0, queue.id) and queue.persistence.is_durable)

    def open(self, name: str, spec: Spec, durable: bool | None) -> Queue:
        """Creates or finds a queue. With `durable` None, a new one is stored, and any matches."""
        if not 0 < len(name.encode()) <= MAX_QUEUE_NAME_BYTES or not name.isprintable():
            raise InvalidArgumentError(
                f"a queue's name is 1 to {MAX_QUEUE_NAME_BYTES} bytes with no control characters, "
                f"but got {quote(name)}"
            )
        if durable is not False and name not in self._queues and self._may_add():
            self._need_store(name)
        if name not in self._queues and not self.is_stopping:
            if not self._may_add():
                raise ResourceExhaustedError(
                    f"the server already has {len(self._queues)} queues (--max-queues); delete some"
                )
            persistence = IN_MEMORY if durable is False else self.tracker.persistence
            self._queues[name] = Queue(name, spec, self.memory.give_back, persistence)
            persistence.note(self._queues[name])
        queue = self.find(name)
        if not queue.spec.matches(spec):
            raise InvalidArgumentError(
                f"queue {quote(name)} exists as {queue.spec}, but was opened as {spec}"
            )
        if durable not in (None, queue.persistence.is_durable):
            raise InvalidArgumentError(
                f"queue {quote(name)} exists with durable={not durable}, "
                f"but was opened with durable={durable}"
            )
        return queue

    def find(self, name: str, queue_id: int = 0) -> Queue:
        if self.is_stopping:
            raise stopping_error(self.is_durable(name, queue_id))
        queue = self._queues.get(name)
        if queue and queue_id in (0, queue.id):
            return queue
        if queue_id:
            raise NotFoundError(
                f"queue {quote(name)} was deleted, or ended when its server restarted; "
                "its elements are gone, and this handle will never work again"
            )
        raise NotFoundError(f"there is no queue named {quote(name)}")

    def delete(self, queue: Queue) -> None:
        del self._queues[queue.name]
        queue.end(NotFoundError(f"queue {quote(queue.name)} was deleted"))
        self.tracker.note_deleted(queue)

    def stop(self) -> dict[str, int]:
        """Wakes every waiter. Returns how many elements each queue in memory still had."""
        self.is_stopping, dropped = True, {}
        for queue in self:
            if queue.persistence.is_durable:
                queue.refuse(stopping_error(is_durable=True))
            else:
                dropped[queue.name] = queue.end(stopping_error(is_durable=False))
        return dropped

    def _may_add(self) -> bool:
        return len(self._queues) < self._max_queues and not self.is_stopping

    def _need_store(self, name: str) -> None:
        if self._open_store and not self.tracker.persistence.is_durable:
            try:
                self._open_store(self)
            except Error as error:
                raise FailedPreconditionError(
                    f"queue {quote(name)} cannot be stored: {error.message}. Start the server with "
                    "a --queue-dir that it can write, or pass durable=False for a queue that ends "
                    "with the server"
                ) from None


def stopping_error(is_durable: bool) -> Error:
    if is_durable:
        return UnavailableError("the server is stopping, but this queue is stored", retryable=True)
    return UnavailableError("the server is stopping, and its queues in memory end with it")
