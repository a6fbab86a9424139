"""A stream is headers, each with the bytes that follow it, and then an End.

Over gRPC its parts travel in frames. Within one process they pass by reference.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeAlias, TypeVar

from google.protobuf.message import Message

from shapewire._base.buffers import ByteArray, Bytes, allocate, view_bytes
from shapewire._base.protobuf import parse_message
from shapewire._errors import Error

M = TypeVar("M", bound=Message)

NOTHING = memoryview(b"")


class OwnedBuffers:
    """Fresh arrays that their sender lets go of, so that a reader in its process may keep them."""

    def __init__(self, *arrays: ByteArray) -> None:
        self.arrays = arrays

    def __len__(self) -> int:
        return sum(map(len, self.arrays))


Part: TypeAlias = Message | Bytes | OwnedBuffers  # A header, or bytes that follow one.


class StreamReader(ABC):
    """Reads a stream as headers and bytes, and proves that it arrived whole.

    Args:
        fault: What a broken stream is: the peer's mistake, or lost data.
    """

    _parse = staticmethod(parse_message)

    def __init__(self, fault: type[Error]) -> None:
        self._fault = fault
        self._header: Any = None  # A message, or its bytes.
        self._chunk = NOTHING
        self._ended = False
        self._total_bytes = 0

    async def header(self, kind: type[M]) -> M:
        header = await self.next_header(kind)
        if header is None:
            raise self._fault(f"the stream ended where a {kind.DESCRIPTOR.name} header was due")
        return header

    async def next_header(self, kind: type[M]) -> M | None:
        """The next header, or None at the End."""
        await self._fill()
        if self._header is not None:
            header, self._header = self._header, None
            return header if isinstance(header, kind) else self._parse(kind, header)
        if self._chunk:
            raise self._fault(f"wanted a {kind.DESCRIPTOR.name} header, but got a chunk")
        return None

    async def chunks(self, size: int | None = None) -> AsyncIterator[memoryview]:
        """Exactly `size` bytes as they arrive; by default, all up to the next header or End."""
        done = 0
        while done != size and (chunk := await self._take(None if size is None else size - done)):
            done += len(chunk)
            yield chunk
        if size is not None and done != size:
            raise self._short(size, done)

    async def read_into(self, target: ByteArray) -> None:
        out, done = target.data, 0
        while done < len(out):
            chunk = await self._take(len(out) - done)
            if not chunk:
                raise self._short(len(out), done)
            out[done : done + len(chunk)] = chunk
            done += len(chunk)

    async def read(self, size: int) -> ByteArray:
        """The next `size` bytes, in fresh, aligned memory."""
        target = allocate(size)
        await self.read_into(target)
        return target

    async def borrow(self, size: int) -> ByteArray:
        """Does `read`, with no copy if possible. The result is read-only, and for this call."""
        await self._fill()
        if self._header is None and len(self._chunk) >= size:
            return view_bytes(await self._take(size))
        return await self.read(size)

    async def finish(self) -> None:
        """Waits for the End, which must come next."""
        await self._fill()
        if self._header is not None:
            raise self._fault("wanted the stream's End, but got another header")
        if self._chunk:
            raise self._fault(
                f"the stream goes on after the {self._total_bytes - len(self._chunk)} bytes "
                "that its header announced"
            )

    def _short(self, wanted: int, got: int) -> Error:
        return self._fault(f"the header announced {wanted} bytes, but {got} arrived")

    async def _take(self, limit: int | None) -> memoryview:
        await self._fill()
        if self._header is not None:
            return NOTHING
        taken = self._chunk[:limit]
        self._chunk = self._chunk[len(taken) :] or NOTHING
        return taken

    @abstractmethod
    async def _fill(self) -> None:
        """Waits until there is a header, a chunk or the End."""


class PartReader(StreamReader):
    """Reads parts as they were sent. Only OwnedBuffers are passed on without a copy.

    Args:
        receive: Gives the next part, or None at the End.
    """

    def __init__(self, receive: Callable[[], Awaitable[Part | None]], fault: type[Error]) -> None:
        super().__init__(fault)
        self._receive = receive
        self._given: deque[ByteArray] = deque()

    async def read(self, size: int) -> ByteArray:
        if size and not self._given:
            await self._next_part()
        if size and not self._chunk and self._given and len(self._given[0]) == size:
            return self._given.popleft()
        return await super().read(size)

    async def _fill(self) -> None:
        await self._next_part()
        if self._given and not self._chunk:
            self._chunk = self._given.popleft().data

    async def _next_part(self) -> None:
        while self._header is None and not (self._chunk or self._given or self._ended):
            part = await self._receive()
            if part is None:
                self._ended = True
            elif isinstance(part, Message):
                self._header = part
            elif isinstance(part, OwnedBuffers):
                self._given.extend(filter(len, part.arrays))
            else:
                self._chunk = memoryview(part)
                self._total_bytes += len(part)
