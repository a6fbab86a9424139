"""Reads Shape messages. A large tuple is counted first, and then built with pauses."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from shapewire._base.buffers import Bytes
from shapewire._base.limits import KIB, MAX_ARRAY_SHAPE_BYTES, MAX_TUPLE_DEPTH
from shapewire._base.protobuf import DELIMITED, encode_field, fields, parse_message
from shapewire._base.tasks import Task
from shapewire._errors import InvalidArgumentError, ResourceExhaustedError
from shapewire._shape import Shape
from shapewire.v1 import xla_data_pb2

_MEMBER = (xla_data_pb2.Shape.TUPLE_SHAPES_FIELD_NUMBER, DELIMITED)
_BYTES_BETWEEN_PAUSES = 1 * KIB
_MEMORY_PER_BYTE = 96  # Of Shape and Layout objects, for the densest message.


@dataclass(frozen=True)
class Bounds:
    """Limits the memory and the number of arrays that reading a message may take."""

    reserve: Callable[[int], None] = lambda size: None  # Called before each allocation.
    most_arrays: float = math.inf

    def check_arrays(self, count: int) -> None:
        if count > self.most_arrays:
            raise ResourceExhaustedError(f"a tuple has more than {self.most_arrays} members")


def read_shape_proto(
    data: Bytes, bounds: Bounds, build: Callable[[xla_data_pb2.Shape], Shape] = Shape.from_proto
) -> Task[Shape]:
    if len(data) > _BYTES_BETWEEN_PAUSES:
        yield from _count_arrays(data, bounds, 0, 0)
    bounds.reserve(_MEMORY_PER_BYTE * len(data))
    return (yield from _build(data, build))


def _count_arrays(data: Bytes, bounds: Bounds, counted: int, depth: int) -> Task[int]:
    """Adds this shape's arrays to `counted`. A token or an empty tuple counts as one."""
    if depth > MAX_TUPLE_DEPTH:
        raise InvalidArgumentError(f"tuples nest past the limit of {MAX_TUPLE_DEPTH}")
    before, own_bytes = counted, 0
    for field in fields(data):
        if field[:2] == _MEMBER:
            counted = yield from _count_arrays(field.payload, bounds, counted, depth + 1)
            continue
        own_bytes += 1 + len(field.payload)
        if own_bytes > MAX_ARRAY_SHAPE_BYTES:
            raise InvalidArgumentError(
                f"a shape is past the limit of {MAX_ARRAY_SHAPE_BYTES} bytes"
            )
    counted = max(counted, before + 1)
    bounds.check_arrays(counted)
    yield None
    return counted


def _build(data: Bytes, build: Callable[[xla_data_pb2.Shape], Shape]) -> Task[Shape]:
    yield None
    if len(data) <= _BYTES_BETWEEN_PAUSES:
        return build(parse_message(xla_data_pb2.Shape, data))
    members, own_fields = [], []
    for field in fields(data):
        if field[:2] == _MEMBER:
            members.append((yield from _build(field.payload, build)))
        else:
            own_fields.append(encode_field(field))
    own = build(parse_message(xla_data_pb2.Shape, b"".join(own_fields)))
    if not members:
        return own
    return Shape(own.element_type, tuple_shapes=tuple(members))
