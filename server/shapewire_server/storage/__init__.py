"""Where bytes live. A store lists its files, and gives each one's size, version and ranges."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from concurrent.futures import Future
from typing import NamedTuple

from shapewire._base.buffers import ByteArray
from shapewire._base.limits import CHUNK_BYTES, MAX_FILES
from shapewire._base.tasks import Pause, Task
from shapewire._errors import file_changed
from shapewire._wire.file_lists import inside, matching_paths
from shapewire._wire.file_versions import Version as Version
from shapewire._wire.globs import Tree
from shapewire_server.native.libraries import CRC32C
from shapewire_server.runtime.allowance import Allowance


class StoredFile(ABC):
    """One version of a file. Any thread may read it. It closes when it is dropped."""

    is_remote = False  # Whether each read is a request, which a job must not wait for.
    name: str  # As the caller gave it, less any secret.
    identity: str  # The same however it was named, and unlike any other file's.
    version: Version

    def has_content_of(self, version: Version) -> bool:
        """Says whether the file holds the same bytes as it did at an earlier version."""
        return self.version == version

    @abstractmethod
    def read_into(self, offset: int, target: ByteArray) -> None:
        """Fills all of `target`. Raises DataLossError if the file is no longer this version."""

    def fill(self, ranges: Iterable[tuple[int, ByteArray]]) -> Iterator[ByteArray | Pause]:
        """Reads into each target from its offset, and gives the full targets in order.

        A slow store asks for several ranges at once. Between the targets it gives Futures, which
        the job must yield in order to wait for them.
        """
        for offset, target in ranges:
            self.read_into(offset, target)
            yield target

    def read(self, offset: int, target: ByteArray) -> Task[None]:
        """`read_into` for a job, which is paused while a slow store answers."""
        yield from self.read_ranges([(offset, target)])

    def read_with_crc(self, offset: int, target: ByteArray) -> Task[int]:
        """`read`, which also gives the CRC-32C of what it read."""
        yield from self.read(offset, target)
        return CRC32C.extend(0, target)

    def read_ranges(self, ranges: Iterable[tuple[int, ByteArray]]) -> Task[None]:
        """`fill`, for a job that needs the targets only once all of them are full."""
        for step in self.fill(ranges):
            yield step if isinstance(step, Future) else None

    def bytes_ahead(self, allowance: Allowance) -> int:
        """How much should now be asked for at once, to hide the store's delay."""
        return 0

    def blocks(
        self, start: int, allowance: Allowance, stop: int | None = None
    ) -> Iterator[ByteArray | Pause]:
        """Gives a range as `fill` does, in blocks that are charged until they are dropped."""
        size = self.version.size if stop is None else stop
        return self.fill(
            (at, allowance.allocate(min(CHUNK_BYTES, size - at)))
            for at in range(start, size, CHUNK_BYTES)
        )


class Store(Tree):
    most_matches = MAX_FILES
    is_remote = False  # As its files are.

    def look_up(self, name: str) -> Pause:
        """Asks a slow store about a name, so that the other methods can then answer at once."""
        return None

    def matching(self, pattern: str) -> list[str]:
        """Returns the files that a read of the pattern covers, as `matching_paths` does."""
        return matching_paths(pattern, self)

    def matching_inside(self, folder: str, pattern: str) -> list[str]:
        """Returns the files in a folder that match, which may be none, or only part of a set."""
        return self.matches(inside(folder, pattern)).files

    @abstractmethod
    def open(self, name: str) -> StoredFile: ...

    @abstractmethod
    def is_folder(self, name: str) -> bool: ...

    def identify(self, name: str) -> Hashable:
        """Tells the name from the same name in another store, without asking the store."""
        return type(self), name

    def reopen(self, name: str, version: Version) -> StoredFile:
        """Raises DataLossError, now or on a read, if the file is no longer that version."""
        file = self.open(name)
        if not file.has_content_of(version):
            raise file_changed(name, version.size, file.version.size)
        return file


class PinnedFile(NamedTuple):
    """One version of a file, which can be opened again and again."""

    store: Store
    name: str
    version: Version

    def open(self) -> StoredFile:
        return self.store.reopen(self.name, self.version)
