"""The Dumps service."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from shapewire._base.options import checked_compression, choose
from shapewire._base.tasks import Task
from shapewire._errors import DataLossError, InvalidArgumentError, NotFoundError, quote
from shapewire._wire.streams import OwnedBuffers, Part
from shapewire._wire.tensors import tensor_bytes, tensor_info
from shapewire.v1 import dumps_pb2, stream_pb2
from shapewire.v1.dumps_pb2 import IndexedFile, NamedTensor
from shapewire_server.formats import dumps
from shapewire_server.formats.dumps import fetching
from shapewire_server.formats.dumps.checkpoint_names import ModelFiles, find_model
from shapewire_server.formats.dumps.entries import LeftOut, LoadedTensor, check_tensor_count, naming
from shapewire_server.formats.dumps.fetching import Fetched, Group
from shapewire_server.formats.dumps.indexed import IndexedTensor
from shapewire_server.formats.dumps.pieces import PieceFiles
from shapewire_server.formats.dumps.table import INDEXED_FORMATS, IndexedFormat
from shapewire_server.rpc.call import Call, Service
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.runtime.pool import each
from shapewire_server.sources import Source, beside, is_stored, store_of
from shapewire_server.storage import StoredFile, Version
from shapewire_server.storage.memory import MemoryFile


async def load(call: Call) -> None:
    header = await call.stream.header(dumps_pb2.LoadHeader)
    wanted = dumps.check_format(header.format)
    source, model = await _open(call, header)
    message = beside(header.source, model.index_path) if model.index_path else header.source
    dump = await _read(call, source, wanted) if source else dumps.Dump("saved_model")
    if model.graph_path:
        graph = await (await call.inputs.open(beside(header.source, model.graph_path))).read_all()
        await call.work.run(dumps.add_constants, dump, graph, model.graph_path, call.allowance)
    dump.check_gaps(allow_missing=header.allow_missing, skip_unreadable=header.skip_unreadable)
    reply = _Reply(call, dump.format, dump.metadata)
    reply.opening.notes.extend(dump.notes)
    file, entries = dump.indexed_file, dump.entries.values()
    if not file:
        await _send_entries(reply, entries)
    elif header.leave_in_place and source and source.file:
        indexed = IndexedFile(source=message, format=dump.format, version=_version_of(file))
        reply.opening.file.CopyFrom(indexed)
        await _send_entries(reply, entries)
    else:
        stored = (_header_of(entry) for entry in entries if not isinstance(entry, LoadedTensor))
        files = _files_beside(call, file, message)
        await _send_fetched(reply, INDEXED_FORMATS[dump.format], files, stored)
        await _send_entries(reply, (entry for entry in entries if isinstance(entry, LoadedTensor)))
    await call.finish()


async def fetch(call: Call) -> None:
    header = await call.stream.header(dumps_pb2.FetchHeader)
    check_tensor_count(len(header.tensors))
    if not is_stored(header.file.source):
        raise InvalidArgumentError("the request has no file; pass on the one that Load gave")
    if not all(tensor.HasField("tensor") for tensor in header.tensors):
        raise InvalidArgumentError("only a tensor that Load gave a place can be fetched")
    described = choose("format", header.file.format, INDEXED_FORMATS)
    store, indexed_name = store_of(call.settings, header.file.source)

    def open_file(name: str) -> StoredFile:
        file = store.open(name)
        # Shards need no version, since each of their pieces has a checksum.
        if name == indexed_name and not _has_content_of(file, header.file.version):
            raise DataLossError(
                f"{quote(name, 200)} has changed since it was opened; open it again"
            )
        return file

    files = PieceFiles(indexed_name, open_file)
    await _send_fetched(_Reply(call), described, files, header.tensors)
    await call.finish()


class _Reply:
    """Sends tensors, and adds the file's format, notes and metadata to their headers."""

    def __init__(self, call: Call, file_format: str = "", metadata: bytes = b"") -> None:
        self.call = call
        self.opening = NamedTensor()  # Merged into the first header.
        self._metadata = metadata
        self._format = file_format
        self._is_started = False

    def parts_of(self, fetched: list[Fetched]) -> Iterator[Part]:
        for header, arrays in fetched:
            yield from self._announce(header)
            yield OwnedBuffers(*arrays)

    async def send(self, header: NamedTensor, *data: Part) -> None:
        await self.call.send(*self._announce(header), *data)

    def _announce(self, header: NamedTensor) -> list[Part]:
        header.format = self._format
        if self._is_started:
            return [header]
        self._is_started = True
        header.MergeFrom(self.opening)
        header.metadata_bytes = len(self._metadata)
        return [header, self._metadata]


async def _open(call: Call, header: dumps_pb2.LoadHeader) -> tuple[Source | None, ModelFiles]:
    """Opens the named file or, for a path that is no file's, its checkpoint's index if any."""
    try:
        return await call.inputs.open(header.source, header.compression), ModelFiles()
    except (NotFoundError, InvalidArgumentError):
        if not is_stored(header.source) or checked_compression(header.compression):
            raise
        store, name = store_of(call.settings, header.source)
        model = await call.work.run(find_model, store, name, call.allowance)
        if not any(model):
            raise
    if not model.index_path:
        return None, model
    return await call.inputs.open(beside(header.source, model.index_path)), model


def _files_beside(call: Call, file: StoredFile, message: stream_pb2.Source) -> PieceFiles:
    def open_file(name: str) -> StoredFile:
        return file if name == file.name else store_of(call.settings, message)[0].open(name)

    return PieceFiles(file.name, open_file)


async def _read(call: Call, source: Source, wanted: str) -> dumps.Dump:
    """Reads the file's index if it has one, and otherwise all of its tensors."""
    whole = None if source.file else await source.read_all()
    file = source.file or MemoryFile(whole or b"")
    if dump := await call.work.run(dumps.read_index, file, wanted, call.allowance):
        return dump
    whole = whole or await source.read_all()
    return await call.work.run(dumps.read_whole, whole, wanted, call.allowance)


def _version_of(file: StoredFile) -> str:
    return " ".join(map(str, file.version))


def _has_content_of(file: StoredFile, version: str) -> bool:
    try:
        size, tag = map(int, version.split(" "))
    except ValueError:
        return False
    return file.has_content_of(Version(size, tag))


def _header_of(entry: LoadedTensor | IndexedTensor | LeftOut) -> NamedTensor:
    if isinstance(entry, LeftOut):
        return NamedTensor(name=entry.name, left_out_reason=entry.reason)
    if isinstance(entry, LoadedTensor):
        info = tensor_info(entry.tensor)
        return NamedTensor(name=entry.name, tensor=info, missing_elements=entry.missing_elements)
    return entry


async def _send_entries(
    reply: _Reply, entries: Iterable[LoadedTensor | IndexedTensor | LeftOut]
) -> None:
    for entry in entries:
        data = tensor_bytes(entry.tensor) if isinstance(entry, LoadedTensor) else []
        await reply.send(_header_of(entry), *data)


async def _send_fetched(
    reply: _Reply, described: IndexedFormat, files: PieceFiles, tensors: Iterable[IndexedTensor]
) -> None:
    """Reads and sends tensors. Workers read small ones ahead, and a large one waits its turn."""
    call = reply.call

    def fetch_early(group: Group) -> Task[tuple[Group, Allowance, list[Fetched]]]:
        memory = call.allowance.for_batch()
        if group.is_large_and_verbatim and group.size <= call.largest_early_result:
            return group, memory, [(yield from fetching.fetch_verbatim(files, group.tensors[0]))]
        if group.is_large:
            return group, memory, []
        return group, memory, (yield from fetching.fetch(described, files, group, memory))

    groups = await call.work.run(fetching.grouped, tensors, call.allowance)
    async for group, memory, fetched in call.work.map(fetch_early, each(groups)):
        if not fetched and group.is_large_and_verbatim:
            await _send_verbatim(reply, files, group.tensors[0])
            continue
        if not fetched and group.is_large:
            fetched += await call.work.run(fetching.fetch, described, files, group, memory)
        await call.send(*reply.parts_of(fetched))
        await call.flush()
        fetched.clear()
        memory.release_all()


async def _send_verbatim(reply: _Reply, files: PieceFiles, tensor: IndexedTensor) -> None:
    (piece,) = tensor.place.pieces
    with naming(tensor.name):
        reader = await reply.call.work.run(fetching.VerbatimPiece, files, piece)
        await reply.send(NamedTensor(name=tensor.name, tensor=tensor.tensor))
        ahead = reader.file.bytes_ahead(reply.call.allowance)
        await reply.call.send_filled(piece.size, reader.fill, ahead)
        reader.check()


DUMPS = Service(dumps_pb2.DESCRIPTOR.services_by_name["Dumps"], {"Load": load, "Fetch": fetch})
