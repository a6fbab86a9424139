"""Gives images as a TFDS folder stores them: encoded, and of the size that it declares."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from shapewire._base.limits import MAX_IMAGE_PIXELS
from shapewire._base.tasks import complete
from shapewire._errors import InvalidArgumentError
from shapewire._features import Image
from shapewire._shape import FREE
from shapewire._strings import StringTensor
from shapewire._wire.images import ImageSpec
from shapewire_server.formats.images.contract import Format
from shapewire_server.formats.images.headers import read_headers
from shapewire_server.formats.png_writer import write_png
from shapewire_server.formats.spans import ItemError, Spans, first_true
from shapewire_server.records.writing.values import tensor_of
from shapewire_server.runtime.allowance import Allowance, Unmetered


def encoded_images(items: Sequence[Any], image: Image) -> StringTensor:
    """Encodes each array as a PNG. Of images that are already encoded, it checks the headers."""
    files = StringTensor.from_values([_encoded(item, image) for item in items])
    spans = Spans.of(files.data, files.offsets)
    spec = ImageSpec(image, takes_float_pixels=image.dtype == "f32")
    try:
        headers = complete(read_headers(spans, spec, Allowance(0, Unmetered())))
    except ItemError as bad:
        raise _in_image(bad.index, len(items), bad.error.message) from None
    if image.size and (at := first_true((headers.sizes != image.size).any(1))) is not None:
        wanted, found = ("x".join(map(str, size)) for size in (image.size, headers.sizes[at]))
        raise _in_image(at, len(items), f"wanted an image of {wanted}, but got {found}")
    if spec.type_name == "u8" and (at := first_true(headers.bits > 8)) is not None:
        raise _in_image(at, len(items), "the PNG has 16 bits a sample; declare dtype='u16'")
    if spec.type_name == "f32":
        is_rgba = (headers.formats == Format.PNG) & (headers.channels == 4) & (headers.bits == 8)
        if (at := first_true(~is_rgba)) is not None:
            raise _in_image(at, len(items), "a float image is an array, or TFDS's RGBA PNG of one")
    return files


def _encoded(item: Any, image: Image) -> bytes | bytearray | memoryview:
    if isinstance(item, bytes | bytearray | memoryview):
        return item
    if isinstance(item, str | StringTensor) or not hasattr(item, "__len__"):
        raise InvalidArgumentError(
            f"an image is encoded bytes or an array, but got {type(item).__name__}; for a list of "
            "images, declare Feature('string[?]'), and give its Image in images="
        )
    sizes = (*(image.size or (FREE, FREE)), image.channels or FREE)
    is_flat = image.channels == 1 and getattr(item, "ndim", 0) == 2
    pixels = np.atleast_3d(tensor_of(item, image.dtype or "u8", sizes[:2] if is_flat else sizes))
    height, width, channels = pixels.shape
    if not (0 < height * width <= MAX_IMAGE_PIXELS and 1 <= channels <= 4):
        raise InvalidArgumentError(
            f"an image has 1 to {MAX_IMAGE_PIXELS} pixels of 1 to 4 channels, "
            f"but got {list(pixels.shape)}"
        )
    if image.dtype == "f32":  # TFDS takes each float's four bytes for an RGBA pixel.
        pixels = np.ascontiguousarray(pixels, "<f4").view(np.uint8)
    return write_png(pixels)


def _in_image(index: int, count: int, problem: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"image {index}: {problem}" if count > 1 else problem)
