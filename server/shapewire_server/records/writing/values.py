"""Checks the values that a caller gives against a type and sizes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from shapewire._base.buffers import Array
from shapewire._errors import InvalidArgumentError
from shapewire._features import Ragged
from shapewire._literal.conversion import convert, refuse_masked
from shapewire._shape import FREE, spell
from shapewire._shape.element_types import ELEMENT_TYPES, STRING
from shapewire._strings import Offsets, StringTensor

Tensor: TypeAlias = Array | StringTensor

_SURELY_A_FINITE_F32 = 1e38
_NESTED = (list, tuple, StringTensor)


def tensor_of(value: Any, type_name: str, sizes: Sequence[int]) -> Tensor:
    """Returns the value as one tensor of these sizes, of which any may be free."""
    tensor = _converted(value, type_name)
    shape = tensor.shape
    if shape == sizes:
        return tensor
    if shape[-1:] == (0,) and len(shape) < len(sizes):  # An empty list cannot show what it holds.
        tensor = tensor.reshape((*shape, *(max(0, size) for size in sizes[len(shape) :])))
    if tensor.ndim != len(sizes) or any(
        size not in (FREE, found) for size, found in zip(sizes, tensor.shape, strict=True)
    ):
        raise InvalidArgumentError(
            f"wanted {spell(type_name, sizes)}, but got {spell(type_name, shape)}"
        )
    return tensor


def _converted(value: Any, type_name: str) -> Tensor:
    if type(value) is np.ndarray:
        return convert(value, type_name)
    if isinstance(value, list | tuple):
        value = _as_lists(value)
    if type_name != STRING and (array := _of_usual_numbers(value, type_name)) is not None:
        return array
    return convert(value, type_name)


def _of_usual_numbers(value: Any, type_name: str) -> Array | None:
    """Converts a plain number, or a flat list of them, if it plainly fits. `convert` is slow."""
    numbers, element = value if type(value) is list else [value], ELEMENT_TYPES[type_name]
    kinds = set(map(type, numbers))
    if kinds == {int} and element.is_integer:
        least, greatest = element.integer_range  # NumPy 1 would wrap around.
        if least <= min(numbers) and max(numbers) <= greatest:
            return np.array(value, element.dtype)
    is_wide = kinds == {float} and type_name in ("f32", "f64")
    if is_wide and math.hypot(*numbers) < _SURELY_A_FINITE_F32:
        return np.array(value, element.dtype)
    return np.array(value) if kinds == {bool} and type_name == "pred" else None


def _as_lists(value: Any) -> Any:
    """Replaces the Ragged and StringTensor rows that `convert` does not look into."""
    if isinstance(value, StringTensor):
        return value.tolist()
    if isinstance(value, Ragged):
        value = rows_in(value)
    if isinstance(value, list | tuple) and value and isinstance(value[0], _NESTED):
        return [_as_lists(row) for row in value]
    return value


def count_rows(value: Any) -> int:
    if isinstance(value, Ragged):
        return value.num_rows
    if isinstance(value, list | tuple | range) or getattr(value, "ndim", None):
        return len(value)
    raise InvalidArgumentError(
        f"wanted a list, an array or a Ragged of several values, but got one {type(value).__name__}"
    )


def rows_in(value: Any, count: int = FREE) -> list[Any]:
    if count not in (FREE, found := count_rows(value)):
        raise InvalidArgumentError(f"wanted {count} values, but got {found}")
    if isinstance(value, Ragged):
        splits_of(value)
        return value.rows()
    if isinstance(value, np.ndarray):
        refuse_masked(value)
    return list(value)


def splits_of(ragged: Ragged) -> Offsets:
    splits, count = np.asarray(ragged.row_splits), count_rows(ragged.values)
    is_list = splits.ndim == 1 and len(splits) and splits.dtype.kind in "iu"
    if not is_list or splits[0] != 0 or splits[-1] != count or (splits[1:] < splits[:-1]).any():
        raise InvalidArgumentError(f"the row_splits of a Ragged must rise from 0 to {count}")
    return np.ascontiguousarray(splits, np.int64)
