"""Files on this machine."""

from __future__ import annotations

import os
import stat

from shapewire._base.buffers import ByteArray
from shapewire._base.tasks import Task
from shapewire._errors import DataLossError, InvalidArgumentError, file_changed, file_error, quote
from shapewire._wire.file_versions import tag_of
from shapewire._wire.globs import LocalTree
from shapewire_server.native import _loops
from shapewire_server.native.libraries import CRC32C
from shapewire_server.storage import Store, StoredFile, Version

_LONGEST_PATH = 4096
# Without O_NONBLOCK, opening a FIFO would wait for a writer.
_READ = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY


class LocalFile(StoredFile):
    """Read with pread and never mapped, so a file that shrinks is an error and not a SIGBUS.

    Attributes:
        native: Owns the descriptor. The native loops read through it, with no Python between.
        status: As it was when the file was opened.
    """

    def __init__(self, name: str, descriptor: int, real_path: str = "", root: str = "") -> None:
        self.name = name
        self.identity = real_path
        self.native = _loops.OpenFile(descriptor)
        self._root = root  # What `name` is relative to.
        self.status = os.fstat(descriptor)
        tag = tag_of(self.status, self.native.ends_checksum)
        self.version = Version(self.native.size, tag)

    def has_content_of(self, version: Version) -> bool:
        return self.version.has_content_of(version)

    def way_back(self) -> _loops.ClosedFile:
        """Returns what the native loops need in order to open this version again."""
        path = os.path.join(self._root, self.name)
        return _loops.ClosedFile(self.native, os.fsencode(self.identity), os.fsencode(path))

    def read_into(self, offset: int, target: ByteArray) -> None:
        try:
            if not self.native.read_whole(offset, target):
                raise self._changed()
        except OSError as error:
            raise self._unreadable(offset, error) from None

    def read_with_crc(self, offset: int, target: ByteArray) -> Task[int]:
        try:
            crc = self.native.read_with_crc(offset, target, CRC32C)
            if crc is None:
                raise self._changed()
        except OSError as error:
            raise self._unreadable(offset, error) from None
        yield None
        return crc

    def _changed(self) -> DataLossError:
        return file_changed(self.name, self.version.size, self.native.size_now())

    def _unreadable(self, offset: int, error: OSError) -> DataLossError:
        return DataLossError(f"{quote(self.name, 200)}: at byte {offset}: {error.strerror}")


class OwnFiles(LocalTree, Store):
    """Any file, for services that have their caller's own rights."""

    def is_pattern(self, name: str) -> bool:
        check_spelling(name)
        return super().is_pattern(name)

    def open(self, name: str) -> LocalFile:
        check_spelling(name)
        try:
            real_path = os.path.realpath(name)
            return open_regular(real_path, name, None, real_path)
        except OSError as error:
            raise file_error(error, name) from None

    def is_folder(self, name: str) -> bool:
        return os.path.isdir(name)


def check_spelling(path: str) -> None:
    if not path or "\0" in path or len(path) > _LONGEST_PATH:
        raise InvalidArgumentError(
            f"wanted a path of 1 to {_LONGEST_PATH} characters with no NUL, but got {quote(path)}"
        )


def open_regular(
    name: str, shown: str, folder: int | None, real_path: str, root: str = ""
) -> LocalFile:
    # Looking first spares a device the side effects of being opened.
    if stat.S_ISREG(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
        descriptor = os.open(name, _READ | os.O_NOFOLLOW, dir_fd=folder)
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            return LocalFile(shown, descriptor, real_path, root)
        os.close(descriptor)
    raise InvalidArgumentError(f"{quote(shown, 200)} is not a regular file")
