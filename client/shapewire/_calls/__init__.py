"""The client's methods, one module per subject. `aio.Client` is all of them together."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from google.protobuf.message import Message

from shapewire._rpc.retries import Deadline
from shapewire._rpc.session import Session
from shapewire._rpc.sources import Source, as_source
from shapewire._sources import SourceLike
from shapewire._wire.streams import Part, StreamReader

T = TypeVar("T")
M = TypeVar("M", bound=Message)


class Calls:
    def __init__(self, session: Session) -> None:
        self._session = session

    def _source(self, source: SourceLike) -> Source:
        return as_source(source, private=self._session.is_private)

    async def _call(
        self, method: str, request: Message, reply: type[M], timeout: float | None
    ) -> M:
        """Runs a unary RPC that is safe to repeat, with retries."""
        attempt = functools.partial(self._session.call, method, request, reply)
        return await self._session.retrying(attempt, timeout)

    async def _exchange(
        self,
        method: str,
        request: Callable[[], Iterable[Part]],
        read_reply: Callable[[StreamReader], Awaitable[T]],
        timeout: float | None,
        *,
        repeatable: bool = True,
    ) -> T:
        """Runs a streaming RPC that has no side effects, with retries."""

        async def attempt(deadline: Deadline) -> T:
            async with self._session.exchange(method, request(), deadline) as reply:
                return await read_reply(reply)

        return await self._session.retrying(attempt, timeout, repeatable=repeatable)

    async def _read_source(
        self,
        method: str,
        source: Source,
        header: Message,
        read_reply: Callable[[StreamReader], Awaitable[T]],
        timeout: float | None,
        start: int = 0,
        stop: int | None = None,
    ) -> T:
        """Does `_exchange` for a call that needs a source's bytes from `start` to `stop`."""
        parts = functools.partial(source.request, header, start, stop)
        return await self._exchange(
            method, parts, read_reply, timeout, repeatable=source.repeatable
        )
