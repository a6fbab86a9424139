"""The footer of an ArrayRecord file, which lists its chunks and so is its index."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from shapewire._base.buffers import ByteArray, Bytes
from shapewire._base.limits import MIB
from shapewire._base.protobuf import DELIMITED, VARINT, fields, read_varint
from shapewire._base.tasks import Task
from shapewire._errors import DataLossError, Error, InvalidArgumentError, located, quote
from shapewire._strings import Offsets, offsets_of
from shapewire.v1 import stream_pb2
from shapewire_server.formats.riegeli import (
    BLOCK_BYTES,
    SIGNATURE,
    Chunks,
    Unpacked,
    unpack_unlisted,
)
from shapewire_server.formats.unsupported import SNIFFED_BYTES, describe_unsupported
from shapewire_server.native import _loops
from shapewire_server.records.containers.contract import Index
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.storage import StoredFile

MAGIC = SIGNATURE[:8]
_TAIL_BYTES = 2 * BLOCK_BYTES  # The least that a file has. Most footers lie within it.
_POSTSCRIPT_MAGIC = 0x71930E704FDAE05E
_MOST_MESSAGE_BYTES = 4096  # Of the postscript, or of the footer's own description.
_MOST_PLAIN_BYTES = 1 << 56
_LARGE_CHUNK_BYTES = 1 * MIB
_BYTES_PER_CHUNK, _BYTES_PER_RECORD = 64, 16  # While the index is being made.
_UNFINISHED = "it is cut short, or its writer was never closed"


@dataclass(frozen=True)
class ChunkIndex(Index):
    """An index of records that lie in chunks.

    In `offsets`, a chunk takes its plain size and a byte for each record. Its records take one byte
    each, and the last one takes the rest, so that a cut by bytes falls between two chunks.
    """

    chunk_starts: Offsets  # In the file, and then where the footer starts.
    chunk_firsts: Offsets  # The number of each chunk's first record, and then the count of all.

    @property
    def chunk_count(self) -> int:
        return len(self.chunk_starts) - 1

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.chunk_starts.nbytes + self.chunk_firsts.nbytes

    @property
    def has_large_chunks(self) -> bool:
        mean_size = int(self.chunk_starts[-1]) // max(1, self.chunk_count)
        return self.chunk_count < self.count and mean_size > _LARGE_CHUNK_BYTES

    def extents(self, records: Offsets) -> tuple[Offsets, Offsets]:
        """Takes each record to start with its chunk, and to have an even share of that."""
        chunks = self.chunks(self.chunks_of(records))
        return chunks.starts, chunks.starts + chunks.plain_sizes // chunks.counts

    def chunks_of(self, records: Offsets) -> Offsets:
        if self.chunk_count == self.count:
            return records
        return self.chunk_firsts.searchsorted(records, "right") - 1

    def chunks(self, chosen: Offsets) -> Chunks:
        firsts, stops = self.chunk_firsts[chosen], self.chunk_firsts[1:][chosen]
        counts = stops - firsts
        plain_sizes = self.offsets[stops] - self.offsets[firsts] - counts
        starts, ends = self.chunk_starts[chosen], self.chunk_starts[1:][chosen]
        return Chunks(starts, ends, firsts, counts, plain_sizes)


def read_index(file: StoredFile, memory: Allowance) -> Task[ChunkIndex]:
    """Reads the file's two ends, and no record. The index stays charged to `memory`."""
    size, name = file.version.size, quote(file.name, 200)
    start, tail = (memory.allocate(min(size, most)) for most in (SNIFFED_BYTES, _TAIL_BYTES))
    yield from file.read_ranges([(0, start), (size - len(tail), tail)])
    with _in_part(name):
        _check_start_and_size(start.tobytes(), size)
    postscript_at = size - BLOCK_BYTES
    try:
        footer_at = _footer_offset(tail[-BLOCK_BYTES:], postscript_at, memory)
    except (DataLossError, InvalidArgumentError) as error:
        raise DataLossError(
            f"{name} has no sound postscript at offset {postscript_at} ({error.message}): "
            f"it is damaged there, or {_UNFINISHED}"
        ) from None
    if footer_at >= size - len(tail):
        footer = tail[footer_at - size : -BLOCK_BYTES]
    else:
        yield from file.read(footer_at, footer := memory.allocate(postscript_at - footer_at))
    with _in_part(f"{name}, its footer at offset {footer_at}"):
        index = _index_of(unpack_unlisted(footer, footer_at, memory), footer_at, memory)
    if (first_at := int(index.chunk_starts[0])) > len(SIGNATURE):  # Padding, or metadata.
        yield from file.read(0, head := memory.allocate(first_at))
        with _in_part(f"{name}, before offset {first_at}"):
            if len(unpack_unlisted(head, 0, memory)):
                raise DataLossError("it has records that the footer does not list")
    return index


@contextmanager
def _in_part(where: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise located(error, where) from None


def _check_start_and_size(start: bytes, size: int) -> None:
    if not SIGNATURE.startswith(start[: len(SIGNATURE)]):
        problem = "the signature at offset 0 is wrong"
        if not start.startswith(MAGIC):
            problem = describe_unsupported(start) or (
                f"{problem}; is this an ArrayRecord file? One read takes only one kind of file"
            )
        raise DataLossError(problem)
    if size < _TAIL_BYTES or size % BLOCK_BYTES:
        raise DataLossError(
            f"an ArrayRecord file has two or more whole blocks of {BLOCK_BYTES} bytes, "
            f"but this ends at offset {size}: {_UNFINISHED}"
        )


def _footer_offset(stored: ByteArray, postscript_at: int, memory: Allowance) -> int:
    copies = unpack_unlisted(stored, postscript_at, memory)
    numbers = _numbers_in(copies[0]) if len(copies) else {}
    if numbers.get(2) != _POSTSCRIPT_MAGIC:
        raise DataLossError("the chunk there is of another kind")
    if not len(SIGNATURE) <= numbers.get(1, 0) < postscript_at:
        raise DataLossError("the footer that it names is outside the file")
    return numbers[1]


def _index_of(footer: Unpacked, footer_at: int, memory: Allowance) -> ChunkIndex:
    described = _numbers_in(footer[0], inside=1) if len(footer) else {}
    version, chunk_count, count = (described.get(number, 0) for number in (1, 2, 3))
    if version != 1:
        raise InvalidArgumentError(f"it is of version {version}, but only version 1 is read")
    if chunk_count != len(footer) - 1 or count > footer_at:
        raise DataLossError(
            f"it lists {len(footer) - 1} chunks, but states {chunk_count}, with {count} records"
        )
    memory.hold(_BYTES_PER_CHUNK * chunk_count + _BYTES_PER_RECORD * count)
    entries = np.empty((3, chunk_count), np.int64)
    is_sound = _loops.read_footer_entries(footer.data, footer.bounds[1:], entries)
    starts, plain_sizes, counts = np.append(entries[0], footer_at), entries[1], entries[2]
    # No chunk is shorter than it has records, so this also proves that the offsets rise.
    if not (is_sound and starts[0] >= len(SIGNATURE) and (counts > 0).all()) or (
        (counts > np.diff(starts)).any() or plain_sizes.sum(dtype=float) > _MOST_PLAIN_BYTES
    ):
        raise DataLossError("the chunks that it lists cannot lie in the file")
    firsts = offsets_of(counts)
    if firsts[-1] != count:
        raise DataLossError(f"it lists {firsts[-1]} records, but states {count}")
    offsets = np.repeat(offsets_of(plain_sizes), np.append(counts, 1))
    offsets += np.arange(count + 1)
    return ChunkIndex(offsets, stream_pb2.COMPRESSION_UNSPECIFIED, starts, firsts)


def _numbers_in(message: Bytes, inside: int | None = None) -> dict[int, int]:
    """Returns a small message's integers by field number, or those of its field `inside`."""
    if len(message) > _MOST_MESSAGE_BYTES:
        raise DataLossError(f"its first record has {len(message)} bytes, which is too many")
    try:
        if inside:
            message = b"".join(f.payload for f in fields(message) if f[:2] == (inside, DELIMITED))
        return {
            field.number: read_varint(field.payload)[0]
            for field in fields(message)
            if field.wire_type == VARINT
        }
    except InvalidArgumentError as error:
        raise DataLossError(error.message) from None
