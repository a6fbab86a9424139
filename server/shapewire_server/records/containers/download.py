"""The bytes of an object that arrived while it was indexed, kept so as not to fetch them twice."""

from __future__ import annotations

from shapewire._base.buffers import ByteArray, allocate
from shapewire._base.tasks import Task
from shapewire_server.storage import PinnedFile


class Download:
    """Holds an object from `start` to its end. What lies before that was hopped over."""

    def __init__(self, size: int) -> None:
        self.start = size
        self.data = allocate(0)
        self._size = size

    def add(self, offset: int, block: ByteArray) -> None:
        """Takes the next block."""
        if not len(self.data):
            self.start, self.data = offset, allocate(self._size - offset)
        self.data[offset - self.start :][: len(block)] = block

    def check(self, file: PinnedFile) -> Task[None]:
        """Asks for one byte, so that a new version or a withdrawn right is still an error."""
        yield from file.open().read(0, allocate(1))
