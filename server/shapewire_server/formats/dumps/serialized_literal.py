"""XLA's Literal::Serialize: a u64 length, a ShapeProto, then each array, bit-packed."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from shapewire._base.tasks import Task
from shapewire._errors import InvalidArgumentError
from shapewire._literal import Literal, check_sizes
from shapewire._shape import Shape, element_of, is_dynamic, with_element_bits
from shapewire._shape.proto import read_shape_proto
from shapewire._wire.tensors import array_info
from shapewire.v1.dumps_pb2 import Piece
from shapewire_server.formats.dumps.entries import Reading, bounds_for
from shapewire_server.formats.dumps.index_reader import IndexReader
from shapewire_server.formats.dumps.indexed import (
    StoredTensor,
    array_shape,
    indexed_tensor,
    is_stored_verbatim,
)
from shapewire_server.runtime.allowance import Allowance

_ELEMENT_TYPE_TAG = b"\x10"  # A shape's first field.


def claims(file: IndexReader) -> bool:
    length = int.from_bytes(file.start[:8], "little")
    return 0 < length <= file.size - 8 and file.start[8:9] == _ELEMENT_TYPE_TAG


def index(file: IndexReader, allowance: Allowance) -> Reading:
    return index_range(file, 0, file.size, "literal", "", allowance)


def index_range(
    file: IndexReader, position: int, end: int, name: str, mark: str, allowance: Allowance
) -> Reading:
    """Lists the arrays of one literal, which must fill the file from `position` to `end`."""

    def skip(size: int, what: str) -> int:
        nonlocal position
        if size > end - position:
            raise InvalidArgumentError(
                f"{what} needs {size} bytes, but only {end - position} remain"
            )
        position += size
        return position - size

    def take(size: int, what: str) -> memoryview:
        return file.read(skip(size, what), size, what)

    length = int.from_bytes(take(8, "the shape's length"), "little")
    whole_shape = yield from read_shape_proto(take(length, "the shape"), bounds_for(allowance))
    for leaf, shape in _arrays(name, whole_shape):
        leaf += mark
        live_sizes = None
        if is_dynamic(shape):
            live_sizes = np.frombuffer(take(4 * len(shape.dimensions), leaf), np.int32).tolist()
            check_sizes(shape, live_sizes, "dynamic_sizes are")
        size = _packed(shape).byte_size
        piece = Piece(offset=skip(size, leaf), size=size)
        found = indexed_tensor(
            leaf, array_info(shape), piece, is_verbatim=is_stored_verbatim(shape)
        )
        if live_sizes:
            found.tensor.dynamic_sizes[:] = live_sizes
        yield found
    if position < end:
        raise InvalidArgumentError(f"{end - position} bytes follow the data of {name}{mark}")


def decode(stored: StoredTensor) -> Task[Literal]:
    return stored.unpack(_packed(array_shape(stored.info)))


def _packed(shape: Shape) -> Shape:
    bits = element_of(shape).bits
    return with_element_bits(shape, bits if bits <= 4 else 0)


def _arrays(name: str, shape: Shape) -> Iterator[tuple[str, Shape]]:
    if shape.is_tuple:
        for number, member in enumerate(shape.tuple_shapes):
            yield from _arrays(f"{name}/{number}", member)
    elif shape.element_type != "token":
        yield name, shape
