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
from shapewire_server.records.items.catalog import Catalog, IndexedFile
from shapewire_server.records.resolving import PinnedFile, check_file_count
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.settings import Settings
from shapewire_server.sources import store_of
from shapewire_server.storage import Version


class Excerpts:
    """The records of a data set, numbered from 0 through all of its excerpts.

    Attributes:
        bounds: The number of each excerpt's first record, and then the count of all.
    """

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
        self._settings = settings
        self._catalog = catalog
        self.allowance = allowance

    @cached_property
    def stored_bytes(self) -> int:
        """An estimate of its records' size, which takes those of one file to be equally large."""
        return sum(s.size * (s.stop - s.start) // max(1, s.record_count) for s in self.messages)

    def at_hand(self, excerpt: int) -> IndexedFile | None:
        file = self._catalog.at_hand(self._stored(excerpt))
        return file and self._checked(excerpt, file)

    def file(self, excerpt: int) -> Task[IndexedFile]:
        if file := self.at_hand(excerpt):
            return file
        file = yield from self._catalog.indexed(
            self._stored(excerpt), self.allowance, lambda size: None
        )
        return self._checked(excerpt, file)

    def first_in_file(self, excerpt: int) -> int:
        """Subtract this from a record's number in the data set to get its number in the file."""
        return int(self.bounds[excerpt]) - self.messages[excerpt].start

    def _stored(self, excerpt: int) -> PinnedFile:
        message = self.messages[excerpt]
        store, name = store_of(self._settings, message.source)
        return PinnedFile(store, name, Version(message.size, message.version))

    def _checked(self, excerpt: int, file: IndexedFile) -> IndexedFile:
        stated = self.messages[excerpt]
        if file.index.count != stated.record_count:
            found, said = f"has {file.index.count} records", str(stated.record_count)
        elif bool(file.index.compression) != stated.is_compressed:
            found, said = "is compressed" if file.index.compression else "is plain", "otherwise"
        else:
            return file
        raise DataLossError(
            f"{quote(file.stored.name, 200)} {found}, but its data set's description says {said}"
        )
