"""Nested lists as one array, with the gaps filled."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from shapewire._base.buffers import Array
from shapewire._errors import InvalidArgumentError, located
from shapewire._literal.conversion import convert, refuse_masked
from shapewire._shape import whole_number
from shapewire._shape.element_types import STRING, element_type_of
from shapewire._strings import Offsets, StringTensor


def padded(
    values: Array | StringTensor, levels: list[Offsets], fill: Any, length: int | None
) -> Array:
    """Lays the values out by `levels`, which are the row splits from the outside in."""
    places = np.arange(len(levels[0]) - 1)
    sizes: list[int] = []
    for splits in levels:
        lengths = np.diff(splits)
        size = int(lengths.max(initial=0))
        if length is not None and not sizes:
            if size > whole_number("length", length):
                raise InvalidArgumentError(
                    f"length is {length}, but record {lengths.argmax()} has {size} rows; "
                    "to cut it short, slice the result of to_padded()"
                )
            size = length
        places = np.repeat(places * size - splits[:-1], lengths) + np.arange(splits[-1])
        sizes.append(size)
    refuse_masked(values)
    rows = np.asarray(values)
    result = np.empty((len(levels[0]) - 1, *sizes, *rows.shape[1:]), rows.dtype)
    result[...] = _filler(fill, rows.dtype)
    if len(rows):
        result.reshape(math.prod(result.shape[: len(sizes) + 1]), *rows.shape[1:])[places] = rows
    return result


def _filler(fill: Any, dtype: np.dtype[Any]) -> Array:
    is_zero = type(fill) is int and fill == 0
    try:
        if dtype.hasobject:
            return np.asarray(convert(b"" if is_zero else fill, STRING))
        if is_zero:
            return np.zeros((), dtype)
        return np.asarray(convert(fill, element_type_of(dtype).name))
    except InvalidArgumentError as error:
        raise located(error, "fill") from None
