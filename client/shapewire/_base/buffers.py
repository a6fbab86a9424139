"""Plain bytes, and views of them as arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shapewire._errors import InvalidArgumentError, ResourceExhaustedError

Bytes: TypeAlias = bytes | bytearray | memoryview
ByteArray: TypeAlias = NDArray[np.uint8]
Array: TypeAlias = NDArray[Any]


def allocate(size: int) -> ByteArray:
    """Gives uninitialized memory. NumPy asks for huge pages, so first touch is much cheaper."""
    try:
        return np.empty(size, np.uint8)
    except (MemoryError, ValueError):
        raise ResourceExhaustedError(f"cannot allocate {size} bytes") from None


def view_bytes(data: Bytes) -> ByteArray:
    return np.frombuffer(data, np.uint8)


def bytes_of(array: Array) -> ByteArray:
    """Gives the elements' bytes in row-major and host byte order, as a view if possible."""
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def shaped(array: Array, dimensions: Sequence[int]) -> Array:
    try:
        return array.reshape(dimensions)
    except ValueError as error:  # XLA allows ranks, and empty shapes, that NumPy does not.
        raise InvalidArgumentError(f"NumPy cannot hold this shape: {error}") from None


class GrowingBuffer:
    """Collects bytes whose total is not known in advance."""

    def __init__(self) -> None:
        self._memory = allocate(0)
        self.size = 0

    def extend(self, count: int, expected_total: int = 0) -> ByteArray:
        """Returns the next `count` bytes, to be filled. Pages never filled cost nothing."""
        end = self.size + count
        if end > len(self._memory):
            grown = allocate(max(end, expected_total, 2 * self.size))
            grown[: self.size] = self.contents
            self._memory = grown
        start, self.size = self.size, end
        return self._memory[start:end]

    @property
    def contents(self) -> ByteArray:
        return self._memory[: self.size]
