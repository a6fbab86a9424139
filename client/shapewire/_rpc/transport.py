"""What the blocking and the asyncio transport share: the channel, and the meaning of a status.

Everything above them is written once, as coroutines.
"""

from __future__ import annotations

import math
import os
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias, TypeVar

import grpc

from shapewire._base.limits import IDLE_STREAM_SECONDS, KEEPALIVE_SECONDS
from shapewire._errors import (
    ENQUEUED_TRAILER,
    RETRY_TRAILER,
    DataLossError,
    Error,
    FailedPreconditionError,
    UnavailableError,
    error_for,
    printable,
)
from shapewire._rpc.endpoint import Endpoint
from shapewire._wire.addresses import is_local

T = TypeVar("T")
Request: TypeAlias = bytes | Iterator[bytes] | None  # One frame, all frames, or none as yet.

# Not SingleThreadedUnaryStream: while a reader is away, nobody would read the answers to pings.
CHANNEL_OPTIONS = [
    ("grpc.use_local_subchannel_pool", 1),  # A forked child must not find its parent's socket.
    ("grpc.enable_retries", 0),  # Only the SDK knows which calls are safe to repeat.
    ("grpc.initial_reconnect_backoff_ms", 100),
    # This limits one attempt to connect. The default would use up all of RECOVERY_SECONDS.
    ("grpc.min_reconnect_backoff_ms", 5000),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.keepalive_time_ms", 1000 * KEEPALIVE_SECONDS),
    ("grpc.keepalive_timeout_ms", 1000 * KEEPALIVE_SECONDS),
    ("grpc.http2.ping_timeout_ms", 1000 * KEEPALIVE_SECONDS),
    ("grpc.http2.max_pings_without_data", 0),
]
HEALTH_CHECK = "/grpc.health.v1.Health/Check"
# What gRPC reports when a connection breaks, or a proxy loses the server behind it.
_BROKEN = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.INTERNAL,
    grpc.StatusCode.UNKNOWN,
    grpc.StatusCode.CANCELLED,
}
_REUSE_SLACK_SECONDS = 5


class Stream(NamedTuple):
    send: Callable[[bytes], Awaitable[None]]  # For a stream that was started with no request.
    receive: Callable[[], Awaitable[bytes | None]]  # None once the call has ended well.
    cancel: Callable[[], object]
    ends: float = math.inf  # The gRPC deadline of one that is reused.


def method_path(method: str) -> str:
    return method if method.startswith("/") else f"/shapewire.v1.{method}"


def closed_error() -> Error:
    return FailedPreconditionError("the client is closed")


class Transport(ABC):
    """Carries raw messages. The channel opens on first use, and again in each new process."""

    _grpc: Any

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._metadata: tuple[tuple[str, str], ...] = ()  # Set as a channel opens.
        # Inherited channels stay here untouched: closing one would disturb its owner.
        self._channels: dict[object, Any] = {}
        self._detached: set[Any] = set()
        self._idle_streams: dict[tuple[object, str], deque[tuple[float, Stream]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.endpoint,)

    async def unary(self, method: str, request: bytes, timeout: float | None) -> bytes:
        # A stream is the same on the wire, and can be cancelled.
        stream = self.stream(method, request, timeout)
        try:
            reply = await stream.receive()
            await stream.receive()
        finally:
            stream.cancel()
        if reply is None:
            raise DataLossError(f"{method} ended with no reply")
        return reply

    @abstractmethod
    def stream(self, method: str, request: Request, timeout: float | None) -> Stream: ...

    def take_stream(self, method: str, timeout: float | None) -> Stream:
        """Gives an idle or new stream, which gRPC ends no sooner than `timeout`, nor long after.

        It carries one call after another, which spares gRPC's cost of starting each.
        """
        ends = math.inf if timeout is None else time.monotonic() + timeout
        idle = self._idle_streams.setdefault((self._owner(), method), deque())
        with suppress(IndexError):  # Other threads take from it too.
            while True:
                since, stream = idle.pop()
                is_fresh = time.monotonic() - since < IDLE_STREAM_SECONDS / 2
                if is_fresh and ends <= stream.ends <= ends + 2 * _REUSE_SLACK_SECONDS:
                    return stream
                stream.cancel()
        longer = None if timeout is None else timeout + _REUSE_SLACK_SECONDS
        return self.stream(method, None, longer)._replace(ends=ends + _REUSE_SLACK_SECONDS)

    def park_stream(self, method: str, stream: Stream) -> None:
        """Keeps a stream for the next call. If no call takes it soon, the server ends it."""
        self._idle_streams[self._owner(), method].append((time.monotonic(), stream))

    def drop_idle_streams(self) -> None:
        """Cancels the idle streams, which are of no use once their connection has broken."""
        for (owner, _), idle in self._idle_streams.copy().items():
            with suppress(IndexError):
                while owner == self._owner():
                    idle.pop()[1].cancel()

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def offload(self, work: Callable[[], T]) -> T:
        """Runs code that may block on a file or a process."""

    @abstractmethod
    async def shielded(self, awaitable: Awaitable[T]) -> T:
        """Lets `awaitable` finish even if the caller is cancelled."""

    @abstractmethod
    async def close(self) -> None: ...

    def _owner(self) -> object:
        return os.getpid()

    def _channel(self) -> Any:
        owner = self._owner()
        if owner not in self._channels:
            address, (token, tls) = self.endpoint.address, self.endpoint.credentials()
            if token:
                self._metadata = (("authorization", f"Bearer {token}"),)
            # To the proxy that `https_proxy` names, loopback would mean its own machine.
            options = [*CHANNEL_OPTIONS, ("grpc.enable_http_proxy", int(not is_local(address)))]
            if tls is None:
                channel = self._grpc.insecure_channel(address, options)
            else:
                credentials = grpc.ssl_channel_credentials(*tls)
                channel = self._grpc.secure_channel(address, credentials, options)
            self._channels.setdefault(owner, channel)
        return self._channels[owner]

    def _keep_until_done(self, call: Any) -> None:
        self._detached.add(call)  # gRPC cancels a call that nothing refers to.
        call.add_done_callback(self._detached.discard)

    def _translate(self, failure: Any) -> Error:
        code, details = failure.code(), printable(failure.details() or "")
        trailers = dict(tuple(failure.trailing_metadata() or ()))
        if RETRY_TRAILER in trailers:
            error = error_for(code, details, retryable=trailers[RETRY_TRAILER] == "yes")
            if ENQUEUED_TRAILER in trailers:
                error.enqueued = int(trailers[ENQUEUED_TRAILER])
            return error
        if code in _BROKEN:
            message = f"no answer from {self.endpoint.address}: {details}"
            error = UnavailableError(message, retryable=True)
        else:
            error = error_for(code, details)
        error._answered = code not in _BROKEN and code != grpc.StatusCode.DEADLINE_EXCEEDED
        return error
