"""Packed literals: bare elements, perhaps big-endian or sharing bytes."""

from __future__ import annotations

import numpy as np

from shapewire._base.buffers import ByteArray
from shapewire._errors import InvalidArgumentError, OutOfRangeError
from shapewire._shape import Shape, brief, element_of, host_bytes, layout_of
from shapewire._shape.element_types import clear_unused_bits


class PackedElements:
    """Turns a packed source's bytes into host bytes, in the same order."""

    def __init__(self, shape: Shape, big_endian: bool = False) -> None:
        element = self._element = element_of(shape)
        self.bits = layout_of(shape).element_size_in_bits or 8 * element.size
        allowed = [bits for bits in (1, 2, 4) if bits >= element.bits] + [8 * element.size]
        if self.bits not in allowed:
            raise InvalidArgumentError(
                f"{element.name} cannot be read with E({self.bits}); "
                f"wanted {' or '.join(f'E({bits})' for bits in allowed)}"
            )
        # Input may be converted in any pieces that are multiples of this.
        self.unit = element.size // element.parts if big_endian else 1
        self.needs_conversion = self.unit > 1 or element.bits < 8
        self.growth = max(1, 8 // self.bits)

    def convert(self, data: ByteArray) -> ByteArray:
        """Converts packed bytes. The result includes any padding elements in the last byte."""
        if self.unit > 1:
            return data.view(f"u{self.unit}").byteswap().view(np.uint8)
        if self.growth > 1:
            fields = np.empty((len(data), self.growth), np.uint8)
            for index in range(self.growth):
                fields[:, index] = data >> index * self.bits & (1 << self.bits) - 1
            data = fields.reshape(-1)
        return clear_unused_bits(data, self._element)


def convert_rows(elements: PackedElements, shape: Shape, data: ByteArray) -> ByteArray:
    """Converts literals that lie in a row, each starting on a byte."""
    if not len(data):
        return data
    rows = elements.convert(data).reshape(len(data) // shape.byte_size, -1)
    return np.ascontiguousarray(rows[:, : host_bytes(shape)]).reshape(-1)


def too_long(shape: Shape, size: int | None) -> InvalidArgumentError:
    """Returns the error for bytes after the literal. `size` is the source's, if known."""
    return InvalidArgumentError(
        f"{brief(shape)} takes {shape.byte_size} bytes, but the source has {size or 'more'}; "
        "check the type and sizes, or read only its start with offset=0 (--offset 0). "
        "A file with a header, such as .npy, is for load (inspect or convert)"
    )


def too_short(shape: Shape, offset: int, remaining: int) -> OutOfRangeError:
    return OutOfRangeError(
        f"{brief(shape)} needs {shape.byte_size} bytes at offset {offset}, "
        f"but only {max(0, remaining)} remain"
    )
