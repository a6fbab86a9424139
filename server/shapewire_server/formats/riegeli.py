"""Turns the chunks of a Riegeli file into records. `native/riegeli.h` describes the format."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import cramjam
import numpy as np

from shapewire._base.buffers import ByteArray, allocate, view_bytes
from shapewire._errors import DataLossError, InvalidArgumentError, shortened
from shapewire._strings import Offsets, offsets_of
from shapewire_server.formats.compressed_stream import one_zstd_frame
from shapewire_server.native import _loops
from shapewire_server.native._loops import ChunkFault
from shapewire_server.runtime.allowance import Allowance

BLOCK_BYTES = 1 << 16
# Every file starts with a block header and a signature chunk, which never differ.
SIGNATURE = bytes.fromhex(
    "83af70d10d884a3f 0000000000000000 4000000000000000 91bac23c9287e1a9"
    "0000000000000000 e19f13c0e9b1c372 7300000000000000 0000000000000000"
)

# The rows of the checker's table. A buffer has three: its start, its end and its plain size.
_FAULT, _COMPRESSION, _RECORD_COUNT, _FACTS = 0, 1, 2, 9
_SIZES, _VALUES = slice(3, 6), slice(6, 9)
_BYTES_PER_CHUNK = 8 * (_FACTS + 8)  # Its column of that table, and of those made from it.

_CHECKER = _loops.ChunkChecker()
_UNLISTED = np.empty(0, np.int64)
_ZSTD = ord("z")
_DECOMPRESSORS: dict[int, Callable[[Any, Any], int]] = {
    _ZSTD: cramjam.zstd.decompress_into,
    ord("b"): cramjam.brotli.decompress_into,
    ord("s"): cramjam.snappy.decompress_raw_into,
}
_PROBLEMS = {
    ChunkFault.BLOCK_HASH: "the hash of a block header in the chunk is wrong",
    ChunkFault.HEADER_HASH: "the hash of the chunk's header is wrong",
    ChunkFault.DATA_HASH: "the hash of the chunk's data is wrong",
    ChunkFault.OVERRUN: "the chunk does not end where the next one starts",
    ChunkFault.NOT_AS_LISTED: "the chunk's records are not those that the footer lists",
    ChunkFault.MALFORMED: "the chunk's hashes are right, but its layout is not",
}


@dataclass(frozen=True)
class Chunks:
    """Some chunks of one file, in its order."""

    starts: Offsets
    ends: Offsets  # After any padding that follows.
    firsts: Offsets  # The number of each one's first record.
    counts: Offsets
    plain_sizes: Offsets  # Of each one's records together.

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: slice) -> Chunks:
        columns = self.starts, self.ends, self.firsts, self.counts, self.plain_sizes
        return Chunks(*(column[chosen] for column in columns))

    def batches(self, size: int) -> Iterator[Chunks]:
        """Cuts them into batches of one chunk, or of up to `size` bytes, stored and plain."""
        if len(self) == 1:
            yield self
            return
        totals, first = offsets_of(self.ends - self.starts + self.plain_sizes), 0
        while first < len(self):
            stop = max(first + 1, int(totals.searchsorted(totals[first] + size, "right")) - 1)
            yield self[first:stop]
            first = stop


@dataclass(frozen=True)
class Unpacked:
    """Records in memory. Record `i` is `data[bounds[i]:bounds[i + 1]]`."""

    data: ByteArray
    bounds: Offsets

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, index: int) -> memoryview:
        return self.data[self.bounds[index] : self.bounds[index + 1]].data


def unpack(
    stored: ByteArray, bounds: Offsets, chunks: Chunks, allowance: Allowance
) -> list[tuple[Chunks, Unpacked | DataLossError]]:
    """Gives the records of the chunks, or for each damaged chunk, what is wrong with it.

    Args:
        stored: The chunks as the file has them, which are overwritten.
        bounds: Where each starts in `stored`, and where the last ends.
    """
    scratch = allowance.for_batch()
    scratch.hold(_BYTES_PER_CHUNK * len(chunks))

    def attempt(table: Offsets, are_sized_frames: bool) -> Unpacked | DataLossError:
        try:
            return _records(stored, table, are_sized_frames, allowance)
        except DataLossError as error:
            return error.with_traceback(None)

    try:
        table = np.empty((_FACTS, len(chunks)), np.int64)
        are_alike, are_sized_frames = _CHECKER.check(
            stored, bounds, chunks.starts, chunks.counts, chunks.plain_sizes, table
        )
        if are_alike and isinstance(records := attempt(table, are_sized_frames), Unpacked):
            return [(chunks, records)]
        return [
            (chunks[at : at + 1], attempt(table[:, at : at + 1], False))
            for at in range(len(chunks))
        ]
    finally:
        scratch.release_all()


def unpack_unlisted(stored: ByteArray, offset: int, allowance: Allowance) -> Unpacked:
    """Gives the records of one chunk that no footer lists, and overwrites `stored`."""
    table = np.empty((_FACTS, 1), np.int64)
    bounds, offsets = np.array([0, len(stored)]), np.array([offset])
    _CHECKER.check(stored, bounds, offsets, _UNLISTED, _UNLISTED, table)
    return _records(stored, table, False, allowance)


def read_only_record(
    file: _loops.ClosedFile, start: int, end: int, size: int
) -> bytes | ByteArray | None:
    """Reads a chunk that has one record of `size` bytes. After a None, `unpack` can say why."""
    if not (found := _CHECKER.read_only_record(file, start, end, size)):
        return None
    compression, packed = found
    if compression == _ZSTD:  # This takes two thirds of cramjam's time for one small frame.
        return one_zstd_frame(packed, size)
    if compression:
        _decompress(compression, view_bytes(packed), plain := allocate(size))
        return plain
    return packed


def _records(
    stored: ByteArray, table: Offsets, are_sized_frames: bool, allowance: Allowance
) -> Unpacked:
    """Decodes chunks that have the same fault or none, and the same compression."""
    if (fault := ChunkFault(table[_FAULT, 0])) == ChunkFault.TRANSPOSED:
        raise InvalidArgumentError(
            "its chunks are transposed, which is not read; write it again without that option"
        )
    if fault != ChunkFault.NONE:
        raise DataLossError(_PROBLEMS[fault])
    compression, counts = int(table[_COMPRESSION, 0]), table[_RECORD_COUNT]
    data, chunk_bounds = _plain(stored, table[_VALUES], compression, are_sized_frames, allowance)
    count = int(counts.sum())
    if count == len(counts):  # A chunk of one record states that one's size in its header.
        return Unpacked(data, chunk_bounds)
    sizes, _ = _plain(stored, table[_SIZES], compression, are_sized_frames, allowance)
    bounds = allowance.allocate(8 * (count + 1)).view(np.int64)
    if not _loops.bound_records(sizes, table[_SIZES][-1], counts, table[_VALUES][-1], bounds):
        raise DataLossError("the sizes of the chunk's records do not add up")
    return Unpacked(data, bounds)


def _plain(
    stored: ByteArray,
    buffers: Offsets,
    compression: int,
    are_sized_frames: bool,
    allowance: Allowance,
) -> tuple[ByteArray, Offsets]:
    """Decompresses one buffer of each chunk. Returns them joined, with their bounds."""
    starts, ends, plain_sizes = buffers
    bounds = offsets_of(plain_sizes)
    plain = allowance.allocate(int(bounds[-1]))
    if not compression:
        _loops.copy_spans(stored, starts, ends, plain, bounds)
    elif compression == _ZSTD and are_sized_frames and len(starts) > 1:
        # One call for all of them spares a wait for the GIL, and a new decoder, for each record.
        targets = offsets_of(ends - starts)
        frames = allowance.allocate(int(targets[-1]))
        _loops.copy_spans(stored, starts, ends, frames, targets)
        _decompress(compression, frames, plain)
    else:
        for start, end, size, at in zip(*buffers.tolist(), bounds.tolist(), strict=False):
            _decompress(compression, stored[start:end], plain[at : at + size])
    return plain, bounds


def _decompress(compression: int, packed: ByteArray, plain: ByteArray) -> None:
    if compression not in _DECOMPRESSORS:
        raise InvalidArgumentError(
            f"its compression is of type {compression}, but only zstd, Brotli and Snappy are read"
        )
    try:
        size = _DECOMPRESSORS[compression](packed, plain)
    except cramjam.DecompressionError as error:
        raise DataLossError(
            f"the chunk does not decompress to its {len(plain)} bytes: {shortened(str(error), 200)}"
        ) from None
    if size != len(plain):
        raise DataLossError(f"the chunk states {len(plain)} bytes, but decompresses to {size}")
