"""The entry point that runs the services in their caller's process.

It adds worker threads there, and nothing else. The queues are not among its services, since other
processes must be able to reach those.
"""

from __future__ import annotations

import atexit
import os
import weakref
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress

from google.protobuf.message import Message

from shapewire._base.buffers import ByteArray
from shapewire._errors import (
    DataLossError,
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InternalError,
    InvalidArgumentError,
    ResourceExhaustedError,
    UnavailableError,
    error_for,
)
from shapewire._wire.streams import Part, PartReader
from shapewire.v1 import datasets_pb2
from shapewire_server.installation import explaining_imports
from shapewire_server.rpc.in_process_requests import Request
from shapewire_server.runtime.machine import sharing_processes
from shapewire_server.runtime.pool import WorkerPool
from shapewire_server.runtime.waiting import LoopWaiter, ThreadWaiter, without_frames
from shapewire_server.settings import private_settings

with explaining_imports():
    from shapewire_server.records.single_reader import SingleReader
    from shapewire_server.rpc.call import words_of
    from shapewire_server.rpc.in_process_call import InProcessCall
    from shapewire_server.rpc.resources import Resources
    from shapewire_server.services.datasets import DATASETS
    from shapewire_server.services.decoder import DECODER
    from shapewire_server.services.dumps import DUMPS
    from shapewire_server.services.records import RECORDS

_METHODS = {
    f"{service.descriptor.name}/{method.name}": (method, service.handlers[method.name])
    for service in (DATASETS, DECODER, DUMPS, RECORDS)
    for method in service.descriptor.methods
}
_CLOSED = "the client is closed"
_WORKERS_STOP_SECONDS = 1


class Services:
    """The services of one client, in one process.

    Args:
        on_a_loop: Whether calls come from an event loop, and so must not block.
    """

    def __init__(self, on_a_loop: bool, variables: Mapping[str, str]) -> None:
        try:
            settings = private_settings(variables, sharers=sharing_processes())
        except InvalidArgumentError as error:
            raise FailedPreconditionError(error.message) from None
        self._waiter = LoopWaiter if on_a_loop else ThreadWaiter
        self._process = os.getpid()
        self._resources = Resources(settings)
        self._calls: set[InProcessCall] = set()
        self._is_closed = False
        _OPEN.add(self)
        _POOLS.add(self._resources.pool)
        # It must not wait: the garbage collector may be running on one of the pool's threads.
        weakref.finalize(self, self._resources.pool.close, wait=False)

    @asynccontextmanager
    async def exchange(
        self,
        method: str,
        parts: Iterable[Part],
        timeout: float | None,
        on_bytes: Callable[[int], None] | None,
    ) -> AsyncIterator[PartReader]:
        """Sends a request and gives its reply. Buffers pass by reference."""
        waiter, (descriptor, handler) = self._waiter(timeout), _METHODS[method]
        request = Request(parts, waiter)
        call = InProcessCall(self._resources, descriptor, waiter, handler, request.receive)

        async def receive() -> Part | None:
            if os.getpid() != self._process:
                raise UnavailableError("the call began before this process forked", retryable=True)
            try:
                part = await call.next_part()
            except Exception as failure:
                if request.failure:
                    raise request.failure from None
                raise _as_error(failure, method) from None
            if on_bytes and not isinstance(part, Message | None):
                on_bytes(len(part))
            return part

        may_wait = True
        try:
            self._calls.add(call)
            if self._is_closed:
                raise FailedPreconditionError(_CLOSED)
            reply = PartReader(receive, DataLossError)
            yield reply
            await reply.finish()
        except GeneratorExit:
            # A loop that is ending closes this generator, and complains if it then awaits.
            may_wait = self._waiter is ThreadWaiter
            raise
        finally:
            self._calls.discard(call)
            request.close()
            call.close()
            if may_wait:
                await self._await_workers(call)

    def single_reader(
        self, request: datasets_pb2.TakeRequest
    ) -> Callable[[int], list[ByteArray] | None]:
        """Prepares the request's data set once, for a caller who takes one record at a time.

        The function gives what TakeRecords would, or None if only that can read the record.
        """
        resources = self._resources
        read = SingleReader(request, resources.settings, resources.catalog, resources.budget).read
        return lambda number: None if self._is_closed else read(number)

    def close(self) -> None:
        """Ends calls in progress, and waits for the threads."""
        self._is_closed = True
        if os.getpid() == self._process:
            for call in list(self._calls):
                call.work.waiter.fail(FailedPreconditionError(_CLOSED))
                call.work.cancel()
            self._resources.pool.close()

    async def _await_workers(self, call: InProcessCall) -> None:
        """Waits for the call's workers, which may still be reading buffers that the caller lent."""
        if call.work.is_idle or self._is_closed or os.getpid() != self._process:
            return
        # The call's own waiter may have timed out. A RuntimeError means that its loop has ended.
        with suppress(DeadlineExceededError, RuntimeError):
            call.work.waiter = self._waiter(_WORKERS_STOP_SECONDS)
            await call.work.waiter.until(lambda: call.work.is_idle)


def _as_error(failure: Exception, method: str) -> Error:
    """Returns the error that the caller would have got over gRPC."""
    if isinstance(failure, Error):
        without_frames(failure)
        return error_for(failure.code, words_of(failure), retryable=failure.retryable)
    if isinstance(failure, MemoryError):
        return ResourceExhaustedError("the process ran out of memory", retryable=True)
    error = InternalError(f"{method} failed with {failure!r}")
    error.__traceback__ = failure.__traceback__
    return error


_OPEN: weakref.WeakSet[Services] = weakref.WeakSet()
_POOLS: weakref.WeakSet[WorkerPool] = weakref.WeakSet()  # Each lives as long as its threads.


@atexit.register
def _close_all() -> None:
    """Stops all workers at exit. One that left native code later would abort the process."""
    for services in list(_OPEN):
        services.close()
    for pool in list(_POOLS):  # A client that was dropped unclosed did not wait for its workers.
        pool.close()
