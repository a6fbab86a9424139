"""Finds TFRecord records by their headers: in a file, or in blocks that are cut anywhere."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from shapewire._base.buffers import ByteArray, allocate
from shapewire._base.limits import KIB, MIB
from shapewire._base.tasks import Task
from shapewire._errors import DataLossError, Error, located
from shapewire._shape import INT64_MAX
from shapewire._strings import Offsets
from shapewire_server.formats.record_ranges import (
    Damage,
    FilePosition,
    Found,
    Framing,
    Origin,
    RecordRange,
)
from shapewire_server.formats.unsupported import SNIFFED_BYTES, describe_unsupported
from shapewire_server.native.libraries import RECORD_FINDER
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.storage import StoredFile
from shapewire_server.storage.local import LocalFile

FRAMING = Framing(header=12, footer=4)
HEADER_BYTES, _FRAMING_BYTES = FRAMING.header, sum(FRAMING)
_RANGE_RECORDS = 1 << 14
_RANGE_BYTES = 32 * MIB
_HOP_BYTES = 256 * KIB  # A request, or a seek, costs about as much as reading this much more.
_SPARE_HOPS = 8  # So a few small records among large ones do not end the hopping.


def starts_with_header(start: bytes) -> bool:
    starts, ends = np.empty((2, 1), np.int64)
    header = start[:HEADER_BYTES]
    return len(header) == HEADER_BYTES and not RECORD_FINDER.scan(header, starts, ends)[2]


def hop_large_records(
    file: StoredFile, longest: int, on_offset: Callable[[int], None]
) -> Task[list[int]]:
    """Reads only headers, from the file's start, for as long as that beats reading everything.

    Returns where each record starts, and then where it stopped. It also stops before anything that
    takes a RecordScanner to put into words.
    """
    offsets, size, header = [0], file.version.size, allocate(HEADER_BYTES)
    saved = _SPARE_HOPS // 2 * _HOP_BYTES  # Lately, and with a little credit to start on.
    if size <= saved:
        return offsets
    while saved > 0 and (at := offsets[-1]) + _FRAMING_BYTES <= size:
        yield from file.read(at, header)
        length = int.from_bytes(header[:8].tobytes(), "little")
        fits = length <= min(longest, size - at - _FRAMING_BYTES)
        if not (fits and starts_with_header(header.tobytes())):
            break
        offsets.append(at + _FRAMING_BYTES + length)
        on_offset(offsets[-1])
        saved = min(saved + length - _HOP_BYTES, _SPARE_HOPS * _HOP_BYTES)
    return offsets


def find_in_file(
    file: LocalFile, origin: Origin, place: FilePosition, longest: int
) -> RecordRange | None:
    """Finds the next records of a plain file, whose data stays there.

    Returns None at the end, and before anything that takes a RecordScanner to put into words.
    """
    starts, ends = np.empty((2, _RANGE_RECORDS), np.int64)
    try:
        count = RECORD_FINDER.scan_file(
            file.native, place.offset, _RANGE_BYTES, min(longest, INT64_MAX), starts, ends
        )
    except OSError:
        return None
    return _range(file, starts[:count], ends[:count], origin, 0, place.number) if count else None


class RecordScanner:
    """Finds the records in a series of blocks. It stops at Damage, unless `skip_damaged`.

    Ranges refer to the blocks themselves. Only a record that lies in several blocks is copied.

    Args:
        size: The whole file's size, if that is known.
        place: Where the first block starts.
    """

    def __init__(
        self,
        origin: Origin,
        size: int | None,
        allowance: Allowance,
        skip_damaged: bool,
        place: FilePosition = FilePosition(),  # noqa: B008 - it is immutable
    ) -> None:
        self.start = b""  # The file's first bytes, if it is read from there.
        self._origin = origin
        self._size = size
        self._allowance = allowance
        self._skip_damaged = skip_damaged
        self._offset, self._number = place  # Of the first pending byte, and of the next record.
        self._tail = b""  # The end of the last block, if that was too short for a header.
        self._record = allocate(0)  # A record that began in an earlier block.
        self._needed = HEADER_BYTES
        self._pending_bytes = 0
        self._lost_at: int | None = None  # While searching for a header: where the damage began.
        self._is_over = False

    def feed(self, block: ByteArray) -> list[Found]:
        if len(self.start) == self._offset + self._pending_bytes < SNIFFED_BYTES:
            self.start += block[: SNIFFED_BYTES - len(self.start)].tobytes()
        found: list[Found] = []
        if self._needed > HEADER_BYTES:
            block = self._continue_record(block, found)
        elif self._tail:
            block = self._allowance.adopt(b"".join((self._tail, block.data)))
            self._tail, self._pending_bytes = b"", 0
        while len(block) >= HEADER_BYTES and not self._is_over:
            step = self._scan if self._lost_at is None else self._search
            block = step(block, found)
        if len(block) and not self._is_over:
            self._tail, self._pending_bytes = block.tobytes(), len(block)
        return found

    def finish(self, cause: Error | None = None) -> list[Found]:
        """Reports a record that was left unfinished, or the `cause` of an early end."""
        if self._is_over:
            return []
        end = self._offset + self._pending_bytes
        found: list[Found] = [self._lost_until(end)] if self._lost_at is not None else []
        if cause:
            found.append(self._damage(cause.message, "the rest of the file"))
        elif self._pending_bytes and not found:
            part = "its header" if self._pending_bytes < HEADER_BYTES else "the record"
            problem = f"the file is cut short: {part} needs {self._needed} bytes"
            problem += f", but only {self._pending_bytes} remain"
            if not self._offset and not starts_with_header(self.start):
                problem = describe_unsupported(self.start) or problem
            found.append(self._damage(problem, f"the last {self._pending_bytes} bytes"))
        return found

    def _scan(self, data: ByteArray, found: list[Found]) -> ByteArray:
        starts, ends = np.empty((2, min(_RANGE_RECORDS, 1 + len(data) // _FRAMING_BYTES)), np.int64)
        count, size, is_bad = RECORD_FINDER.scan(data, starts, ends)
        if count:
            found.append(
                _range(data, starts[:count], ends[:count], self._origin, self._offset, self._number)
            )
            self._number += count
        data = self._advance(data, size)
        if is_bad:
            self._lost_at = self._offset
            if not self._skip_damaged:
                found.append(self._lost_until(self._offset))
                self._is_over = True
            return self._advance(data, 1)
        if count == len(starts) or len(data) < HEADER_BYTES:
            return data
        self._needed = _FRAMING_BYTES + int.from_bytes(data[:8].tobytes(), "little")
        # It is allocated with the next block, so that a refusal comes after the records before it.
        self._record, self._pending_bytes = data, len(data)
        return data[:0]

    def _continue_record(self, data: ByteArray, found: list[Found]) -> ByteArray:
        """Returns what follows the record."""
        if self._size is not None and self._offset + self._needed > self._size:
            self._pending_bytes += len(data)  # The file is cut inside it, so only count the rest.
            return data[:0]
        done, count = self._pending_bytes, min(len(data), self._needed - self._pending_bytes)
        if len(self._record) < self._needed:
            begun, self._record = self._record, self._allocate_record()
            self._record.data[:done] = begun.data
        self._record.data[done : done + count] = data.data[:count]
        self._pending_bytes += count
        if self._pending_bytes == self._needed:
            record, self._record = self._record, allocate(0)
            self._needed, self._pending_bytes = HEADER_BYTES, 0
            self._scan(record, found)
        return data[count:]

    def _search(self, data: ByteArray, found: list[Found]) -> ByteArray:
        at = RECORD_FINDER.find_header(data)
        if at < 0:
            return self._advance(data, len(data) - HEADER_BYTES + 1)
        found.append(self._lost_until(self._offset + at))
        return self._advance(data, at)

    def _advance(self, data: ByteArray, size: int) -> ByteArray:
        self._offset += size
        return data[size:]

    def _lost_until(self, end: int) -> Damage:
        start, self._lost_at = self._lost_at or 0, None
        problem = "the checksum of its length is wrong"
        if not start:
            problem = describe_unsupported(self.start) or f"{problem}; is this a TFRecord file?"
        return self._damage(problem, f"{end - start} bytes", start)

    def _damage(self, problem: str, dropped: str, offset: int | None = None) -> Damage:
        place = self._origin.place(self._number, self._offset if offset is None else offset)
        self._number += 1
        return Damage(DataLossError(f"{place}: {problem}"), dropped)

    def _allocate_record(self) -> ByteArray:
        try:
            self._allowance.check(self._needed - _FRAMING_BYTES, "the record")
            return self._allowance.allocate(self._needed)
        except Error as error:
            raise located(error, self._origin.place(self._number, self._offset)) from None


def _range(
    data: ByteArray | LocalFile,
    starts: Offsets,
    ends: Offsets,
    origin: Origin,
    base: int,
    first: int,
) -> RecordRange:
    numbers, longest = range(first, first + len(starts)), int((ends - starts).max())
    return RecordRange(data, starts.copy(), ends.copy(), numbers, origin, base, longest, FRAMING)
