"""The files whose indexes a process has at hand."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable

from shapewire._base.tasks import Task
from shapewire_server.records.containers.contract import Container, IndexedFile
from shapewire_server.records.items.index_cache import load_index, save_index
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.runtime.locks import ProcessLock
from shapewire_server.settings import Settings
from shapewire_server.storage import PinnedFile
from shapewire_server.storage.local import LocalFile

_BYTES_PER_FILE = 1024  # What a file takes in the catalog, beside its offsets.


class Catalog:
    """Keeps the most recently used, up to an eighth of --memory-bytes. Any thread may use it."""

    def __init__(self, settings: Settings) -> None:
        self._folder = settings.cache_dir
        self._room = settings.memory_bytes // 8
        self._files: OrderedDict[Hashable, IndexedFile] = OrderedDict()
        self._lock = ProcessLock()

    def at_hand(self, container: Container, file: PinnedFile) -> IndexedFile | None:
        key = _key(container, file)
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
        opened, known = file.open(), self.at_hand(container, file)
        if known:
            index = known.index
        elif container.has_chunks:
            index = yield from container.index(file, allowance, on_bytes)
        elif cached := load_index(self._folder, opened, allowance):
            index = cached
        else:
            index = yield from container.index(file, allowance, on_bytes)
            save_index(self._folder, opened, index)
        way_back = None
        if isinstance(opened, LocalFile) and not index.compression:
            way_back = opened.way_back()
        key, indexed = _key(container, file), IndexedFile(index, way_back)
        with self._lock():
            if replaced := self._files.pop(key, None):
                self._room += _weight(replaced)
            self._files[key] = indexed
            self._room -= _weight(indexed)
            while self._room < 0 and len(self._files) > 1:
                self._room += _weight(self._files.popitem(last=False)[1])
        return indexed


def _key(container: Container, file: PinnedFile) -> Hashable:
    return container.name, file.store.identify(file.name), file.version


def _weight(file: IndexedFile) -> int:
    return _BYTES_PER_FILE + file.index.nbytes
