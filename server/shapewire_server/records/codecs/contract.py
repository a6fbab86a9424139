"""A feature's stored parts as tensors. A part is one encoded value, or one list of plain ones.

Each becomes some rows of its record: one, if it is a step or has one dimension too few. A bad part
raises ItemError with its own index.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from shapewire._base.buffers import Array, ByteArray
from shapewire._shape import FREE, spell
from shapewire._shape.element_types import ELEMENT_TYPES, STRING, clear_unused_bits
from shapewire._strings import Offsets
from shapewire._wire.features import FeatureSpec, Values
from shapewire_server.formats.spans import Spans, bad_item, first_true
from shapewire_server.formats.tensor_proto import TYPE_NAMES, TensorProtos
from shapewire_server.runtime.allowance import Allowance

_MOST_ITEMS = 1 << 40  # Far past any memory, and yet their sums do not overflow.


class StoredValues(NamedTuple):
    """Where the parts belong. Each array has an item for each part."""

    record: Offsets
    ordinal: Offsets  # Its position among its record's parts.
    is_step: Array
    is_alone: Array  # It is not a step, and its record has no other part.


class Tensors(NamedTuple):
    values: Values
    shapes: Offsets  # A row for each part, of the feature's rank.
    is_whole: Array  # Whether the part is all of its record, and of the feature's rank.


def from_lists(key: FeatureSpec, values: Values, lengths: Offsets, parts: StoredValues) -> Tensors:
    if key.levels > 1 and key.may_be_empty:
        if (index := first_true(~parts.is_step & (lengths > 0))) is not None:
            raise bad_item(
                index,
                f"{key} has two free sizes, but one flat list of {lengths[index]} cannot settle "
                "both; it suits a feature list",
            )
        shapes, is_whole = _inferred(key, lengths, 1, "values", parts)
        shapes[~parts.is_step, 0] = 0
        return Tensors(values, shapes, is_whole)
    return Tensors(values, *_inferred(key, lengths, 1, "values", parts))


def from_raw(key: FeatureSpec, values: Spans, parts: StoredValues) -> Tensors:
    shapes, is_whole = _inferred(key, values.lengths, key.item_size, "bytes", parts)
    return Tensors(_elements(key, values), shapes, is_whole)


def from_raw_with_shapes(
    key: FeatureSpec, values: Spans, parts: StoredValues, sizes: Offsets, size_splits: Offsets
) -> Tensors:
    """`sizes` are those of each record's values in turn."""
    rank, stated = len(key.dimensions), np.diff(size_splits)[parts.record]
    part_counts = np.bincount(parts.record)[parts.record]
    is_whole = parts.is_alone & (stated == rank)
    if (index := first_true(~is_whole & (stated != part_counts * (rank - 1)))) is not None:
        raise bad_item(
            index,
            f"{stated[index]} stored sizes do not describe {part_counts[index]} values of {key}",
        )
    firsts = size_splits[parts.record] + np.where(is_whole, 0, parts.ordinal * (rank - 1) - 1)
    shapes = sizes[firsts[:, None] + np.arange(rank)]
    shapes[~is_whole, 0] = 1
    is_wrong = _differs(key, shapes, parts) | (shapes.prod(1) * key.item_size != values.lengths)
    if (index := first_true(is_wrong)) is not None:
        found = spell(key.type_name, shapes[index, 0 if is_whole[index] else 1 :].tolist())
        raise bad_item(
            index, f"wanted {key}, but got {values.lengths[index]} bytes said to be {found}"
        )
    return Tensors(_elements(key, values), shapes, is_whole)


def from_tensor_protos(
    key: FeatureSpec, messages: Spans, parts: StoredValues, allowance: Allowance
) -> Tensors:
    rank = len(key.dimensions)
    tensors = TensorProtos(messages, rank)
    is_row, shapes = tensors.ranks == rank - 1, tensors.sizes.copy()
    shapes[is_row] = np.roll(shapes[is_row], 1, axis=1)
    shapes[is_row, :1] = 1
    numbers = [number for number, name in TYPE_NAMES.items() if name == key.type_name]
    is_wrong = ~np.isin(tensors.dtypes, numbers) | _differs(key, shapes, parts)
    is_wrong |= ~is_row & ((tensors.ranks != rank) | parts.is_step)
    if (index := first_true(is_wrong)) is not None:
        found = TensorProtos(messages[index : index + 1], max_rank=16).brief(0)
        raise bad_item(
            index, f"wanted {_wanted(key, parts, index)}, but the TensorProto is {found}"
        )
    values: Values
    if key.type_name == STRING:
        values = tensors.read_strings(shapes.prod(1), allowance)
    else:
        values = tensors.read_numbers(ELEMENT_TYPES[key.type_name], shapes.prod(1), allowance)
    return Tensors(values, shapes, parts.is_alone & ~is_row)


def _inferred(
    key: FeatureSpec, amounts: Offsets, per_item: int, unit: str, parts: StoredValues
) -> tuple[Offsets, Array]:
    """Shapes from how many values or bytes each part has, and which parts are whole."""
    first, *inner = key.dimensions or (1,)
    per_row = per_item * math.prod(size for size in inner if size != FREE)
    is_whole = parts.is_alone & (first != FREE)
    rows = np.where(is_whole, first, 1)
    shapes = np.tile(np.array((first, *inner), np.int64), (len(amounts), 1))
    shapes[:, 0], wanted = rows, rows * per_row
    if FREE in inner:
        is_free = np.ones(len(amounts), bool)
        shapes[:, 1 + inner.index(FREE)] = amounts // wanted
    else:
        is_free = ~is_whole & ~parts.is_step & (per_row > 0)
        shapes[is_free, 0] = amounts[is_free] // max(1, per_row)
    fits = np.where(is_free, amounts % np.maximum(1, wanted) == 0, amounts == wanted)
    if (index := first_true(~fits)) is not None:
        amount = f"a multiple of {wanted[index]}" if is_free[index] else wanted[index]
        raise bad_item(
            index, f"{_wanted(key, parts, index)} takes {amount} {unit}, but got {amounts[index]}"
        )
    return shapes[:, : len(key.dimensions)], is_whole


def _differs(key: FeatureSpec, shapes: Offsets, parts: StoredValues) -> Array:
    """Whether each stated shape is impossible, or is not the feature's."""
    wanted = np.array(key.dimensions, np.int64)
    is_other = (shapes != wanted) & (wanted != FREE)
    is_other[~parts.is_alone, :1] = False
    is_huge = np.maximum(shapes, 1).prod(1, np.float64) > _MOST_ITEMS
    differs: Array = (is_other | (shapes < 0)).any(1) | is_huge
    return differs


def _elements(key: FeatureSpec, values: Spans) -> ByteArray:
    return clear_unused_bits(values.gather().data, ELEMENT_TYPES[key.type_name])


def _wanted(key: FeatureSpec, parts: StoredValues, index: int) -> str:
    return f"a row of {key}" if parts.is_step[index] else str(key)
