"""Calls to services that run in this very process. Buffers pass by reference."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from google.protobuf.message import Message

from shapewire._errors import DataLossError
from shapewire._rpc.coroutines import closing_in_any_order
from shapewire._wire.streams import Part, PartReader, StreamReader

if TYPE_CHECKING:
    from shapewire_server.in_process import Services


class InProcessTransport:
    """Calls the local services, which start on first use, and again in each new process."""

    def __init__(self, on_a_loop: bool, variables: dict[str, str]) -> None:
        self._variables = variables
        self._on_a_loop = on_a_loop
        self._services: dict[int, Services] = {}  # Inherited ones stay here untouched.

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._on_a_loop, self._variables)

    @staticmethod
    def serves(method: str) -> bool:
        return not method.startswith("Queues/")

    def services(self) -> Services:
        if os.getpid() not in self._services:
            from shapewire_server.in_process import Services

            self._services.setdefault(os.getpid(), Services(self._on_a_loop, self._variables))
        return self._services[os.getpid()]

    @asynccontextmanager
    async def exchange(
        self,
        method: str,
        parts: Iterable[Part],
        timeout: float | None,
        on_bytes: Callable[[int], None] | None,
    ) -> AsyncIterator[StreamReader]:
        with closing_in_any_order():
            async with self.services().exchange(method, parts, timeout) as next_part:

                async def counting() -> Part | None:
                    part = await next_part()
                    if on_bytes and not isinstance(part, Message | None):
                        on_bytes(len(part))
                    return part

                reply = PartReader(counting if on_bytes else next_part, DataLossError)
                yield reply
                await reply.finish()

    def close(self) -> None:
        if services := self._services.get(os.getpid()):
            services.close()
