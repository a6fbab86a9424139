"""A batch's columns whose rows differ in length."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shapewire._base.buffers import Array
from shapewire._features.arrow import to_arrow_column
from shapewire._features.padding import padded
from shapewire._strings import Offsets, StringTensor


class Ragged(NamedTuple):
    """A batch whose record `i` is `values[row_splits[i]:row_splits[i + 1]]`.

    It unpacks as that pair, so its `len` is 2. The number of records is `num_rows`. With a free
    size after the first, `values` is a Ragged too, and the splits count its rows.
    """

    values: Any  # An array, a StringTensor or a Ragged.
    row_splits: NDArray[np.int64]

    @property
    def num_rows(self) -> int:
        """How many records it has."""
        return len(self.row_splits) - 1

    def __arrow_array__(self, type: Any = None) -> Any:
        """A list for each record. Without this, pyarrow would take the pair for the column."""
        lists = to_arrow_column(self)
        return lists if type is None else lists.cast(type)

    def rows(self) -> list[Any]:
        """One view for each record: a Ragged for nested lists, and otherwise a tensor."""
        bounds = itertools.pairwise(self.row_splits.tolist())
        return [rows_of(self.values, start, stop) for start, stop in bounds]

    def tolist(self) -> list[Any]:
        """Nested lists of Python's own numbers, or of `bytes`."""
        items = self.values.tolist()
        return [items[start:stop] for start, stop in itertools.pairwise(self.row_splits.tolist())]

    def to_padded(self, fill: Any = 0, length: int | None = None) -> Array:
        """One array, with each free size as large as its largest. Strings give an object array.

        Args:
            fill: Goes in the gaps. For strings, 0 stands for b"".
            length: The size after the batch's. A record with more rows is an error.
        """
        return padded(*levels_of(self), fill, length)


class RaggedTensors(Ragged):
    """Nested lists, of which some records are known to be whole tensors."""

    # Each record's size at each level, or -1 if it holds lists. The splits alone cannot tell the
    # sizes inside an empty tensor. None if other code has rebuilt this as any named tuple.
    _shapes: NDArray[np.int64] | None = None

    def rows(self) -> list[Any]:
        rows = super().rows()
        for at, sizes in enumerate([] if self._shapes is None else self._shapes.tolist()):
            if sizes[0] >= 0:
                values, _ = levels_of(rows[at])
                rows[at] = values.reshape((*sizes, *values.shape[1:]))
        return rows


Column: TypeAlias = Array | StringTensor | Ragged  # One feature of a batch.


def ragged_of(values: Any, row_splits: Offsets, shapes: Offsets | None) -> Ragged:
    if shapes is None or not (shapes >= 0).any():
        return Ragged(values, row_splits)
    tensors = RaggedTensors(values, row_splits)
    tensors._shapes = shapes
    return tensors


def shapes_of(column: Ragged) -> Offsets | None:
    return column._shapes if isinstance(column, RaggedTensors) else None


def levels_of(column: Any) -> tuple[Array | StringTensor, list[Offsets]]:
    """Returns the innermost values, and the splits of each level from the outside in."""
    levels = []
    while isinstance(column, Ragged):
        levels.append(column.row_splits)
        column = column.values
    return column, levels


def rows_of(column: Any, start: int, stop: int) -> Any:
    """Returns a view of some of a column's rows."""
    if not isinstance(column, Ragged):
        return column[start:stop]
    splits, shapes = column.row_splits[start : stop + 1], shapes_of(column)
    values = rows_of(column.values, splits[0], splits[-1])
    return ragged_of(values, splits - splits[0], None if shapes is None else shapes[start:stop])


def records_of(batch: Mapping[str, Column], count: int) -> list[dict[str, Any]]:
    """Returns a view of each record of a batch."""
    rows = zip(*(_each_row(column, count) for column in batch.values()), strict=True)
    return [dict(zip(batch, row, strict=True)) for row in rows]


def _each_row(column: Column, count: int) -> list[Any]:
    if isinstance(column, Ragged):
        return column.rows()
    if isinstance(column, StringTensor):
        return list(column)
    return [column[at, ...] for at in range(count)]
