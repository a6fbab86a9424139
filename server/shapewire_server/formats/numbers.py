"""What the native loops must know of a number's type, and the words for their refusals."""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from shapewire._base.buffers import ByteArray, allocate
from shapewire._shape import Shape, bounds_of, layout_of
from shapewire._shape.element_types import ELEMENT_TYPES, ElementType
from shapewire._strings import Offsets
from shapewire_server.native._loops import NumberFormat, NumberKind, cast_integers


@cache
def number_format(element: ElementType) -> NumberFormat:
    if element.name == "pred":
        return NumberFormat(NumberKind.PRED, 1)
    if element.is_integer:
        is_signed = element.integer_range[0] < 0
        return NumberFormat(NumberKind.SIGNED if is_signed else NumberKind.UNSIGNED, element.bits)
    part_bits = element.bits // element.parts
    return NumberFormat(NumberKind.FLOAT, part_bits, element.is_complex, *element.float_bits)


def narrowest(wide: ByteArray) -> tuple[str, ByteArray]:
    """The same s64 values in the first type that holds them. Token ids seldom need 64 bits."""
    values = wide.view(np.int64)
    for element in map(ELEMENT_TYPES.__getitem__, ("u8", "u16", "s32")):
        narrow = allocate(len(values) * element.size)
        if cast_integers(values, number_format(element), narrow) == len(values):
            return element.name, narrow
    return "s64", wide


def sizes_and_strides(shape: Shape) -> tuple[Offsets, Offsets]:
    """Returns sizes and strides in elements, which map a logical index into the layout."""
    strides = np.zeros(len(bounds_of(shape)), np.int64)
    stride = min(1, shape.element_count)  # An empty array's other sizes might overflow.
    for axis in layout_of(shape).minor_to_major:
        strides[axis], stride = stride, stride * bounds_of(shape)[axis]
    return np.array(bounds_of(shape), np.int64), strides


def nan_bytes(element: ElementType) -> bytes | None:
    """One NaN element, if the type has any."""
    if not (element.is_float or element.is_complex) or not element.float_bits.nan:
        return None
    return element.float_bits.nan.to_bytes(element.size // element.parts, "little") * element.parts


def describe_spelling(element: ElementType) -> str:
    if element.name == "pred":
        return "true or false"
    if element.is_complex:
        return "a complex number written (re, im)"
    return "a whole decimal number" if element.is_integer else "a decimal or hexadecimal number"


def describe_misfit(found: str, element: ElementType) -> str:
    return f"{found} does not fit {element.name}, which holds {_describe_range(element)}"


def _describe_range(element: ElementType) -> str:
    if not element.is_float:
        return "{} to {}".format(*element.integer_range)
    bits = element.float_bits
    steps, fraction = divmod(bits.largest, 1 << bits.mantissa_bits)
    exponent = steps + bits.min_exponent
    if bits.has_sign_and_zero:  # The first step is then spent on zero and the subnormals.
        exponent -= 1
    largest = math.ldexp(1 + fraction / (1 << bits.mantissa_bits), exponent)
    least = -largest if bits.has_sign_and_zero else math.ldexp(1, bits.min_exponent)
    specials = "NaN but no infinity" if bits.nan else "no NaN or infinity"
    return f"{least:g} to {largest:g}, with {specials}"
