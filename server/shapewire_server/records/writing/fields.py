"""Turns one feature's values into the lists of its keys in an Example."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from zlib_ng import zlib_ng

from shapewire._base.buffers import Array, bytes_of
from shapewire._errors import InvalidArgumentError
from shapewire._features import Image, Ragged
from shapewire._features.encodings import ENCODINGS
from shapewire._shape import FREE
from shapewire._shape.element_types import ELEMENT_TYPES, STRING
from shapewire._strings import Offsets, StringTensor
from shapewire._wire.features import FeatureSpec
from shapewire_server.records.examples.lists import FLOAT_LIST
from shapewire_server.records.examples.plans import keys_of, stored_kind
from shapewire_server.records.writing.declaring import Wanted
from shapewire_server.records.writing.images import encoded_images
from shapewire_server.records.writing.values import (
    Tensor,
    rows_in,
    splits_of,
    tensor_of,
)

Lists: TypeAlias = tuple[Array, Offsets, Offsets]  # As in native/example_encoder.h.

_NONE = np.empty(0, np.int64)
_MOST_PLAIN_VALUES = 1 << 15  # So that no record of such lists can pass 2 GiB.


class Encoded(NamedTuple):
    lists: Sequence[Lists | None]  # For each key.
    lengths: Sequence[Any] = ()  # For each level of sequences, the length of each.


class Field:
    """Encodes one feature.

    Args:
        stored: The feature as the folder declares it.
        image: Set if the folder declares its values to be images.
        class_count: Not 0 if the folder declares them to be class labels with names.
    """

    def __init__(
        self, wanted: Wanted, stored: FeatureSpec, image: Image | None, class_count: int
    ) -> None:
        self.name = stored.name
        self.keys = keys_of(stored)
        self.sequences = stored.sequences
        self._stored = stored
        self._image = image
        self._class_count = class_count
        # A folder does not keep the fixed lengths of nested sequences apart from free ones.
        self._dimensions = (wanted.spec if wanted.feature else stored).dimensions
        self._depth = stored.row_lengths + 1 if stored.row_lengths else len(stored.sequences)
        if image:
            self._depth = len(self._dimensions)
        self._sizes = self._dimensions[self._depth :]  # Of one tensor.
        self._has_one_block = not image and FREE not in self._sizes
        self._default = wanted.spec.default
        self._is_optional = stored.default is not None and not (stored.is_ragged or stored.encoding)
        self._list_type = np.float32 if stored_kind(stored) == FLOAT_LIST else np.int64
        is_checked = stored.encoding or class_count or stored.type_name in (STRING, "f64")
        is_plain = not (is_checked or self._depth or FREE in self._dimensions[1:])
        self._plain_type = ELEMENT_TYPES[stored.type_name].dtype if is_plain else None

    def plain_list(self, value: Any) -> Array | None:
        """Returns the list of a small array that needs only its type and shape checked, or None."""
        if type(value) is not np.ndarray or value.dtype is not self._plain_type:
            return None
        shape, wanted = value.shape, self._dimensions
        fits = shape == wanted or (bool(shape) and (FREE, *shape[1:]) == wanted)
        is_small = value.size <= _MOST_PLAIN_VALUES
        return np.ascontiguousarray(value, self._list_type) if fits and is_small else None

    def encode(self, value: Any) -> Encoded:
        """Encodes one record's value, which is None if the record has none."""
        if value is None:
            if self._is_optional:
                return Encoded([None])
            value = self._default_value()
        if not self._depth and not self._image and not self._stored.encoding:
            return Encoded([self._list(self._tensor(value, self._sizes))])
        items, lengths = [value], []
        for level, size in enumerate(self._dimensions[: self._depth], 1):
            if level == self._depth and self._has_one_block:
                blocks = [self._tensor(item, (size, *self._sizes)) for item in items]
                lengths.append(list(map(len, blocks)))
                values = [self._list_of_rows(self._joined(blocks, (0, *self._sizes)))]
                break
            rows = [rows_in(item, size) for item in items]
            lengths.append(list(map(len, rows)))
            items = list(itertools.chain.from_iterable(rows))
        else:
            values = self._lists_of_each(items)
        return Encoded([*map(_integers, lengths[1:]), *values], lengths)

    def encode_column(self, column: Any) -> Encoded | None:
        """Encodes a batch's values at once, or returns None if they must go one by one."""
        dimensions, is_encoded = self._dimensions, bool(self._stored.encoding)
        if self._image or self._depth > 1 or FREE in dimensions[1:]:
            return None
        if isinstance(column, Ragged) and self._stored.may_be_empty:
            splits, rows = splits_of(column), self._tensor(column.values, dimensions)
        elif not isinstance(column, np.ndarray | StringTensor):
            return None
        elif not dimensions or not (self._depth or self._stored.is_ragged):
            return Encoded([self._list_of_rows(self._tensor(column, (FREE, *dimensions)))])
        else:
            block = self._tensor(column, (FREE, *dimensions))
            rows = block.reshape((math.prod(block.shape[:2]), *dimensions[1:]))
            splits = np.arange(len(block) + 1) * block.shape[1]
        if is_encoded and not self._depth:
            return None
        values, bounds, _ = self._list_of_rows(rows)
        each = 1 if is_encoded else math.prod(dimensions[1:])
        return Encoded([(values, bounds, splits * each)], [np.diff(splits).tolist()])

    def _default_value(self) -> Any:
        if self._default is None:
            raise InvalidArgumentError("the record has no value for it, and it has no default")
        values = self._default
        if isinstance(values, StringTensor):
            values = values.to_numpy()
        else:
            values = values.view(ELEMENT_TYPES[self._stored.type_name].dtype)
        if not len(values):
            return []
        if len(values) == 1 and FREE not in self._dimensions:
            return np.broadcast_to(values[0:1].reshape(()), self._dimensions)
        return values.reshape(self._dimensions)

    def _tensor(self, value: Any, sizes: Sequence[int]) -> Tensor:
        return tensor_of(value, self._stored.type_name, sizes)

    def _joined(self, blocks: list[Tensor], empty_shape: tuple[int, ...]) -> Tensor:
        if len(blocks) == 1:
            return blocks[0]
        if not blocks:
            return self._tensor([], empty_shape)
        joined = np.concatenate(blocks)
        return StringTensor.from_values(joined) if self._stored.type_name == STRING else joined

    def _lists_of_each(self, items: list[Any]) -> list[Lists]:
        """Stores each item as one bytes value: an image, or a tensor's elements."""
        if self._image:
            return [self._list(encoded_images(items, self._image))]
        tensors = [self._tensor(item, self._sizes) for item in items]
        values = _strings(list(map(self._raw, tensors)))
        if ENCODINGS[self._stored.encoding].has_shape_key:
            return [_integers([size for tensor in tensors for size in tensor.shape]), values]
        return [values]

    def _list_of_rows(self, rows: Tensor) -> Lists:
        """Stores tensors of one shape, which are the rows of `rows`."""
        if not self._stored.encoding:
            return self._list(rows)
        assert isinstance(rows, np.ndarray)
        if self._stored.compression:
            return _strings([self._raw(rows[at, ...]) for at in range(len(rows))])
        size = math.prod(rows.shape[1:]) * rows.itemsize
        return bytes_of(rows), np.arange(len(rows) + 1) * size, _NONE

    def _raw(self, tensor: Tensor) -> bytes:
        assert isinstance(tensor, np.ndarray)
        data = bytes_of(tensor)
        return zlib_ng.compress(data.data) if self._stored.compression else data.tobytes()

    def _list(self, tensor: Tensor) -> Lists:
        if isinstance(tensor, StringTensor):
            return np.ascontiguousarray(tensor.data), tensor.offsets, _NONE
        if self._stored.type_name == "f64":
            _check_not_rounded(tensor)
        if self._class_count and tensor.size:
            _check_labels(tensor, self._class_count)
        return np.ascontiguousarray(tensor, self._list_type), _NONE, _NONE


def _integers(numbers: list[int]) -> Lists:
    return np.array(numbers, np.int64), _NONE, _NONE


def _strings(values: list[bytes]) -> Lists:
    bounds = np.array([0, *itertools.accumulate(map(len, values))], np.int64)
    return np.frombuffer(b"".join(values), np.uint8), bounds, _NONE


def _check_not_rounded(numbers: Array) -> None:
    with np.errstate(over="ignore"):
        is_lost = (numbers.astype(np.float32) != numbers) & ~np.isnan(numbers)
    if is_lost.any():
        raise InvalidArgumentError(
            f"the folder stores it in a float_list, which would round {numbers[is_lost][0]}; "
            "round it to f32 yourself, or write a new folder"
        )


def _check_labels(labels: Array, count: int) -> None:
    if (is_wrong := (labels < -1) | (labels >= count)).any():
        raise InvalidArgumentError(
            f"wanted a class from 0 to {count - 1}, or -1 for none, but got {labels[is_wrong][0]}"
        )
