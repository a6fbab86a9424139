"""The chunking scheme of every streaming RPC, in both directions. See `stream.proto`.

Frames are built and taken apart here and not by protobuf, which would copy each chunk twice.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from google.protobuf.message import Message

from shapewire._base.buffers import Bytes
from shapewire._base.limits import CHUNK_BYTES, MAX_HEADER_BYTES, MAX_MESSAGE_BYTES
from shapewire._base.protobuf import DELIMITED, delimited, fields, read_varint, varint
from shapewire._errors import Error, InvalidArgumentError, ResourceExhaustedError
from shapewire._wire.streams import NOTHING, OwnedBuffers, Part, StreamReader
from shapewire.v1 import stream_pb2

_HEADER, _CHUNK, _END, _HEADER_PIECE = 1, 2, 3, 15
_HEADER_TAG, _CHUNK_TAG = (bytes([number << 3 | DELIMITED]) for number in (_HEADER, _CHUNK))
_LONGEST_WHOLE_HEADER = MAX_MESSAGE_BYTES - 64
_PARSED_BYTES_PER_BYTE = 4
_SLACK_BYTES = CHUNK_BYTES // 4  # A chunk grows by this much to spare a frame for a short rest.


@dataclass(frozen=True)
class FramedChunk:
    """A finished frame, whose bytes were read straight in behind their `chunk_prefix`."""

    frame: bytes
    size: int

    def __len__(self) -> int:
        return self.size


def chunk_prefix(size: int) -> bytes:
    return _CHUNK_TAG + varint(size)


def only_frame(parts: Sequence[Part | FramedChunk]) -> bytes | None:
    """The whole stream as one frame, if it is a header and up to a chunk of plain bytes.

    Most small calls are, and this spares them `FrameWriter`'s generality.
    """
    if not parts or not isinstance(parts[0], Message):
        return None
    pieces, size = [], 0
    for part in parts[1:]:
        if not isinstance(part, bytes | memoryview):
            return None
        pieces.append(part)
        size += len(part)
    header = parts[0].SerializeToString() if size <= CHUNK_BYTES else None
    if header is None or len(header) > CHUNK_BYTES:
        return None
    prefix, end = _around_chunk(size)
    return b"".join((_HEADER_TAG, varint(len(header)), header, prefix, *pieces, end))


@lru_cache(maxsize=256)
def _around_chunk(size: int) -> tuple[bytes, bytes]:
    """What comes before and after a stream's only chunk."""
    end = stream_pb2.End(total_bytes=size).SerializeToString()
    return chunk_prefix(size) if size else b"", b"".join(delimited(_END, end))


class FrameWriter:
    """Turns headers and bytes into as few frames as the chunk size allows.

    Args:
        splits_headers: Whether these frames have `header_piece`. If not, a header that is too
            long for one message is an error, since its reader would take it for an empty one.
    """

    def __init__(self, *, splits_headers: bool = True) -> None:
        self._splits_headers = splits_headers
        self._total_bytes = 0

    def frames(self, parts: Iterable[Part | FramedChunk], *, last: bool) -> Iterator[bytes]:
        header: list[Bytes] = []
        chunk: list[Bytes] = []
        room = CHUNK_BYTES
        for part in _unwrapped(parts):
            if isinstance(part, Message | FramedChunk):
                if header or chunk:
                    yield _frame(header, chunk)
                header, chunk, room = [], [], CHUNK_BYTES
                if isinstance(part, Message):
                    serialized = part.SerializeToString()
                    if len(serialized) > _LONGEST_WHOLE_HEADER:
                        if not self._splits_headers:
                            raise _too_long(part, len(serialized))
                        yield from _header_pieces(serialized)
                        serialized = b""
                    header = delimited(_HEADER, serialized)
                    room = max(0, min(room, _LONGEST_WHOLE_HEADER - len(serialized) - _SLACK_BYTES))
                else:
                    self._total_bytes += len(part)
                    yield part.frame
                continue
            rest = memoryview(part)
            self._total_bytes += len(rest)
            while rest:
                if not room:
                    yield _frame(header, chunk)
                    header, chunk, room = [], [], CHUNK_BYTES
                size = len(rest) if len(rest) <= room + _SLACK_BYTES else room
                chunk.append(rest[:size])
                rest, room = rest[size:], max(0, room - size)
        if last:
            end = stream_pb2.End(total_bytes=self._total_bytes).SerializeToString()
            yield _frame(header, chunk, delimited(_END, end))
        elif header or chunk:
            yield _frame(header, chunk)


def _unwrapped(parts: Iterable[Part | FramedChunk]) -> Iterator[Message | Bytes | FramedChunk]:
    for part in parts:
        if isinstance(part, OwnedBuffers):
            yield from (array.data for array in part.arrays)
        else:
            yield part


def _too_long(header: Message, size: int) -> Error:
    return ResourceExhaustedError(
        f"the {header.DESCRIPTOR.name} has {size} bytes, "
        f"but a message has room for {_LONGEST_WHOLE_HEADER}"
    )


def _header_pieces(header: bytes) -> Iterator[bytes]:
    for at in range(0, len(header), CHUNK_BYTES):
        yield b"".join(delimited(_HEADER_PIECE, header[at : at + CHUNK_BYTES]))


def _frame(header: list[Bytes], chunk: list[Bytes], end: Iterable[Bytes] = ()) -> bytes:
    return b"".join((*header, *(delimited(_CHUNK, *chunk) if chunk else ()), *end))


class FrameReader(StreamReader):
    """Reads a stream from its frames.

    Args:
        receive: Gives the next frame, or None once the peer has closed its side.
        hold: Is charged for a header that comes in pieces.
    """

    def __init__(
        self,
        receive: Callable[[], Awaitable[bytes | None]],
        fault: type[Error] = InvalidArgumentError,
        hold: Callable[[int], None] = lambda size: None,
    ) -> None:
        super().__init__(fault)
        self._receive = receive
        self._hold = hold
        self._header_start = bytearray()

    async def _fill(self) -> None:
        while self._header is None and not self._chunk and not self._ended:
            frame = await self._receive()
            if frame is None:
                raise self._fault(
                    f"the stream stopped after {self._total_bytes} bytes, with no End"
                )
            if not self._accept_only_frame(frame):
                self._accept(frame)

    def _accept_only_frame(self, frame: bytes) -> bool:
        """Reads a frame that is just as `only_frame` writes it. Returns False for any other."""
        if self._total_bytes or self._header_start or not frame.startswith(_HEADER_TAG):
            return False
        view = memoryview(frame)
        length, header_at = read_varint(view, 1)
        header_end = header_at + length
        size, chunk_at = 0, header_end
        if frame.startswith(_CHUNK_TAG, min(header_end, len(frame))):
            size, chunk_at = read_varint(view, header_end + 1)
        if chunk_at + size >= len(frame) or view[chunk_at + size :] != _around_chunk(size)[1]:
            return False
        self._header, self._chunk = frame[header_at:header_end], view[chunk_at : chunk_at + size]
        self._total_bytes, self._ended = size, True
        return True

    def _on_unknown_field(self, number: int) -> None:
        """A client ignores an unknown field in a reply's frame. The server overrides this."""

    def _accept(self, frame: bytes) -> None:
        found: dict[int, memoryview] = {}
        for count, (number, wire_type, payload) in enumerate(fields(frame)):
            if count > 64 or (number <= _END and (wire_type != DELIMITED or number in found)):
                raise self._fault("a frame may have one header, one chunk and one End")
            if number > _END and number != _HEADER_PIECE:
                self._on_unknown_field(number)
            found[number] = payload
        if piece := found.get(_HEADER_PIECE):
            if len(self._header_start) + len(piece) > MAX_HEADER_BYTES:
                raise ResourceExhaustedError(f"a header may have at most {MAX_HEADER_BYTES} bytes")
            self._hold(_PARSED_BYTES_PER_BYTE * len(piece))
            self._header_start += piece
        if _HEADER in found:
            self._header = b"".join((self._header_start, found[_HEADER]))
            self._header_start.clear()
        self._chunk = found.get(_CHUNK, NOTHING)
        self._total_bytes += len(self._chunk)
        if _END in found:
            stated = self._parse(stream_pb2.End, found[_END]).total_bytes
            if stated != self._total_bytes:
                raise self._fault(f"the End counts {stated} bytes, but {self._total_bytes} arrived")
            self._ended = True
