"""The files whose indexes a process has at hand."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import replace

from shapewire._base.limits import MIB
from shapewire._base.tasks import Task
from shapewire_server.records.containers.contract import Container, Index, IndexedFile
from shapewire_server.records.containers.download import Download
from shapewire_server.records.items.claims import while_claimed
from shapewire_server.records.items.index_cache import cache_key, load_index, save_index
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.runtime.locks import ProcessLock
from shapewire_server.settings import Settings
from shapewire_server.storage import PinnedFile, StoredFile
from shapewire_server.storage.local import LocalFile

_BYTES_PER_FILE = 1024  # What a file takes in the catalog, beside its offsets.
_MOST_DOWNLOADED_BYTES = 256 * MIB
_LEAST_CLAIMED_BYTES = 16 * MIB  # A smaller local file is indexed sooner than it is waited for.
_MOST_OBJECTS_AT_ONCE = 32
_MEMORY_PER_OBJECT = 32 * MIB


class Catalog:
    """Keeps the most recently used, up to an eighth of --memory-bytes. Any thread may use it.

    That includes the objects that had to be downloaded to be indexed, as far as they fit.
    """

    def __init__(self, settings: Settings) -> None:
        self._folder = settings.cache_dir
        self._room = settings.memory_bytes // 8
        self._files: OrderedDict[Hashable, IndexedFile] = OrderedDict()
        self._downloads: dict[Hashable, int] = {}  # Their sizes, oldest first.
        self._most_downloaded = min(_MOST_DOWNLOADED_BYTES, self._room // 2)
        self._downloaded = 0
        self._arriving: dict[object, int] = {}  # The size of each download that is under way.
        self._lock = ProcessLock()
        self._objects_at_once = min(
            _MOST_OBJECTS_AT_ONCE, settings.memory_bytes // _MEMORY_PER_OBJECT
        )

    def files_at_once(self, file: PinnedFile, workers: int) -> int:
        """Says how many files like this to index side by side. An object's job mostly waits."""
        return max(workers, self._objects_at_once) if file.store.is_remote else workers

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
        download = None
        if known:
            index, download = known.index, known.download
        elif container.has_chunks:
            index = yield from container.index(file, allowance, on_bytes)
        elif cached := load_index(self._folder, opened, allowance):
            index = cached
        else:
            index, download = yield from self._build_once(container, file, allowance, on_bytes)
        on_bytes(file.version.size)  # Whatever was not counted on the way.
        way_back = None
        if isinstance(opened, LocalFile) and not index.compression:
            way_back = opened.way_back()
        indexed = IndexedFile(index, way_back, download)
        self._keep(_key(container, file), indexed)
        return indexed

    def _build_once(
        self,
        container: Container,
        file: PinnedFile,
        allowance: Allowance,
        on_bytes: Callable[[int], None],
    ) -> Task[tuple[Index, Download | None]]:
        """Builds an index, or waits for whoever is building it for the same cache folder."""
        opened = file.open()
        if not opened.is_remote and file.version.size < _LEAST_CLAIMED_BYTES:
            return (yield from self._build(container, file, opened, allowance, on_bytes))

        def build(on_progress: Callable[[int], None]) -> Task[tuple[Index, Download | None]]:
            if known := self.at_hand(container, file):
                return known.index, known.download
            if cached := load_index(self._folder, opened, allowance):
                return cached, None
            return (yield from self._build(container, file, opened, allowance, on_progress))

        claim = self._folder / f"{cache_key(opened)}.claim"
        return (yield from while_claimed(claim, on_bytes, build))

    def _build(
        self,
        container: Container,
        file: PinnedFile,
        opened: StoredFile,
        allowance: Allowance,
        on_bytes: Callable[[int], None],
    ) -> Task[tuple[Index, Download | None]]:
        size = file.version.size
        download: Download | None = None
        with self._lock():
            arriving = sum(self._arriving.copy().values())
            if opened.is_remote and arriving + size <= self._most_downloaded:
                self._arriving[download := Download(size)] = size
        try:
            index = yield from container.index(file, allowance, on_bytes, download)
        finally:
            self._arriving.pop(download, None)  # With no lock, since the collector may run this.
        save_index(self._folder, opened, index)
        return index, download if download and len(download.data) else None

    def _keep(self, key: Hashable, indexed: IndexedFile) -> None:
        """Adds a file. To make room it drops the oldest downloads, and only then indexes."""
        with self._lock():
            if replaced := self._files.pop(key, None):
                self._room += _weight(replaced)
            self._files[key] = indexed
            self._room -= _weight(indexed)
            self._downloaded -= self._downloads.pop(key, 0)
            if indexed.download:
                self._downloads[key] = len(indexed.download.data)
                self._downloaded += self._downloads[key]
            while self._downloads and (self._room < 0 or self._downloaded > self._most_downloaded):
                size = self._downloads.pop(oldest := next(iter(self._downloads)))
                self._files[oldest] = replace(self._files[oldest], download=None)
                self._room += size
                self._downloaded -= size
            while self._room < 0 and len(self._files) > 1:
                self._room += _weight(self._files.popitem(last=False)[1])


def _key(container: Container, file: PinnedFile) -> Hashable:
    return container.name, file.store.identify(file.name), file.version


def _weight(file: IndexedFile) -> int:
    return _BYTES_PER_FILE + file.index.nbytes + (len(file.download.data) if file.download else 0)
