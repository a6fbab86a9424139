"""How two arrays of one shape differ, whatever their layouts and types."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from shapewire._base.buffers import Array, bytes_of
from shapewire._literal import Literal, view_of
from shapewire._shape import element_of
from shapewire._shape.element_types import FloatBits
from shapewire.cli.statistics import SLICE_ELEMENTS

_MAP_CELLS = 400  # Along each side.


class Largest(NamedTuple):
    error: float = 0.0
    position: int = 0  # Row-major.


@dataclass
class Comparison:
    sizes: tuple[int, ...]
    outside: int = 0
    nan_disagreements: int = 0
    largest: dict[str, Largest] = field(default_factory=dict)  # "absolute", "relative", "ulp"
    # Leading dimensions down, the last across: each cell's largest error, or inf where one side is
    # NaN or infinite.
    error_map: Array | None = None

    @property
    def differs(self) -> bool:
        return bool(self.outside or self.nan_disagreements)


def compare(a: Literal, b: Literal, atol: float, rtol: float, with_map: bool) -> Comparison:
    """Counts the elements where |a - b| > atol + rtol * |b|. ULPs are of the coarser float."""
    flat_a, flat_b = a.to_numpy().reshape(-1), b.to_numpy().reshape(-1)
    result = Comparison(view_of(a).shape)
    elements = element_of(a.shape), element_of(b.shape)
    floats = [element.float_bits for element in elements if element.is_float or element.is_complex]
    coarser = min(floats, key=lambda bits: bits.mantissa_bits, default=None)
    is_complex = any(element.is_complex for element in elements)
    for start in range(0, len(flat_a), SLICE_ELEMENTS):
        slice_a, slice_b = (flat[start : start + SLICE_ELEMENTS] for flat in (flat_a, flat_b))
        if elements[0] is elements[1] and np.array_equal(bytes_of(slice_a), bytes_of(slice_b)):
            continue  # Far quicker than what follows.
        with np.errstate(all="ignore"):
            (x, x_low), (y, y_low) = _high_and_low(slice_a), _high_and_low(slice_b)
            if is_complex:
                x, y = _without_shared_specials(x, y)
            absolute = np.where(x == y, np.abs(x_low - y_low), np.abs((x - y) + (x_low - y_low)))
            x, y = x + x_low, y + y_low
            is_nan = np.isnan(x) | np.isnan(y)
            is_one_nan = is_nan if is_complex else np.isnan(x) != np.isnan(y)
            absolute = np.where(is_nan, 0, np.where(np.isnan(absolute), np.inf, absolute))
            errors = {"absolute": absolute, "relative": absolute / np.abs(y)}
            if coarser:
                errors["ulp"] = np.maximum(
                    _ulps(x.real, y.real, coarser), _ulps(x.imag, y.imag, coarser)
                )
            is_outside = np.isinf(absolute) | (absolute > atol + rtol * np.abs(y))
        result.outside += int(np.count_nonzero(is_outside))
        result.nan_disagreements += int(np.count_nonzero(is_one_nan))
        for kind, values in errors.items():
            values = np.where(absolute == 0, 0, np.where(np.isinf(absolute), np.inf, values))
            found = Largest(float(values.max()), start + int(values.argmax()))
            if found.error > result.largest.setdefault(kind, Largest()).error:
                result.largest[kind] = found
        if with_map:
            _add_to_map(result, start, np.where(is_one_nan, np.inf, absolute))
    return result


def map_extent(sizes: tuple[int, ...]) -> tuple[int, int]:
    return math.prod(sizes[:-1]), math.prod(sizes[-1:])


def _high_and_low(values: Array) -> tuple[Array, Array | float]:
    """Splits each value into a sum of two floats, since one cannot hold a 64-bit integer."""
    if values.dtype.kind in "iu" and values.itemsize == 8:
        low = np.where(np.abs(values.astype(np.float64)) >= 2**53, values % 2048, 0)
        return (values - low).astype(np.float64), low.astype(np.float64)
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64), 0.0


def _without_shared_specials(x: Array, y: Array) -> tuple[Array, Array]:
    """Zeroes a real or imaginary NaN or infinity that both sides have, lest it hide the other."""
    x_parts, y_parts = (values.astype(np.complex128).view(np.float64) for values in (x, y))
    is_shared = (np.isnan(x_parts) & np.isnan(y_parts)) | (np.isinf(x_parts) & (x_parts == y_parts))
    x_parts[is_shared] = y_parts[is_shared] = 0
    return x_parts.view(np.complex128), y_parts.view(np.complex128)


def _ulps(x: Array, y: Array, bits: FloatBits) -> Array:
    """Measures |x - y| in the type's ULPs, with a fraction if the type cannot hold one of them."""

    def binade_and_units(values: Array) -> tuple[Array, Array]:
        magnitude = np.abs(values)
        exponent = np.frexp(np.maximum(magnitude, 2.0**bits.min_exponent))[1] - 1
        sign = np.where(values < 0, -1.0, 1.0)
        units = np.ldexp(magnitude, bits.mantissa_bits - exponent)
        return sign * (exponent - bits.min_exponent), sign * units

    (x_binade, x_units), (y_binade, y_units) = binade_and_units(x), binade_and_units(y)
    apart: Array = np.abs((x_binade - y_binade) * 2.0**bits.mantissa_bits + (x_units - y_units))
    return apart


def _add_to_map(result: Comparison, start: int, errors: Array) -> None:
    rows, columns = map_extent(result.sizes)
    height, width = min(rows, _MAP_CELLS), min(columns, _MAP_CELLS)
    if result.error_map is None:
        result.error_map = np.zeros((height, width))
    row, column = np.divmod(np.arange(start, start + len(errors)), columns)
    cells = row * height // rows * width + column * width // columns
    np.maximum.at(result.error_map.reshape(-1), cells, errors)
