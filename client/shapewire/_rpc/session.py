"""What every call shares: the connection, its settings, and the loop of retries."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, TypeVar

from google.protobuf.message import Message

from shapewire._base.per_process import PerProcess
from shapewire._base.protobuf import parse_message
from shapewire._errors import DeadlineExceededError, Error
from shapewire._rpc import framed
from shapewire._rpc.private_server import PrivateServer
from shapewire._rpc.retries import Backoff, Deadline
from shapewire._rpc.transport import Transport, closed_error
from shapewire._wire.streams import Part, StreamReader

if TYPE_CHECKING:
    from shapewire_server.in_process import Services

T = TypeVar("T")
M = TypeVar("M", bound=Message)


class Session:
    """One client's connection and settings.

    With no address, `services` serve all but the queues, and `transport` leads to `server`.
    """

    def __init__(
        self,
        transport: Transport,
        timeout: float | None,
        retries: int,
        server: PrivateServer | None = None,
        services: PerProcess[Services] | None = None,
    ) -> None:
        self.transport = transport
        self.is_private = server is not None
        self.on_bytes: Callable[[int], None] | None = None  # Called with each frame's size.
        self._timeout = timeout
        self._retries = retries
        self._server = server
        self._services = services
        self._closed = False

    def deadline(self, timeout: float | None) -> Deadline:
        return Deadline(self._timeout if timeout is None else timeout)

    def backoff(self, deadline: Deadline) -> Backoff:
        return Backoff(self.transport, deadline, self._retries)

    async def ready(self) -> None:
        """Raises now what the first call would, if this installation cannot serve."""
        self._check_open()
        if self._services:
            await self.transport.offload(self._services)

    async def close(self) -> None:
        self._closed = True
        if self._services and (services := self._services.if_made()):
            await self.transport.offload(services.close)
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
        self._check_open()
        if (
            self._server and not self._server.is_ready
        ):  # Any use of a queue starts with such a call.
            await self.transport.offload(self._server.start)
        answer = await self.transport.unary(method, request.SerializeToString(), deadline.remaining)
        return parse_message(reply, answer)

    def exchange(
        self, method: str, parts: Iterable[Part], deadline: Deadline
    ) -> AbstractAsyncContextManager[StreamReader]:
        """Makes one attempt at a streaming RPC. Leaving the block checks that the reply ended."""
        self._check_open()
        timeout = deadline.remaining
        if self._services and not method.startswith("Queues/"):
            return self._services().exchange(method, parts, timeout, self.on_bytes)
        if timeout == 0:  # gRPC rounds a deadline up, so a quick reply would sometimes beat it.
            raise DeadlineExceededError("the call did not start before its timeout")
        return framed.exchange(self.transport, method, parts, timeout, self.on_bytes)

    def own_services(self) -> Services | None:
        """Returns the services that run in this process, if the client has no address."""
        self._check_open()
        return self._services() if self._services else None

    def _check_open(self) -> None:
        if self._closed:
            raise closed_error()
