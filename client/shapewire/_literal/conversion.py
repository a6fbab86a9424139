"""Turns users' values into tensors of a type. Arrays are never cast; plain numbers must fit."""

from __future__ import annotations

from typing import Any

import numpy as np

from shapewire._base.buffers import Array, bytes_of
from shapewire._errors import InvalidArgumentError
from shapewire._shape.element_types import ELEMENT_TYPES, STRING, ElementType
from shapewire._strings import StringTensor

_PLAIN = {bool, int, float, complex}
_NEVER_MASKED = {*_PLAIN, bytes, str, np.ndarray}


def convert(value: Any, type_name: str) -> Array | StringTensor:
    if type_name == STRING:
        return StringTensor.from_values(value)
    element = ELEMENT_TYPES[type_name]
    if type(value) is np.ndarray and value.dtype == element.dtype:
        return value
    plain_types = _check_leaves(value, element)
    try:
        if not plain_types:
            return np.asarray(value, element.dtype)
        return _from_numbers(value, plain_types, element)
    except (ValueError, OverflowError) as error:
        if isinstance(error, InvalidArgumentError):
            raise
        raise InvalidArgumentError(
            f"the value is not an array of {element.name}: {error}"
        ) from None


def refuse_masked(value: object) -> None:
    """Refuses masked elements, even inside lists. NumPy would give the values under the mask."""
    if type(value) in _NEVER_MASKED:
        return
    if isinstance(value, list | tuple):
        if not set(map(type, value)) <= _NEVER_MASKED:
            for item in value:
                refuse_masked(item)
    elif isinstance(value, np.ndarray) and bytes_of(np.asarray(np.ma.getmask(value))).any():
        raise InvalidArgumentError(
            "the array has masked elements, and a tensor has no mask; "
            "give them a value with array.filled(value)"
        )


def _check_leaves(value: Any, element: ElementType) -> set[type]:
    """Returns the types of the plain numbers in `value`. All else must have the right dtype."""
    if isinstance(value, list | tuple | range):
        types = set(map(type, value))
        if types <= _PLAIN:
            return types
        return set().union(*(_check_leaves(item, element) for item in value))
    if type(value) in _PLAIN:
        return {type(value)}
    refuse_masked(value)
    dtype = np.asarray(value).dtype
    if dtype != element.dtype and dtype.name != element.numpy_name:
        found = type(value).__name__ if dtype.kind in "OSU" else dtype.name
        raise InvalidArgumentError(
            f"wanted {element.name} ({element.numpy_name}), but got {found}; arrays are never cast"
        )
    return set()


def _from_numbers(value: Any, types: set[type], element: ElementType) -> Array:
    allowed: set[type] = {bool} if element.name == "pred" else {int}
    if element.is_float or element.is_complex:
        allowed |= {float, complex} if element.is_complex else {float}
    if wrong := types - allowed:
        raise InvalidArgumentError(f"wanted {element.name}, but got a {wrong.pop().__name__}")
    if element.name == "pred":
        return np.array(value, np.bool_)
    exact = np.array(value, object)  # Python's own numbers compare without rounding.
    if element.is_integer:
        least, most = element.integer_range
        np.shape(value)  # Refuses ragged lists, which an object array would take.
        _refuse_any(exact, (exact < least) | (exact > most), element)
        return exact.astype(np.uint64 if least == 0 else np.int64).astype(element.dtype)
    wide = np.array(value, np.complex128 if element.is_complex else np.float64)
    with np.errstate(all="ignore"):
        result = wide.astype(element.dtype)
    held = result.astype(wide.dtype)
    is_lost = (np.isfinite(wide) != np.isfinite(held)) | (np.isnan(wide) != np.isnan(held))
    if not element.float_bits.nan:  # Such a type turns overflow into its largest value.
        is_lost |= np.abs(wide) > np.array(np.inf).astype(element.dtype).astype(float)
    if int in types:  # A float may be rounded, but an integer may not.
        is_int = np.vectorize(lambda number: type(number) is int, otypes=[bool])(exact)
        is_lost |= is_int & (held.astype(object) != exact)
    _refuse_any(exact, is_lost, element)
    return result


def _refuse_any(numbers: Array, is_wrong: Any, element: ElementType) -> None:
    if np.any(is_wrong):
        raise InvalidArgumentError(
            f"{numbers.flat[np.argmax(is_wrong)]} does not fit {element.name}"
        )
