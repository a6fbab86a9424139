"""Tensors of byte strings, held as one buffer and its offsets."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from shapewire._base.buffers import Array, ByteArray, Bytes, shaped, view_bytes
from shapewire._errors import InvalidArgumentError
from shapewire._shape import check_rank, whole_number
from shapewire.v1 import stream_pb2

Offsets: TypeAlias = NDArray[np.int64]


class StringTensor:
    """Byte strings in a tensor of any rank, with no Python object per element until asked.

    String `i`, in row-major order, is `data[offsets[i]:offsets[i + 1]]`. That is Arrow's
    `large_binary` layout, so Arrow can wrap the two buffers without a copy. Indexing works as in
    NumPy and gives `bytes` or a StringTensor.
    """

    def __init__(
        self,
        data: Bytes | NDArray[np.uint8],
        offsets: Sequence[int] | NDArray[np.int64],
        shape: Sequence[int] | None = None,
    ) -> None:
        """Wraps existing buffers. With no `shape`, the result is a vector."""
        self._data = data if isinstance(data, np.ndarray) else view_bytes(data)
        self._offsets = np.ascontiguousarray(offsets, np.int64)
        if self._data.dtype != np.uint8 or self._data.ndim != 1:
            raise InvalidArgumentError("the data of a StringTensor must be a flat array of uint8")
        self._shape = string_dimensions([len(self._offsets) - 1] if shape is None else shape)
        check_offsets(self._offsets, self.size, len(self._data))

    @classmethod
    def from_values(cls, values: StringsLike) -> StringTensor:
        """Copies `bytes`, nested lists of them, or an array of them. `str` is taken as UTF-8."""
        if isinstance(values, StringTensor):
            return values
        shape, flat = _flatten(values)
        if set(map(type, flat)) - {bytes}:
            flat = [_as_bytes(value, index) for index, value in enumerate(flat)]
        lengths = np.fromiter(map(len, flat), np.int64, len(flat))
        return cls(b"".join(flat), offsets_of(lengths), shape)

    @property
    def data(self) -> NDArray[np.uint8]:
        """All the strings, back to back."""
        return self._data

    @property
    def offsets(self) -> NDArray[np.int64]:
        """`size + 1` positions in `data`, rising from 0 to its length."""
        return self._offsets

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each dimension, counted in strings."""
        return self._shape

    @property
    def ndim(self) -> int:
        """The rank, which is 0 for a single string."""
        return len(self._shape)

    @property
    def size(self) -> int:
        """How many strings it has in all."""
        return math.prod(self._shape)

    def reshape(self, *shape: int | Sequence[int]) -> StringTensor:
        """The same strings in another shape, without a copy. One size may be -1."""
        stand_in: Any = np.broadcast_to(0, self._shape)
        try:
            return StringTensor(self._data, self._offsets, stand_in.reshape(*shape).shape)
        except ValueError as error:
            raise InvalidArgumentError(str(error)) from None

    def tolist(self) -> Any:
        """Nested lists of `bytes`; bare `bytes` at rank 0."""
        return self._flat_list() if self.ndim == 1 else self.to_numpy().tolist()

    def to_numpy(self) -> Array:
        """An object array of `bytes`."""
        return shaped(np.fromiter(self._flat_list(), object, self.size), self._shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a StringTensor cannot become an array without a copy")
        return np.asarray(self.to_numpy(), dtype)

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("a StringTensor of rank 0 has no length")
        return self._shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        # A row or a slice of rows is a view, and costs nothing for the rest of the tensor.
        if self._shape and _is_position(key):
            row = range(self._shape[0])[key]
            return self._rows(row, row + 1, self._shape[1:])._or_bytes()
        if self._shape and isinstance(key, slice) and key.step in (None, 1):
            rows = range(self._shape[0])[key]
            return self._rows(rows.start, rows.start + len(rows), (len(rows), *self._shape[1:]))
        if isinstance(key, tuple) and 0 < len(key) <= self.ndim and all(map(_is_position, key)):
            return self[key[0]][key[1:]] if key[1:] else self[key[0]]
        chosen = np.asarray(np.arange(self.size).reshape(self._shape)[key])
        starts, ends = self._offsets[chosen.ravel()], self._offsets[chosen.ravel() + 1]
        data = b"".join(self._data[start:end].data for start, end in zip(starts, ends, strict=True))
        return StringTensor(data, offsets_of(ends - starts), chosen.shape)._or_bytes()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, StringTensor):
            return NotImplemented
        return (
            self._shape == other._shape
            and np.array_equal(self._offsets, other._offsets)
            and np.array_equal(self._data, other._data)
        )

    def __repr__(self) -> str:
        return f"<StringTensor {list(self._shape)}, {len(self._data)} bytes>"

    def _rows(self, start: int, stop: int, shape: tuple[int, ...]) -> StringTensor:
        stride = math.prod(self._shape[1:])
        offsets = self._offsets[start * stride : stop * stride + 1]
        data = self._data[offsets[0] : offsets[-1]]
        return trusted_strings(data, offsets - offsets[0], shape)

    def _or_bytes(self) -> StringTensor | bytes:
        return self if self._shape else self._data.tobytes()

    def _flat_list(self) -> list[bytes]:
        data = self._data.tobytes()
        return [data[start:end] for start, end in itertools.pairwise(self._offsets.tolist())]


StringsLike: TypeAlias = StringTensor | Bytes | str | Sequence[Any] | Array


def trusted_strings(data: ByteArray, offsets: Offsets, shape: tuple[int, ...]) -> StringTensor:
    """Makes a StringTensor with no checks, from buffers that are right by construction."""
    strings = object.__new__(StringTensor)
    strings._data, strings._offsets, strings._shape = data, offsets, shape
    return strings


def offsets_of(lengths: Array) -> Offsets:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def string_dimensions(sizes: Sequence[int]) -> tuple[int, ...]:
    check_rank(len(sizes))
    dimensions = tuple(whole_number("a dimension's size", size) for size in sizes)
    if math.prod(dimensions) >= 1 << 60:
        raise InvalidArgumentError("the dimensions give 2^60 strings or more")
    return dimensions


def _check_count(offsets: Offsets, count: int) -> None:
    if offsets.shape != (count + 1,):
        raise InvalidArgumentError(
            f"{count} strings need {count + 1} offsets, but got {offsets.size}"
        )


def check_offsets(offsets: Offsets, count: int, data_bytes: int) -> None:
    _check_count(offsets, count)
    if offsets[0] != 0 or offsets[-1] != data_bytes:
        raise InvalidArgumentError(
            f"offsets must run from 0 to {data_bytes}, but run from {offsets[0]} to {offsets[-1]}"
        )
    falls = offsets[1:] < offsets[:-1]
    if falls.any():
        raise InvalidArgumentError(f"string {falls.argmax()} ends before it starts")


def _is_position(key: object) -> bool:
    return isinstance(key, int | np.integer) and not isinstance(key, bool)


def _flatten(values: Any) -> tuple[tuple[int, ...], list[Any]]:
    if isinstance(values, np.ndarray):
        if values.dtype.kind == "S":
            raise InvalidArgumentError(
                f"an array of dtype {values.dtype} cannot tell trailing NUL bytes from padding; "
                "pass a list of bytes or an array of dtype object"
            )
        return values.shape, values.ravel().tolist()
    if not isinstance(values, list | tuple):
        return (), [values]
    if not values or not isinstance(values[0], list | tuple | np.ndarray):
        return (len(values),), list(values)
    rows = [_flatten(row) for row in values]
    for index, (shape, _) in enumerate(rows):
        if shape != rows[0][0]:
            raise InvalidArgumentError(
                f"row {index} has shape {list(shape)}, but row 0 has {list(rows[0][0])}"
            )
    return (len(rows), *rows[0][0]), [value for _, flat in rows for value in flat]


def _as_bytes(value: object, index: int) -> bytes:
    if isinstance(value, str):
        try:
            return value.encode()
        except UnicodeEncodeError as error:
            raise InvalidArgumentError(
                f"element {index} is not valid text: {error.reason}"
            ) from None
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    raise InvalidArgumentError(f"element {index} must be bytes, but is {type(value).__name__}")


def strings_to_message(strings: StringTensor) -> stream_pb2.StringTensor:
    message = stream_pb2.StringTensor()
    fill_message(message, strings.shape, strings.offsets, strings.data.tobytes())
    return message


def fill_message(
    message: stream_pb2.StringTensor, sizes: Sequence[int], offsets: Offsets, data: bytes
) -> None:
    message.dimensions.extend(sizes)
    message.lengths.extend((offsets[1:] - offsets[:-1]).tolist())
    message.data = data


def strings_from_message(message: stream_pb2.StringTensor) -> StringTensor:
    data, lengths = message.data, list(message.lengths)
    if sum(lengths) != len(data):
        raise InvalidArgumentError(
            f"the {len(lengths)} lengths add up to {sum(lengths)} bytes, but data has {len(data)}"
        )
    is_vector = not message.dimensions and len(lengths) != 1
    shape = (len(lengths),) if is_vector else string_dimensions(message.dimensions)
    offsets = np.array([0, *itertools.accumulate(lengths)], np.int64)
    _check_count(offsets, math.prod(shape))
    return trusted_strings(view_bytes(data), offsets, shape)
