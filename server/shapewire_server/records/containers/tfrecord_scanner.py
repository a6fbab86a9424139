"""Finds the records of one TFRecord file, plain or compressed. All of this runs on a worker."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from shapewire._base.buffers import ByteArray, allocate, view_bytes
from shapewire._base.limits import MIB
from shapewire._base.options import compression_of
from shapewire._errors import DataLossError
from shapewire.v1 import stream_pb2
from shapewire_server.formats.compressed_stream import Inflater, sniff_compression
from shapewire_server.formats.record_ranges import FilePosition, Origin
from shapewire_server.formats.tfrecord import (
    HEADER_BYTES,
    RecordScanner,
    find_in_file,
    starts_with_header,
)
from shapewire_server.formats.unsupported import SNIFFED_BYTES
from shapewire_server.records.containers.contract import Findings, Scanner
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.storage import PinnedFile
from shapewire_server.storage.local import LocalFile

_SMALL_FILE_BYTES = 1 * MIB  # Read whole, so that a batch from many files keeps few of them open.


class TfRecordScanner(Scanner):
    def __init__(
        self,
        origin: Origin,
        size: int | None,
        position: FilePosition,
        allowance: Allowance,
        skip_damaged: bool,
    ) -> None:
        self._origin = origin
        self._size = size
        self._position = position
        self._allowance = allowance
        self._skip_damaged = skip_damaged
        self._start = b""  # Held back until there is enough to tell the compression by.
        self._scanner: RecordScanner | None = None
        self._inflater: Inflater | None = None
        self._to_pass = position.offset
        self._is_over = False

    @property
    def is_recognised(self) -> bool:
        return self.is_read_in_place or bool(
            self._scanner and starts_with_header(self._scanner.start)
        )

    def read(
        self, file: PinnedFile, on_block: Callable[[int, ByteArray], None] | None = None
    ) -> Findings:
        """Scans the file. `on_block` is given each block that is read, after its offset."""
        opened, size, start_offset = file.open(), file.version.size, 0
        self.is_remote = opened.is_remote
        if size > _SMALL_FILE_BYTES and (isinstance(opened, LocalFile) or self._position.offset):
            start = allocate(HEADER_BYTES)
            yield from opened.read(0, start)
            if starts_with_header(start.tobytes()):
                if isinstance(opened, LocalFile):
                    yield from self._find_in_place(opened)
                self.start_at_position()
                start_offset = self._position.offset
        for block in opened.blocks(start_offset, self._allowance):
            if not isinstance(block, np.ndarray):
                yield block
                continue
            if on_block:
                on_block(start_offset, block)
                start_offset += len(block)
            yield from self.feed(block)
            if self._is_over:
                return
        yield from self.finish()

    def _find_in_place(self, file: LocalFile) -> Findings:
        self.is_read_in_place = True
        while records := find_in_file(file, self._origin, self._position, self._allowance.limit):
            self._position = FilePosition(records.end_offset, records.numbers.stop)
            yield [records]

    def start_at_position(self) -> None:
        self._to_pass = 0
        self._begin(stream_pb2.COMPRESSION_UNSPECIFIED)

    def feed(self, block: ByteArray) -> Findings:
        if not self._scanner:
            if self._start or len(block) < SNIFFED_BYTES:
                self._start += block.tobytes()
                if len(self._start) < SNIFFED_BYTES:
                    return
                block = self._allowance.adopt(self._start)
            self._begin(compression_by_start(block[:HEADER_BYTES].tobytes()))
        yield from self._take(block, is_last=False)

    def finish(self) -> Findings:
        rest = b""
        if not self._scanner:
            rest = self._start
            self._begin(compression_by_start(rest))
        yield from self._take(view_bytes(rest), is_last=True)

    def _begin(self, compression: stream_pb2.Compression) -> None:
        self.compression, self._start = compression, b""
        origin, size = self._origin, self._size
        if compression:
            self._inflater = Inflater(compression, self._allowance, salvage=True)
            origin, size = origin._replace(is_plain=False), None
        self._scanner = RecordScanner(
            origin, size, self._allowance, self._skip_damaged, self._position
        )

    def _take(self, block: ByteArray, is_last: bool) -> Findings:
        assert self._scanner is not None
        if self._is_over:
            return
        cause = None
        try:
            for plain in self._inflated(block, is_last):
                passed = min(self._to_pass, len(plain))
                self._to_pass -= passed
                yield self._scanner.feed(plain[passed:]) or None
        except DataLossError as error:
            cause = error.with_traceback(None)
        if is_last or cause:
            self._is_over = True
            if self._inflater:
                self._inflater.close()
            if self._to_pass and not cause:
                cause = DataLossError(f"the file ends {self._to_pass} bytes before it")
            yield self._scanner.finish(cause) or None

    def _inflated(self, block: ByteArray, is_last: bool) -> Iterator[ByteArray]:
        if not self._inflater:
            yield block
            return
        yield from map(self._allowance.adopt, self._inflater.feed(block.data))
        if is_last:
            yield from map(self._allowance.adopt, self._inflater.finish())


def compression_by_start(start: bytes) -> stream_pb2.Compression:
    # A plain file's first length can look like any magic number, but it has a checksum.
    return compression_of(None if starts_with_header(start) else sniff_compression(start))
