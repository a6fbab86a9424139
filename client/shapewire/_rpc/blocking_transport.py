"""gRPC for the blocking client. Its coroutines never suspend.

Ctrl-C can land between any two lines of the main thread, and inside grpcio it can leave a lock held
that the whole channel needs. So each call runs on a thread of its own, and its caller only ever
waits on a SimpleQueue, which is written in C and cannot be left half-way.
"""

from __future__ import annotations

import _thread
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

import grpc

from shapewire._errors import UnavailableError
from shapewire._rpc.transport import (
    HEALTH_CHECK,
    Request,
    Stream,
    Transport,
    closed_error,
    method_path,
)

T = TypeVar("T")

_RECONNECT_SECONDS = 1


class BlockingTransport(Transport):
    _grpc = grpc

    def stream(self, method: str, request: Request, timeout: float | None) -> Stream:
        channel, call = self._channel(), _Call()
        kind = channel.unary_stream if isinstance(request, bytes) else channel.stream_stream
        frames = iter(call.outgoing.get, None) if request is None else request

        def run() -> None:
            try:
                call.forward_replies(kind(method_path(method))(frames, timeout, self._metadata))
            except Exception as failure:
                self._end(channel, call, failure)
            else:
                self._end(channel, call, None)

        if not spawn(run):
            raise UnavailableError("cannot start a thread for the call")
        return Stream(call.send, call.receive, call.cancel)

    def call_on_this_thread(
        self, method: str, request: bytes, timeout: float, *, waits: bool
    ) -> bytes:
        """Makes a unary call from a thread that Ctrl-C cannot hit, even while Python exits.

        Args:
            waits: Whether the call waits for a server that is out of reach.
        """
        try:
            start = self._channel().unary_unary(method_path(method))
            reply: bytes = start(request, timeout, self._metadata, wait_for_ready=waits)
        except grpc.RpcError as failure:
            _break_cycle(failure)
            raise self._translate(failure) from None
        except ValueError:
            raise closed_error() from None
        return reply

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        return work()

    async def shielded(self, awaitable: Awaitable[T]) -> T:
        return await awaitable

    async def close(self) -> None:
        if (owner := self._owner()) in self._channels:
            closed: SimpleQueue[None] = SimpleQueue()
            last_reference = [self._channels.pop(owner, None)]  # Its finalizer takes a lock too.

            def close() -> None:
                try:
                    if channel := last_reference.pop():
                        channel.close()
                finally:
                    closed.put(None)

            if spawn(close):
                closed.get()

    def _end(self, channel: Any, call: _Call, failure: Exception | None) -> None:
        if isinstance(failure, grpc.RpcError):
            _break_cycle(failure)
            failure = self._translate(failure)
        elif isinstance(failure, ValueError):  # How gRPC says that the channel is closed.
            failure = closed_error()
        call.end(failure)
        if isinstance(failure, UnavailableError) and not failure._answered:
            self._reconnect(channel)

    def _reconnect(self, channel: Any) -> None:
        """Starts a call that waits, or else older grpcio takes 5 seconds to see a connection."""
        if not self._detached:
            with suppress(ValueError):
                check = channel.unary_unary(HEALTH_CHECK)
                self._keep_until_done(check.future(b"", _RECONNECT_SECONDS, wait_for_ready=True))


class _Call:
    """Hands a call's replies from its thread to its caller, at most two ahead."""

    def __init__(self) -> None:
        self.outgoing: SimpleQueue[bytes | None] = SimpleQueue()
        self._replies: SimpleQueue[bytes | Exception | None] = SimpleQueue()
        self._room: SimpleQueue[None] = SimpleQueue()
        self._room.put(None)
        self._grpc_call: Any = None
        self._is_over = False

    async def send(self, frame: bytes) -> None:
        self.outgoing.put(frame)

    async def receive(self) -> bytes | None:
        reply = self._replies.get()
        if not isinstance(reply, bytes):
            self._replies.put(reply)  # Later calls get the same end or error.
        if isinstance(reply, Exception):
            raise reply
        self._room.put(None)
        return reply

    def cancel(self) -> None:
        if not self._is_over:
            spawn(self._cancel)

    def forward_replies(self, grpc_call: Any) -> None:
        self._grpc_call = grpc_call
        try:
            if self._is_over:
                grpc_call.cancel()
            for reply in grpc_call:
                self._replies.put(reply)
                del reply
                self._room.get()
        finally:
            self._grpc_call = None  # Its finalizer takes a lock, so must not run in the caller.

    def end(self, ending: Exception | None) -> None:
        self._is_over = True
        self._replies.put(ending)
        self.outgoing.put(None)

    def _cancel(self) -> None:
        self._is_over = True
        if grpc_call := self._grpc_call:
            grpc_call.cancel()
        self._room.put(None)
        self._room.put(None)


def _break_cycle(failure: Exception) -> None:
    """Drops the traceback, lest the collector finalize gRPC's call in the caller's thread."""
    failure.__traceback__ = None


def spawn(work: Callable[[], None]) -> bool:
    """Starts a thread without the locks of `Thread.start`. Returns False if none can start."""
    if sys.is_finalizing():
        return False
    try:
        _thread.start_new_thread(work, ())
    except RuntimeError:
        return False
    return True
