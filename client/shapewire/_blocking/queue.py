"""The blocking handle to a queue."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any

from shapewire import aio
from shapewire._errors import OutOfRangeError
from shapewire._features import Feature
from shapewire._queues.dequeue import Dequeue
from shapewire._queues.transfers import Components
from shapewire._records.plan import OnSkip
from shapewire._rpc.coroutines import enter, run
from shapewire._shape import whole_number
from shapewire._sources import Sources


class Queue:
    """A queue of tensor tuples on a server. Get one from `queue` or `open_queue`.

    A `timeout` limits the wait for room or for elements; 0 does not wait. If the connection
    breaks, a call may take up to 20 seconds longer to learn what became of it, or 5 minutes for a
    stored queue. Iterating gives one element at a time, until the queue is closed and drained.
    """

    def __init__(self, core: aio.Queue) -> None:
        self._core = core

    @property
    def name(self) -> str:
        """What other processes pass to `open_queue`."""
        return self._core.name

    def enqueue(self, components: Any, timeout: float | None = None) -> None:
        """Adds one element: a list or tuple with one value per component.

        Arrays must have their component's type. Python numbers and lists convert if they fit.

        Raises:
            CancelledError: The queue is closed.
            DeadlineExceededError: There was no room in time. Nothing was added.
        """
        run(self._core.enqueue(components, timeout))

    def enqueue_many(self, components: Any, timeout: float | None = None) -> None:
        """Adds each slice along the components' first dimension, in order, as room appears.

        If it fails, what went in stays, and the error's `enqueued` says how many that is.
        """
        run(self._core.enqueue_many(components, timeout))

    def dequeue(self, timeout: float | None = None) -> Components:
        """Removes one element. A dequeue that times out or is cancelled removes nothing.

        The client acknowledges the element just after this returns. If the process dies before
        that, the element goes back to the queue.

        Raises:
            OutOfRangeError: The queue is closed and empty, and no element may yet come back.
            FailedPreconditionError, UnavailableError: An earlier dequeue could not be acknowledged
                in time, so its elements may be delivered again. This one took nothing.
        """
        return _receive(self._core._dequeue(None, timeout))

    def dequeue_many(self, n: int, timeout: float | None = None) -> Components:
        """Removes `n` elements, stacked on a new first dimension. `n` may pass the capacity.

        Raises:
            OutOfRangeError: The queue is closed and holds fewer, which stay in it.
        """
        return _receive(self._core._dequeue(whole_number("n", n), timeout))

    def dequeue_up_to(self, n: int, timeout: float | None = None) -> Components:
        """Like `dequeue_many`, and waits for all `n`, but a closed queue gives what it has left."""
        return _receive(self._core._dequeue(whole_number("n", n), timeout, up_to=True))

    def batches(self, n: int, timeout: float | None = None) -> Generator[Components, None, None]:
        """Batches of `n`, and perhaps a shorter last one, until the queue is closed and drained."""
        whole_number("n", n, 1)
        with suppress(OutOfRangeError):
            while True:
                yield self.dequeue_up_to(n, timeout)

    def lease(
        self, n: int | None = None, *, seconds: float = 60, timeout: float | None = None
    ) -> AbstractContextManager[Components]:
        """Lends one element, or a batch as `dequeue_up_to(n)` would, for the length of a block.

        They leave the queue for good only if the block ends well within `seconds`. If it raises,
        overruns or its process dies, they return to the front, so work is done at least once.

        Raises:
            FailedPreconditionError: The block overran, so another consumer may repeat its work.

        Examples:
            >>> queue = client.queue("jobs", ["s64"])
            >>> queue.enqueue([7])
            >>> with queue.lease(seconds=30) as (job,):
            ...     print(job)
            7
        """
        return enter(self._core.lease(n, seconds=seconds, timeout=timeout))

    def fill(
        self,
        source: Sources,
        features: Mapping[str, Feature] | None = None,
        *,
        close: bool = False,
        split: str | None = None,
        shard: tuple[int, int] | None = None,
        skip_damaged: bool = False,
        on_skip: OnSkip = None,
        timeout: float | None = None,
    ) -> int:
        """Has the server decode TFRecord files into this queue. Returns the number of elements.

        It waits for room, so run it beside the consumers. The arguments are `read_examples`'s.
        After a broken connection it resumes. If it fails, the error's `enqueued` has the count.

        Args:
            features: The components, in order. With None, the one component is the raw record.
            close: Closes the queue at the end. If the call fails part-way, consumers that drain
                the queue get DataLossError instead of a clean end.

        Examples:
            >>> queue = client.queue("ids", ["s64"], [[]])
            >>> queue.fill("examples/data/train.tfrecord", {"id": sw.Feature("s64[]")}, close=True)
            10
        """
        return run(
            self._core.fill(
                source,
                features,
                close=close,
                split=split,
                shard=shard,
                skip_damaged=skip_damaged,
                on_skip=on_skip,
                timeout=timeout,
            )
        )

    def size(self, *, timeout: float | None = None) -> int:
        """Counts the elements, less any that a waiting batch has gathered or that are on lease."""
        return run(self._core.size(timeout=timeout))

    def is_closed(self, *, timeout: float | None = None) -> bool:
        """Whether it refuses further enqueues. It may still hold elements."""
        return run(self._core.is_closed(timeout=timeout))

    def close(self, cancel_pending_enqueues: bool = False, *, timeout: float | None = None) -> None:
        """Refuses further enqueues. It waits behind blocked ones, unless it cancels them.

        Raises:
            CancelledError: The queue is already closed, and nothing was to be cancelled.
        """
        run(self._core.close(cancel_pending_enqueues, timeout=timeout))

    def __iter__(self) -> Iterator[Components]:
        with suppress(OutOfRangeError):
            while True:
                yield self.dequeue()

    def __repr__(self) -> str:
        return repr(self._core)


def _receive(dequeue: Dequeue) -> Components:
    """Runs a dequeue. Gives the batch back on Ctrl-C, which can land after the coroutine ends."""
    dequeue.receipt.is_withheld = True
    try:
        components = run(dequeue.run())
    except BaseException:
        run(dequeue.give_back())
        raise
    dequeue.receipt.is_withheld = False
    return components
