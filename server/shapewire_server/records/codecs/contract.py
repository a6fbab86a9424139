"""What every codec does, and the rules of shape that they share.

A stored value is one bytes value, or one plain list. It becomes some rows of its record: one row,
if it is a step of a feature list or has one dimension too few.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from shapewire._base.buffers import Array, ByteArray
from shapewire._base.tasks import Task
from shapewire._shape import FREE
from shapewire._strings import Offsets
from shapewire._wire.features import ColumnType, FeatureSpec, Values
from shapewire_server.formats.record_ranges import OneRecord, Records
from shapewire_server.formats.spans import Spans, bad_item, first_true
from shapewire_server.native._loops import Form
from shapewire_server.runtime.allowance import Allowance

C = TypeVar("C", bound=ColumnType)

_MOST_ELEMENTS = 1 << 40  # Far past any memory, and yet their sums do not overflow.


class StoredValues(NamedTuple):
    """One key's stored values in some records, after decompression. Each array has one a value."""

    content: Spans | ByteArray  # The bytes values, or all the numbers of plain lists in a row.
    list_lengths: Offsets  # Of the lists that hold them.
    record: Offsets
    ordinal: Offsets  # Its position among its record's values.
    is_step: Array
    is_alone: Array  # It is not a step, and its record has no other value.
    other_keys: Sequence[Sequence[ByteArray]]  # The columns of the feature's earlier keys.

    @property
    def spans(self) -> Spans:
        assert isinstance(self.content, Spans)
        return self.content


class Tensors(NamedTuple):
    """What the stored values decode to: a tensor for each."""

    values: Values
    shapes: Offsets  # A row for each, of the feature's rank.
    is_whole: Array  # Whether the tensor is all of its record, and of the feature's rank.


class Codec(ABC):
    def keys(self, feature: FeatureSpec) -> list[FeatureSpec]:
        """Returns the keys that the feature is stored under. The last one has its values."""
        return [feature]

    @abstractmethod
    def native_form(self, key: FeatureSpec) -> Form | None:
        """Returns how the native pass decodes the key by itself, or None if it cannot."""

    def exact_bytes(self, key: FeatureSpec) -> int | None:
        """Returns the size of a value that is a whole record, if the feature settles that."""
        return None

    @abstractmethod
    def decode(self, key: FeatureSpec, stored: StoredValues, allowance: Allowance) -> Tensors:
        """Decodes every form of the key. Raises ItemError with the index of a bad value."""

    def infer(self, values: Spans, was_compressed: bool) -> ColumnType | None:
        """Returns the type of each bytes value, if they plainly have this encoding."""
        return None


class RunReader(ABC):
    """Reads the same columns from any records, on any number of threads at once.

    Attributes:
        fixed_bytes: What one item adds to the columns, whatever its stored size.
        may_swell: Whether an item may add many times its stored size beyond that.
    """

    fixed_bytes: int
    may_swell = False

    @abstractmethod
    def read(self, ranges: Sequence[Records], allowance: Allowance) -> Task[list[ByteArray]]:
        """Returns the buffers, as `_wire/columns.py` orders them, still charged to `allowance`.

        Raises ItemError for a bad item, though not always for the first.
        """

    def read_plain(self, record: OneRecord, most_bytes: int) -> list[ByteArray] | None:
        """Is `read` for one sound record, if one native call will do. Otherwise gives None."""
        return None


def lengths_key(feature: FeatureSpec, suffix: str) -> FeatureSpec:
    """Returns the key NAME/suffix, which holds some of the feature's sizes."""
    default = None if feature.default is None else np.empty(0, np.uint8)
    return FeatureSpec("s64", (FREE,), name=f"{feature.name}/{suffix}", default=default)


def shapes_by_amount(
    key: FeatureSpec, stored: StoredValues, amounts: Offsets, per_element: int, unit: str
) -> tuple[Offsets, Array]:
    """Works out each value's shape from its number of `unit`s. Says which are whole, too."""
    first, *inner = key.dimensions or (1,)
    per_row = per_element * math.prod(size for size in inner if size != FREE)
    is_whole = stored.is_alone & (first != FREE)
    rows = np.where(is_whole, first, 1)
    shapes = np.tile(np.array((first, *inner), np.int64), (len(amounts), 1))
    shapes[:, 0], wanted = rows, rows * per_row
    if FREE in inner:
        is_free = np.ones(len(amounts), bool)
        shapes[:, 1 + inner.index(FREE)] = amounts // wanted
    else:
        is_free = ~is_whole & ~stored.is_step & (per_row > 0)
        shapes[is_free, 0] = amounts[is_free] // max(1, per_row)
    fits = np.where(is_free, amounts % np.maximum(1, wanted) == 0, amounts == wanted)
    if (index := first_true(~fits)) is not None:
        amount = f"a multiple of {wanted[index]}" if is_free[index] else wanted[index]
        what = wanted_shape(key, stored, index)
        raise bad_item(index, f"{what} takes {amount} {unit}, but got {amounts[index]}")
    return shapes[:, : len(key.dimensions)], is_whole


def is_other_shape(key: FeatureSpec, stored: StoredValues, shapes: Offsets) -> Array:
    """Says of each stated shape whether it is impossible, or is not the feature's."""
    wanted = np.array(key.dimensions, np.int64)
    is_other = (shapes != wanted) & (wanted != FREE)
    is_other[~stored.is_alone, :1] = False
    is_huge = np.maximum(shapes, 1).prod(1, np.float64) > _MOST_ELEMENTS
    differs: Array = (is_other | (shapes < 0)).any(1) | is_huge
    return differs


def wanted_shape(key: FeatureSpec, stored: StoredValues, index: int) -> str:
    return f"a row of {key}" if stored.is_step[index] else str(key)


def common_type(types: Iterable[C | None]) -> C | None:
    """Returns one type for all, with free sizes where they differ, if only their sizes do."""
    distinct = set(types)
    found = [each for each in distinct if each]
    kinds = {replace(each, dimensions=(FREE,) * len(each.dimensions)) for each in found}
    if None in distinct or len(kinds) != 1:
        return None
    axes = zip(*(each.dimensions for each in found), strict=True)
    dimensions = tuple(sizes[0] if len(set(sizes)) == 1 else FREE for sizes in axes)
    return replace(found[0], dimensions=dimensions)
