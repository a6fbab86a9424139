"""Batches and their columns as Arrow's. pyarrow is imported only when one is asked for."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shapewire._base.buffers import Array
from shapewire._base.extras import import_extra
from shapewire._errors import InvalidArgumentError, located, quote
from shapewire._literal.conversion import refuse_masked
from shapewire._shape.element_types import element_type_of
from shapewire._strings import StringTensor

RAW_COLUMN = "record"


def to_arrow(
    batch: Mapping[str, Any] | Sequence[Any] | StringTensor, *, widen: bool = False
) -> Any:
    """A batch as a `pyarrow.RecordBatch`, which shares the memory of every column but bools.

    A fixed size becomes a fixed-size list, and a free size or a size of 0 becomes a large list.
    Strings become large binaries.

        table = pyarrow.Table.from_batches(map(sw.to_arrow, client.read_examples(path, features)))

    Args:
        batch: Columns by name; raw records, which become the column "record"; or a queue's
            components, which are named "0", "1" and so on.
        widen: Stores the types that Arrow lacks exactly in others: bf16 and the small floats as
            f32, the small integers as s8 or u8, and a complex number as a list of its two parts.

    Raises:
        InvalidArgumentError: Arrow lacks a column's type, or the columns differ in length.
    """
    columns = {}
    for name, column in _by_name(batch).items():
        try:
            columns[name] = to_arrow_column(column, widen=widen)
        except InvalidArgumentError as error:
            raise located(error, f"column {quote(name)}") from None
    if len(lengths := set(map(len, columns.values()))) > 1:
        raise InvalidArgumentError(
            f"a batch's columns have one length, but these have {min(lengths)} to {max(lengths)}"
        )
    return _arrow().RecordBatch.from_pydict(columns)


def to_arrow_column(column: Any, *, widen: bool = False) -> Any:
    arrow = _arrow()
    if _is_ragged(column):
        values = to_arrow_column(column.values, widen=widen)
        return arrow.LargeListArray.from_arrays(
            _flat_numbers(np.asarray(column.row_splits, np.int64)), values
        )
    if not isinstance(column, np.ndarray | StringTensor) or not column.ndim:
        raise InvalidArgumentError(
            "wanted an array or a StringTensor with a row for each record, or a Ragged, "
            f"but got {quote(repr(column))}"
        )
    refuse_masked(column)
    if isinstance(column, np.ndarray) and column.dtype.kind in "OSUT":
        column = StringTensor.from_values(column)
    if isinstance(column, StringTensor):
        buffers = [None, arrow.py_buffer(column.offsets), _buffer_of(column.data)]
        rows = arrow.Array.from_buffers(arrow.large_binary(), column.size, buffers)
    else:
        column = _in_an_arrow_type(column, widen)
        rows = _flat_numbers(column)
    for rank in reversed(range(1, column.ndim)):
        rows = _grouped(rows, math.prod(column.shape[:rank]), column.shape[rank])
    return rows


def _grouped(items: Any, count: int, size: int) -> Any:
    """Groups the items into `count` lists of `size` each."""
    arrow = _arrow()
    if not size:  # pyarrow writes fixed-size lists of nothing as Parquet that it cannot read back.
        return arrow.LargeListArray.from_arrays(_flat_numbers(np.zeros(count + 1, np.int64)), items)
    return arrow.Array.from_buffers(arrow.list_(items.type, size), count, [None], children=[items])


def _by_name(batch: Any) -> Mapping[str, Any]:
    if isinstance(batch, Mapping):
        return batch
    if isinstance(batch, StringTensor):
        return {RAW_COLUMN: batch}
    if isinstance(batch, tuple | list) and not _is_ragged(batch):
        return {str(at): column for at, column in enumerate(batch)}
    raise InvalidArgumentError(
        f"wanted a batch, but got {type(batch).__name__}; give one column a name, in a dict"
    )


def _is_ragged(column: Any) -> bool:
    return hasattr(column, "row_splits")  # Ragged itself imports this module.


def _in_an_arrow_type(array: Array, widen: bool) -> Array:
    element = element_type_of(array.dtype)
    if element.is_in_numpy and not element.is_complex:
        return array.astype(element.dtype, copy=False)
    if not widen:
        wide = "its two parts" if element.is_complex else element.widened.name
        raise InvalidArgumentError(
            f"Arrow has no {element.name}; store it exactly as {wide} with widen=True (--widen)"
        )
    if element.is_complex:
        array = np.ascontiguousarray(array, element.dtype)
        return array.view(array.real.dtype).reshape(*array.shape, 2)
    return array.astype(element.widened.dtype)


def _flat_numbers(array: Array) -> Any:
    """Wraps the numbers, without `pyarrow.array`, which imports pandas."""
    arrow, is_bits = _arrow(), array.dtype == np.bool_
    data = _buffer_of(np.packbits(array, bitorder="little") if is_bits else array)
    return arrow.Array.from_buffers(arrow.from_numpy_dtype(array.dtype), array.size, [None, data])


def _buffer_of(array: Array) -> Any:
    return _arrow().py_buffer(np.require(array, requirements=["C", "ALIGNED"]).reshape(-1))


def _arrow() -> Any:
    return import_extra("pyarrow", "arrow")
