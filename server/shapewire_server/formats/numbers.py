"""What the native number parser must know of each element type, and the words for its refusals."""

from __future__ import annotations

from functools import cache

import ml_dtypes
import numpy as np

from shapewire._element_types import ELEMENT_TYPES, ElementType
from shapewire_server.native._loops import NumberFormat, NumberKind


@cache
def number_format(element: ElementType) -> NumberFormat:
    if element.name == "pred":
        return NumberFormat(NumberKind.PRED, 1)
    if element.is_integer:
        is_signed = element.integer_range[0] < 0
        return NumberFormat(NumberKind.SIGNED if is_signed else NumberKind.UNSIGNED, element.bits)
    part = _part(element)
    info = ml_dtypes.finfo(part.dtype)
    return NumberFormat(
        NumberKind.FLOAT,
        part.bits,
        element.is_complex,
        mantissa_bits=info.nmant,
        min_exponent=info.minexp,
        largest=_bits_of(float(info.max), part),
        infinity=_bits_of(np.inf, part),
        nan=_bits_of(np.nan, part),
        has_sign_and_zero=float(info.min) < 0,
    )


def has_nan(element: ElementType) -> bool:
    return element.is_complex or (element.is_float and _bits_of(np.nan, element) != 0)


def describe_spelling(element: ElementType) -> str:
    if element.name == "pred":
        return "true or false"
    if element.is_complex:
        return "a complex number written (re, im)"
    return "a whole decimal number" if element.is_integer else "a decimal or hexadecimal number"


def describe_range(element: ElementType) -> str:
    if element.is_float:
        info = ml_dtypes.finfo(element.dtype)
        specials = "NaN but no infinity" if has_nan(element) else "no NaN or infinity"
        return f"{float(info.min):g} to {float(info.max):g}, with {specials}"
    return "{} to {}".format(*element.integer_range)


def _part(element: ElementType) -> ElementType:
    return ELEMENT_TYPES[f"f{element.bits // 2}"] if element.is_complex else element


def _bits_of(value: float, element: ElementType) -> int:
    """0 if the type has no such value."""
    with np.errstate(all="ignore"):
        held = np.array([value]).astype(element.dtype)
    is_held = np.array_equal(held.astype(np.float64), [value], equal_nan=True)
    return int.from_bytes(held.tobytes(), "little") if is_held else 0
