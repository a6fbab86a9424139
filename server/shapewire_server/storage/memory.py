"""Bytes that are already in memory, for code that reads files."""

from __future__ import annotations

from shapewire._base.buffers import ByteArray, Bytes, view_bytes
from shapewire_server.storage import StoredFile, Version


class MemoryFile(StoredFile):
    def __init__(self, data: Bytes) -> None:
        self.name = self.identity = ""
        self.version = Version(len(data), 0)
        self._data = view_bytes(data)

    def read_into(self, offset: int, target: ByteArray) -> None:
        target[:] = self._data[offset : offset + len(target)]
