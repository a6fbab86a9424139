"""One attempt at a streaming RPC over gRPC, where requests and replies travel as frames."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from shapewire._errors import DataLossError, Error, UnavailableError
from shapewire._rpc.transport import Transport
from shapewire._wire.frames import FrameReader, FrameWriter, only_frame
from shapewire._wire.streams import Part

T = TypeVar("T")


@asynccontextmanager
async def exchange(
    transport: Transport,
    method: str,
    parts: Iterable[Part],
    timeout: float | None,
    on_bytes: Callable[[int], None] | None,
) -> AsyncIterator[FrameReader]:
    """Sends a request and gives its reply. A short one goes as one frame, with no thread."""
    failure: Exception | None = None  # In making the frames. gRPC would swallow it.

    def frames() -> Iterator[bytes]:
        nonlocal failure
        try:
            for frame in FrameWriter().frames(parts, last=True):
                if on_bytes:
                    on_bytes(len(frame))
                yield frame
        except Exception as error:  # The stream stops with no End, which the server refuses.
            failure = error

    request = (isinstance(parts, list) and only_frame(parts)) or frames()
    stream = transport.stream(method, request, timeout)

    async def receive() -> bytes | None:
        frame = await stream.receive()
        if frame and on_bytes:
            on_bytes(len(frame))
        return frame

    try:
        reader = FrameReader(receive, DataLossError)
        yield reader
        await reader.finish()
        with suppress(Error):  # The reply is whole. This only spares the server a cancellation.
            await stream.receive()
    except Error:
        if failure:
            raise failure from None
        raise
    finally:
        stream.cancel()


async def quick_exchange(
    transport: Transport,
    method: str,
    parts: list[Part],
    timeout: float | None,
    read_reply: Callable[[FrameReader], Awaitable[T]],
) -> T:
    """Does as `exchange`, but a request of one frame reuses the stream of an earlier call."""
    request = only_frame(parts)
    if request is None:
        async with exchange(transport, method, parts, timeout, None) as reply:
            return await read_reply(reply)
    reusable = transport.take_stream(method, timeout)

    async def receive() -> bytes:
        if frame := await reusable.stream.receive():
            return frame
        error = UnavailableError("the server ended an idle stream", retryable=True)
        error._answered = False
        raise error

    try:
        await reusable.send(request)
        reply = FrameReader(receive, DataLossError)
        result = await read_reply(reply)
        await reply.finish()
    except BaseException:
        reusable.stream.cancel()
        raise
    transport.park_stream(method, reusable)
    return result
