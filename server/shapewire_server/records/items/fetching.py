"""Makes the records of a shuffle's blocks ready for the native pass, in the order that is wanted.

A plain local file is mostly left where it is. Other records are brought into memory, by a job for
each file. When memory is short, a block is fetched in portions, which changes no order.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import NamedTuple, TypeAlias

import numpy as np

from shapewire._base.buffers import ByteArray
from shapewire._base.limits import KIB, MIB
from shapewire._base.tasks import Pause, Task
from shapewire._errors import DataLossError, located
from shapewire._strings import Offsets
from shapewire_server.formats.record_ranges import Origin
from shapewire_server.native import _loops
from shapewire_server.records.containers.contract import Fetched, Fetcher
from shapewire_server.records.items import orders
from shapewire_server.records.items.excerpts import Excerpts
from shapewire_server.records.selection import RecordSelection, Table
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.runtime.pool import Job, finished
from shapewire_server.runtime.scope import Scope
from shapewire_server.storage import PinnedFile

_SMALL_RECORD_BYTES = 3 * KIB
_TABLE_BYTES_PER_RECORD = 72
_LEAST_PORTION_BYTES = 1 * MIB
_KEPT_FREE_BYTES = 128 * MIB  # For decoding, and for calls that have yet to start.
_LEAST_CHARGED_BYTES = 64 * KIB  # Less is within what every open call is allowed.
_LEAST_JOB_BYTES = 512 * KIB  # Less is fetched sooner than other workers could be handed it.
_LARGEST_GAP_BYTES = 256 * KIB  # Between a portion's records, which lie among those of others.

Portion: TypeAlias = RecordSelection | Job[RecordSelection]  # A job if it has yet to arrive.


class _File(NamedTuple):
    """One file's records in a portion."""

    excerpt: int
    rows: slice  # Among the portion's rising numbers.
    pinned: PinnedFile
    in_place: _loops.ClosedFile | None
    is_local: bool  # And not compressed as a whole.
    fetcher: Fetcher


class BlockFetcher:
    """Serves one call, and takes its blocks one at a time."""

    def __init__(self, excerpts: Excerpts, scope: Scope) -> None:
        self._excerpts = excerpts
        self._scope = scope
        # Each compressed excerpt's fetcher and the end of its last job, least recently used first.
        self._streams: dict[int, tuple[Fetcher, Future[None]]] = {}

    def portions(
        self, block: orders.ShuffleBlock, spare_bytes: int = 0
    ) -> Iterator[Portion | Pause]:
        """Gives a block's records. `spare_bytes` may hold small local ones, to save on reads."""
        order = np.arange(len(block.numbers)) if block.order is None else block.order
        numbers = self._charged(block.numbers)
        unfetched = [self._charged(order)]
        # All of a compressed block is decompressed anyway, and picking from it costs more.
        thins = not self._excerpts.has_compressed or len(order) == 1
        while unfetched:
            order = unfetched.pop()
            if (portion := (yield from self._start(numbers, order, thins, spare_bytes))) is None:
                unfetched += reversed(np.array_split(order, 2))
                thins = True
            else:
                yield portion
                del portion

    def _start(
        self, numbers: Offsets, order: Offsets, thins: bool, spare_bytes: int
    ) -> Task[Portion | None]:
        """Starts on the records `numbers[order]`, or returns None if they are too many at once."""
        excerpts, budget = self._excerpts, self._scope.budget
        free = budget.total - budget.used - min(_KEPT_FREE_BYTES, budget.total // 4)
        room = max(_LEAST_PORTION_BYTES, free // 2)  # The rest is for the next, or other readers.
        if excerpts.has_compressed:
            # Each further portion decompresses its files again, so only large records make one.
            room = max(room, orders.COMPRESSED_BLOCK_BYTES * 5 // 4)
        elif (room := room - _TABLE_BYTES_PER_RECORD * len(order)) < 0:
            return None
        if is_thinned := thins and len(order) < len(numbers):
            is_wanted = np.zeros(len(numbers), bool)
            is_wanted[order] = True
            numbers = self._charged(numbers[is_wanted])
            order = self._charged(np.cumsum(is_wanted)[order] - 1)
        extents = self._charged(np.empty(2 * len(numbers), np.int64)).reshape(2, -1)
        files = yield from self._locate(numbers, extents)
        size = excerpts.stored_bytes * len(numbers) // max(1, excerpts.count) if spare_bytes else 0
        brings_all = 0 < size <= min(spare_bytes, room, _SMALL_RECORD_BYTES * len(numbers))
        brought = [file for file in files if brings_all or not file.in_place]
        if not brought:
            return self._selection(numbers, order, extents, files, {})
        size = int((extents[1] - extents[0]).sum())
        if len(order) > 1 and not brings_all and size > room:
            return None
        if size <= _LEAST_JOB_BYTES and all(file.is_local for file in brought):
            fetched = {}
            for file in brought:
                starts, ends = extents[:, file.rows]
                fetched[file.excerpt] = yield from file.fetcher.fetch(starts, ends, 0)
            return self._selection(numbers, order, extents, files, fetched)
        largest_gap = _LARGEST_GAP_BYTES if is_thinned else 0
        arrivals = {file.excerpt: self._bring(file, extents, largest_gap) for file in brought}

        def arrived() -> Task[RecordSelection]:
            for arrival in arrivals.values():
                yield from finished(arrival)
            fetched = {excerpt: arrival.result() for excerpt, arrival in arrivals.items()}
            return self._selection(numbers, order, extents, files, fetched)

        return self._scope.work.run(arrived)

    def _locate(self, numbers: Offsets, extents: Offsets) -> Task[list[_File]]:
        """Writes where each record starts and ends. Missing indexes are made side by side."""
        excerpts, work = self._excerpts, self._scope.work
        edges = np.searchsorted(numbers, excerpts.bounds)

        def locate(excerpt: int) -> Task[_File]:
            pinned, file = yield from excerpts.file(excerpt)
            rows = slice(edges[excerpt], edges[excerpt + 1])
            records = numbers[rows] - excerpts.first_in_file(excerpt)
            extents[0, rows], extents[1, rows] = file.index.extents(records)
            fetcher = excerpts.container.fetcher(pinned, file, records, excerpts.allowance)
            in_place = file.way_back if excerpts.container.is_read_in_place else None
            return _File(excerpt, rows, pinned, in_place, bool(file.way_back), fetcher)

        files: list[_File] = []
        started: list[Future[_File]] = []
        wanted, at_once = np.flatnonzero(np.diff(edges)).tolist(), 0
        for excerpt in wanted:
            if excerpts.is_at_hand(excerpt):
                files.append((yield from locate(excerpt)))
            else:
                at_once = at_once or excerpts.expect(wanted, work.workers)
                started.append(work.spawn(locate(excerpt)))
            yield from finished(started[-1 - at_once] if len(started) > at_once else None)
        yield from started
        return files + [job.result() for job in started]

    def _bring(self, file: _File, extents: Offsets, largest_gap: int) -> Future[list[Fetched]]:
        fetcher, earlier = self._streams.pop(file.excerpt, (file.fetcher, None))
        reading = fetcher.fetch(extents[0, file.rows], extents[1, file.rows], largest_gap)
        arrival = self._scope.work.spawn(_after(earlier, reading))
        if self._excerpts.messages[file.excerpt].is_compressed:
            ended: Future[None] = Future()  # Unlike `arrival`, it keeps no records alive.
            arrival.add_done_callback(lambda _: ended.set_result(None))
            self._streams[file.excerpt] = fetcher, ended
            if len(self._streams) > 2 * orders.INTERLEAVED_FILES:
                del self._streams[next(iter(self._streams))]
        return arrival

    def _selection(
        self,
        numbers: Offsets,
        order: Offsets,
        extents: Offsets,
        files: Sequence[_File],
        fetched: dict[int, list[Fetched]],
    ) -> RecordSelection:
        excerpts, framing = self._excerpts, self._excerpts.container.framing
        rising = np.empty((3, len(numbers)), np.int64)
        holders: list[_loops.ClosedFile | ByteArray | DataLossError] = []
        owners: list[_File] = []  # Of each holder.
        for file in files:
            first = file.rows.start
            for data, bounds in fetched.get(file.excerpt, ()):
                own = rising[:, first : (first := first + len(bounds) - 1)]
                own[0], own[1], own[2] = len(holders), bounds[:-1], bounds[1:]
                holders.append(data)
            if file.excerpt not in fetched:
                assert file.in_place
                rising[0, file.rows], rising[1:, file.rows] = len(holders), extents[:, file.rows]
                holders.append(file.in_place)
            owners += [file] * (len(holders) - len(owners))
        rows = excerpts.allowance.allocate(4 * 8 * (len(order) + 1)).view(np.int64).reshape(4, -1)
        for row, column in zip(rows, rising, strict=False):
            np.take(column, order, out=row[:-1], mode="clip")
        which, starts, ends, totals = *rows[:3, :-1], rows[3]
        starts += framing.header
        ends -= framing.footer
        totals[0] = 0
        np.cumsum(ends - starts, out=totals[1:])

        def read(row: int, allowance: Allowance) -> ByteArray:
            at, start, end = int(which[row]), int(starts[row]), int(ends[row])
            if isinstance(holder := holders[at], np.ndarray):
                return holder[start:end]
            if isinstance(holder, DataLossError):
                raise located(holder, place(row))
            owners[at].pinned.open().read_into(start, record := allowance.allocate(end - start))
            return record

        def damage(row: int) -> DataLossError | None:
            return holder if isinstance(holder := holders[which[row]], DataLossError) else None

        def place(row: int) -> str:
            file, at = owners[which[row]], order[row]
            record = int(numbers[at]) - excerpts.first_in_file(file.excerpt)
            return Origin(file.pinned.name).place(record, int(extents[0, at]))

        def item_numbers(rows: slice) -> Offsets:
            return numbers[order[rows]]

        sound = (None if isinstance(holder, DataLossError) else holder for holder in holders)
        native = _loops.Holders(tuple(sound), bool(framing.footer))
        is_in_memory = len(fetched) == len(files)
        return RecordSelection.of(
            Table(
                native, which, starts, ends, totals, is_in_memory, read, place, item_numbers, damage
            )
        )

    def _charged(self, array: Offsets) -> Offsets:
        """Returns a view that counts against the budget for as long as it lives."""
        if array.nbytes < _LEAST_CHARGED_BYTES:
            return array
        return self._scope.allowance.adopt(array.view(np.uint8).data).view(np.int64)


def _after(earlier: Pause, task: Task[list[Fetched]]) -> Task[list[Fetched]]:
    yield earlier
    return (yield from task)
