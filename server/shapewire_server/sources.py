"""A call's input as a series of blocks, wherever it comes from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from typing import NamedTuple, TypeVar

from shapewire._base.buffers import ByteArray, Bytes, allocate, view_bytes
from shapewire._base.limits import CHUNK_BYTES
from shapewire._base.options import checked_compression
from shapewire._base.tasks import Pause, Task
from shapewire._errors import InvalidArgumentError, PermissionDeniedError
from shapewire._wire.streams import StreamReader
from shapewire._wire.urls import Url, is_url, parse_url, with_secrets_of
from shapewire.v1 import stream_pb2
from shapewire_server.formats.compressed_stream import Inflater
from shapewire_server.runtime.feed import Feed
from shapewire_server.runtime.pool import each, finished
from shapewire_server.runtime.scope import Scope
from shapewire_server.settings import Settings
from shapewire_server.storage import Store, StoredFile
from shapewire_server.storage.data_root import DataRoot
from shapewire_server.storage.local import OwnFiles
from shapewire_server.storage.objects import ObjectStore

T = TypeVar("T")

_LOOK_UPS_AT_ONCE = 64


class Source(ABC):
    file: StoredFile | None = None  # Set if any range of the source can be read at will.
    memory: memoryview | None = None  # Set if all of it came inside the request.

    def __init__(self, scope: Scope, name: str, size: int | None) -> None:
        self.name = name
        self.size = size  # None if not known in advance.
        self._scope = scope

    @abstractmethod
    def blocks(self, start: int = 0, stop: int | None = None) -> AsyncIterator[Bytes]:
        """The bytes in that range, as far as there are any. The source is proved whole only once
        this has been run to its end, which may be done once."""

    async def read_all(self) -> memoryview:
        """The whole source in memory, which is charged to the call."""
        if self.size is None:
            collected = bytearray()
            async for block in self.blocks():
                self._scope.allowance.hold(len(block))
                collected += block
            return memoryview(collected)
        self._scope.allowance.hold(self.size)
        whole = allocate(self.size)
        await self._fill(whole)
        return whole.data

    async def _fill(self, rest: ByteArray) -> None:
        async for block in self.blocks():
            rest[: len(block)] = view_bytes(block)
            rest = rest[len(block) :]


class Inputs(NamedTuple):
    """Opens the sources that one call names."""

    scope: Scope
    settings: Settings
    stream: StreamReader | None  # Where uploads arrive. A unary RPC has none.

    async def open(
        self,
        message: stream_pb2.Source,
        compression: stream_pb2.Compression = stream_pb2.COMPRESSION_UNSPECIFIED,
    ) -> Source:
        compression = checked_compression(compression)
        source: Source
        match message.WhichOneof("origin"):
            case "data":
                source = _Inline(self.scope, message.data)
            case "upload" if self.stream:
                source = _Incoming(self.scope, self.stream, message.upload)
            case "upload":
                raise InvalidArgumentError(
                    "an upload needs a streaming RPC; send data or a path here"
                )
            case "path" | "local_path":
                file = await self.scope.work.run(_open, *store_of(self.settings, message))
                source = (_Remote if file.is_remote else _Stored)(self.scope, file)
            case _:
                raise InvalidArgumentError("the request has no source; set data, upload or path")
        return _Inflated(self.scope, source, compression) if compression else source


def is_stored(message: stream_pb2.Source) -> bool:
    """Whether the source is a path, and not bytes that come with the request."""
    return message.WhichOneof("origin") in ("path", "local_path")


def beside(source: stream_pb2.Source, name: str) -> stream_pb2.Source:
    """Another path in the same store."""
    if is_url(source.local_path) and parse_url(source.local_path).shown == name:
        return source  # A signed URL needs its query.
    if source.HasField("local_path"):
        return stream_pb2.Source(local_path=with_secrets_of(source.local_path, name))
    return stream_pb2.Source(path=name)


def store_of(settings: Settings, message: stream_pb2.Source) -> tuple[Store, str]:
    """Where a source with a path lives, and its name there, which holds no secret."""
    if not message.HasField("local_path"):
        if is_url(message.path):
            raise PermissionDeniedError("a path is relative to the data root, but got a URL")
        root = settings.data_root
        return ObjectStore(root) if isinstance(root, Url) else DataRoot(root), message.path
    if not settings.is_private:
        raise PermissionDeniedError("only a client's own services open local paths and URLs")
    if is_url(message.local_path):
        url = parse_url(message.local_path)
        return ObjectStore.holding(url), url.shown
    return OwnFiles(), message.local_path


def stores_of(
    settings: Settings, messages: Iterable[stream_pb2.Source]
) -> Task[list[tuple[Store, str]]]:
    """Gives `store_of` each source, and looks up their names, many at a time."""
    found: list[tuple[Store, str]] = []
    asked: deque[Pause] = deque()
    for message in messages:
        store, name = store_of(settings, message)
        found.append((store, name))
        asked.append(store.look_up(name))
        if len(asked) == _LOOK_UPS_AT_ONCE:
            yield from finished(asked.popleft())
    for pause in asked:
        yield from finished(pause)
    return found


def _open(store: Store, name: str) -> Task[StoredFile]:
    yield from finished(store.look_up(name))
    return store.open(name)


class _Inline(Source):
    memory: memoryview

    def __init__(self, scope: Scope, data: bytes) -> None:
        super().__init__(scope, "", len(data))
        self.memory = memoryview(data)

    async def blocks(self, start: int = 0, stop: int | None = None) -> AsyncIterator[Bytes]:
        wanted = self.memory[start:stop]
        for at in range(0, len(wanted), CHUNK_BYTES):
            yield wanted[at : at + CHUNK_BYTES]


class _Incoming(Source):
    def __init__(self, scope: Scope, stream: StreamReader, upload: stream_pb2.Upload) -> None:
        super().__init__(scope, upload.name, upload.size if upload.HasField("size") else None)
        self._stream = stream
        self._first_byte = upload.first_byte

    def blocks(self, start: int = 0, stop: int | None = None) -> AsyncIterator[Bytes]:
        if self._first_byte > start:
            raise InvalidArgumentError(
                f"the upload starts at byte {self._first_byte}, but byte {start} is needed"
            )
        return _within(self._chunks(stop), self._first_byte, start, stop)

    async def _chunks(self, stop: int | None) -> AsyncIterator[Bytes]:
        position = self._first_byte
        async for chunk in self._stream.chunks():
            position += len(chunk)
            if self.size is not None and position > self.size:
                raise InvalidArgumentError(f"the upload goes past its stated {self.size} bytes")
            for at in range(0, len(chunk), CHUNK_BYTES):
                yield chunk[at : at + CHUNK_BYTES]
        if self.size is not None and position < min(self.size, self.size if stop is None else stop):
            raise InvalidArgumentError(f"the upload ends at byte {position} of {self.size}")


class _Stored(Source):
    file: StoredFile
    size: int

    def __init__(self, scope: Scope, file: StoredFile) -> None:
        super().__init__(scope, file.name, file.version.size)
        self.file = file

    def blocks(self, start: int = 0, stop: int | None = None) -> AsyncIterator[Bytes]:
        end = self.size if stop is None else min(stop, self.size)

        def read(at: int) -> Bytes:
            block = allocate(min(CHUNK_BYTES, end - at))
            self.file.read_into(at, block)
            return block.data

        return self._scope.work.map(read, each(range(start, end, CHUNK_BYTES)))

    async def _fill(self, rest: ByteArray) -> None:
        def read(at: int) -> None:
            self.file.read_into(at, rest[at : at + CHUNK_BYTES])

        async for _ in self._scope.work.map(read, each(range(0, self.size, CHUNK_BYTES))):
            pass


class _Remote(_Stored):
    def blocks(self, start: int = 0, stop: int | None = None) -> AsyncIterator[Bytes]:
        end = self.size if stop is None else min(stop, self.size)
        blocks = self.file.blocks(start, self._scope.allowance, end)
        return (
            block.data[at : at + CHUNK_BYTES]
            async for block in Feed(self._scope.work, blocks, lambda: 1)
            for at in range(0, len(block), CHUNK_BYTES)
        )

    async def _fill(self, rest: ByteArray) -> None:
        await self._scope.work.run(self.file.read, 0, rest)


class _Inflated(Source):
    def __init__(self, scope: Scope, packed: Source, compression: stream_pb2.Compression) -> None:
        super().__init__(scope, packed.name, None)
        self._packed = packed
        self._compression = compression

    def blocks(self, start: int = 0, stop: int | None = None) -> AsyncIterator[Bytes]:
        """Decompresses on one worker at a time, ahead of whatever uses the result."""
        pieces = self._inflate(self._packed.blocks())
        return _within(self._scope.work.ahead(pieces, 2), 0, start, stop)

    async def _inflate(self, blocks: AsyncIterable[Bytes]) -> AsyncIterator[Bytes]:
        inflater = Inflater(self._compression, self._scope.allowance)
        async for block in blocks:
            steps = inflater.feed(block)
            while (piece := await self._scope.work.run(next, steps, None)) is not None:
                if piece:
                    yield piece
        for piece in inflater.finish():
            yield piece


async def _within(
    blocks: AsyncIterable[Bytes], position: int, start: int, stop: int | None
) -> AsyncIterator[Bytes]:
    """Reads on past `stop`: the proof that a stream is whole comes at its end."""
    async for block in blocks:
        end = None if stop is None else max(0, stop - position)
        if wanted := memoryview(block)[max(0, start - position) : end]:
            yield wanted
        position += len(block)
