"""The files whose indexes a process has at hand."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from shapewire._base.tasks import Task
from shapewire_server.native import _loops
from shapewire_server.records.containers.contract import Container, Index
from shapewire_server.records.items.index_cache import load_index, save_index
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.runtime.locks import ProcessLock
from shapewire_server.settings import Settings
from shapewire_server.storage import PinnedFile
from shapewire_server.storage.local import LocalFile

_BYTES_PER_FILE = 1024  # What a file takes in the catalog, beside its offsets.


@dataclass(frozen=True)
class IndexedFile:
    """A file's index. It is counted only while the catalog has it, so keep it across no pause."""

    index: Index
    in_place: _loops.ClosedFile | None  # Set if the native pass can read its records by itself.

    @property
    def weight(self) -> int:
        return _BYTES_PER_FILE + self.index.offsets.nbytes


class Catalog:
    """Keeps the most recently used, up to an eighth of --memory-bytes. Any thread may use it."""

    def __init__(self, settings: Settings) -> None:
        self._folder = settings.cache_dir
        self._room = settings.memory_bytes // 8
        self._files: OrderedDict[Hashable, IndexedFile] = OrderedDict()
        self._lock = ProcessLock()

    def at_hand(self, file: PinnedFile) -> IndexedFile | None:
        key = _key(file)
        with self._lock():
            if indexed := self._files.get(key):
                self._files.move_to_end(key)
            return indexed

    def indexed(
        self,
        container: Container,
        file: PinnedFile,
        allowance: Allowance,
        on_bytes: Callable[[int], None] = lambda size: None,
    ) -> Task[IndexedFile]:
        """Finds or builds a file's index. It opens the file even if the index is at hand."""
        opened, known = file.open(), self.at_hand(file)
        index = known.index if known else load_index(self._folder, opened, allowance)
        if index is None:
            index = yield from container.index(file, allowance, on_bytes)
            save_index(self._folder, opened, index)
        in_place = None
        if container.is_read_in_place and isinstance(opened, LocalFile) and not index.compression:
            in_place = opened.way_back()
        key, indexed = _key(file), IndexedFile(index, in_place)
        with self._lock():
            if replaced := self._files.pop(key, None):
                self._room += replaced.weight
            self._files[key] = indexed
            self._room -= indexed.weight
            while self._room < 0 and len(self._files) > 1:
                self._room += self._files.popitem(last=False)[1].weight
        return indexed


def _key(file: PinnedFile) -> Hashable:
    return file.store.identify(file.name), file.version
