"""The client's methods, one module per subject. `aio.Client` is all of them together."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from shapewire._frames import FrameReader, Part
from shapewire._session import Deadline, Session
from shapewire._sources import Source, SourceLike, as_source

T = TypeVar("T")


class Calls:
    def __init__(self, session: Session) -> None:
        self._session = session

    def _source(self, source: SourceLike) -> Source:
        return as_source(source, private=self._session.is_private)

    async def _exchange(
        self,
        method: str,
        request: Callable[[], Iterable[Part]],
        read_reply: Callable[[FrameReader], Awaitable[T]],
        timeout: float | None,
        *,
        repeatable: bool = True,
        one_reply: bool = False,
    ) -> T:
        """Runs a streaming RPC that has no side effects, with retries."""

        async def attempt(deadline: Deadline) -> T:
            exchange = self._session.exchange(
                f"/shapewire.v1.{method}", request(), deadline, one_reply=one_reply
            )
            async with exchange as reply:
                return await read_reply(reply)

        return await self._session.retrying(attempt, timeout, repeatable=repeatable)
