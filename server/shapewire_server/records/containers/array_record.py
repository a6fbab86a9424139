"""ArrayRecord files: records in chunks that are compressed one by one, and a footer."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from shapewire._base.buffers import ByteArray, allocate
from shapewire._base.limits import MIB
from shapewire._base.tasks import Pause, Task
from shapewire._errors import DataLossError, Error, InvalidArgumentError, located
from shapewire._strings import Offsets, offsets_of
from shapewire_server.formats.record_ranges import (
    Damage,
    FilePosition,
    Found,
    Framing,
    OneRecord,
    Origin,
    RecordRange,
)
from shapewire_server.formats.riegeli import (
    BLOCK_BYTES,
    SIGNATURE,
    Chunks,
    Unpacked,
    read_only_record,
    unpack,
)
from shapewire_server.formats.spans import Spans
from shapewire_server.native import _loops
from shapewire_server.records.containers.array_record_index import MAGIC, ChunkIndex, read_index
from shapewire_server.records.containers.contract import (
    Container,
    Fetched,
    Fetcher,
    Findings,
    Index,
    IndexedFile,
    Scanner,
)
from shapewire_server.records.containers.download import Download
from shapewire_server.records.containers.extents import read_extents, read_local, room_for
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.storage import PinnedFile, StoredFile

_FRAMING = Framing(header=0, footer=0)
_USUAL_NAME = re.compile(r"\.array_?records?(-\d+(-of-\d+)?)?$")
_SCANNED_BYTES = 2 * MIB  # At a time, stored and plain together.
_SCANNED_CHUNKS = 1 << 14
_FETCHED_BYTES = 16 * MIB
_CHUNK_HEADER_BYTES = 40


class ArrayRecord(Container):
    name = "array_record"
    framing = _FRAMING
    is_read_in_place = False
    has_chunks = True

    def recognises(self, file: PinnedFile) -> Task[bool]:
        opened, size, is_named = file.open(), file.version.size, _USUAL_NAME.search(file.name)
        if not size:  # A writer that is never closed may leave this, which passes as TFRecord.
            return bool(is_named)
        if opened.is_remote and size % BLOCK_BYTES and not is_named:
            return False
        yield from opened.read(0, start := allocate(min(len(MAGIC), size)))
        return start.tobytes() == MAGIC

    def is_compressed(self, file: StoredFile) -> Task[bool]:
        yield from ()
        return False

    def scanner(
        self,
        origin: Origin,
        size: int | None,
        position: FilePosition,
        allowance: Allowance,
        skip_damaged: bool,
    ) -> Scanner:
        return _ChunkScanner(origin._replace(is_plain=False), position.number, allowance)

    def index(
        self,
        file: PinnedFile,
        allowance: Allowance,
        on_bytes: Callable[[int], None],
        download: Download | None = None,
    ) -> Task[Index]:
        memory = allowance.for_batch()
        try:
            return (yield from read_index(file.open(), memory))
        finally:
            memory.release_all()  # The catalog has room of its own.

    def fetcher(
        self, file: PinnedFile, indexed: IndexedFile, records: Offsets, allowance: Allowance
    ) -> Fetcher:
        return _ChunkFetcher(file, indexed, records, allowance)

    def one_record(
        self, index: Index, file: _loops.ClosedFile, number: int, most_bytes: int
    ) -> OneRecord | None:
        assert isinstance(index, ChunkIndex)
        if len(index.chunk_starts) != len(index.offsets):  # Some chunk has several records.
            return None
        start, end = index.chunk_starts.item(number), index.chunk_starts.item(number + 1)
        size = index.offsets.item(number + 1) - index.offsets.item(number) - 1
        if end - start + size > most_bytes:
            return None
        record = read_only_record(file, start, end, size)
        return None if record is None else (None, record, 0, size)

    def digest(self, file: StoredFile) -> Task[bytes]:
        """Hashes the first chunk's header, and the blocks with the last records and the footer."""
        size = file.version.size
        head = allocate(min(size, len(SIGNATURE) + _CHUNK_HEADER_BYTES))
        tail = allocate(min(size, 2 * BLOCK_BYTES))
        yield from file.read_ranges([(0, head), (size - len(tail), tail)])
        return hashlib.sha256(head.tobytes() + tail.tobytes()).digest()[:8]


@dataclass(frozen=True)
class _ChunkRange(RecordRange):
    """Records whose only offset in the file is their chunk's."""

    chunks: Chunks

    def place(self, index: int) -> str:
        number = self.numbers[index]
        chunk = self.chunks.firsts.searchsorted(number, "right") - 1
        return self.origin.place(number, int(self.chunks.starts[chunk]))


@dataclass
class _ChunkScanner(Scanner):
    origin: Origin
    first_record: int
    allowance: Allowance

    @property
    def is_recognised(self) -> bool:
        return True

    def read(self, file: PinnedFile) -> Findings:
        opened, memory = file.open(), self.allowance.for_batch()
        self.is_remote = opened.is_remote
        try:
            index = yield from read_index(opened, memory)
        except DataLossError as error:
            # If the file has changed, that is the error, and it is not to be skipped.
            yield from opened.read(0, allocate(min(1, file.version.size)))
            yield [Damage(error.with_traceback(None), "the file")]
        else:
            if self.first_record < index.count:
                yield from self._records(opened, index)
        finally:
            memory.release_all()

    def _records(self, file: StoredFile, index: ChunkIndex) -> Findings:
        (first,) = index.chunks_of(np.array([self.first_record]))
        start, stop = index.chunk_starts[[first, -1]].tolist()
        blocks = _Blocks(file.blocks(start, self.allowance, stop))
        for at in range(first, index.chunk_count, _SCANNED_CHUNKS):
            chosen = np.arange(at, min(at + _SCANNED_CHUNKS, index.chunk_count))
            for batch in index.chunks(chosen).batches(_SCANNED_BYTES):
                bounds = offsets_of(batch.ends - batch.starts)
                yield from blocks.fill(stored := self.allowance.allocate(int(bounds[-1])))
                pieces = _unpack(stored, bounds, batch, self.origin, self.allowance)
                del stored
                yield [self._found(*piece) for piece in pieces]
                del pieces

    def _found(self, chunks: Chunks, records: Unpacked | DataLossError) -> Found:
        first = int(chunks.firsts[0])
        if isinstance(records, DataLossError):
            count = int(chunks.counts[0])
            error = located(records, self.origin.place(first, int(chunks.starts[0])))
            return Damage(error, "the record" if count == 1 else f"{count} records")
        starts, ends = records.bounds[:-1], records.bounds[1:]
        numbers, longest = range(first, first + len(records)), int((ends - starts).max())
        found = _ChunkRange(
            records.data, starts, ends, numbers, self.origin, 0, longest, _FRAMING, chunks
        )
        return found[max(0, self.first_record - first) :]

    def start_at_position(self) -> None:
        raise _not_stored()

    def feed(self, block: ByteArray) -> Findings:
        raise _not_stored()

    def finish(self) -> Findings:
        raise _not_stored()


def _not_stored() -> Error:
    return InvalidArgumentError("ArrayRecord files are read by their paths, and with no upload")


class _Blocks:
    """Cuts a series of blocks anew."""

    def __init__(self, blocks: Iterator[ByteArray | Pause]) -> None:
        self._blocks = blocks
        self._rest = allocate(0)

    def fill(self, target: ByteArray) -> Task[None]:
        while len(target):
            while not len(self._rest):
                if isinstance(block := next(self._blocks), np.ndarray):
                    self._rest = block
                else:
                    yield block
            size = min(len(target), len(self._rest))
            target[:size] = self._rest[:size]
            target, self._rest = target[size:], self._rest[size:]


class _ChunkFetcher(Fetcher):
    def __init__(
        self, file: PinnedFile, indexed: IndexedFile, records: Offsets, allowance: Allowance
    ) -> None:
        index = indexed.index
        assert isinstance(index, ChunkIndex)
        owners = index.chunks_of(records)
        self._chunks = index.chunks(owners if owners is records else np.unique(owners))
        self._file = file
        self._way_back = indexed.way_back
        self._records = records
        self._allowance = allowance

    def fetch(self, starts: Offsets, ends: Offsets, largest_gap: int) -> Task[list[Fetched]]:
        """Sets the likely size aside, since only a chunk itself has its records' sizes."""
        size, set_aside = int((ends - starts).sum()), self._allowance.for_batch()
        set_aside.hold(size)
        return self._read(largest_gap, set_aside, -(-size // len(self._chunks)))

    def _read(self, largest_gap: int, set_aside: Allowance, share: int) -> Task[list[Fetched]]:
        fetched, allowance = [], self._allowance
        for batch in self._chunks.batches(_FETCHED_BYTES):
            set_aside.release(share * len(batch))
            stored, bounds = room_for(batch.starts, batch.ends, allowance)
            if not read_local(self._way_back, batch.starts, batch.ends, stored):
                yield from read_extents(
                    self._file, batch.starts, batch.ends, largest_gap, stored, bounds, allowance
                )
            pieces = _unpack(stored, bounds, batch, Origin(self._file.name), allowance)
            fetched += [self._wanted(*piece) for piece in pieces]
            del stored, pieces
            yield None
        return fetched

    def _wanted(self, chunks: Chunks, records: Unpacked | DataLossError) -> Fetched:
        span = chunks.firsts[0], chunks.firsts[-1] + chunks.counts[-1]
        wanted = self._records[slice(*self._records.searchsorted(span))]
        if isinstance(records, DataLossError):
            return Fetched(records, np.zeros(len(wanted) + 1, np.int64))
        if len(wanted) == len(records):
            return Fetched(records.data, records.bounds)
        owners = chunks.firsts.searchsorted(wanted, "right") - 1
        rows = wanted - chunks.firsts[owners] + offsets_of(chunks.counts)[owners]
        chosen = Spans.of(records.data, records.bounds)[rows]
        data, bounds = room_for(chosen.starts, chosen.ends, self._allowance)
        chosen.copy_to(data, bounds)
        return Fetched(data, bounds)


def _unpack(
    stored: ByteArray, bounds: Offsets, chunks: Chunks, origin: Origin, allowance: Allowance
) -> list[tuple[Chunks, Unpacked | DataLossError]]:
    """Unpacks the chunks. An error that is not damage gets the place of the largest records."""
    mean_sizes = chunks.plain_sizes // chunks.counts
    at = mean_sizes.argmax()
    try:
        allowance.check(int(mean_sizes[at]), "the record")
        return unpack(stored, bounds, chunks, allowance)
    except Error as error:
        raise located(error, origin.place(int(chunks.firsts[at]), int(chunks.starts[at]))) from None
