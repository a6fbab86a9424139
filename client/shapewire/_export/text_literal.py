"""Writes a text literal that reads back bit for bit, but for the quiet bit of a signalling NaN."""

from __future__ import annotations

import itertools
from typing import IO

import numpy as np

from shapewire._base.buffers import Array
from shapewire._literal import Literal
from shapewire._shape import element_of, spell
from shapewire._shape.element_types import ElementType, element_type_of

_LINES_AT_ONCE = 1 << 16


def write_text_literal(file: IO[bytes], literal: Literal) -> None:
    array, element = literal.to_numpy(), element_of(literal.shape)
    file.write(f"{spell(element.name, array.shape)}\n".encode())
    flat = array.reshape(-1)
    for start in range(0, flat.size, _LINES_AT_ONCE):
        values = _spelled(flat[start : start + _LINES_AT_ONCE], element)
        positions = np.arange(start, start + len(values))
        axes = np.unravel_index(positions, array.shape) if array.ndim else ()
        line = f"({', '.join(itertools.repeat('%d', array.ndim))}): %s\n"
        rows = zip(*(axis.tolist() for axis in axes), values, strict=True)
        file.write("".join(map(line.__mod__, rows)).encode())


def _spelled(values: Array, element: ElementType) -> list[str]:
    if element.name == "pred":
        return ["true" if value else "false" for value in values.tolist()]
    if element.is_integer:
        return list(map(str, values.tolist()))
    if element.is_complex:
        part = element_type_of(values.real.dtype)
        pairs = zip(_spelled(values.real, part), _spelled(values.imag, part), strict=True)
        return [f"({real}, {imaginary})" for real, imaginary in pairs]
    with np.errstate(invalid="ignore"):
        # NumPy prints the fewest digits that read back. Every narrower float is an exact f32.
        wide = values if element.bits == 64 else values.astype(np.float32)
    texts: list[str] = wide.astype(str).tolist()
    for index in np.flatnonzero(np.isnan(wide)):
        texts[index] = _nan(int.from_bytes(values[index : index + 1].tobytes(), "little"), element)
    return texts


def _nan(bits: int, element: ElementType) -> str:
    plain = element.float_bits.nan
    sign = "-" if (bits & ~plain) >> element.bits - 1 else ""
    mantissa = (1 << element.float_bits.mantissa_bits) - 1
    return (
        f"{sign}nan" if bits & mantissa == plain & mantissa else f"{sign}nan({bits & mantissa:#x})"
    )
