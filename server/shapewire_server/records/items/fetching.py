"""Makes a window's records ready for the native pass.

A plain local file is mostly left where it is. Other records are brought into memory, by a job for
each file.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from shapewire._base.buffers import ByteArray, view_bytes
from shapewire._base.limits import KIB, MIB
from shapewire._base.tasks import Pause, Task
from shapewire._errors import file_changed
from shapewire._strings import Offsets, offsets_of
from shapewire_server.formats.compressed_stream import Inflater
from shapewire_server.formats.record_ranges import FOOTER_BYTES, HEADER_BYTES
from shapewire_server.native import _loops
from shapewire_server.records.items.catalog import IndexedFile
from shapewire_server.records.items.excerpts import Excerpts
from shapewire_server.records.items.orders import INTERLEAVED_FILES, ShuffleBlock
from shapewire_server.records.selection import RecordSelection, Table
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.runtime.pool import Work

_REQUEST_BYTES = 4 * MIB
_SMALL_RECORD_BYTES = 3 * KIB


class PendingWindow(NamedTuple):
    """A window's records, which may be read once all of `arrivals` are done."""

    records: RecordSelection
    arrivals: list[Future[None]]

    def arrived(self) -> Task[RecordSelection]:
        for arrival in self.arrivals:
            yield arrival
            arrival.result()
        return self.records


class WindowReader:
    """Serves one call, and takes its windows one at a time."""

    def __init__(self, excerpts: Excerpts, work: Work, allowance: Allowance) -> None:
        self._excerpts = excerpts
        self._work = work
        self._allowance = allowance
        self._streams: dict[int, _Stream] = {}  # By excerpt, the least recently used first.

    def start(self, window: ShuffleBlock, spare_bytes: int = 0) -> Task[PendingWindow]:
        """`spare_bytes` may be spent on small local records, to save a system call for each."""
        excerpts, numbers = self._excerpts, window.numbers
        edges = np.searchsorted(numbers, excerpts.bounds)
        touched = np.flatnonzero(np.diff(edges)).tolist()
        files = yield from self._files(touched)
        which, starts, ends = np.empty((3, len(numbers)), np.int64)
        holders: list[_loops.ClosedFile | ByteArray] = []
        arrivals = []
        size = excerpts.stored_bytes * len(numbers) // max(1, excerpts.count) if spare_bytes else 0
        brings_all = 0 < size <= min(spare_bytes, _SMALL_RECORD_BYTES * len(numbers))
        for excerpt, file in zip(touched, files, strict=True):
            own = slice(edges[excerpt], edges[excerpt + 1])
            records = numbers[own] - excerpts.first_in_file(excerpt)
            which[own] = len(holders)
            starts[own], ends[own] = file.index.offsets[records], file.index.offsets[1:][records]
            if file.in_place and not brings_all:
                holders.append(file.in_place)
            else:
                packed = offsets_of(ends[own] - starts[own])
                memory = self._allowance.allocate(int(packed[-1]))
                arrivals.append(self._bring(excerpt, file, starts[own].copy(), packed, memory))
                starts[own], ends[own] = packed[:-1], packed[1:]
                holders.append(memory)
            yield None
        order = np.arange(len(numbers)) if window.order is None else window.order
        rows = self._allowance.allocate(4 * 8 * (len(order) + 1)).view(np.int64).reshape(4, -1)
        for row, column in zip(rows, (which, starts, ends), strict=False):
            np.take(column, order, out=row[:-1], mode="clip")
        which, starts, ends, totals = *rows[:3, :-1], rows[3]
        starts += HEADER_BYTES
        ends -= FOOTER_BYTES
        totals[0] = 0
        np.cumsum(ends - starts, out=totals[1:])

        def record_at(row: int) -> int:
            return int(numbers[order[row]]) - excerpts.first_in_file(touched[which[row]])

        def read(row: int, allowance: Allowance) -> ByteArray:
            at, start, end = int(which[row]), int(starts[row]), int(ends[row])
            if isinstance(holder := holders[at], np.ndarray):
                return holder[start:end]
            return files[at].read(record_at(row), allowance)

        table = Table(
            _loops.Holders(tuple(holders), True),
            which,
            starts,
            ends,
            totals,
            is_in_memory=len(arrivals) == len(holders),
            read=read,
            place=lambda row: files[which[row]].place(record_at(row)),
        )
        return PendingWindow(RecordSelection.of(table), arrivals)

    def _files(self, excerpts: list[int]) -> Task[list[IndexedFile]]:
        """Each excerpt's file. Those whose indexes are not at hand are indexed side by side."""
        files = {excerpt: self._excerpts.at_hand(excerpt) for excerpt in excerpts}
        missing = iter([excerpt for excerpt, file in files.items() if not file])
        started: deque[tuple[int, Future[IndexedFile]]] = deque()
        while True:
            for excerpt in itertools.islice(missing, self._work.workers + 1 - len(started)):
                started.append((excerpt, self._work.spawn(self._excerpts.file(excerpt))))
            if not started:
                return [file for file in files.values() if file]
            excerpt, indexing = started.popleft()
            yield indexing
            files[excerpt] = indexing.result()

    def _bring(
        self, excerpt: int, file: IndexedFile, starts: Offsets, packed: Offsets, memory: ByteArray
    ) -> Future[None]:
        """The record at each of `starts` goes to the same place of `packed` in `memory`."""
        if not file.index.compression:
            return self._work.spawn(_read_ranges(file, starts, packed, memory))
        stream = self._streams.pop(excerpt, None)
        if not stream or starts[0] < stream.promised:  # A spare record may lie before the rest.
            stream = _Stream(file, self._allowance)
        stream.promised = int(starts[0]) + len(memory)
        if stream.promised < file.index.offsets[-1]:
            self._streams[excerpt] = stream
            if len(self._streams) > 2 * INTERLEAVED_FILES:
                del self._streams[next(iter(self._streams))]
        stream.last_read = self._work.spawn(stream.read_into(stream.last_read, starts[0], memory))
        return stream.last_read


def _read_ranges(
    file: IndexedFile, starts: Offsets, packed: Offsets, memory: ByteArray
) -> Task[None]:
    gaps = np.flatnonzero(np.diff(starts) != np.diff(packed[:-1])) + 1
    ranges = (
        (
            int(starts[first] + at - packed[first]),
            memory[at : min(at + _REQUEST_BYTES, packed[stop])],
        )
        for first, stop in itertools.pairwise([0, *gaps.tolist(), len(starts)])
        for at in range(packed[first], packed[stop], _REQUEST_BYTES)
    )
    yield from file.stored.open().read_ranges(ranges)


class _Stream:
    """A compressed file, which can only be read forwards."""

    def __init__(self, file: IndexedFile, allowance: Allowance) -> None:
        self.last_read: Future[None] | None = None
        self.promised = 0  # Where `last_read` will end.
        self._pieces = _inflated(file, allowance)
        self._piece = view_bytes(b"")
        self._position = 0  # Where `_piece` starts, after decompression.

    def read_into(self, earlier: Future[None] | None, start: int, target: ByteArray) -> Task[None]:
        if earlier:
            yield earlier
            earlier.result()
        while True:
            wanted = self._piece[start - self._position :][: len(target)]
            target[: len(wanted)] = wanted
            start, target = start + len(wanted), target[len(wanted) :]
            if not len(target):
                return
            self._position += len(self._piece)
            while not isinstance(piece := next(self._pieces), bytes):
                yield piece
            self._piece = view_bytes(piece)
            yield None


def _inflated(file: IndexedFile, allowance: Allowance) -> Iterator[bytes | Pause]:
    inflater = Inflater(file.index.compression, allowance)
    try:
        for block in file.stored.open().blocks(0, allowance):
            if isinstance(block, np.ndarray):
                yield from inflater.feed(block.data)
            else:
                yield block
        yield from inflater.finish()
        # Nobody asks for more than the index promises.
        raise file_changed(file.stored.name, file.stored.version.size, file.stored.version.size)
    finally:
        inflater.close()
