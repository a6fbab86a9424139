"""One ZLIB, GZIP or ZSTD stream of any size, decompressed in pieces and proved whole."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from zlib_ng import zlib_ng

from shapewire._base.buffers import Bytes
from shapewire._base.limits import CHUNK_BYTES, KIB, MAX_ZSTD_WINDOW_BYTES, MIB
from shapewire._errors import DataLossError, quote
from shapewire.v1 import stream_pb2
from shapewire_server.formats.unsupported import SNIFFED_BYTES, describe_unsupported
from shapewire_server.runtime.allowance import Memory

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_MAGIC_BYTES = 4
_FEED_BYTES = 256 * KIB  # The libraries copy whatever input they leave unread.
_WINDOW_BITS = {"ZLIB": 15, "GZIP": 31}
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ZlibError: Any = zlib_ng.error  # Its stub calls it an instance.
_ZSTD_OPTIONS: dict[int, int] = {
    zstd.DecompressionParameter.window_log_max: MAX_ZSTD_WINDOW_BYTES.bit_length() - 1
}


def sniff_compression(start: Bytes) -> str | None:
    magic = bytes(start[:_MAGIC_BYTES])
    if magic.startswith(b"\x1f\x8b"):
        return "GZIP"
    if magic == _ZSTD_MAGIC or (magic[1:] == b"\x2a\x4d\x18" and magic[0] >> 4 == 5):
        return "ZSTD"  # The second form is a skippable frame.
    if len(magic) >= 2 and magic[0] & 0x8F == 8 and int.from_bytes(magic[:2], "big") % 31 == 0:
        return "ZLIB"
    return None


class Inflater:
    """Decompresses a stream. `feed` it every block, then `finish`. Pieces are about 1 MiB at most.

    Args:
        memory: Is charged for ZSTD's window, which a stream chooses for itself.
        salvage: Before an error, give out all that precedes the damage. For content that has
            checksums of its own.
    """

    def __init__(
        self, compression: stream_pb2.Compression, memory: Memory, *, salvage: bool = False
    ) -> None:
        self._format = stream_pb2.Compression.Name(compression).removeprefix("COMPRESSION_")
        self._memory = memory
        self._salvage = salvage
        self._member: Any = None  # The library's state, while inside a member or frame.
        self._members = 0
        self._held_back = b""  # Too little of a member's start to recognise.
        self._fed = 0
        self._member_bytes = self._window_bytes = self._window_limit = 0
        self._pieces: list[bytes] = []
        self._pieces_bytes = 0

    def feed(self, data: Bytes) -> Iterator[bytes]:
        """Yields the block's output in pieces. An empty piece only lets the caller pause."""
        view = memoryview(data)
        for at in range(0, len(view), _FEED_BYTES):
            yield from self._pieces_of(view[at : at + _FEED_BYTES], is_last=False)
            if at + _FEED_BYTES >= len(view) or not (at + _FEED_BYTES) % CHUNK_BYTES:
                yield self._take_pieces()

    def finish(self) -> Iterator[bytes]:
        if self._held_back:
            yield from self._pieces_of(b"", is_last=True)
        if not self._fed:
            raise DataLossError(f"wanted {self._wanted}, but the data is empty")
        if self._member:
            raise DataLossError(f"the {self._format} stream is cut short after {self._fed} bytes")

    def close(self) -> None:
        """Gives back the window's memory, for a stream that was abandoned."""
        if self._window_bytes:
            self._memory.release(self._window_bytes)
        self._member, self._window_bytes = None, 0

    @property
    def _wanted(self) -> str:
        return "ZLIB, GZIP or ZSTD" if self._format == "AUTO" else self._format

    def _pieces_of(self, data: Bytes, is_last: bool) -> Iterator[bytes]:
        self._fed += len(data)
        rest = self._held_back + data if self._held_back else data
        self._held_back = b""
        try:
            while self._member or len(rest) >= _MAGIC_BYTES or (rest and is_last):
                if not self._member:
                    self._start_member(rest)
                rest, is_hungry = self._step(rest, CHUNK_BYTES - self._pieces_bytes)
                self._pieces_bytes += len(self._pieces[-1])
                if self._pieces_bytes == CHUNK_BYTES:
                    yield self._take_pieces()
                if is_hungry:
                    break
        except DataLossError:
            if self._salvage:
                yield self._take_pieces()
            raise
        self._held_back = bytes(rest)

    def _take_pieces(self) -> bytes:
        pieces, self._pieces, self._pieces_bytes = self._pieces, [], 0
        return b"".join(pieces)

    def _start_member(self, start: Bytes) -> None:
        found = sniff_compression(start)
        if self._members and (found != self._format or found == "ZLIB"):
            raise DataLossError(
                f"the {self._format} stream ends at byte {self._fed - len(start)}, "
                f"but is followed by {quote(start, 8)}"
            )
        if self._format == "AUTO" and found:
            self._format = found
        if found != self._format:
            if found:
                seen = f"is {found}"
            elif self._fed < _MAGIC_BYTES:
                seen = f"is cut short after {quote(start)}"
            elif unread := describe_unsupported(bytes(start[:SNIFFED_BYTES])):
                seen = unread.removeprefix("the file ")
            else:
                seen = f"starts with {quote(start, 8)}, in no known format"
            raise DataLossError(f"wanted {self._wanted}, but the data {seen}")
        self._members += 1
        self._member_bytes = 0
        if found == "ZSTD":
            self._member = zstd.ZstdDecompressor(options=_ZSTD_OPTIONS)
            self._window_limit = _zstd_window(start)
        else:
            self._member = zlib_ng.decompressobj(_WINDOW_BITS[self._format])

    def _step(self, data: Bytes, room: int) -> tuple[Bytes, bool]:
        """Adds one piece. Returns the input left over, and whether the member needs more."""
        member, is_zstd = self._member, self._format == "ZSTD"
        before = member.copy() if self._salvage and not is_zstd else None
        try:
            piece = member.decompress(data, room)
        except (_ZlibError, zstd.ZstdError) as error:
            if before:
                self._replay(before, data)
            raise DataLossError(f"the {self._format} stream {_describe_fault(error)}") from None
        self._pieces.append(piece)
        if member.eof:
            self.close()
            return member.unused_data, False
        if is_zstd:
            self._member_bytes += len(piece)
            growth = min(self._member_bytes, self._window_limit) - self._window_bytes
            self._memory.hold(growth)
            self._window_bytes += growth
            return b"", member.needs_input
        return member.unconsumed_tail, not member.unconsumed_tail and len(piece) < room

    def _replay(self, member: Any, data: Bytes) -> None:
        # The library drops the output of the call that fails, so make that call one byte long.
        with suppress(_ZlibError):
            for at in range(len(data)):
                self._pieces.append(member.decompress(data[at : at + 1]))


def _describe_fault(error: Exception) -> str:
    """Words a library's error, which can be told only by its text, since it has no code."""
    reason = str(error).rpartition(": ")[2]
    if reason.startswith("Error 2 "):  # Z_NEED_DICT comes with no words.
        return "needs a preset dictionary"
    if reason.startswith("Frame requires too much memory"):
        return (
            f"needs a window past the limit of {MAX_ZSTD_WINDOW_BYTES // MIB} MiB; "
            "decompress it first, with zstd -d --long=31"
        )
    return f"is corrupt: {reason}"


def _zstd_window(start: Bytes) -> int:
    """Returns an upper bound on a frame's window, from its start (RFC 8878, 3.1.1.1.2)."""
    if len(start) < 6 or start[4] & 0x20:  # A single segment's window is its whole content.
        return MAX_ZSTD_WINDOW_BYTES
    base = 1 << 10 + (start[5] >> 3)
    return base + base // 8 * (start[5] & 7)


def one_zstd_frame(frame: bytes, size: int) -> bytes | None:
    """Returns the content of exactly one sound frame of `size` bytes, and otherwise None."""
    decoder = zstd.ZstdDecompressor()
    try:
        plain: bytes = decoder.decompress(frame, size + 1)
    except zstd.ZstdError:
        return None
    return plain if decoder.eof and len(plain) == size and not decoder.unused_data else None
