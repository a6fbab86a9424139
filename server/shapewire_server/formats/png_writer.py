"""Writes an array as a PNG, which is lossless."""

from __future__ import annotations

import struct

import numpy as np
from zlib_ng import zlib_ng

from shapewire._base.buffers import Array, bytes_of

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # By the number of channels.
_FILTER_UP = 2  # Each byte less the one above it, which is the quickest to undo.
_LEVEL = 3  # Higher ones take twice as long, to save a few hundredths.


def write_png(pixels: Array) -> bytes:
    """Takes u8 or u16 of shape `(height, width, channels)`, with at least one pixel."""
    height, width, channels = pixels.shape
    samples = bytes_of(pixels).reshape(height, -1, pixels.itemsize)[..., ::-1].reshape(height, -1)
    rows = np.empty((height, 1 + samples.shape[1]), np.uint8)
    rows[:, 0], rows[0, 1:] = _FILTER_UP, samples[0]
    np.subtract(samples[1:], samples[:-1], out=rows[1:, 1:])
    header = struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, _COLOUR_TYPES[channels])
    data = zlib_ng.compress(rows.data, _LEVEL)
    return b"".join([_SIGNATURE, _chunk(b"IHDR", header), _chunk(b"IDAT", data), _chunk(b"IEND")])


def _chunk(kind: bytes, data: bytes = b"") -> bytes:
    checksum = zlib_ng.crc32(data, zlib_ng.crc32(kind))
    return struct.pack(">I4s", len(data), kind) + data + struct.pack(">I", checksum)
