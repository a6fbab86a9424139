"""The core that all kinds of queue share: who waits, who is served, and what closing means."""

from __future__ import annotations

import secrets
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from shapewire._errors import CancelledError, DataLossError, Error, OutOfRangeError, quote
from shapewire_server.queues.block_store import BlockStore
from shapewire_server.queues.elements import Block
from shapewire_server.queues.numbering import Numbers, Ranges, joined
from shapewire_server.queues.orders import Fifo, Order, Priority, Shuffle
from shapewire_server.queues.persistence import IN_MEMORY, Persistence
from shapewire_server.queues.spec import Spec


@dataclass(eq=False, kw_only=True)
class Request:
    is_done: bool = False
    error: Error | None = None
    on_done: Callable[[], None] | None = None  # For its TrackedRequest.
    wake: Callable[[], None] | None = None  # For the call that waits.


@dataclass(eq=False)
class Enqueue(Request):
    blocks: Sequence[Block]
    on_added: Callable[[int], None] | None = None
    pending: range = range(0)
    enqueued: int = 0


@dataclass(eq=False)
class Close(Request):
    cancel_pending_enqueues: bool = False
    failure: str = ""  # If the producer failed, consumers get this as DATA_LOSS at the end.


@dataclass(eq=False)
class Dequeue(Request):
    count: int
    up_to: bool = False
    taken: list[Numbers] = field(default_factory=list)
    taken_count: int = 0


class Queue:
    """Serves requests in order. Each is done when `submit` returns, or later calls `on_done`.

    The queue owns an Enqueue's blocks from `submit` on. A Dequeue that succeeds must in the end be
    given to `consume` or to `put_back`.
    """

    def __init__(
        self,
        name: str,
        spec: Spec,
        give_back: Callable[[int], None],
        persistence: Persistence = IN_MEMORY,
        queue_id: int = 0,
    ) -> None:
        self.name = name
        self.id = queue_id or secrets.randbits(63) + 1
        self.spec = spec
        self.persistence = persistence
        self.block_store = BlockStore(self.id, give_back, persistence)
        self.size = 0  # Without what dequeues have taken.
        self.is_closed = self.has_ended = False
        self.closing: Close | None = None  # The close that took effect, or that is sure to.
        self._order = self._new_order(None if spec.seed is None else spec.seed % (1 << 64))
        self._unacknowledged = 0  # Elements that are out, and may yet come back.
        self._writers: deque[Enqueue | Close] = deque()
        self._readers: deque[Dequeue] = deque()
        self._refusal: Error | None = None

    def recover(self, blocks: Iterable[Block], held: Sequence[Dequeue]) -> None:
        """Restores a stored queue's elements, in order, and the batches of them that were out."""
        for block in blocks:
            self.block_store.put(block)
        present = [numbers for block in self.block_store for numbers in block.present_numbers()]
        taken = [numbers for request in held for numbers in request.taken]
        queued: Sequence[Numbers]
        if self.spec.reorders:
            queued = [np.setdiff1d(joined(present), joined(taken), assume_unique=True)]
        else:
            ranges = Ranges()
            for numbers in (*present, *taken):
                assert isinstance(numbers, range)
                ranges.flip(numbers)
            queued = ranges.ranges()
        self.size = sum(map(len, queued))
        self._unacknowledged = sum(request.taken_count for request in held)
        if self.spec.seed is not None:  # The seed alone would repeat the draws that it began with.
            seed = f"{self.spec.seed} {self.block_store.next_number} {self.size}"
            self._order = self._new_order(seed)
        for numbers in queued:
            self._order.add(numbers)

    def submit(self, request: Enqueue | Close | Dequeue) -> None:
        if isinstance(request, Enqueue):
            request.pending, request.blocks = self.block_store.add(request.blocks), ()
        if self._refusal:
            self._finish(request, self._refusal)
        elif isinstance(request, Dequeue):
            if request.count:
                self._readers.append(request)
            else:
                self._finish(request)
        elif isinstance(request, Close) and request.cancel_pending_enqueues:
            self._close(request)
            self._finish(request)
        elif isinstance(request, Close) or request.pending:
            self._writers.append(request)
        else:
            self._finish(request)
        self._advance()

    def close_in_turn(self, failure: str = "") -> None:
        """Closes the queue behind any blocked enqueues, or at a restart if that comes first."""
        if not self.closing and not self.has_ended:
            self.closing = Close(failure=failure)
            self.persistence.note(self)
            self.submit(self.closing)

    def withdraw(self, request: Enqueue | Close | Dequeue, error: Error) -> None:
        """Ends a wait. What an Enqueue added stays, and what a Dequeue gathered goes back."""
        if not request.is_done:
            if isinstance(request, Dequeue):
                self._readers.remove(request)
            else:
                self._writers.remove(request)
            self._finish(request, error)
            self._advance()

    def consume(self, request: Dequeue) -> None:
        self.block_store.discard(self._reclaim(request))
        self._advance()

    def put_back(self, request: Dequeue) -> None:
        if self.has_ended:
            self.consume(request)
            return
        if self._readers:  # What a waiting batch has gathered belongs behind these.
            self._restore(self._readers[0])
        self._restore(request)
        self._advance()

    def refuse(self, error: Error) -> None:
        """Fails every request from now on, and those that wait. The elements stay."""
        self._refusal = error
        waiting: list[Enqueue | Close | Dequeue] = [*self._writers, *self._readers]
        self._writers.clear()
        self._readers.clear()
        for request in waiting:
            self._finish(request, error)

    def end(self, error: Error) -> int:
        """Does `refuse`, and drops the elements from memory and disk. Returns their number."""
        self.refuse(error)
        self.has_ended = True
        self.persistence.forget(self)
        self.block_store.end()
        dropped = self.size + self._unacknowledged
        self.block_store.discard(self._take(self.size))
        return dropped

    def _new_order(self, seed: int | str | None) -> Order:
        if self.spec.kind == "random_shuffle":
            return Shuffle(seed)
        return Priority(self.block_store.priorities) if self.spec.kind == "priority" else Fifo()

    def _advance(self) -> None:
        while (self._writers and self._serve_writer()) or (self._readers and self._serve_reader()):
            pass

    def _serve_writer(self) -> bool:
        """Advances the first waiting Enqueue or Close. Returns whether anything changed."""
        request, error = self._writers[0], None
        if self.is_closed:
            error = CancelledError(f"queue {quote(self.name)} is closed")
        elif isinstance(request, Close):
            self._close(request)
        else:
            has_added = self._add_what_fits(request)
            if request.pending:
                return has_added
        self._finish(self._writers.popleft(), error)
        return True

    def _add_what_fits(self, request: Enqueue) -> bool:
        capacity = self.spec.capacity
        numbers = request.pending[: None if capacity is None else max(0, capacity - self.size)]
        if not numbers:
            return False
        self.block_store.admit(numbers)
        self._order.add(numbers)
        self.size += len(numbers)
        request.pending = request.pending[len(numbers) :]
        request.enqueued += len(numbers)
        if request.on_added:
            request.on_added(len(numbers))
        return True

    def _serve_reader(self) -> bool:
        request = self._readers[0]
        present = request.taken_count + self.size
        if self.is_closed and request.up_to and present:
            request.count = min(request.count, present)
        least = 1 if request.up_to else request.count
        if self.is_closed and present + self._unacknowledged < least:
            self._finish(self._readers.popleft(), self._run_out(request.count, present))
            return True
        wanted = request.count - request.taken_count
        available = self.size - (0 if self.is_closed else self.spec.min_after_dequeue)
        if available < wanted and (available <= 0 or not self._order.gathers):
            return False
        count = min(wanted, available) if wanted else 0
        request.taken += self._take(count)
        request.taken_count += count
        if request.taken_count == request.count:
            self._finish(self._readers.popleft())
        return True

    def _run_out(self, wanted: int, present: int) -> Error:
        if self.closing and self.closing.failure:
            return DataLossError(self.closing.failure)
        return OutOfRangeError(
            f"queue {quote(self.name)} is closed; wanted {wanted} elements, but {present} remain"
        )

    def _close(self, request: Close) -> None:
        if not self.is_closed:
            self.is_closed, self.closing = True, self.closing or request
            self.persistence.note(self)

    def _take(self, count: int) -> Sequence[Numbers]:
        self.size -= count
        return self._order.take(count)

    def _restore(self, request: Dequeue) -> None:
        self.size += request.taken_count
        self._order.restore(self._reclaim(request))

    def _reclaim(self, request: Dequeue) -> list[Numbers]:
        if request.is_done:
            self._unacknowledged -= request.taken_count
        taken, request.taken, request.taken_count = request.taken, [], 0
        return taken

    def _finish(self, request: Enqueue | Close | Dequeue, error: Error | None = None) -> None:
        if isinstance(request, Enqueue):
            if request.pending:
                self.block_store.refuse(request.pending)
            request.pending, request.on_added = range(0), None
        elif isinstance(request, Dequeue) and error:
            self._restore(request)
        elif isinstance(request, Dequeue):
            self._unacknowledged += request.taken_count
        request.is_done = True
        # A copy, since one error may end many requests and each adds its own count to it.
        request.error = error and type(error)(error.message, retryable=error.retryable)
        if request.on_done:
            request.on_done()
        if request.wake:
            request.wake()
        # They refer back to the request, which would wait for a collection to be freed.
        request.on_done = request.wake = None
