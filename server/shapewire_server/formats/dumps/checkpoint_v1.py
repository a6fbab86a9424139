"""TensorFlow's single-file V1 checkpoint: one table, with a TensorProto for each slice.

The first entry describes every tensor, so the blocks that hold values are read only when wanted.
"""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter

from shapewire._base.limits import MAX_CHECKPOINT_SLICES, MAX_RANK, MIB
from shapewire._base.protobuf import parse_message
from shapewire._base.tasks import Task
from shapewire._errors import DataLossError, InvalidArgumentError, ResourceExhaustedError
from shapewire._shape.element_types import ELEMENT_TYPES, TENSORFLOW_STRING
from shapewire._wire.file_lists import INDEX_ENDING
from shapewire._wire.tensors import Tensor, values_info
from shapewire.v1.tensorflow_data_pb2 import TensorProto
from shapewire.v1.tensorflow_models_pb2 import BundleHeader, SavedTensorSlices
from shapewire_server.formats.dumps import checkpoint, leveldb_table
from shapewire_server.formats.dumps.checkpoint_data import join_slices
from shapewire_server.formats.dumps.entries import LeftOut, Reading, naming
from shapewire_server.formats.dumps.graph_def import repeated
from shapewire_server.formats.dumps.index_reader import IndexReader
from shapewire_server.formats.dumps.indexed import (
    IndexedTensor,
    StoredTensor,
    array_shape,
    indexed_tensor,
)
from shapewire_server.formats.dumps.leveldb_table import BlockRange
from shapewire_server.formats.dumps.pieces import own_name
from shapewire_server.formats.dumps.snapshots import part_of
from shapewire_server.formats.spans import ItemError, Spans
from shapewire_server.formats.tensor_proto import (
    TYPE_NAMES,
    TensorProtos,
    describe_not_plain,
    read_tensor_proto,
)
from shapewire_server.runtime.allowance import Allowance

# The empty key, and a value whose first field starts with a tensor.
_FIRST_ENTRY = re.compile(rb"\0\0(?:[\x80-\xff]{0,4}[\x01-\x7f]\x0a){2}")
_LARGEST_ENTRY = 1 * MIB
_OBJECT_BYTES = 512  # Of a block in the list, or of a slice.


def claims(file: IndexReader) -> bool:
    if file.name.endswith(INDEX_ENDING) or checkpoint.starts_as_index(file.start):
        return False
    return bool(_FIRST_ENTRY.match(file.start)) or leveldb_table.is_table(file)


def index(file: IndexReader, allowance: Allowance) -> Reading:
    with _as_damage(own_name(file.name)):
        blocks = []
        for block in leveldb_table.list_blocks(file, allowance):
            allowance.hold(_OBJECT_BYTES + len(block.last_key))
            blocks.append(block)
            yield None
        meta = _read_meta(file, blocks, allowance)
        versions = part_of(meta, SavedTensorSlices.Meta, "versions")
    checkpoint.check_version(parse_message(BundleHeader.Version, versions[:_LARGEST_ENTRY]))
    slices = 0
    for described in repeated(meta, SavedTensorSlices.Meta.TENSOR_FIELD_NUMBER):
        if len(described) > _LARGEST_ENTRY:
            raise ResourceExhaustedError(f"an entry is past the limit of {_LARGEST_ENTRY} bytes")
        tensor = parse_message(SavedTensorSlices.Tensor, described)
        if (slices := slices + len(tensor.slice)) > MAX_CHECKPOINT_SLICES:
            raise ResourceExhaustedError(f"it has more than {MAX_CHECKPOINT_SLICES} slices")
        allowance.hold(len(tensor.slice) * (_OBJECT_BYTES + len(tensor.name)))
        name = tensor.name.decode(errors="backslashreplace")
        with naming(name):
            yield _describe(name, tensor, blocks)


def decode(stored: StoredTensor) -> Task[Tensor]:
    return join_slices(stored, _read_slice)


def _read_meta(file: IndexReader, blocks: list[BlockRange], allowance: Allowance) -> memoryview:
    if not blocks:
        raise InvalidArgumentError("the table is empty")
    _, offset, size = blocks[0]
    leveldb_table.check_index_size(size)  # TensorFlow gives a large tensor a block of its own.
    block = leveldb_table.open_block(file.read(offset, size, "a block"), offset, allowance)
    if (value := leveldb_table.find_value(block, b"")) is None:
        raise InvalidArgumentError("the table has no list of tensors")
    return part_of(value, SavedTensorSlices, "meta")


def _describe(
    name: str, tensor: SavedTensorSlices.Tensor, blocks: list[BlockRange]
) -> IndexedTensor | LeftOut:
    if tensor.type not in TYPE_NAMES:
        return LeftOut(name, describe_not_plain(tensor.type))
    sizes, pieces = checkpoint.sizes_of(tensor.shape), []
    for key, piece in checkpoint.slices_of(tensor.name, tensor.slice, sizes):
        at = bisect.bisect_left(blocks, key, key=attrgetter("last_key"))
        if at == len(blocks):
            raise checkpoint.missing_slice(piece.slice_starts)
        piece.key, piece.offset, piece.size = key, blocks[at].offset, blocks[at].size
        pieces.append(piece)
    return indexed_tensor(name, values_info(TYPE_NAMES[tensor.type], sizes, 0), *pieces)


def _read_slice(stored: StoredTensor, index: int, sizes: tuple[int, ...]) -> Task[Tensor]:
    piece = stored.pieces[index]
    data = yield from stored.read(index)
    with _as_damage(stored.files.name_of(piece)):
        block = leveldb_table.open_block(data.data, piece.offset, stored.allowance)
        if (value := leveldb_table.find_value(block, piece.key)) is None:
            raise checkpoint.missing_slice(piece.slice_starts)
        saved = part_of(value, SavedTensorSlices, "data")
        values = part_of(saved, SavedTensorSlices.Slice, "data")
        message = stored.allowance.adopt(_type_and_shape(stored, sizes) + values).data
        del data, block, value, saved, values  # The block may be as large as the tensor.
        yield None
        if not TensorProtos(Spans.single(message), MAX_RANK).have_every_value():
            raise InvalidArgumentError(f"its values do not fill a slice of {list(sizes[:16])}")
        # The cap was checked for the whole tensor, which its slices must not count against again.
        return read_tensor_proto(message, stored.allowance.for_batch())


def _type_and_shape(stored: StoredTensor, sizes: tuple[int, ...]) -> bytes:
    """Serializes the fields that a slice's TensorProto lacks."""
    dtype: int | None = TENSORFLOW_STRING
    if not stored.info.HasField("strings"):
        dtype = ELEMENT_TYPES[array_shape(stored.info).element_type].tensorflow
    shape = {"dim": [{"size": size} for size in sizes]}
    return TensorProto(dtype=dtype, tensor_shape=shape).SerializeToString()  # type: ignore[arg-type]


@contextmanager
def _as_damage(file_name: str) -> Iterator[None]:
    try:
        yield
    except InvalidArgumentError as error:
        raise DataLossError(f"{file_name}: {error.message}") from None
    except ItemError as failure:
        raise DataLossError(f"{file_name}: {failure.error.message}") from None
