"""Literal messages to and from their bytes, with no Python object per element."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from google.protobuf.descriptor import FieldDescriptor
from numpy.typing import DTypeLike

from shapewire._base.buffers import Array, ByteArray, Bytes, view_bytes
from shapewire._base.limits import MAX_RANK
from shapewire._base.protobuf import (
    NUMBERS,
    Field,
    check_message_size,
    count_varints,
    decode_varints,
    delimited,
    encode_varints,
    fields,
    parse_message,
)
from shapewire._base.tasks import Task, complete
from shapewire._errors import InvalidArgumentError, located, shortened
from shapewire._literal import Literal, dynamic_sizes_of, literal_over, members_of, memory_of
from shapewire._shape import Shape, brief, element_of, host_bytes, is_dynamic, serialized
from shapewire._shape.element_types import ElementType, clear_unused_bits
from shapewire._shape.proto import Bounds, read_shape_proto
from shapewire.v1 import xla_data_pb2

_MESSAGE = xla_data_pb2.Literal
_VARINT_TYPES = ("pred", "s32", "s64", "u32", "u64")
_VIEW_BYTES = 256  # Of a memoryview in a list.


def write_literal_proto(literal: Literal) -> list[Bytes]:
    """Serializes a Literal message, as buffers to be joined."""
    pieces = _write_message(literal)
    check_message_size("LiteralProto", pieces)
    return pieces


def literal_proto_bytes(literal: Literal) -> bytes:
    return b"".join(write_literal_proto(literal))


def _write_message(literal: Literal) -> list[Bytes]:
    shape = literal.shape
    found = [delimited(_MESSAGE.SHAPE_FIELD_NUMBER, serialized(shape))]
    for member in members_of(literal):
        found.append(delimited(_MESSAGE.TUPLE_LITERALS_FIELD_NUMBER, *_write_message(member)))
    if dynamic_sizes_of(literal):
        sizes = encode_varints(np.array(dynamic_sizes_of(literal)))
        found.append(delimited(_MESSAGE.DYNAMIC_SIZES_FIELD_NUMBER, *sizes))
    if len(memory_of(literal)):
        number = _data_field(element_of(shape)).number
        # Protobuf writes fields in the order of their numbers.
        is_before_sizes = number < _MESSAGE.DYNAMIC_SIZES_FIELD_NUMBER
        found.insert(1 if is_before_sizes else len(found), _write_elements(literal, number))
    return list(itertools.chain.from_iterable(found))


def _write_elements(literal: Literal, number: int) -> list[Bytes]:
    """Serializes an array's elements as field `number`."""
    if literal.shape.element_type in _VARINT_TYPES:
        return delimited(number, *encode_varints(memory_of(literal).view(literal.shape.dtype)))
    return delimited(number, memory_of(literal).data)


def read_literal_proto(data: Bytes) -> Literal:
    return complete(read_literal_task(data, Bounds()))


def read_literal_task(data: Bytes, bounds: Bounds, wanted: Shape | None = None) -> Task[Literal]:
    """Reads a Literal message, with pauses. Arrays are views of `data` where they can be."""
    payloads = yield from _payloads(data, bounds)
    shape = yield from _read_shape(payloads[_MESSAGE.SHAPE_FIELD_NUMBER], bounds)
    if wanted is not None and shape != wanted:
        raise InvalidArgumentError(
            f"its tuple says it is {shortened(str(wanted), 120)}, "
            f"but it is {shortened(str(shape), 120)}"
        )
    if shape.is_tuple:
        members = payloads[_MESSAGE.TUPLE_LITERALS_FIELD_NUMBER]
        return Literal.from_tuple((yield from _read_members(shape, members, bounds)))
    if not shape.is_array:
        return Literal(shape)
    number = _data_field(element_of(shape)).number
    memory = yield from _read_elements(shape, payloads[number], bounds)
    if not is_dynamic(shape):
        return literal_over(shape, memory)
    sizes = yield from _read_varints(payloads[_MESSAGE.DYNAMIC_SIZES_FIELD_NUMBER], "i4", bounds)
    return literal_over(shape, memory, sizes[: MAX_RANK + 1].tolist())


def _read_shape(payloads: list[memoryview], bounds: Bounds) -> Task[Shape]:
    if not payloads:
        raise InvalidArgumentError("the literal has no shape")
    return (yield from read_shape_proto(_joined(payloads, bounds), bounds, _literal_shape))


def _literal_shape(message: xla_data_pb2.Shape) -> Shape:
    """Reads a shape under the stricter rules that XLA has for a literal's."""
    shape = Shape.from_proto(message)
    _check_literal_shape(shape, message)
    return shape


def _check_literal_shape(shape: Shape, message: xla_data_pb2.Shape) -> None:
    if shape.element_type in ("opaque", "buffer"):
        raise InvalidArgumentError(f"a literal cannot have the shape {brief(shape)}")
    if shape.is_array and not message.HasField("layout"):
        raise InvalidArgumentError(f"the literal's shape {brief(shape)} has no layout")
    if bits := message.layout.element_size_in_bits:
        raise InvalidArgumentError(f"a literal's element_size_in_bits must be 0, but is {bits}")
    for member, member_message in zip(shape.tuple_shapes, message.tuple_shapes, strict=True):
        _check_literal_shape(member, member_message)


def _payloads(data: Bytes, bounds: Bounds) -> Task[dict[int, list[memoryview]]]:
    payloads: dict[int, list[memoryview]] = defaultdict(list)
    members = payloads[_MESSAGE.TUPLE_LITERALS_FIELD_NUMBER]
    for field in fields(data, gather_numbers=True):
        for number, _, payload in _packed(field, bounds) if field.wire_type == NUMBERS else [field]:
            bounds.reserve(_VIEW_BYTES)
            payloads[number].append(payload)
        bounds.check_arrays(len(members))
        yield None
    return payloads


def _packed(numbers: Field, bounds: Bounds) -> Iterator[Field]:
    """Packs numbers that each have a field of their own, which is valid but not how XLA writes."""
    bounds.reserve(len(numbers.payload))
    message = parse_message(_MESSAGE, numbers.payload)
    message.DiscardUnknownFields()
    return fields(message.SerializeToString())


def _read_members(shape: Shape, payloads: list[memoryview], bounds: Bounds) -> Task[list[Literal]]:
    if len(payloads) != len(shape.tuple_shapes):
        raise InvalidArgumentError(
            f"{brief(shape)} has {len(shape.tuple_shapes)} members, but got {len(payloads)}"
        )
    members = []
    for index, (payload, wanted) in enumerate(zip(payloads, shape.tuple_shapes, strict=True)):
        try:
            members.append((yield from read_literal_task(payload, bounds, wanted)))
        except InvalidArgumentError as error:
            raise located(error, f"member {index}") from None
    return members


def _read_elements(shape: Shape, payloads: list[memoryview], bounds: Bounds) -> Task[ByteArray]:
    element, field = element_of(shape), _data_field(element_of(shape))
    if field.type == FieldDescriptor.TYPE_BYTES:
        payloads = payloads[-1:]  # Not a repeated field: the last one wins.
    if element.name in _VARINT_TYPES:
        unit, wanted, got = "values", shape.element_count, sum(map(count_varints, payloads))
    else:
        unit, wanted, got = "bytes", host_bytes(shape), sum(map(len, payloads))
    if got != wanted:
        raise InvalidArgumentError(
            f"{brief(shape)} needs {wanted} {unit} in {field.name}, but got {got}"
        )
    if element.name in _VARINT_TYPES:
        return (yield from _read_varints(payloads, element.dtype, bounds)).view(np.uint8)
    if element.bits < 8:
        bounds.reserve(host_bytes(shape))
    return clear_unused_bits(view_bytes(_joined(payloads, bounds)), element)


def _read_varints(payloads: list[memoryview], dtype: DTypeLike, bounds: Bounds) -> Task[Array]:
    joined = _joined(payloads, bounds)
    count = count_varints(joined)
    bounds.reserve(count * np.dtype(dtype).itemsize)
    values = np.empty(count, dtype)
    yield from decode_varints(joined, values)
    return values


def _joined(payloads: list[memoryview], bounds: Bounds) -> Bytes:
    if len(payloads) == 1:
        return payloads[0]
    bounds.reserve(sum(map(len, payloads)))
    return b"".join(payloads)


def _data_field(element: ElementType) -> Any:
    return _MESSAGE.DESCRIPTOR.fields_by_name[element.name + "s"]
