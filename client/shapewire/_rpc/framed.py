"""One attempt at a streaming RPC over gRPC, where requests and replies travel as frames."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, suppress

from shapewire._errors import DataLossError, Error, UnavailableError
from shapewire._rpc.transport import Transport
from shapewire._wire.frames import FrameReader, FrameWriter, only_frame
from shapewire._wire.streams import Part

_REUSING_STREAMS = "Queues/Enqueue", "Queues/Dequeue"


@asynccontextmanager
async def exchange(
    transport: Transport,
    method: str,
    parts: Iterable[Part],
    timeout: float | None,
    on_bytes: Callable[[int], None] | None,
) -> AsyncIterator[FrameReader]:
    """Sends a request and gives its reply.

    A short request goes as one frame, with no thread. If its method allows, it reuses the stream
    of an earlier call, and its timeout may then run a little over.
    """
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

    async def receive() -> bytes | None:
        frame = await stream.receive()
        if frame and on_bytes:
            on_bytes(len(frame))
        if is_reused and not frame:
            error = UnavailableError("the server ended an idle stream", retryable=True)
            error._answered = False
            raise error
        return frame

    short = only_frame(parts) if isinstance(parts, list) else None
    is_reused = short is not None and method in _REUSING_STREAMS
    if is_reused:
        stream = transport.take_stream(method, timeout)
    else:
        stream = transport.stream(method, short or frames(), timeout)
    try:
        if short and is_reused:
            await stream.send(short)
        reader = FrameReader(receive, DataLossError)
        yield reader
        await reader.finish()
        if is_reused:
            transport.park_stream(method, stream)
            return
        with suppress(Error):  # The reply is whole. This only spares the server a cancellation.
            await stream.receive()
        stream.cancel()
    except BaseException as error:
        stream.cancel()
        if failure and isinstance(error, Error):
            raise failure from None
        raise
