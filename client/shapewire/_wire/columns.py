"""The columns of a run of records, as tensors in a stream.

A column's buffers come in this order: its offsets, if it holds strings; its elements; the splits of
each ragged level, from the outside in; and with several levels, its records' shapes. A run may have
thousands of columns, so what they share is worked out once.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from shapewire._base.buffers import Array, ByteArray, shaped
from shapewire._base.limits import KIB
from shapewire._features import Column, Ragged
from shapewire._features.ragged import ragged_of
from shapewire._shape.element_types import ELEMENT_TYPES, STRING
from shapewire._strings import Offsets, StringTensor, trusted_strings
from shapewire._wire.features import ColumnType
from shapewire._wire.streams import StreamReader
from shapewire._wire.tensors import read_offsets, read_strings, read_values, values_info
from shapewire.v1 import records_pb2, stream_pb2

NARROWED_BYTES = 128 * KIB  # Smaller columns are never sent as a narrower type.


def value_buffer_count(feature: ColumnType) -> int:
    return 2 if feature.type_name == STRING else 1


def buffer_count(feature: ColumnType) -> int:
    return value_buffer_count(feature) + _index_count(feature)


def _index_count(feature: ColumnType) -> int:
    """Counts the tensors that follow a column's values."""
    return feature.levels + 1 if feature.levels > 1 else feature.levels


class FlatColumn(NamedTuple):
    offsets: Offsets | None
    data: ByteArray
    row_splits: Offsets | None


def flat_columns(
    features: Sequence[ColumnType], buffers: Iterable[ByteArray]
) -> Iterator[FlatColumn]:
    """Groups a run's buffers into columns, each of at most one ragged level."""
    rest = iter(buffers)
    for feature in features:
        offsets = next(rest).view(np.int64) if feature.type_name == STRING else None
        yield FlatColumn(
            offsets, next(rest), next(rest).view(np.int64) if feature.is_ragged else None
        )


def only_record(features: Sequence[ColumnType], buffers: Iterable[ByteArray]) -> list[Any]:
    """Returns each feature's value, from the buffers of a run of one record."""
    rest, values = iter(buffers), []
    for feature in features:
        sizes = (-1, *feature.sizes) if feature.levels else feature.sizes
        value: Any
        if feature.type_name != STRING:
            value = shaped(next(rest).view(ELEMENT_TYPES[feature.type_name].dtype), sizes)
        else:
            offsets, data = next(rest).view(np.int64), next(rest)
            shape = ((len(offsets) - 1) // feature.items, *sizes[1:]) if feature.levels else sizes
            value = trusted_strings(data, offsets, shape) if shape else data.tobytes()
        if feature.levels:
            outermost, *inner = (next(rest).view(np.int64) for _ in range(_index_count(feature)))
            if inner:
                value = _nested(value, [outermost, *inner[:-1], inner[-1][None]]).rows()[0]
        values.append(value)
    return values


class Announcer:
    """Makes the header of each run of one read.

    Attributes:
        wide: The tensor and the buffer of each s64 feature's values.
    """

    def __init__(self, features: Sequence[ColumnType]) -> None:
        self._features = features
        self._last = records_pb2.RecordRun()
        # Each column whose sizes the count does not settle, with its first tensor and buffer.
        self._varying: list[tuple[ColumnType, int, int]] = []
        self.wide: list[tuple[int, int]] = []
        tensor = buffer = 0
        for feature in features:
            if feature.type_name == "s64":
                self.wide.append((tensor, buffer))
            if buffer_count(feature) > 1:
                self._varying.append((feature, tensor, buffer))
            tensor += 1 + _index_count(feature)
            buffer += buffer_count(feature)

    def header(self, count: int, buffers: Sequence[ByteArray]) -> records_pb2.RecordRun:
        header = records_pb2.RecordRun()
        if not count:
            return header
        if self._last.count != count:
            self._last = records_pb2.RecordRun(count=count, tensors=self._tensors(count))
        header.CopyFrom(self._last)
        for feature, tensor, buffer in self._varying:
            info, rows = header.tensors[tensor], len(buffers[buffer]) // feature.item_size
            if feature.type_name == STRING:
                info.strings.data_bytes, rows = len(buffers[buffer + 1]), rows - 1
            if feature.is_ragged:
                sizes = info.strings if feature.type_name == STRING else info.array
                sizes.dimensions[0] = rows // feature.items
            for level in range(1, feature.levels):
                splits = buffers[buffer + value_buffer_count(feature) + level]
                header.tensors[tensor + 1 + level].array.dimensions[0] = len(splits) // 8
        return header

    def _tensors(self, count: int) -> Iterator[stream_pb2.TensorInfo]:
        for feature in self._features:
            yield values_info(feature.type_name, (count, *feature.sizes), 0)
            yield from [values_info("s64", (count + 1,), 0)] * feature.levels
            if feature.levels > 1:
                yield values_info("s64", (count, feature.levels), 0)


class Receiver:
    """Reads the columns that each run of one read announces."""

    def __init__(self, features: Sequence[ColumnType]) -> None:
        self._columns = [
            (
                f,
                f.items * f.item_size,
                None if f.type_name == STRING else ELEMENT_TYPES[f.type_name].dtype,
            )
            for f in features
        ]

    async def read(self, reply: StreamReader, run: records_pb2.RecordRun) -> list[Column]:
        columns: list[Column] = []
        count, tensors, at = run.count, run.tensors, 0
        for feature, row_bytes, dtype in self._columns if count else ():
            values: Array | StringTensor
            if dtype is None:
                values = await read_strings(reply, tensors[at].strings)
            else:
                rows = tensors[at].array.dimensions[0] if feature.is_ragged else count
                if rows * row_bytes < NARROWED_BYTES:
                    values = shaped(
                        (await reply.read(rows * row_bytes)).view(dtype), (rows, *feature.sizes)
                    )
                else:
                    values = (await read_values(reply, tensors[at])).astype(dtype, copy=False)
            if feature.is_ragged:
                indexes = tensors[at + 1 : at + 1 + _index_count(feature)]
                columns.append(await _read_levels(reply, values, indexes))
                at += len(indexes)
            else:
                columns.append(values)
            at += 1
        return columns

    def empty(self) -> list[Column]:
        """Returns the columns of no records."""
        columns = []
        for feature, _, dtype in self._columns:
            shape = 0, *feature.sizes
            column: Column = (
                StringTensor(b"", [0], shape) if dtype is None else np.empty(shape, dtype)
            )
            for _level in range(feature.levels):
                column = Ragged(column, np.zeros(1, np.int64))
            columns.append(column)
        return columns


async def _read_levels(
    reply: StreamReader, values: Column, indexes: Sequence[stream_pb2.TensorInfo]
) -> Ragged:
    if len(indexes) == 1:
        return Ragged(values, await read_offsets(reply, indexes[0].array.dimensions[0] - 1))
    return _nested(values, [await read_values(reply, info) for info in indexes])


def _nested(values: Column, indexes: Sequence[Any]) -> Ragged:
    outermost, *inner, shapes = indexes
    for splits in reversed(inner):
        values = Ragged(values, splits)
    return ragged_of(values, outermost, shapes)
