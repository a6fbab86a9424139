"""Writes TensorFlow's TensorProto. The server reads it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from shapewire._base.buffers import Bytes, bytes_of
from shapewire._base.protobuf import check_message_size, delimited
from shapewire._errors import InvalidArgumentError
from shapewire._literal.conversion import refuse_masked
from shapewire._shape.element_types import TENSORFLOW_STRING, clear_unused_bits, element_type_of
from shapewire._strings import StringsLike, StringTensor
from shapewire.v1.tensorflow_data_pb2 import DataType, TensorProto, TensorShapeProto

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_CONTENT, _STRING_VALUE = 4, 8


def to_tensor_proto(value: ArrayLike | StringsLike) -> bytes:
    """Serializes an array, a Literal or strings as `tf.io.serialize_tensor` does.

    Raises:
        InvalidArgumentError: An element is masked, or the message would pass protobuf's 2 GiB.
    """
    return b"".join(write_tensor_proto(value))


def write_tensor_proto(value: ArrayLike | StringsLike) -> list[Bytes]:
    """Serializes a TensorProto, as buffers to be joined."""
    pieces = _write_message(value)
    check_message_size("TensorProto", pieces)
    return pieces


def _write_message(value: ArrayLike | StringsLike) -> list[Bytes]:
    refuse_masked(value)
    if holds_strings(value):
        strings = StringTensor.from_values(value)  # type: ignore[arg-type]
        pieces = _prologue(TENSORFLOW_STRING, strings.shape)
        for string in strings.reshape(-1).tolist():
            pieces += delimited(_STRING_VALUE, string)
        return pieces
    array = np.asarray(value)
    element = element_type_of(array.dtype)
    if element.tensorflow is None:
        raise InvalidArgumentError(
            f"TensorFlow has no type for {element.name}; widen the array, or use a Literal proto"
        )
    content = clear_unused_bits(bytes_of(array), element).data
    prologue = _prologue(element.tensorflow, array.shape)
    return prologue + delimited(_CONTENT, content) if content else prologue


def holds_strings(value: object) -> bool:
    while isinstance(value, list | tuple) and value:
        value = value[0]
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "OSUT"
    return isinstance(value, StringTensor | bytes | bytearray | str)


def _prologue(data_type: int, dimensions: tuple[int, ...]) -> list[Bytes]:
    shape = TensorShapeProto(dim=[{"size": size} for size in dimensions])
    return [TensorProto(dtype=DataType.Name(data_type), tensor_shape=shape).SerializeToString()]
