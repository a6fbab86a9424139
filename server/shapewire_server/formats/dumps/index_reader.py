"""Reads an index, which may be many small pieces, in few requests."""

from __future__ import annotations

from shapewire._base.limits import KIB, MIB
from shapewire._errors import InvalidArgumentError
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.storage import Store, StoredFile

START_BYTES = 64 * KIB
_LEAST_AHEAD, _MOST_AHEAD = 16 * KIB, 2 * MIB


class IndexReader:
    """Reads ranges of a file, further ahead for as long as each falls close behind the last.

    Attributes:
        start: The file's first `START_BYTES`.
        store: Has the files beside this one. Bytes that came with a request have no store.
    """

    def __init__(self, file: StoredFile, allowance: Allowance, store: Store | None = None) -> None:
        self.name, self.size = file.name, file.version.size
        self.stored, self.store = file, store
        self._allowance = allowance
        self._ahead = START_BYTES
        self._fill(0, 0)
        self.start = bytes(self._cached)

    def require(self, offset: int, size: int, what: str) -> None:
        if size > self.size - offset:
            raise InvalidArgumentError(
                f"{what} needs {size} bytes, but only {max(0, self.size - offset)} remain"
            )

    def read(self, offset: int, size: int, what: str) -> memoryview:
        self.require(offset, size, what)
        skipped = offset - self._cached_from
        if size and not 0 <= skipped <= len(self._cached) - size:
            is_close = 0 <= skipped <= len(self._cached) + START_BYTES
            self._ahead = min(2 * self._ahead, _MOST_AHEAD) if is_close else _LEAST_AHEAD
            self._fill(offset, size)
        return self._cached[offset - self._cached_from :][:size]

    def read_up_to(self, offset: int, size: int) -> memoryview:
        offset = min(offset, self.size)
        return self.read(offset, min(size, self.size - offset), "the index")

    def _fill(self, offset: int, size: int) -> None:
        block = self._allowance.allocate(min(max(size, self._ahead), self.size - offset))
        self.stored.read_into(offset, block)
        self._cached_from, self._cached = offset, block.data
