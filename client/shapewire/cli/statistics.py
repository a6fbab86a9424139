"""A tensor's summary figures, taken a slice at a time so that memory stays small."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from shapewire._base.buffers import Array
from shapewire._literal import view_of
from shapewire._shape import Shape, element_of, spell
from shapewire._shape.element_types import STRING
from shapewire._strings import StringTensor
from shapewire._wire.tensors import Tensor

SLICE_ELEMENTS = 1 << 18
_BINS = 12


def describe_shape(shape: Shape | tuple[int, ...]) -> str:
    return str(shape) if isinstance(shape, Shape) else spell(STRING, shape)


def statistics_of(tensor: Tensor) -> dict[str, Any]:
    """Summarizes the finite values, the magnitudes of complex ones, or the lengths of strings."""
    if isinstance(tensor, StringTensor):
        values, is_integer = np.diff(tensor.offsets), True
    else:
        element = element_of(tensor.shape)
        values = view_of(tensor).ravel("K")
        is_integer = not (element.is_float or element.is_complex)
    nans = finite_count = 0
    lows, highs, scaled_sum = [], [], 0.0
    for chunk in _slices(values, is_integer):
        finite = chunk[np.isfinite(chunk)]
        nans += int(np.count_nonzero(np.isnan(chunk)))
        finite_count += len(finite)
        if len(finite):
            lows.append(finite.min().item())
            highs.append(finite.max().item())
            scaled_sum += float((finite / values.size).sum())  # A plain sum could overflow.
    low, high = min(lows, default=None), max(highs, default=None)
    return {
        "shape": describe_shape(tensor.shape),
        "size": values.size,
        "min": low,
        "max": high,
        "mean": min(max(scaled_sum * (values.size / finite_count), min(lows)), max(highs))
        if lows
        else None,
        "nan": nans,
        "inf": values.size - finite_count - nans,
        "histogram": _histogram(values, is_integer, min(lows), max(highs)) if lows else [],
    }


def _slices(values: Array, is_integer: bool) -> Iterator[Array]:
    for start in range(0, len(values), SLICE_ELEMENTS):
        chunk = values[start : start + SLICE_ELEMENTS]
        with np.errstate(all="ignore"):
            if chunk.dtype.kind == "c":
                chunk = np.abs(chunk.astype(np.complex128))
            elif chunk.dtype != np.uint64:
                chunk = chunk.astype(np.int64 if is_integer else np.float64)
        yield chunk


def _histogram(values: Array, is_integer: bool, low: float, high: float) -> list[int]:
    """Counts the finite values in equal bins from `low` to `high`."""
    counts = np.zeros(_BINS, np.int64)
    half_width = high / 2 - low / 2 or 1.0
    for chunk in _slices(values, is_integer):
        bins = (chunk[np.isfinite(chunk)] / 2 - low / 2) / half_width * _BINS
        counts += np.bincount(bins.astype(np.int64).clip(0, _BINS - 1), minlength=_BINS)
    result: list[int] = counts.tolist()
    return result
