"""Self-describing files. A format is one module here, and one row in `table`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field

from shapewire._base.limits import KIB, MAX_DUMP_TENSORS, MAX_PROTOBUF_BYTES, MAX_TENSOR_NAME_BYTES
from shapewire._base.options import choose
from shapewire._base.tasks import Task
from shapewire._errors import InvalidArgumentError, located, quote, shortened
from shapewire._literal import Literal
from shapewire._wire.file_lists import INDEX_ENDING
from shapewire._wire.left_out import unreadable_error
from shapewire.v1.dumps_pb2 import Piece
from shapewire_server.formats.compressed_stream import sniff_compression
from shapewire_server.formats.dumps import keras_files, saved_model
from shapewire_server.formats.dumps.entries import (
    Alias,
    LeftOut,
    LoadedTensor,
    Metadata,
    Note,
    Reading,
    Unchecked,
    check_tensor_count,
)
from shapewire_server.formats.dumps.index_reader import START_BYTES, IndexReader
from shapewire_server.formats.dumps.indexed import IndexedTensor
from shapewire_server.formats.dumps.table import FORMATS, INDEXED_FORMATS, WHOLE_FORMATS
from shapewire_server.formats.text_literal import not_listed
from shapewire_server.formats.tfrecord import starts_with_header
from shapewire_server.formats.unsupported import describe_unsupported
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.storage import Store, StoredFile

_ENTRY_OBJECT_BYTES = 1 * KIB


@dataclass
class Dump:
    format: str
    indexed_file: StoredFile | None = None  # Set if the format is one with an index.
    entries: dict[str, LoadedTensor | IndexedTensor | LeftOut] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)  # By the names of `entries`.
    metadata: bytes = b""
    unchecked: Piece | None = None

    @property
    def left_out(self) -> dict[str, str]:
        """The names whose values cannot be had, each with the reason."""
        return {e.name: e.reason for e in self.entries.values() if isinstance(e, LeftOut)}

    def check_gaps(self, *, allow_missing: bool, skip_unreadable: bool) -> None:
        """Refuses any gap that the caller has not allowed."""
        if not skip_unreadable and (left_out := self.left_out):
            raise unreadable_error(
                left_out, "pass skip_unreadable=True, or choose tensors with open"
            )
        for entry in self.entries.values():
            if isinstance(entry, LoadedTensor) and entry.missing_elements and not allow_missing:
                assert isinstance(entry.tensor, Literal)
                raise not_listed(entry.tensor.shape, entry.missing_elements)


class _NoTensorsError(InvalidArgumentError):
    """The file is sound, as far as the format can tell."""


def check_format(name: str) -> str:
    if name:
        choose("format", name, FORMATS)
    return name.strip().lower()


def read_index(
    file: StoredFile, name: str, allowance: Allowance, store: Store | None = None
) -> Task[Dump | None]:
    """Reads a file's index, or gives None if it has none.

    Args:
        name: The format, or empty.
        store: Has the files beside this one, if it is stored.
    """
    if not file.version.size and not file.name.endswith(INDEX_ENDING):
        raise InvalidArgumentError("the file is empty")
    if name in WHOLE_FORMATS:
        return None
    reader = IndexReader(file, allowance, store)
    # To the other readers a Keras file is some HDF5 file or ZIP archive, which is no help here.
    with nullcontext() if keras_files.claims(reader) else _naming_other_files(reader.start):
        claimed = (key for key, described in INDEXED_FORMATS.items() if described.claims(reader))
        if name := name or next(claimed, ""):
            index = functools.partial(INDEXED_FORMATS[name].index, reader)
            return (yield from _collect(Dump(name, file), index, allowance))
    # A file of another kind is usually recognised only after it has failed to read. Do not try if
    # it is surely a TFRecord file, or is too large for a protobuf.
    if starts_with_header(reader.start) or reader.size > MAX_PROTOBUF_BYTES:
        _refuse_other_file(reader.start)
    return None


def read_whole(data: memoryview, name: str, allowance: Allowance) -> Task[Dump]:
    """Reads a file for which `read_index` gave None."""
    start = bytes(data[:START_BYTES])
    claimed = (key for key, described in WHOLE_FORMATS.items() if described.claims(start))
    with _naming_other_files(start):
        if name:
            return (yield from _read(Dump(name), data, allowance))
        if name := next(claimed, ""):
            return (yield from _read_claimed(name, data, allowance))
        return (yield from _guess(data, allowance))


def add_constants(dump: Dump, graph: memoryview, path: str, allowance: Allowance) -> Task[None]:
    """Adds the constants in a SavedModel's graph file. `dump` is its checkpoint, or is empty."""
    read = functools.partial(saved_model.read, graph, path, bool(dump.entries))
    yield from _collect(dump, read, allowance)


@contextmanager
def _naming_other_files(start: bytes) -> Iterator[None]:
    try:
        yield
    except InvalidArgumentError:
        _refuse_other_file(start)
        raise


def _refuse_other_file(start: bytes) -> None:
    if starts_with_header(start):
        raise InvalidArgumentError(
            "the file is a TFRecord file, for read_records or read_examples"
        ) from None
    if unread := describe_unsupported(start):
        raise InvalidArgumentError(unread) from None


def _read_claimed(name: str, data: memoryview, allowance: Allowance) -> Task[Dump]:
    try:
        return (yield from _read(Dump(name), data, allowance))
    except _NoTensorsError:
        if not WHOLE_FORMATS[name].otherwise:
            raise
    return (yield from _read(Dump(WHOLE_FORMATS[name].otherwise), data, allowance))


def _guess(data: memoryview, allowance: Allowance) -> Task[Dump]:
    """Tries every format that no first bytes identify. Exactly one must read the file."""
    readings, near_misses = [], []
    for name, described in WHOLE_FORMATS.items():
        dump = Dump(name)
        try:
            if described.sniff:
                described.sniff(data)
                readings.append((yield from _read(dump, data, allowance)))
        except InvalidArgumentError as error:
            if dump.entries or dump.notes:
                near_misses.append(error.message)
    if len(readings) == 1:
        return readings[0]
    if readings:
        names = " and as ".join(dump.format for dump in readings)
        raise InvalidArgumentError(f"the file reads as {names}; name the format")
    if near_misses:
        raise InvalidArgumentError(near_misses[0])
    if packed := sniff_compression(data):
        raise InvalidArgumentError(f"the file looks like {packed} data; name its compression")
    raise InvalidArgumentError(
        f"the file is in no known format, or is damaged: it starts with {quote(data, 12)}; "
        "name a format to see what stops it"
    )


def _read(dump: Dump, data: memoryview, allowance: Allowance) -> Task[Dump]:
    return _collect(dump, functools.partial(WHOLE_FORMATS[dump.format].read, data), allowance)


def _collect(dump: Dump, read: Callable[[Allowance], Reading], allowance: Allowance) -> Task[Dump]:
    """Fills `dump`, which after an error still shows how far the reading got."""
    attempt = allowance.for_batch()
    try:
        for found in read(attempt):
            if isinstance(found, Note):
                dump.notes.append(found.text)
            elif isinstance(found, Alias):
                _add_alias(dump, found, attempt)
            elif isinstance(found, Unchecked):
                dump.unchecked = found.member
            elif isinstance(found, Metadata):
                dump.metadata = found.json
            elif isinstance(found, Future):
                yield found
            elif found:
                _add(dump, found, attempt)
            yield None
        _require_tensors(dump)
    except InvalidArgumentError as error:
        attempt.release_all()
        raise located(error, f"reading as {dump.format}") from None
    return dump


def _add(dump: Dump, entry: LoadedTensor | IndexedTensor | LeftOut, allowance: Allowance) -> None:
    if entry.name in dump.entries or len(entry.name) > MAX_TENSOR_NAME_BYTES:
        raise InvalidArgumentError(f"the name {quote(entry.name)} is repeated, or too long")
    check_tensor_count(len(dump.entries) + 1)
    allowance.hold(_ENTRY_OBJECT_BYTES + len(entry.name))
    dump.entries[entry.name] = entry


def _add_alias(dump: Dump, found: Alias, allowance: Allowance) -> None:
    if len(dump.aliases) < MAX_DUMP_TENSORS:
        dump.aliases[found.name] = shortened(found.alias, MAX_TENSOR_NAME_BYTES)
        allowance.hold(_ENTRY_OBJECT_BYTES + len(dump.aliases[found.name]))


def _require_tensors(dump: Dump) -> None:
    if not dump.entries:
        raise _NoTensorsError(": ".join(["it holds no tensors", *dump.notes]))
    if len(left_out := dump.left_out) == len(dump.entries):
        name, reason = next(iter(left_out.items()))
        raise InvalidArgumentError(f"every value is left out, such as {quote(name)}: {reason}")
