"""Files that are one LiteralProto or one TensorProto."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from shapewire._base.limits import MAX_RANK
from shapewire._base.protobuf import parse_message
from shapewire._errors import InvalidArgumentError
from shapewire.v1.tensorflow_data_pb2 import TensorProto, TensorShapeProto
from shapewire_server.formats.dumps.entries import LoadedTensor, Reading, proto_entries
from shapewire_server.formats.dumps.sniffing import first_fields, sniff_fields
from shapewire_server.formats.tensor_proto import read_tensor_proto
from shapewire_server.runtime.allowance import Allowance


def read_literal(data: memoryview, allowance: Allowance) -> Reading:
    return proto_entries("literal", data, allowance)


def read_tensor(data: memoryview, allowance: Allowance) -> Reading:
    yield LoadedTensor("tensor", read_tensor_proto(data, allowance))


def sniff_tensor(data: memoryview) -> None:
    """Refuses other messages, such as a SavedModel, that would read as a tensor of zeros."""
    sniff_fields(data, TensorProto, allow_unknown=False)
    top = first_fields(data)
    shapes = [field for field in top if field.number == TensorProto.TENSOR_SHAPE_FIELD_NUMBER]
    found = (size for shape in shapes for size in _sniffed_sizes(shape.payload))
    sizes = list(itertools.islice(found, MAX_RANK))
    has_values = any(field.number >= TensorProto.TENSOR_CONTENT_FIELD_NUMBER for field in top)
    if all(sizes) and not has_values:
        raise InvalidArgumentError("it has no values; naming this format would read it as zeros")


def _sniffed_sizes(shape: memoryview) -> Iterator[int]:
    sniff_fields(shape, TensorShapeProto, allow_unknown=False)
    for number, _, dimension in first_fields(shape):
        if number == TensorShapeProto.DIM_FIELD_NUMBER:
            sniff_fields(dimension, TensorShapeProto.Dim, allow_unknown=False)
            yield parse_message(TensorShapeProto.Dim, dimension).size
