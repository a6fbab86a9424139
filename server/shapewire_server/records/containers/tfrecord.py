"""TFRecord files, plain or compressed as a whole."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from shapewire._base.buffers import ByteArray, allocate, view_bytes
from shapewire._base.limits import CHUNK_BYTES
from shapewire._base.tasks import Pause, Task
from shapewire._errors import file_changed
from shapewire._strings import Offsets
from shapewire.v1 import stream_pb2
from shapewire_server.formats.compressed_stream import Inflater
from shapewire_server.formats.record_ranges import Damage, FilePosition, OneRecord, Origin
from shapewire_server.formats.spans import Spans
from shapewire_server.formats.tfrecord import FRAMING, hop_large_records, starts_with_header
from shapewire_server.native import _loops
from shapewire_server.records.containers.contract import (
    Container,
    Fetched,
    Fetcher,
    Index,
    IndexedFile,
)
from shapewire_server.records.containers.download import Download
from shapewire_server.records.containers.extents import neighbours, read_extents, room_for
from shapewire_server.records.containers.tfrecord_scanner import (
    TfRecordScanner,
    compression_by_start,
)
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.storage import PinnedFile, StoredFile

_DIGESTED_RECORDS = 2
_DIGESTED_TAIL_BYTES = 32  # These hold the last record's checksum, or a compressed file's own.


class TfRecord(Container):
    name = "tfrecord"
    framing = FRAMING
    is_read_in_place = True
    has_chunks = False
    scanner = staticmethod(TfRecordScanner)

    def recognises(self, file: PinnedFile) -> Task[bool]:
        """Takes every file, so it is asked last. Its scanner can say what else a file may be."""
        yield from ()
        return True

    def is_compressed(self, file: StoredFile) -> Task[bool]:
        yield from file.read(0, start := allocate(min(FRAMING.header, file.version.size)))
        return bool(compression_by_start(start.tobytes()))

    def index(
        self,
        file: PinnedFile,
        allowance: Allowance,
        on_bytes: Callable[[int], None],
        download: Download | None = None,
    ) -> Task[Index]:
        """Checks each header, but no record's data."""
        size, memory, passed = file.version.size, allowance.for_batch(), 0

        def reach(offset: int) -> None:
            nonlocal passed
            on_bytes(max(0, offset - passed))
            passed = max(passed, offset)

        def on_block(offset: int, block: ByteArray) -> None:
            reach(offset + len(block))
            if download:
                download.add(offset, block)

        hopped = yield from hop_large_records(file.open(), allowance.limit, reach)
        offsets, end = [np.array(hopped[:-1], np.int64)], hopped[-1]
        position = FilePosition(end, len(hopped) - 1)
        scanner = TfRecordScanner(Origin(file.name), size, position, allowance, False)
        for step in scanner.read(file, on_block) if end < size else ():
            if not isinstance(step, list):
                yield step
                continue
            for found in step:
                if isinstance(found, Damage):
                    raise found.error
                memory.hold(2 * found.starts.nbytes)  # Joining them makes a copy.
                offsets.append(found.starts + (found.base_offset - FRAMING.header))
                end = found.end_offset
            if not scanner.compression:
                reach(end)
            yield None
        index = Index(np.concatenate([*offsets, np.array([end], np.int64)]), scanner.compression)
        memory.release_all()  # The catalog has room of its own.
        return index

    def fetcher(
        self, file: PinnedFile, indexed: IndexedFile, records: Offsets, allowance: Allowance
    ) -> Fetcher:
        index, download = indexed.index, indexed.download
        if index.compression:
            size = int(index.offsets[-1])
            return _CompressedFetcher(file, download, index.compression, size, allowance)
        return _PlainFetcher(file, download, allowance)

    def one_record(
        self, index: Index, file: _loops.ClosedFile, number: int, most_bytes: int
    ) -> OneRecord | None:
        start, end = index.offsets.item(number), index.offsets.item(number + 1)
        if end - start > most_bytes:
            return None
        return file, b"", start + FRAMING.header, end - FRAMING.footer

    def digest(self, file: StoredFile) -> Task[bytes]:
        size = file.version.size
        header, tail = (
            allocate(min(most, size)) for most in (FRAMING.header, _DIGESTED_TAIL_BYTES)
        )
        yield from file.read_ranges([(0, header), (size - len(tail), tail)])
        digest, offset = hashlib.sha256(tail.data), 0
        for _ in range(_DIGESTED_RECORDS):
            offset += sum(FRAMING) + int.from_bytes(header[:8].tobytes(), "little")
            if not starts_with_header(header.tobytes()) or offset + FRAMING.header > size:
                break
            checksum_and_header = allocate(sum(FRAMING))
            yield from file.read(offset - FRAMING.footer, checksum_and_header)
            digest.update(checksum_and_header.data)
            header = checksum_and_header[FRAMING.footer :]
        return digest.digest()[:8]


@dataclass
class _PlainFetcher(Fetcher):
    file: PinnedFile
    download: Download | None
    allowance: Allowance

    def fetch(self, starts: Offsets, ends: Offsets, largest_gap: int) -> Task[list[Fetched]]:
        into, bounds = room_for(starts, ends, self.allowance)

        def read() -> Task[list[Fetched]]:
            asked = len(starts)  # The records after these have been downloaded already.
            if (kept := self.download) and starts[-1] >= kept.start:
                asked = int(starts.searchsorted(kept.start))
                spans = Spans(kept.data, starts[asked:] - kept.start, ends[asked:] - kept.start)
                spans.copy_to(into, bounds[asked:])
                if not asked:
                    yield from kept.check(self.file)
            if asked:
                extents = starts[:asked], ends[:asked]
                yield from read_extents(
                    self.file, *extents, largest_gap, into, bounds[: asked + 1], self.allowance
                )
            return [Fetched(into, bounds)]

        return read()


class _CompressedFetcher(Fetcher):
    """Decompresses on from where it stopped, or from the start for an earlier record."""

    _block: ByteArray
    _position: int  # Where `_block` starts, after decompression.

    def __init__(
        self,
        file: PinnedFile,
        download: Download | None,
        compression: stream_pb2.Compression,
        size: int,
        allowance: Allowance,
    ) -> None:
        self._file = file
        self._download = download
        self._compression = compression
        self._size = size
        self._allowance = allowance
        self._rewind()

    def fetch(self, starts: Offsets, ends: Offsets, largest_gap: int) -> Task[list[Fetched]]:
        return self._read(starts, ends, *room_for(starts, ends, self._allowance))

    def _read(
        self, starts: Offsets, ends: Offsets, into: ByteArray, bounds: Offsets
    ) -> Task[list[Fetched]]:
        if starts[0] < self._position:
            self._rewind()
        for start, target in neighbours(starts, ends, into, bounds):
            while True:
                wanted = self._block[start - self._position :][: len(target)]
                target[: len(wanted)] = wanted
                start, target = start + len(wanted), target[len(wanted) :]
                if not len(target):
                    break
                self._position += len(self._block)
                while not isinstance(block := next(self._blocks), bytes):
                    yield block
                self._block = view_bytes(block)
                yield None
        if ends[-1] == self._size:
            self._rewind()  # This frees the decompressor.
        return [Fetched(into, bounds)]

    def _rewind(self) -> None:
        stored = _stored(self._file, self._download, self._allowance)
        self._blocks = _inflated(self._file, stored, self._compression, self._allowance)
        self._block = view_bytes(b"")
        self._position = 0


def _stored(
    file: PinnedFile, download: Download | None, allowance: Allowance
) -> Iterator[ByteArray | Pause]:
    if download:
        yield from download.check(file)
        for at in range(0, len(download.data), CHUNK_BYTES):
            yield download.data[at : at + CHUNK_BYTES]
    else:
        yield from file.open().blocks(0, allowance)


def _inflated(
    file: PinnedFile,
    stored: Iterator[ByteArray | Pause],
    compression: stream_pb2.Compression,
    allowance: Allowance,
) -> Iterator[bytes | Pause]:
    inflater = Inflater(compression, allowance)
    try:
        for block in stored:
            if isinstance(block, np.ndarray):
                yield from inflater.feed(block.data)
            else:
                yield block
        yield from inflater.finish()
        # Nobody asks for more than the index promises.
        raise file_changed(file.name, file.version.size, file.version.size)
    finally:
        inflater.close()
