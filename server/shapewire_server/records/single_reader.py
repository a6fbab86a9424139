"""Reads one record of a local file at a time, on the caller's thread.

A call costs many times what reading one small record does. This has the same indexes and the same
readers as a call, but prepares them once. It words no error: after any fault it gives None, and the
caller then makes the call.
"""

from __future__ import annotations

import bisect
import weakref
from collections.abc import Callable

import numpy as np

from shapewire._base.buffers import ByteArray
from shapewire._base.limits import MIB
from shapewire._base.tasks import complete
from shapewire._errors import Error
from shapewire.v1 import datasets_pb2
from shapewire_server.formats.record_ranges import OneRecord
from shapewire_server.formats.spans import ItemError
from shapewire_server.records.containers.contract import IndexedFile
from shapewire_server.records.examples.columns import ColumnReader
from shapewire_server.records.examples.readers import reader_for
from shapewire_server.records.items.catalog import Catalog
from shapewire_server.records.items.excerpts import Excerpts
from shapewire_server.records.selection import RecordSelection
from shapewire_server.runtime.allowance import Allowance, Unmetered
from shapewire_server.runtime.budget import MemoryBudget, Reservation
from shapewire_server.settings import Settings

_MOST_BYTES = 16 * MIB  # Not charged to the budget. Beside more, a call's own cost is small.
_AS_STORED = ColumnReader([])


class SingleReader:
    """Any number of threads may use it at once."""

    def __init__(
        self,
        request: datasets_pb2.TakeRequest,
        settings: Settings,
        catalog: Catalog,
        budget: MemoryBudget,
    ) -> None:
        self._limit, self._budget = settings.max_tensor_bytes, budget
        self._most_bytes = min(_MOST_BYTES, self._limit, budget.total // 8)
        allowance = Allowance(self._limit, Unmetered())
        self._excerpts = Excerpts(request.excerpts, settings, catalog, allowance)
        self._columns = reader_for(request.features, allowance)[1]
        self._bounds = self._excerpts.bounds.tolist()
        self._firsts = list(map(self._excerpts.first_in_file, range(len(request.excerpts))))
        # Weak, since only the catalog may decide which indexes stay in memory.
        self._files: list[Callable[[], IndexedFile | None]] = [lambda: None] * len(self._firsts)

    def read(self, number: int) -> list[ByteArray] | None:
        """Returns the buffers of a run that has just this record, which must exist."""
        excerpt = bisect.bisect(self._bounds, number) - 1
        try:
            file = self._files[excerpt]() or self._file_if_indexed(excerpt)
            if not (file and file.way_back):
                return None
            record = self._excerpts.container.one_record(
                file.index, file.way_back, number - self._firsts[excerpt], self._most_bytes
            )
            if record is None:
                return None
            return self._columns.read_plain(record, self._most_bytes) or self._read_in_full(record)
        except (Error, ItemError, OSError):
            return None

    def _file_if_indexed(self, excerpt: int) -> IndexedFile | None:
        if not self._excerpts.is_at_hand(excerpt):
            return None
        _, file = complete(self._excerpts.file(excerpt))
        self._files[excerpt] = weakref.ref(file)
        return file

    def _read_in_full(self, record: OneRecord) -> list[ByteArray] | None:
        """Reads what takes more than the native pass, such as images or nested lists."""
        if not (stored := _AS_STORED.read_plain(record, self._most_bytes)):
            return None
        offsets, data = stored
        records, memory = (
            RecordSelection.of_strings(data, offsets.view(np.int64)),
            Reservation(self._budget),
        )
        try:
            return complete(self._columns.read([records], Allowance(self._limit, memory)))
        finally:
            memory.close()
