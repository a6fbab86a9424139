"""The files whose indexes a process has at hand."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from shapewire._base.buffers import ByteArray
from shapewire._base.tasks import Task
from shapewire_server.formats.record_ranges import FOOTER_BYTES, HEADER_BYTES, Origin
from shapewire_server.native import _loops
from shapewire_server.records.items.index_cache import Index, build_index, load_index, save_index
from shapewire_server.records.resolving import PinnedFile
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.runtime.locks import ProcessLock
from shapewire_server.settings import Settings
from shapewire_server.storage.local import LocalFile

_BYTES_PER_FILE = 1024  # What a file takes in the catalog, beside its offsets.


@dataclass(frozen=True)
class IndexedFile:
    stored: PinnedFile
    index: Index
    in_place: _loops.ClosedFile | None  # Set if the native pass can read its records by itself.

    @property
    def weight(self) -> int:
        return _BYTES_PER_FILE + self.index.offsets.nbytes

    def place(self, record: int) -> str:
        return Origin(self.stored.name).place(record, int(self.index.offsets[record]))

    def read(self, record: int, allowance: Allowance) -> ByteArray:
        """One record's data. The file must be one that is read in place."""
        start, end = self.index.offsets[record : record + 2].tolist()
        data = allowance.allocate(end - start - HEADER_BYTES - FOOTER_BYTES)
        self.stored.open().read_into(start + HEADER_BYTES, data)
        return data


class Catalog:
    """Keeps the most recently used, up to an eighth of --memory-bytes. Any thread may use it."""

    def __init__(self, settings: Settings) -> None:
        self._folder = settings.cache_dir
        self._room = settings.memory_bytes // 8
        self._files: OrderedDict[Hashable, IndexedFile] = OrderedDict()
        self._lock = ProcessLock()

    def at_hand(self, stored: PinnedFile) -> IndexedFile | None:
        key = _key(stored)
        with self._lock():
            if not (file := self._files.get(key)):
                return None
            self._files.move_to_end(key)
        # The index is shared, but each call reads through its own store, with its own credentials.
        return file if file.in_place else IndexedFile(stored, file.index, None)

    def indexed(
        self, stored: PinnedFile, allowance: Allowance, on_bytes: Callable[[int], None]
    ) -> Task[IndexedFile]:
        """Finds or builds a file's index. It opens the file even if the index is at hand."""
        file, known = stored.open(), self.at_hand(stored)
        index = known.index if known else load_index(self._folder, file)
        if index is None:
            index = yield from build_index(stored, allowance, on_bytes)
            save_index(self._folder, file, index)
        in_place = None
        if isinstance(file, LocalFile) and not index.compression:
            in_place = file.way_back()
        key, indexed = _key(stored), IndexedFile(stored, index, in_place)
        with self._lock():
            if replaced := self._files.pop(key, None):
                self._room += replaced.weight
            self._files[key] = indexed
            self._room -= indexed.weight
            while self._room < 0 and len(self._files) > 1:
                self._room += self._files.popitem(last=False)[1].weight
        return indexed


def _key(stored: PinnedFile) -> Hashable:
    return stored.store.identify(stored.name), stored.version
