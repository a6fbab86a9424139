"""WebP, BMP and GIF. Their sizes are read here, since Pillow allocates as it opens some."""

from __future__ import annotations

import io
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from shapewire._base.buffers import Array
from shapewire._base.extras import import_extra
from shapewire._errors import (
    DataLossError,
    Error,
    InvalidArgumentError,
    ResourceExhaustedError,
    quote,
)
from shapewire_server.formats.images.contract import Format, Header, Undecodable, error_of
from shapewire_server.native._loops import ImageFault

_GIF_CONTROL = 0xF9  # The extension that names a transparent colour.
_BGRA_MASKS = struct.pack("<3I", 0xFF0000, 0xFF00, 0xFF)


def read_header(file: memoryview) -> Header:
    start = bytes(file[:12])
    if start[:4] == b"RIFF" and start[8:] == b"WEBP":
        kind = Format.WEBP
    elif start[:6] in (b"GIF87a", b"GIF89a"):
        kind = Format.GIF
    elif start[:2] == b"BM":
        kind = Format.BMP
    else:
        found = quote(file, 16) if file else "no bytes"
        raise Undecodable(DataLossError(f"wanted a JPEG, PNG, WebP, BMP or GIF, but got {found}"))
    try:
        height, width, channels = _CODECS[kind].read_size(file)
    except (struct.error, IndexError):
        raise _fault(kind, ImageFault.CUT) from None
    if height < 1 or width < 1:
        raise _fault(kind, ImageFault.BAD_HEADER)
    return Header(kind, 0, height, width, channels)


def decode(file: memoryview, header: Header) -> Array:
    """Returns contiguous RGB or RGBA pixels, of a file whose header was read."""
    return np.ascontiguousarray(_CODECS[Format(header.format)].decode(file, header))


def _fault(kind: Format, fault: ImageFault) -> Undecodable:
    return Undecodable(error_of(kind, fault))


@contextmanager
def _blaming(kind: Format) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except import_extra("PIL.Image", "images").DecompressionBombError as error:
        # The limit is a setting of this process, so the image is not one to skip.
        raise ResourceExhaustedError(
            f"the {kind} is too large for PIL.Image.MAX_IMAGE_PIXELS: {error}"
        ) from None
    except (OSError, ValueError, SyntaxError, EOFError):
        raise _fault(kind, ImageFault.BAD_DATA) from None


def _webp_size(file: memoryview) -> tuple[int, int, int]:
    size, first_chunk, fields = struct.unpack_from("<4xI4x4s4x10s", file)
    if len(file) < size + 8:
        raise _fault(Format.WEBP, ImageFault.CUT)
    if first_chunk == b"VP8X":
        if fields[0] & 2:
            raise _fault(Format.WEBP, ImageFault.ANIMATED)
        width, height = (int.from_bytes(fields[at : at + 3], "little") + 1 for at in (4, 7))
    elif first_chunk == b"VP8L":
        packed = int.from_bytes(fields[1:5], "little")
        width, height = (packed & 0x3FFF) + 1, (packed >> 14 & 0x3FFF) + 1
    elif first_chunk == b"VP8 ":
        width, height = (side & 0x3FFF for side in struct.unpack("<6x2H", fields))
    else:
        raise _fault(Format.WEBP, ImageFault.BAD_HEADER)
    return height, width, 4


def _decode_webp(file: memoryview, header: Header) -> Array:
    plugin = import_extra("PIL.WebPImagePlugin", "images")
    with _blaming(Format.WEBP), plugin.WebPImageFile(io.BytesIO(file)) as image:
        if image.size != (header.width, header.height):
            raise _fault(Format.WEBP, ImageFault.BAD_HEADER)
        image.load()
        return np.asarray(image)


class _Bitmap(NamedTuple):
    rows_at: int
    header_bytes: int
    width: int
    signed_height: int  # Positive if the bottom row comes first.
    bits: int
    compression: int

    @classmethod
    def of(cls, file: memoryview) -> _Bitmap:
        return cls(*struct.unpack_from("<10x2I2i2xHI", file))

    @property
    def stride(self) -> int:
        return (self.width * self.bits + 31) // 32 * 4


def _bmp_size(file: memoryview) -> tuple[int, int, int]:
    bitmap = _Bitmap.of(file)
    is_bgra = (bitmap.bits, bitmap.compression) == (32, 3) and file[54:66] == _BGRA_MASKS
    if (
        bitmap.header_bytes < 40
        or bitmap.bits not in (8, 24, 32)
        or (bitmap.compression and not is_bgra)
    ):
        raise Undecodable(InvalidArgumentError("only plain BMPs of 8, 24 or 32 bits are read"))
    if bitmap.rows_at < 14 + bitmap.header_bytes:
        raise _fault(Format.BMP, ImageFault.BAD_HEADER)
    if len(file) < bitmap.rows_at + abs(bitmap.signed_height) * bitmap.stride:
        raise _fault(Format.BMP, ImageFault.CUT)
    return abs(bitmap.signed_height), bitmap.width, 4


def _decode_bmp(file: memoryview, header: Header) -> Array:
    bitmap, height, width = _Bitmap.of(file), header.height, header.width
    rows = np.frombuffer(file, np.uint8, height * bitmap.stride, bitmap.rows_at).reshape(height, -1)
    rows = rows[:: -1 if bitmap.signed_height > 0 else 1, : width * bitmap.bits // 8]
    if bitmap.bits > 8:
        return rows.reshape(height, width, -1)[..., [2, 1, 0, 3][: bitmap.bits // 8]]
    palette = _palette(file[14 + bitmap.header_bytes : bitmap.rows_at], 4)[:, 2::-1]
    if not len(palette):
        return rows[..., None]
    if rows.max() >= len(palette):
        raise _fault(Format.BMP, ImageFault.BAD_DATA)
    return palette[rows]


def _palette(entries: memoryview, entry_bytes: int) -> Array:
    whole = entries[: min(256, len(entries) // entry_bytes) * entry_bytes]
    return np.frombuffer(whole, np.uint8).reshape(-1, entry_bytes)


class _GifFrame(NamedTuple):
    left: int
    top: int
    width: int
    height: int
    is_interlaced: bool
    palette: memoryview
    transparent: int | None
    codes: memoryview  # Their least size, and then their blocks.


def _gif_frame(file: memoryview) -> _GifFrame:
    """Returns the only frame. Raises IndexError or struct.error if the file is cut."""

    def palette_at(start: int, flags: int) -> memoryview:
        return file[start : start + (6 << (flags & 7) if flags & 0x80 else 0)]

    def after_blocks(at: int) -> int:
        while size := file[at]:
            at += 1 + size
        return at + 1

    shared, transparent, frame = palette_at(13, file[10]), None, None
    at = 13 + len(shared)
    while (introducer := chr(file[at])) != ";":
        if introducer == "!":
            if file[at + 1] == _GIF_CONTROL:
                transparent = file[at + 6] if file[at + 3] & 1 else None
            at = after_blocks(at + 2)
        elif introducer != ",":
            raise _fault(Format.GIF, ImageFault.BAD_DATA)
        elif frame:
            raise _fault(Format.GIF, ImageFault.ANIMATED)
        else:
            left, top, width, height, flags = struct.unpack_from("<x4HB", file, at)
            own = palette_at(at + 10, flags)
            start = at + 10 + len(own)
            codes = file[start : (at := after_blocks(start + 1))]
            is_interlaced, palette = bool(flags & 0x40), own or shared
            frame = _GifFrame(left, top, width, height, is_interlaced, palette, transparent, codes)
    if not frame:
        raise _fault(Format.GIF, ImageFault.BAD_HEADER)
    return frame


def _gif_size(file: memoryview) -> tuple[int, int, int]:
    frame = _gif_frame(file)
    return frame.height, frame.width, 3


def _decode_gif(file: memoryview, header: Header) -> Array:
    # Opening it as a file would heed LOAD_TRUNCATED_IMAGES, which trainers often set.
    pillow, frame = import_extra("PIL.Image", "images"), _gif_frame(file)
    with _blaming(Format.GIF):
        size, codes, least_bits = (frame.width, frame.height), frame.codes[1:], frame.codes[0]
        image = pillow.frombytes("L", size, bytes(codes), "gif", least_bits, frame.is_interlaced)
    entries, palette = np.asarray(image), _palette(frame.palette, 3).copy()
    if entries.max() >= len(palette):
        raise _fault(Format.GIF, ImageFault.BAD_DATA)
    if frame.transparent is not None:
        palette[frame.transparent : frame.transparent + 1] = 0
    # As in TensorFlow, the canvas is black and has the frame's size, wherever the frame lies.
    canvas = np.zeros((frame.height, frame.width, 3), np.uint8)
    covered = canvas[frame.top :, frame.left :]
    covered[:] = palette[entries[: covered.shape[0], : covered.shape[1]]]
    return canvas


class _Codec(NamedTuple):
    read_size: Callable[[memoryview], tuple[int, int, int]]  # And the most channels it may have.
    decode: Callable[[memoryview, Header], Array]


_CODECS = {
    Format.WEBP: _Codec(_webp_size, _decode_webp),
    Format.BMP: _Codec(_bmp_size, _decode_bmp),
    Format.GIF: _Codec(_gif_size, _decode_gif),
}
