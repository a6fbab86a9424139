"""Appends framed records to numbered files, and starts a new one at a size."""

from __future__ import annotations

import bisect
import io
import os
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from shapewire._base.buffers import Bytes
from shapewire._base.limits import KIB, MAX_FILES, MIB
from shapewire._errors import InvalidArgumentError
from shapewire_server.records.writing.encoding import Framed

_BUFFER_BYTES = 256 * KIB
_SYNC_BYTES = 4 * MIB


class Shards:
    """The shards of one split, while it is being written.

    Attributes:
        paths: Those of the shards so far.
        lengths: How many records each has.
        size: The bytes of all of them.
    """

    _file: io.FileIO
    _room: int  # In the last shard.

    def __init__(self, folder: Path, shard_bytes: int) -> None:
        self.paths: list[Path] = []
        self.lengths: list[int] = []
        self.size = 0
        self._folder = folder
        self._shard_bytes = shard_bytes
        # A file object's own buffer would not do: a forked child would flush that as it exits.
        self._buffer, self._buffered = memoryview(bytearray(_BUFFER_BYTES)), 0
        self._syncer = ThreadPoolExecutor(1, "shapewire-sync")
        self._syncing: Future[None] | None = None
        self._next_sync_at = _SYNC_BYTES
        self._start_shard()

    def append(self, framed: Framed) -> None:
        """A record that is larger than a shard should be gets one to itself."""
        data, ends = framed
        if len(data) <= self._room:
            self._write(data, len(ends))
            return
        data = memoryview(data)
        start = first = 0
        while len(data) - start > self._room:
            stop = bisect.bisect(ends, start + self._room, first)
            if stop == first and self.lengths[-1]:
                self.finish()
                self._start_shard()
                continue
            stop = max(stop, first + 1)
            self._write(data[start : (start := ends[stop - 1])], stop - first)
            if (first := stop) == len(ends):
                return
        self._write(data[start:], len(ends) - first)

    def finish(self) -> None:
        """Closes the last shard, once it is on the disk."""
        self._flush()
        os.fsync(self._file.fileno())
        self._await_sync()
        self._file.close()

    def abandon(self) -> None:
        """Closes the last shard, and writes nothing more to it."""
        self._syncer.shutdown()
        self._file.close()

    def _start_shard(self) -> None:
        if len(self.paths) == MAX_FILES:
            raise InvalidArgumentError(f"a split may have {MAX_FILES} shards; raise shard_bytes")
        self.paths.append(self._folder / f"shard-{len(self.paths)}")
        self.lengths.append(0)
        self._file = io.FileIO(self.paths[-1], "x")
        self._room = self._shard_bytes

    def _write(self, data: Bytes, count: int) -> None:
        start, size = self._buffered, len(data)
        if start + size <= _BUFFER_BYTES:
            self._buffer[start : start + size] = data
            self._buffered += size
        else:
            self._flush(data)
        self.lengths[-1] += count
        self.size += size
        self._room -= size
        if self.size >= self._next_sync_at:
            self._sync_ahead()

    def _flush(self, more: Bytes = b"") -> None:
        pending, self._buffered = self._buffer[: self._buffered], 0
        for rest in (pending, memoryview(more)):
            while rest:
                rest = rest[self._file.write(rest) :]

    def _sync_ahead(self) -> None:
        """Keeps the disk busy while records are encoded, so `finish` has little to wait for."""
        self._next_sync_at = self.size + _SYNC_BYTES
        if not self._syncing or self._syncing.done():
            self._await_sync()
            self._syncing = self._syncer.submit(os.fsync, self._file.fileno())

    def _await_sync(self) -> None:
        if self._syncing:
            self._syncing.result()  # The system reports a failure only once.
