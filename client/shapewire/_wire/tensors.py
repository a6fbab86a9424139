"""Tensors in a stream: a TensorInfo in a header, and the bytes that it announces."""

from __future__ import annotations

import math
from functools import cache, lru_cache
from typing import Any, TypeAlias

import numpy as np

from shapewire._base.buffers import Array, Bytes, bytes_of, shaped
from shapewire._errors import InvalidArgumentError
from shapewire._literal import Literal, dynamic_sizes_of, literal_over, memory_of
from shapewire._shape import Shape, bounds_of, brief, host_bytes, is_dynamic, is_row_major, on_host
from shapewire._shape.element_types import ELEMENT_TYPES, STRING, clear_unused_bits, element_type_of
from shapewire._strings import Offsets, StringTensor, string_dimensions
from shapewire._wire.streams import StreamReader
from shapewire.v1 import stream_pb2, xla_data_pb2

Tensor: TypeAlias = Literal | StringTensor

_element_type_of = cache(element_type_of)  # NumPy is slow to name a dtype.


@lru_cache(maxsize=256)
def array_info(shape: Shape) -> stream_pb2.TensorInfo:
    """Announces an array that is read at its bounds. The result is shared: never change it."""
    sizes = bounds_of(shape) if is_dynamic(shape) else ()
    if any(size >= 1 << 31 for size in sizes):
        raise InvalidArgumentError(f"{brief(shape)}: a dynamic array's sizes must be below 2^31")
    return stream_pb2.TensorInfo(array=on_host(shape).to_proto(), dynamic_sizes=sizes)


@lru_cache(maxsize=256)
def row_major_info(element_type: str, sizes: tuple[int, ...]) -> stream_pb2.TensorInfo:
    """Announces a static row-major array. The result is shared: never change it."""
    return array_info(Shape(element_type, sizes))


def values_info(type_name: str, sizes: tuple[int, ...], string_bytes: int) -> stream_pb2.TensorInfo:
    """Announces strings, or a static row-major array: all that queues and records hold."""
    if type_name == STRING:
        strings = stream_pb2.StringsInfo(dimensions=sizes, data_bytes=string_bytes)
        return stream_pb2.TensorInfo(strings=strings)
    return row_major_info(type_name, sizes)


def announced_values(info: stream_pb2.TensorInfo) -> tuple[str, tuple[int, ...], int]:
    """Undoes `values_info`. Returns the type, the sizes, and how many bytes follow."""
    if info.HasField("strings"):
        size = 8 * (string_count(info.strings) + 1) + info.strings.data_bytes
        return STRING, string_dimensions(info.strings.dimensions), size
    return _values(announced_shape(info))


@lru_cache(maxsize=256)
def _values(shape: Shape) -> tuple[str, tuple[int, ...], int]:
    if is_dynamic(shape) or not is_row_major(shape):
        raise InvalidArgumentError(f"a component must be static and row-major, but is {shape}")
    return shape.element_type, bounds_of(shape), host_bytes(shape)


def lay_out_values(values: Array | StringTensor) -> tuple[stream_pb2.TensorInfo, list[Bytes]]:
    if isinstance(values, StringTensor):
        return tensor_info(values), tensor_bytes(values)
    element = _element_type_of(values.dtype)
    data = clear_unused_bits(bytes_of(values), element).data
    return row_major_info(element.name, values.shape), [data]


def offsets_bytes(offsets: Offsets) -> Bytes:
    return offsets.view(np.uint8).data


def strings_info(strings: StringTensor) -> stream_pb2.StringsInfo:
    return stream_pb2.StringsInfo(dimensions=strings.shape, data_bytes=len(strings.data))


def tensor_info(tensor: Tensor) -> stream_pb2.TensorInfo:
    if isinstance(tensor, StringTensor):
        return stream_pb2.TensorInfo(strings=strings_info(tensor))
    return stream_pb2.TensorInfo(
        array=tensor.shape.to_proto(), dynamic_sizes=dynamic_sizes_of(tensor)
    )


def tensor_bytes(tensor: Tensor) -> list[Bytes]:
    if isinstance(tensor, StringTensor):
        return [offsets_bytes(tensor.offsets), np.ascontiguousarray(tensor.data).data]
    return [memory_of(tensor).data]


def string_count(info: stream_pb2.StringsInfo) -> int:
    return math.prod(string_dimensions(info.dimensions))


async def read_offsets(stream: StreamReader, count: int) -> Offsets:
    return (await stream.read(8 * (count + 1))).view(np.int64)


async def read_strings(stream: StreamReader, info: stream_pb2.StringsInfo) -> StringTensor:
    offsets = await read_offsets(stream, string_count(info))
    return StringTensor(await stream.read(info.data_bytes), offsets, info.dimensions)


async def read_array(stream: StreamReader, info: stream_pb2.TensorInfo) -> Literal:
    shape = announced_shape(info)
    memory = await stream.read(host_bytes(shape))
    return literal_over(shape, memory, info.dynamic_sizes)


async def read_tensor(stream: StreamReader, info: stream_pb2.TensorInfo) -> Tensor:
    if info.HasField("strings"):
        return await read_strings(stream, info.strings)
    return await read_array(stream, info)


async def read_values(stream: StreamReader, info: stream_pb2.TensorInfo) -> Any:
    """Reads what `values_info` announces, as an ndarray or a StringTensor."""
    if info.HasField("strings"):
        return await read_strings(stream, info.strings)
    name, sizes, size = announced_values(info)
    return shaped((await stream.read(size)).view(ELEMENT_TYPES[name].dtype), sizes)


def announced_shape(info: stream_pb2.TensorInfo) -> Shape:
    return parsed_shape(info.array)


def parsed_shape(message: xla_data_pb2.Shape) -> Shape:
    """Does as `Shape.from_proto`, with a cache for short messages."""
    serialized = message.SerializeToString()
    return _parse_shape(serialized) if len(serialized) < 256 else Shape.from_proto(message)


@lru_cache(maxsize=256)  # Batches announce the same few shapes again and again.
def _parse_shape(message: bytes) -> Shape:
    return Shape.from_proto(xla_data_pb2.Shape.FromString(message))
