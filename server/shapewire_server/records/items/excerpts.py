"""A request's excerpts, as one numbered series of records."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from shapewire._base.limits import MAX_FILE_RECORDS
from shapewire._base.tasks import Task
from shapewire._errors import DataLossError, InvalidArgumentError, quote
from shapewire._strings import Offsets, offsets_of
from shapewire.v1 import datasets_pb2
from shapewire_server.records.containers import container_named
from shapewire_server.records.containers.contract import IndexedFile
from shapewire_server.records.items.catalog import Catalog
from shapewire_server.records.items.progress import Indexing
from shapewire_server.records.resolving import check_file_count, other_count
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.settings import Settings
from shapewire_server.sources import store_of
from shapewire_server.storage import PinnedFile, Version


class Excerpts:
    """The records of a data set as its `Items`, numbered from 0 through all of its excerpts."""

    def __init__(
        self,
        messages: Sequence[datasets_pb2.Excerpt],
        settings: Settings,
        catalog: Catalog,
        allowance: Allowance,
    ) -> None:
        check_file_count(len(messages))
        for excerpt in messages:
            if not excerpt.start <= excerpt.stop <= excerpt.record_count <= MAX_FILE_RECORDS:
                raise InvalidArgumentError(
                    f"an excerpt of {excerpt.record_count} records cannot run from "
                    f"{excerpt.start} to {excerpt.stop}"
                )
        self.messages = list(messages)
        self.bounds: Offsets = offsets_of(np.array([s.stop - s.start for s in messages], np.int64))
        self.count = int(self.bounds[-1])
        self.has_compressed = any(excerpt.is_compressed for excerpt in messages)
        self.container = container_named(messages[0].container if messages else "")
        self._files: dict[int, PinnedFile] = {}
        self._settings = settings
        self._catalog = catalog
        self.allowance = allowance
        self.indexing = Indexing()

    @cached_property
    def stored_bytes(self) -> int:
        """An estimate of its records' size, which takes those of one file to be equally large."""
        return sum(s.size * (s.stop - s.start) // max(1, s.record_count) for s in self.messages)

    def has_large_chunks(self) -> Task[bool]:
        """Judges by the largest file, so that every shard comes to the same answer."""
        if not self.container.has_chunks:
            return False
        largest = max(range(len(self.messages)), key=lambda at: self.messages[at].size)
        return (yield from self.file(largest))[1].index.has_large_chunks

    def is_at_hand(self, excerpt: int) -> bool:
        return bool(self._catalog.at_hand(self.container, self.pinned(excerpt)))

    def expect(self, excerpts: Sequence[int], workers: int) -> int:
        """Notes that these are about to be indexed, and says how many to index at once."""
        self.indexing.expect(self.pinned(at) for at in excerpts if not self.is_at_hand(at))
        return self._catalog.files_at_once(self.pinned(excerpts[0]), workers)

    def file(self, excerpt: int) -> Task[tuple[PinnedFile, IndexedFile]]:
        """Returns an excerpt's file with its index, which must agree with the excerpt."""
        pinned, stated = self.pinned(excerpt), self.messages[excerpt]
        file = self._catalog.at_hand(self.container, pinned) or (
            yield from self._catalog.indexed(
                self.container, pinned, self.allowance, self.indexing.counter(pinned)
            )
        )
        if file.index.count != stated.record_count:
            raise other_count(pinned.name, file.index.count, stated.record_count)
        if bool(file.index.compression) != stated.is_compressed:
            found = "compressed" if file.index.compression else "plain"
            raise DataLossError(
                f"{quote(pinned.name, 200)} is {found}, but its description says otherwise"
            )
        return pinned, file

    def offsets(self, excerpt: int, start: int, stop: int) -> Task[Offsets]:
        (_, file), first = (yield from self.file(excerpt)), self.first_in_file(excerpt)
        return file.index.offsets[start - first : stop - first + 1]

    def first_in_file(self, excerpt: int) -> int:
        """Returns a record's number in the data set, minus its number in this excerpt's file."""
        return int(self.bounds[excerpt]) - self.messages[excerpt].start

    def pinned(self, excerpt: int) -> PinnedFile:
        if excerpt not in self._files:
            message = self.messages[excerpt]
            store, name = store_of(self._settings, message.source)
            self._files[excerpt] = PinnedFile(store, name, Version(message.size, message.version))
        return self._files[excerpt]
