"""What every call goes through: access, admission, its handler, its status, and its record."""

from __future__ import annotations

import asyncio
import functools
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn, TypeAlias

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from shapewire._base.limits import IDLE_STREAM_SECONDS, MAX_UNADMITTED_READS
from shapewire._errors import (
    ENQUEUED_TRAILER,
    RETRY_TRAILER,
    Error,
    InternalError,
    ResourceExhaustedError,
    UnavailableError,
)
from shapewire_server.queues.registry import Registry
from shapewire_server.rpc.access import Tokens, metadata_of
from shapewire_server.rpc.call import Service, words_of
from shapewire_server.rpc.grpc_call import GrpcCall
from shapewire_server.rpc.labels import trace_labels
from shapewire_server.rpc.resources import Resources
from shapewire_server.rpc.stalls import StallTimer
from shapewire_server.runtime.log import Log
from shapewire_server.runtime.waiting import without_frames

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"

_STOPPING = "the server is stopping"


class CallRecord(NamedTuple):
    """What is logged of a call. The error's message is left out: it may quote the caller's data."""

    method: str
    code: str
    seconds: float
    bytes_received: int
    bytes_sent: int
    labels: dict[str, str]  # Its peer, token, trace, queue and path, as far as it has them.


class Dispatcher:
    def __init__(self, resources: Resources, queues: Registry, tokens: Tokens, log: Log) -> None:
        self.running: set[asyncio.Task[Any]] = set()  # The task of each call in progress.
        self.observers: list[Callable[[CallRecord], None]] = []
        self._resources = resources
        self._queues = queues
        self._unadmitted_reads = asyncio.Semaphore(MAX_UNADMITTED_READS)
        self._stalls = StallTimer(resources.settings.stall_seconds)
        self._tokens = tokens
        self._log = log
        self._is_draining = False

    def handler_for(self, service: Service[GrpcCall]) -> grpc.GenericRpcHandler:
        # To gRPC every request is a stream, since it reads a unary one before we could admit it.
        handlers: dict[str, Any] = {
            method.name: (
                grpc.stream_stream_rpc_method_handler
                if method.server_streaming
                else grpc.stream_unary_rpc_method_handler
            )(functools.partial(self._serve, service, method))
            for method in service.descriptor.methods
        }
        return grpc.method_handlers_generic_handler(service.descriptor.full_name, handlers)

    async def drain(self, seconds: float) -> None:
        """Refuses new calls and those not yet admitted, and waits for the running ones."""
        self._is_draining = True
        self._resources.budget.refuse_waiting(UnavailableError(_STOPPING, retryable=True))
        if self.running:  # A task ends only once gRPC has sent its reply.
            await asyncio.wait(self.running, timeout=seconds)

    async def _serve(
        self,
        service: Service[GrpcCall],
        method: MethodDescriptor,
        _requests: object,
        context: Context,
    ) -> Any:
        metadata = metadata_of(context)
        labels = {"peer": context.peer()} | trace_labels(metadata)
        serve = functools.partial(self._serve_call, service, method, context, metadata, labels)
        read_ahead: list[bytes | None] = []
        reply = await serve(read_ahead)
        while method.name in service.reusable and await _next_request(context, read_ahead):
            await serve(read_ahead)
        return reply

    async def _serve_call(
        self,
        service: Service[GrpcCall],
        method: MethodDescriptor,
        context: Context,
        metadata: dict[str, str],
        labels: dict[str, str],
        read_ahead: list[bytes | None],
    ) -> bytes | None:
        started = time.monotonic()
        call = GrpcCall(self._resources, self._queues, self._stalls, context, method, read_ahead)
        code, task = grpc.StatusCode.OK, asyncio.current_task()
        assert task is not None
        self.running.add(task)
        try:
            call.caller = self._tokens.identify(metadata)
            call.caller.check(method)
            return await self._reply(service, method.name, call)
        except Exception as failure:
            error = self._as_error(failure, method.name)
            code = error.code
        except asyncio.CancelledError:
            is_late = context.time_remaining() is not None and context.time_remaining() < 0.01
            code = grpc.StatusCode.DEADLINE_EXCEEDED if is_late else grpc.StatusCode.CANCELLED
            raise
        finally:
            call.close()
            self.running.remove(task)
            seconds = round(time.monotonic() - started, 6)
            sizes = call.bytes_received, call.bytes_sent
            token = {"token": call.caller.token} if call.caller.token else {}
            record = CallRecord(
                method.name, code.name, seconds, *sizes, labels | token | call.labels
            )
            for observe in self.observers:
                observe(record)
        await abort(context, error)

    async def _reply(self, service: Service[GrpcCall], method: str, call: GrpcCall) -> bytes | None:
        if self._is_draining:
            raise UnavailableError(_STOPPING, retryable=True)
        if service.needs_admission:
            await call.admit()
        else:
            await call.await_request(self._unadmitted_reads)
        reply = await service.handlers[method](call)
        if isinstance(reply, Message):
            reply = reply.SerializeToString()
        if reply is not None:
            call.check_unary_reply(len(reply))
            call.bytes_sent += len(reply)
        if call.trailers:
            call.context.set_trailing_metadata(tuple(call.trailers))
        return reply

    def _as_error(self, failure: Exception, method: str) -> Error:
        if isinstance(failure, Error):
            without_frames(failure)
            return failure
        if isinstance(failure, MemoryError):
            return ResourceExhaustedError("the server ran out of memory", retryable=True)
        # The frames only: the exception's own words may quote the caller's data.
        kind, frames = type(failure).__name__, "".join(traceback.format_tb(failure.__traceback__))
        self._log.write("fault", method=method, exception=kind, traceback=frames)
        return InternalError(f"{method} failed with {kind}; see the server's log")


async def _next_request(context: Context, read_ahead: list[bytes | None]) -> bool:
    """Whether another call follows on this stream. Its first frame goes to `read_ahead`."""
    with suppress(TimeoutError, grpc.aio.InternalError):
        async with asyncio.timeout(IDLE_STREAM_SECONDS):
            if isinstance(frame := await context.read(), bytes):
                read_ahead.append(frame)
    return bool(read_ahead)


async def abort(context: Context, error: Error) -> NoReturn:
    trailers = [(RETRY_TRAILER, "yes" if error.retryable else "no")]
    if error.enqueued is not None:
        trailers.append((ENQUEUED_TRAILER, str(error.enqueued)))
    try:
        await context.abort(error.code, words_of(error), tuple(trailers))
    except grpc.aio.InternalError:
        raise asyncio.CancelledError from None  # The client is gone.
