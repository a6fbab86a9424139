"""gRPC for the asyncio client."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

import grpc

from shapewire._rpc.coroutines import run
from shapewire._rpc.transport import Request, Stream, Transport, closed_error, method_path

T = TypeVar("T")

_STATUS_SECONDS = 0.5


class AsyncioTransport(Transport):
    _grpc = grpc.aio

    def stream(self, method: str, request: Request, timeout: float | None) -> Stream:
        channel = self._channel()
        kind = channel.unary_stream if isinstance(request, bytes) else channel.stream_stream
        frames = self._from_thread(request) if isinstance(request, Iterator) else request
        call = kind(method_path(method))(frames, timeout=timeout, metadata=self._metadata)
        status = _ServerStatus(call)

        async def send(frame: bytes) -> None:
            with suppress(grpc.RpcError, asyncio.InvalidStateError):  # Reading will say why.
                await call.write(frame)

        async def receive() -> bytes | None:
            try:
                frame = await call.read()
            except grpc.RpcError as failure:
                raise self._translate(await status.instead_of(failure)) from None
            except asyncio.CancelledError:
                if (task := asyncio.current_task()) and not task.cancelling():
                    raise closed_error() from None  # How grpc.aio says that the channel is closed.
                raise
            return frame if isinstance(frame, bytes) else None

        return Stream(send, receive, call.cancel)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        return await asyncio.to_thread(work)

    async def shielded(self, awaitable: Awaitable[T]) -> T:
        task = asyncio.ensure_future(awaitable)
        self._keep_until_done(task)
        return await asyncio.shield(task)

    async def close(self) -> None:
        if channel := self._channels.pop(self._owner(), None):
            await channel.close()

    def _owner(self) -> object:
        return os.getpid(), asyncio.get_running_loop()

    async def _from_thread(self, frames: Iterator[bytes]) -> AsyncIterator[bytes]:
        while frame := await self.offload(lambda: next(frames, b"")):
            yield frame


class _ServerStatus:
    """Recovers the status of a call that the server ended in the middle of an upload.

    The write in progress fails, and grpc.aio sets an INTERNAL status of its own, just before or
    just after the real one. The call's done callbacks run for each of the two.
    """

    def __init__(self, call: Any) -> None:
        self._status: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        call.add_done_callback(self._note)

    async def instead_of(self, failure: Any) -> Any:
        if failure.code() == grpc.StatusCode.INTERNAL and not failure.trailing_metadata():
            with suppress(TimeoutError):
                return await asyncio.wait_for(self._status, _STATUS_SECONDS)
        return failure

    def _note(self, call: Any) -> None:
        code, trailers = run(call.code()), run(call.trailing_metadata())
        if (code != grpc.StatusCode.INTERNAL or trailers) and not self._status.done():
            failure = grpc.aio.AioRpcError(code, trailers, trailers, run(call.details()))
            self._status.set_result(failure)
