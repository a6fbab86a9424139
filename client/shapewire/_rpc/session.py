"""What every call shares: the connection, its settings, and the loop of retries."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, TypeVar

from google.protobuf.message import Message

from shapewire._base.protobuf import parse_message
from shapewire._errors import DeadlineExceededError, Error
from shapewire._rpc import framed
from shapewire._rpc.coroutines import closing_in_any_order
from shapewire._rpc.in_process_transport import InProcessTransport
from shapewire._rpc.private_server import PrivateServer
from shapewire._rpc.retries import Backoff, Deadline
from shapewire._rpc.transport import Transport, closed_error
from shapewire._wire.frames import FrameReader
from shapewire._wire.streams import Part, StreamReader

T = TypeVar("T")
M = TypeVar("M", bound=Message)


class Session:
    """One client's connection and settings.

    With no address, `in_process` serves all but the queues, and `transport` leads to `server`.
    """

    def __init__(
        self,
        transport: Transport,
        timeout: float | None,
        retries: int,
        server: PrivateServer | None = None,
        in_process: InProcessTransport | None = None,
    ) -> None:
        self.transport = transport
        self.is_private = server is not None
        self.on_bytes: Callable[[int], None] | None = None  # Called with each frame's size.
        self._timeout = timeout
        self._retries = retries
        self._server = server
        self._in_process = in_process
        self._closed = False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"on_bytes": None}

    def deadline(self, timeout: float | None) -> Deadline:
        return Deadline(self._timeout if timeout is None else timeout)

    def backoff(self, deadline: Deadline) -> Backoff:
        return Backoff(self.transport, deadline, self._retries)

    async def ready(self) -> None:
        """Raises now what the first call would, if this installation cannot serve."""
        self._check_open()
        if self._in_process:
            await self.transport.offload(self._in_process.services)

    async def close(self) -> None:
        self._closed = True
        if self._in_process:
            await self.transport.offload(self._in_process.close)
        await self.transport.close()
        if self._server:
            await self.transport.offload(self._server.stop)

    async def retrying(
        self,
        attempt: Callable[[Deadline], Awaitable[T]],
        timeout: float | None,
        *,
        repeatable: bool = True,
    ) -> T:
        deadline = self.deadline(timeout)
        backoff = self.backoff(deadline)
        while True:
            try:
                return await attempt(deadline)
            except Error as error:
                if not repeatable:
                    raise
                await backoff.wait_or_raise(error)

    async def call(self, method: str, request: Message, reply: type[M], deadline: Deadline) -> M:
        """Makes one attempt at a unary RPC."""
        await self._reach_server()
        answer = await self.transport.unary(method, request.SerializeToString(), deadline.remaining)
        return parse_message(reply, answer)

    async def quick_exchange(
        self,
        method: str,
        parts: list[Part],
        deadline: Deadline,
        read_reply: Callable[[FrameReader], Awaitable[T]],
    ) -> T:
        """Does as `exchange`, on a stream that is reused. The deadline may run a little over."""
        await self._reach_server()
        timeout = deadline.remaining
        return await framed.quick_exchange(self.transport, method, parts, timeout, read_reply)

    def exchange(
        self, method: str, parts: Iterable[Part], deadline: Deadline
    ) -> AbstractAsyncContextManager[StreamReader]:
        """Makes one attempt at a streaming RPC. Leaving the block checks that the reply ended."""
        if self._in_process and self._in_process.serves(method):
            self._check_open()
            return self._in_process.exchange(method, parts, deadline.remaining, self.on_bytes)
        return self._exchange_with_server(method, parts, deadline)

    @asynccontextmanager
    async def _exchange_with_server(
        self, method: str, parts: Iterable[Part], deadline: Deadline
    ) -> AsyncIterator[StreamReader]:
        await self._reach_server()
        timeout = deadline.remaining
        if timeout == 0:  # gRPC rounds a deadline up, so a quick reply would sometimes beat it.
            raise DeadlineExceededError("the call did not start before its timeout")
        with closing_in_any_order():
            async with framed.exchange(
                self.transport, method, parts, timeout, self.on_bytes
            ) as reply:
                yield reply

    async def _reach_server(self) -> None:
        self._check_open()
        if self._server and not self._server.is_ready:
            await self.transport.offload(self._server.start)

    def _check_open(self) -> None:
        if self._closed:
            raise closed_error()
