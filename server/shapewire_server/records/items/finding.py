"""Finds the records of a read's shard, file after file, a little ahead of their decoding."""

from __future__ import annotations

import itertools
from collections.abc import AsyncIterator, Callable

from google.protobuf.empty_pb2 import Empty

from shapewire._base.limits import MIB
from shapewire._errors import DataLossError
from shapewire._shape import INT64_MAX
from shapewire._wire.shards import Shard
from shapewire.v1 import records_pb2, stream_pb2
from shapewire_server.formats.record_ranges import Damage, FilePosition, Found, Origin
from shapewire_server.records.containers.contract import Scanner
from shapewire_server.records.resolving import Resolved, other_count
from shapewire_server.records.resolving.tfds_splits import StatedRecords
from shapewire_server.runtime.feed import Feed
from shapewire_server.sources import Inputs
from shapewire_server.storage import PinnedFile

# A step finds about 1 MiB of records in memory.
_STEPS_AHEAD = 3  # In the file that is being read.
# Only one worker can decompress a file, so the others work on the next files.
_STEPS_INTO_LATER_FILES = 32
_MOST_LATER_FILES = 8
_MOST_LATER_OBJECTS = 32
_REMOTE_BYTES_AHEAD = 64 * MIB


class Finder:
    """Goes through the files of one read, in order.

    Args:
        pace: How many workers may now be kept busy with work that nobody has asked for yet.

    Attributes:
        file: The file that is being read.
        compressions: Those of the files that have been read to their ends.
    """

    file: Scanner

    def __init__(
        self,
        inputs: Inputs,
        resolved: Resolved,
        request: records_pb2.RecordsRequest,
        pace: Callable[[], int],
    ) -> None:
        shard = Shard.of(request.shard_index, request.shard_count)
        self._own_files, self._shard = shard.divide(range(len(resolved.files)))
        self.compressions: set[stream_pb2.Compression] = set()
        self._inputs = inputs
        self._files, self._container = resolved.files, resolved.container
        self._skip_damaged = request.skip_damaged
        self._pace = pace
        self._started: dict[int, tuple[Scanner, Feed[list[Found]]]] = {}
        self._current = 0
        self._cursor = request.cursor
        # A cursor follows one of the shard's own records.
        self._seen = self._shard.number + 1 if request.HasField("cursor") else 0
        if self._cursor.file >= max(1, len(self._files)) or self._cursor.offset > INT64_MAX:
            raise DataLossError("the files changed before the read could resume")

    async def found(self) -> AsyncIterator[list[Found]]:
        """Gives what each step of a worker found."""
        stream, has_uploaded = self._inputs.stream, False
        for index, (_, content, stated) in enumerate(self._files):
            self._current = index
            if isinstance(content, PinnedFile):
                steps = self._as_stated(content.name, stated) if stated else self._stored()
                upload = None
            else:
                steps = self._incoming(content)
                upload = stream if content.HasField("upload") else None
            if upload and has_uploaded:
                await upload.header(Empty)
            if index >= self._cursor.file and index in self._own_files:
                async for found in steps:
                    yield [self._own_part(each) for each in found]
                self.compressions.add(self.file.compression)
            if upload:
                has_uploaded = True
                async for _ in upload.chunks():
                    pass

    async def _as_stated(self, name: str, stated: StatedRecords) -> AsyncIterator[list[Found]]:
        """Keeps the records that a split takes, and checks that the file has the stated number."""
        count, is_damaged = self._position_in(self._current).number, False
        async for step in self._stored():
            kept: list[Found] = []
            for found in step:
                if isinstance(found, Damage):
                    is_damaged = True
                    kept.append(found)
                else:
                    first, count = found.numbers.start, found.numbers.stop
                    kept.append(found[max(0, stated.start - first) : max(0, stated.stop - first)])
                    if stated.stop <= count and stated.stop < stated.length:
                        yield kept
                        return
            yield kept
        if count != stated.length and not is_damaged:
            error = other_count(name, count, stated.length)
            yield [Damage(error, f"{abs(count - stated.length)} records")]

    def _own_part(self, found: Found) -> Found:
        if isinstance(found, Damage):
            return found
        seen, self._seen = self._seen, self._seen + len(found)
        return found[self._shard.of_records(seen)]

    async def _stored(self) -> AsyncIterator[list[Found]]:
        self._start(self._current)
        self.file, feed = self._started.pop(self._current)
        async for found in feed:
            if not self.file.is_read_in_place:
                self._start_later_files()
            yield found

    def _start_later_files(self) -> None:
        following = self._own_files.index(self._current) + 1
        count = min(self._pace(), _MOST_LATER_FILES)
        if self.file.is_remote:  # Each small object costs a round trip, so many go at once.
            room = min(_REMOTE_BYTES_AHEAD, self._inputs.scope.budget.spare // 2)
            later = self._own_files[following : following + _MOST_LATER_OBJECTS]
            totals = itertools.accumulate(self._files[index].stored_bytes for index in later)
            count = max(count, sum(1 for total in totals if total <= room))
        for index in self._own_files[following : following + count]:
            self._start(index)

    def _start(self, index: int) -> None:
        stored = self._files[index].content
        if index in self._started or not isinstance(stored, PinnedFile):
            return
        file = self._scanner(index, stored.name, stored.version.size)

        def depth() -> int:
            if file.is_read_in_place or not self._pace():
                return 1
            if file.is_remote and not file.compression:  # Its store reads ahead, in large blocks.
                return 2
            return _STEPS_AHEAD if index == self._current else _STEPS_INTO_LATER_FILES

        self._started[index] = file, Feed(self._inputs.scope.work, file.read(stored), depth)

    async def _incoming(self, message: stream_pb2.Source) -> AsyncIterator[list[Found]]:
        scope, source = self._inputs.scope, await self._inputs.open(message)
        self.file = file = self._scanner(self._current, source.name, source.size)
        start = 0
        if self._current == self._cursor.file and self._cursor.is_plain:
            start = self._cursor.offset
            file.start_at_position()
        async for block in source.blocks(start):
            steps = file.feed(scope.allowance.adopt(block))
            async for found in Feed(scope.work, steps, lambda: _STEPS_AHEAD):
                yield found
        async for found in Feed(scope.work, file.finish(), lambda: _STEPS_AHEAD):
            yield found

    def _scanner(self, index: int, name: str, size: int | None) -> Scanner:
        origin, position = Origin(name, index), self._position_in(index)
        allowance = self._inputs.scope.allowance
        return self._container.scanner(origin, size, position, allowance, self._skip_damaged)

    def _position_in(self, index: int) -> FilePosition:
        if index != self._cursor.file:
            return FilePosition()
        return FilePosition(self._cursor.offset, self._cursor.record)
