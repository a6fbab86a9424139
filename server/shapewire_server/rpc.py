"""Connects handlers to gRPC, and turns whatever they raise into a status."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import Message

from shapewire._errors import (
    ENQUEUED_TRAILER,
    RETRY_TRAILER,
    Error,
    InternalError,
    ResourceExhaustedError,
    printable,
)
from shapewire._limits import MAX_ERROR_BYTES
from shapewire_server.call import Call, Resources
from shapewire_server.pool import without_frames

# A unary handler returns its reply. A streaming one ends with `call.finish`.
Handler: TypeAlias = Callable[[Call], Awaitable[Message | bytes | None]]

_log = logging.getLogger("shapewire")


@dataclass(frozen=True)
class Service:
    descriptor: ServiceDescriptor
    handlers: Mapping[str, Handler]
    needs_admission: bool = True


def grpc_handlers(service: Service, resources: Resources) -> dict[str, Any]:
    # To gRPC every request is a stream, since it reads a unary one before we could admit it.
    return {
        method.name: (
            grpc.stream_stream_rpc_method_handler
            if method.server_streaming
            else grpc.stream_unary_rpc_method_handler
        )(_Method(service, method, resources).serve)
        for method in service.descriptor.methods
    }


@dataclass(frozen=True)
class _Method:
    service: Service
    descriptor: MethodDescriptor
    resources: Resources

    async def serve(self, _requests: object, context: grpc.aio.ServicerContext[Any, Any]) -> Any:
        name = self.descriptor.name
        call = Call(self.resources, context, name, is_unary=not self.descriptor.server_streaming)
        try:
            return await self._reply(call)
        except Exception as failure:
            error = _as_error(failure, name)
        finally:
            call.close()
        trailers = [(RETRY_TRAILER, "yes" if error.retryable else "no")]
        if error.enqueued is not None:
            trailers.append((ENQUEUED_TRAILER, str(error.enqueued)))
        await context.abort(error.code, _details(error), tuple(trailers))

    async def _reply(self, call: Call) -> bytes | None:
        if self.service.needs_admission:
            await call.admit()
        reply = await self.service.handlers[self.descriptor.name](call)
        if isinstance(reply, Message):
            reply = reply.SerializeToString()
        if reply is not None:
            call.check_unary_reply(len(reply))
            call.bytes_sent += len(reply)
        if call.trailers:
            call.context.set_trailing_metadata(tuple(call.trailers))
        return reply


def _as_error(failure: Exception, method: str) -> Error:
    if isinstance(failure, Error):
        error = failure
    elif isinstance(failure, MemoryError):
        error = ResourceExhaustedError("the server ran out of memory", retryable=True)
    else:
        _log.error("%s failed", method, exc_info=failure)
        error = InternalError(
            f"{method} failed with {type(failure).__name__}; see the server's log"
        )
    without_frames(failure)
    return error


def _details(error: Error) -> str:
    # The limit is on bytes, and gRPC spells each one outside ASCII with three.
    encoded = printable(error.message).encode()
    cut = encoded[:MAX_ERROR_BYTES].decode(errors="ignore")
    return cut + "..." * (len(encoded) > MAX_ERROR_BYTES)
