"""The index of a TensorFlow checkpoint: a table from each name to a range of one shard."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence

from shapewire._base.limits import MAX_CHECKPOINT_SLICES, MAX_SLICES_OF_TENSOR, MIB
from shapewire._base.protobuf import parse_message
from shapewire._errors import DataLossError, InvalidArgumentError, ResourceExhaustedError
from shapewire._shape import Shape
from shapewire._shape.element_types import STRING
from shapewire._strings import string_dimensions
from shapewire._wire.file_lists import INDEX_ENDING
from shapewire._wire.tensors import values_info
from shapewire.v1.dumps_pb2 import Piece
from shapewire.v1.tensorflow_data_pb2 import TensorShapeProto
from shapewire.v1.tensorflow_models_pb2 import BundleEntry, BundleHeader
from shapewire_server.formats.dumps import leveldb_table
from shapewire_server.formats.dumps.entries import LeftOut, Reading, naming
from shapewire_server.formats.dumps.index_reader import IndexReader
from shapewire_server.formats.dumps.indexed import IndexedTensor, indexed_tensor, is_stored_verbatim
from shapewire_server.formats.dumps.pieces import own_name
from shapewire_server.formats.tensor_proto import TYPE_NAMES, describe_not_plain
from shapewire_server.runtime.allowance import Allowance

_SHARD_NAME = re.compile(r"\.data-\d{5,}-of-\d{5,}\Z")
# The empty key, and a value that starts with a number. In the V1 format it starts with a message.
_HEADER_ENTRY = re.compile(rb".{0,8}\0\0[\0-\x7f]\x08", re.DOTALL)
_READER_VERSION = 1
_LARGEST_ENTRY = 1 * MIB
_SLICE_OBJECT_BYTES = 512
_ALL = -1  # An extent's length.


def claims(file: IndexReader) -> bool:
    is_named = file.name.endswith(INDEX_ENDING) or _SHARD_NAME.search(file.name)
    return bool(is_named) or leveldb_table.is_table(file)


def starts_as_index(start: bytes) -> bool:
    return bool(_HEADER_ENTRY.match(start))


def index(file: IndexReader, allowance: Allowance) -> Reading:
    if not file.name.endswith(INDEX_ENDING):
        raise InvalidArgumentError(_describe_other_part(file))
    leveldb_table.check_index_size(file.size)
    entries = _entries(file, allowance)
    shards = _read_header(*next(entries, (b"?", memoryview(b""))))
    slices: dict[bytes, memoryview] = {}  # Their keys sort before every name.
    for key, value in entries:
        if key.startswith(b"\0"):
            if len(slices) == MAX_CHECKPOINT_SLICES:
                raise ResourceExhaustedError(f"it has more than {MAX_CHECKPOINT_SLICES} slices")
            allowance.hold(_SLICE_OBJECT_BYTES + len(key))
            slices[key] = value
            yield None
            continue
        name = key.decode(errors="backslashreplace")
        with naming(name):
            yield _describe(name, key, _parse_entry(value), shards, slices)


def _describe_other_part(file: IndexReader) -> str:
    if _SHARD_NAME.search(file.name):
        return f"the file is one shard of a checkpoint; name its prefix, or its {INDEX_ENDING} file"
    if starts_as_index(file.start):
        return (
            f"the file is only the index; name it by a path that ends with {INDEX_ENDING}, "
            "with its shards beside it. With an address, that is a ServerFile"
        )
    if leveldb_table.is_table(file):
        return "the file is not an index; if it is a V1 checkpoint, its format is checkpoint_v1"
    return f"wanted a checkpoint's prefix, {INDEX_ENDING} file or folder"


def _entries(file: IndexReader, allowance: Allowance) -> Iterator[tuple[bytes, memoryview]]:
    try:
        yield from leveldb_table.read_table(file.read_up_to(0, file.size), allowance)
    except InvalidArgumentError as error:
        raise DataLossError(f"{own_name(file.name)}: {error.message}") from None


def _read_header(key: bytes, value: memoryview) -> int:
    """Returns the number of shards."""
    if key or len(value) > _LARGEST_ENTRY:
        raise InvalidArgumentError("the index has no header")
    header = parse_message(BundleHeader, value)
    check_version(header.version)
    if header.endianness:
        raise InvalidArgumentError(
            "it is from a big-endian machine; restore it in TensorFlow and save it again"
        )
    return header.num_shards


def check_version(version: BundleHeader.Version) -> None:
    if version.min_consumer > _READER_VERSION:
        raise InvalidArgumentError(
            f"it needs a reader of version {version.min_consumer}, not {_READER_VERSION}"
        )


def _parse_entry(value: memoryview) -> BundleEntry:
    if len(value) > _LARGEST_ENTRY:
        raise ResourceExhaustedError(f"its entry is past the limit of {_LARGEST_ENTRY} bytes")
    return parse_message(BundleEntry, value)


def _describe(
    name: str, key: bytes, entry: BundleEntry, shards: int, slices: dict[bytes, memoryview]
) -> IndexedTensor | LeftOut:
    if entry.dtype not in TYPE_NAMES:
        return LeftOut(name, describe_not_plain(entry.dtype))
    type_name, sizes = TYPE_NAMES[entry.dtype], sizes_of(entry.shape)
    info = values_info(type_name, sizes, 0)
    if not entry.slices:
        is_verbatim = type_name != STRING and is_stored_verbatim(Shape(type_name))
        return indexed_tensor(name, info, _piece(entry, shards), is_verbatim=is_verbatim)
    pieces = []
    for slice_key, extents in slices_of(key, entry.slices, sizes):
        if (value := slices.pop(slice_key, None)) is None:
            raise missing_slice(extents.slice_starts)
        part = _parse_entry(value)
        if part.dtype != entry.dtype:
            raise InvalidArgumentError("a slice has another type")
        pieces.append(piece := _piece(part, shards))
        piece.MergeFrom(extents)
    return indexed_tensor(name, info, *pieces)


def sizes_of(shape: TensorShapeProto) -> tuple[int, ...]:
    if shape.unknown_rank:
        raise InvalidArgumentError("its rank is unknown")
    return string_dimensions([dimension.size for dimension in shape.dim])


def slices_of(
    name: bytes, slices: Sequence[BundleEntry.Slice], sizes: tuple[int, ...]
) -> Iterator[tuple[bytes, Piece]]:
    """Yields each slice's key in the table, and a piece that has only its extents."""
    if len(slices) > MAX_SLICES_OF_TENSOR:
        raise ResourceExhaustedError(f"it has more than {MAX_SLICES_OF_TENSOR} slices")
    for listed in slices:
        extents = [(e.start, e.length if e.HasField("length") else _ALL) for e in listed.extent]
        piece = Piece(slice_starts=[start for start, _ in extents])
        if len(extents) != len(sizes):
            raise missing_slice(piece.slice_starts)
        for (_, length), size in zip(extents, sizes, strict=True):
            piece.slice_sizes.append(size if length == _ALL else length)
        yield _slice_key(name, extents), piece


def missing_slice(starts: Sequence[int]) -> DataLossError:
    return DataLossError(f"the index lacks its slice at {list(starts[:16])}")


def _piece(entry: BundleEntry, shards: int) -> Piece:
    if not 0 <= entry.shard_id < shards or min(entry.offset, entry.size) < 0:
        raise InvalidArgumentError(
            f"it cannot have {entry.size} bytes from {entry.offset} "
            f"in shard {entry.shard_id} of {shards}"
        )
    ending = f".data-{entry.shard_id:05}-of-{shards:05}"
    return Piece(ending=ending, offset=entry.offset, size=entry.size, checksum=entry.crc32c)


def _slice_key(name: bytes, extents: list[tuple[int, int]]) -> bytes:
    """Builds a slice's key in TensorFlow's ordered code: 0, the name, the rank and the extents."""
    escaped = b"\0\xff".join(part.replace(b"\xff", b"\xff\0") for part in name.split(b"\0"))
    rank = len(extents).to_bytes((len(extents).bit_length() + 7) // 8, "big")
    numbers = map(_ordered_signed, itertools.chain(*extents))
    return b"".join([b"\0", escaped, b"\0\1", bytes([len(rank)]), rank, *numbers])


def _ordered_signed(number: int) -> bytes:
    """Encodes a number as two's complement in n bytes, with the first n bits flipped."""
    length = max(number, ~number).bit_length() // 7 + 1
    flipped = ((1 << length) - 1) << 7 * length
    return (number % (1 << 8 * length) ^ flipped).to_bytes(length, "big")
