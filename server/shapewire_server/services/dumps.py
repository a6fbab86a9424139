"""The Dumps service."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from shapewire._base.options import checked_compression, choose
from shapewire._base.tasks import Task
from shapewire._errors import InvalidArgumentError, NotFoundError, PermissionDeniedError
from shapewire._wire.dump_folders import ModuleRun, runs_in
from shapewire._wire.model_files import META_ENDING
from shapewire._wire.streams import OwnedBuffers, Part
from shapewire._wire.tensors import tensor_bytes, tensor_info
from shapewire.v1 import dumps_pb2
from shapewire.v1.dumps_pb2 import IndexedFile, NamedTensor
from shapewire_server.formats import dumps
from shapewire_server.formats.dumps import fetching, variable_names
from shapewire_server.formats.dumps.entries import LeftOut, LoadedTensor, check_tensor_count, naming
from shapewire_server.formats.dumps.fetching import Fetched, Group
from shapewire_server.formats.dumps.indexed import IndexedTensor
from shapewire_server.formats.dumps.model_paths import ModelFiles, find_beside_meta, find_model
from shapewire_server.formats.dumps.pieces import PieceFiles, check_unchanged, version_text
from shapewire_server.formats.dumps.table import INDEXED_FORMATS, IndexedFormat
from shapewire_server.rpc.call import Call, Service
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.runtime.pool import each, finished
from shapewire_server.sources import Source, beside, is_stored, store_of
from shapewire_server.storage import Store, StoredFile
from shapewire_server.storage.memory import MemoryFile


async def load(call: Call) -> None:
    header = await call.stream.header(dumps_pb2.LoadHeader)
    wanted = dumps.check_format(header.format)
    by_variables = choose("names", header.names or "keys", {"keys": False, "variables": True})
    source, model = await _open(call, header)
    message = beside(header.source, model.index_path) if model.index_path else header.source
    store = store_of(call.settings, message)[0] if source and source.file else None
    dump = await _read(call, source, wanted, store) if source else dumps.Dump("saved_model")
    if model.graph_path:
        graph = await (await call.inputs.open(beside(header.source, model.graph_path))).read_all()
        await call.work.run(dumps.add_constants, dump, graph, model.graph_path, call.allowance)
    file = dump.indexed_file
    if file and (by_variables or header.with_aliases):
        step = variable_names.rename if by_variables else variable_names.add_aliases
        await call.work.run(step, dump, _files_beside(file, store), call.allowance)
    dump.check_gaps(allow_missing=header.allow_missing, skip_unreadable=header.skip_unreadable)
    reply = _Reply(call, dump.format, dump.metadata, dump.aliases if header.with_aliases else None)
    reply.opening.notes.extend(dump.notes)
    entries = dump.entries.values()
    if not file:
        await _send_entries(reply, entries)
    elif header.leave_in_place and store:
        indexed = IndexedFile(
            source=message, format=dump.format, version=version_text(file), unchecked=dump.unchecked
        )
        reply.opening.file.CopyFrom(indexed)
        await _send_entries(reply, entries)
    else:
        stored = (_header_of(entry) for entry in entries if not isinstance(entry, LoadedTensor))
        files = _files_beside(file, store)
        if dump.unchecked:
            await call.work.run(fetching.check_archive, files, dump.unchecked, call.allowance)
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
        if name == indexed_name:  # A piece of a shard has a checksum, or the shard's version.
            check_unchanged(file, header.file.version)
        return file

    files = PieceFiles(indexed_name, open_file)
    if header.file.HasField("unchecked"):
        await call.work.run(fetching.check_archive, files, header.file.unchecked, call.allowance)
    await _send_fetched(_Reply(call), described, files, header.tensors)
    await call.finish()


async def list_runs(call: Call) -> None:
    header = await call.stream.header(dumps_pb2.ListRunsHeader)
    if not is_stored(header.source):
        raise InvalidArgumentError("the request has no path; a folder cannot be uploaded")
    for run in await call.work.run(_runs_in, *store_of(call.settings, header.source)):
        await call.send(dumps_pb2.ModuleRun(**run._asdict()))
    await call.finish()


def _runs_in(store: Store, name: str) -> Task[list[ModuleRun]]:
    yield from finished(store.look_up(name))
    with suppress(PermissionDeniedError):  # A caller may be allowed to read, but not to list.
        if store.is_folder(name):
            return runs_in(store, name)
    return []


class _Reply:
    """Sends tensors, and adds the file's format, notes, metadata and aliases to their headers."""

    def __init__(
        self,
        call: Call,
        file_format: str = "",
        metadata: bytes = b"",
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        self.call = call
        self.opening = NamedTensor()  # Merged into the first header.
        self._metadata = metadata
        self._format = file_format
        self._aliases = aliases or {}
        self._is_started = False

    def parts_of(self, fetched: list[Fetched]) -> Iterator[Part]:
        for header, arrays in fetched:
            yield from self._announce(header)
            yield OwnedBuffers(*arrays)

    async def send(self, header: NamedTensor, *data: Part) -> None:
        await self.call.send(*self._announce(header), *data)

    def _announce(self, header: NamedTensor) -> list[Part]:
        header.format = self._format
        header.alias = self._aliases.get(header.name, "")
        if self._is_started:
            return [header]
        self._is_started = True
        header.MergeFrom(self.opening)
        header.metadata_bytes = len(self._metadata)
        return [header, self._metadata]


async def _open(call: Call, header: dumps_pb2.LoadHeader) -> tuple[Source | None, ModelFiles]:
    """Opens the named file or, for a path that stands for a model, its index if it has one."""
    if not is_stored(header.source) or checked_compression(header.compression):
        return await call.inputs.open(header.source, header.compression), ModelFiles()
    store, name = store_of(call.settings, header.source)
    try:
        source = await call.inputs.open(header.source)
    except (NotFoundError, InvalidArgumentError):
        model = await call.work.run(find_model, store, name, call.allowance)
        if not any(model):
            raise
    else:
        if not name.endswith(META_ENDING):
            return source, ModelFiles()
        model = await call.work.run(find_beside_meta, store, name)
        if not model.index_path:
            return source, model
    if not model.index_path:
        return None, model
    return await call.inputs.open(beside(header.source, model.index_path)), model


def _files_beside(file: StoredFile, store: Store | None) -> PieceFiles:
    return PieceFiles(
        file.name, lambda name: store.open(name) if store and name != file.name else file
    )


async def _read(call: Call, source: Source, wanted: str, store: Store | None) -> dumps.Dump:
    """Reads the file's index if it has one, and otherwise all of its tensors."""
    whole = None if source.file else await source.read_all()
    file = source.file or MemoryFile(whole or b"")
    if dump := await call.work.run(dumps.read_index, file, wanted, call.allowance, store):
        return dump
    whole = whole or await source.read_all()
    return await call.work.run(dumps.read_whole, whole, wanted, call.allowance)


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


DUMPS = Service(
    dumps_pb2.DESCRIPTOR.services_by_name["Dumps"],
    {"Load": load, "Fetch": fetch, "ListRuns": list_runs},
)
