"""How each kind of source reaches the server."""

from __future__ import annotations

import io
import itertools
import os
import stat
import threading
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np
from google.protobuf.message import Message

from shapewire._base.buffers import Bytes, bytes_of
from shapewire._base.limits import CHUNK_BYTES, KIB
from shapewire._errors import (
    DataLossError,
    FailedPreconditionError,
    InvalidArgumentError,
    file_error,
    printable,
    quote,
)
from shapewire._literal.conversion import refuse_masked
from shapewire._sources import ServerFile, SourceLike
from shapewire._wire.file_lists import is_plain_text
from shapewire._wire.file_versions import Version, tag_of
from shapewire._wire.streams import Part
from shapewire._wire.urls import is_url, parse_url
from shapewire.v1 import stream_pb2

_END_BYTES = 4 * KIB


class Source:
    """A source as a request names it. This base class is one that the server opens itself."""

    repeatable = True
    has_size = True
    memory: memoryview | None = None  # All of its bytes, if this process has them.

    def __init__(self, message: stream_pb2.Source) -> None:
        self._message = message

    def message(self, start: int = 0) -> stream_pb2.Source:
        return self._message

    def chunks(self, start: int = 0, stop: int | None = None) -> Iterable[Bytes]:
        """The bytes to upload, for a call that needs only those from `start` to `stop`."""
        return []

    def request(self, header: Message, start: int = 0, stop: int | None = None) -> Iterable[Part]:
        chunks = self.chunks(start, stop)
        return [header, *chunks] if isinstance(chunks, list) else itertools.chain([header], chunks)


class _Upload(Source):
    def __init__(self, name: str, size: int | None) -> None:
        self._name = name
        self._size = size
        self.has_size = size is not None

    def message(self, start: int = 0) -> stream_pb2.Source:
        name = printable(self._name)
        return stream_pb2.Source(
            upload=stream_pb2.Upload(name=name, size=self._size, first_byte=start)
        )


class _Memory(_Upload):
    memory: memoryview

    def __init__(self, data: memoryview, name: str) -> None:
        super().__init__(name, len(data))
        self.memory = data

    def chunks(self, start: int = 0, stop: int | None = None) -> Iterable[Bytes]:
        return [self.memory[start:stop]]


class _File(_Upload):
    """A file object, from the position that it had when it was handed over."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        own_name = getattr(file, "name", None)
        self._file = file
        self.repeatable = hasattr(file, "seekable") and file.seekable()
        self._origin = file.tell() if self.repeatable else 0
        self._lock = threading.Lock()  # An abandoned attempt may still be reading.
        self._process = os.getpid()
        self.version = _version_of(file)
        size = file.getbuffer().nbytes if isinstance(file, io.BytesIO) else None
        if self.version:
            size = self.version.size
        super().__init__(
            own_name if isinstance(own_name, str) else name, size and max(0, size - self._origin)
        )

    def chunks(self, start: int = 0, stop: int | None = None) -> Iterator[Bytes]:
        if self._size is not None:
            stop = self._size if stop is None else min(stop, self._size)
        position = start if self.repeatable else 0
        while stop is None or position < stop:
            wanted = CHUNK_BYTES if stop is None else min(CHUNK_BYTES, stop - position)
            chunk = self._read(position, wanted)
            if not chunk:
                if self._size is not None:
                    raise DataLossError(
                        f"{quote(self._name, 200)} shrank from {self._size} to {position} bytes "
                        "while it was being read"
                    )
                return
            yield memoryview(chunk)[max(0, start - position) :]
            position += len(chunk)

    def _read(self, position: int, size: int) -> bytes:
        if os.getpid() != self._process:
            raise FailedPreconditionError(
                "a forked process shares a file object's position with its parent; pass the path"
            )
        try:
            with self._lock:
                if self.repeatable:
                    self._file.seek(self._origin + position)
                chunk = self._file.read(size)
            if self.version:
                self.version.check(self._name, _version_of(self._file))
        except OSError as error:
            raise file_error(error, self._name) from error
        if not isinstance(chunk, bytes | bytearray):
            raise InvalidArgumentError(
                f"the file's read() gave {type(chunk).__name__}, not bytes; open it with mode 'rb'"
            )
        return chunk


class _Path(_Upload):
    def __init__(self, path: str, status: os.stat_result) -> None:
        self.repeatable = stat.S_ISREG(status.st_mode)
        self._version = None
        if self.repeatable:
            try:
                with open(path, "rb", buffering=0) as file:
                    self._version = _version_of(file)
            except OSError as error:
                raise file_error(error, path) from None
        super().__init__(path, self._version.size if self._version else None)

    def chunks(self, start: int = 0, stop: int | None = None) -> Iterator[Bytes]:
        try:
            with open(self._name, "rb") as file:
                opened = _File(file, self._name)
                if self._version:
                    self._version.check(self._name, opened.version)
                yield from opened.chunks(start, stop)
        except OSError as error:
            raise file_error(error, self._name) from None


def as_source(source: SourceLike, *, private: bool, name: str = "") -> Source:
    """
    Args:
        private: Whether the services can open this process's files.
        name: What errors call a source that has no name of its own.
    """
    if isinstance(source, ServerFile):
        path = os.fsdecode(source.path)
        if is_url(path):
            raise InvalidArgumentError(
                "a ServerFile is a path relative to the server's --data-root, but got a URL"
            )
        if not is_plain_text(path):
            raise InvalidArgumentError(f"the path {quote(path)} has control characters")
        return Source(stream_pb2.Source(path=path))
    if is_url(source):
        return _object(str(source), private)
    if isinstance(source, str | os.PathLike):
        return _local_file(os.fsdecode(source), private)
    if isinstance(source, np.ndarray):
        if source.dtype.hasobject or source.dtype.kind == "U":
            raise InvalidArgumentError(
                f"wanted one source, but got an array of {source.dtype}, which holds no plain bytes"
            )
        refuse_masked(source)
        return _Memory(bytes_of(source).data, name)
    candidate: Any = source
    try:
        view = memoryview(candidate)
    except TypeError:
        if not hasattr(source, "read"):
            raise InvalidArgumentError(
                "a source is bytes, a path, a URL, a binary file or a ServerFile, "
                f"but got {type(source).__name__}"
            ) from None
        if getattr(source, "closed", False):
            raise InvalidArgumentError("the source is a closed file") from None
        return _File(candidate, name)
    return _Memory(
        view.cast("B") if view.c_contiguous and view else memoryview(view.tobytes()), name
    )


def _object(text: str, private: bool) -> Source:
    url = parse_url(text)
    if not private:
        raise InvalidArgumentError(
            f"a shared server fetches no URL, such as {quote(url.shown, 200)}; use no address, or "
            "give the server a URL as its --data-root and name a ServerFile (--server-file)"
        )
    return Source(stream_pb2.Source(local_path=url.with_secrets))


def _local_file(path: str, private: bool) -> Source:
    try:
        status = os.stat(path)
    except (OSError, ValueError) as error:
        if "\n" in path or isinstance(error, ValueError):
            raise InvalidArgumentError(
                f"a str source is a path, but got {quote(path)}; pass text itself as bytes"
            ) from None
        raise file_error(error, path) from None
    if stat.S_ISDIR(status.st_mode):
        raise InvalidArgumentError(f"{quote(path, 200)} is a folder; wanted a file")
    if private and stat.S_ISREG(status.st_mode) and status.st_size:
        resolved = os.path.realpath(path)  # /dev/stdin, say, is another file to the server.
        if is_plain_text(resolved) and os.path.exists(resolved):
            return Source(stream_pb2.Source(local_path=resolved))
    return _Path(path, status)


def _version_of(file: IO[bytes]) -> Version | None:
    """Only where it is true: a GzipFile has a descriptor too, and files in /proc state no size."""
    if not (isinstance(getattr(file, "raw", file), io.FileIO) and file.readable()):
        return None
    status = os.fstat(file.fileno())
    if not (stat.S_ISREG(status.st_mode) and status.st_size):
        return None
    starts = (0, max(0, status.st_size - _END_BYTES))
    ends = b"".join(os.pread(file.fileno(), _END_BYTES, start) for start in starts)
    return Version(status.st_size, tag_of(status, zlib.crc32(ends)))
