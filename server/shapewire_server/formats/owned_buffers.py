"""Arrays that a caller in this process gets as they are, with no copy."""

from __future__ import annotations

import numpy as np

from shapewire._base.buffers import Array, ByteArray

_ALIGNMENT = 16


def fit_to_keep(array: Array) -> ByteArray:
    """The array's bytes, copied only if they are read-only or not aligned."""
    is_fit = array.flags.writeable and array.ctypes.data % _ALIGNMENT == 0
    return (array if is_fit else array.copy()).reshape(-1).view(np.uint8)
