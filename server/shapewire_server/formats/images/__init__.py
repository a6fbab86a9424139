"""Decodes images into one buffer. Their headers are read, checked and charged first.

PNGs, and all cropping and resizing, are native. `jpeg.py` and `others.py` decode the rest.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shapewire._base.buffers import ByteArray, allocate
from shapewire._base.tasks import Task
from shapewire._features.image import FITS, METHODS
from shapewire._shape.element_types import ELEMENT_TYPES
from shapewire._strings import Offsets, offsets_of
from shapewire._wire.images import ImageSpec
from shapewire_server.formats.images import jpeg, others
from shapewire_server.formats.images.contract import Format, Header, Undecodable, error_of
from shapewire_server.formats.images.headers import read_headers
from shapewire_server.formats.spans import ItemError, Spans
from shapewire_server.native import _loops
from shapewire_server.native.libraries import LIBDEFLATE
from shapewire_server.runtime.allowance import Allowance

_PIXELS_A_CALL = 1 << 22  # Of PNGs. After each call, a worker has to wait for the GIL.
_RESIZING_BYTES = 128  # For each row and each column, of the image and of the result.


class DecodedImages(NamedTuple):
    pixels: ByteArray  # Of all the images, end to end.
    sizes: Offsets  # The height and the width of each.


def decode_images(
    encoded: Spans, spec: ImageSpec, key: int, items: Offsets, allowance: Allowance
) -> Task[DecodedImages]:
    """Raises ItemError for a bad image, though not always for the first.

    Args:
        key: With an image's number in `items`, it settles the random crop and flip.
    """
    headers = yield from read_headers(encoded, spec, allowance)
    sizes = np.empty((len(headers), 2), np.int64)
    sizes[:] = spec.image.size or headers.sizes
    pixel_bytes = spec.channels * ELEMENT_TYPES[spec.type_name].size
    allowance.reserve(int(sizes.prod(1).sum()) * pixel_bytes, "decoding the images")
    offsets = offsets_of(sizes.prod(1) * pixel_bytes)
    out = allocate(int(offsets[-1]))
    working = headers.working_bytes() + headers.pixels * pixel_bytes + 2 * encoded.lengths
    working += _RESIZING_BYTES * (headers.sizes + sizes).sum(1)
    allowance.hold(working_bytes := int(working.max(initial=0)))
    writer = _loops.ImageWriter(_plan(spec), key, LIBDEFLATE)
    data, starts, ends = encoded.data, encoded.starts, encoded.ends
    for start, stop in _calls(headers.formats, headers.pixels + sizes.prod(1)):
        header = headers[start]
        if header.format == Format.PNG:
            good, fault = writer.write_pngs(
                data, starts[start:stop], ends[start:stop], items[start:stop], out, offsets[start:]
            )
            if start + good < stop:
                raise ItemError(start + good, error_of(Format.PNG, fault), is_skippable=True)
        else:
            target = out[offsets[start] : offsets[stop]]
            try:
                _write(writer, encoded.item(start), header, spec, int(items[start]), target)
            except Undecodable as failure:
                raise ItemError(start, failure.error, is_skippable=True) from None
        yield None
    allowance.release(working_bytes)
    return DecodedImages(out, sizes)


def _calls(formats: Offsets, costs: Offsets) -> Iterator[tuple[int, int]]:
    """Groups neighbouring PNGs, which one native call decodes. Any other image is by itself."""
    is_png = formats == Format.PNG
    is_joined = is_png[1:] & is_png[:-1] & (np.diff(costs.cumsum() // _PIXELS_A_CALL) == 0)
    stops = (np.flatnonzero(~is_joined) + 1).tolist() + [len(formats)] * bool(len(formats))
    return zip([0, *stops], stops, strict=False)


def _write(
    writer: _loops.ImageWriter,
    file: memoryview,
    header: Header,
    spec: ImageSpec,
    item: int,
    out: ByteArray,
) -> None:
    if header.format != Format.JPEG:
        pixels = others.decode(file, header)
        writer.write(
            pixels.reshape(-1), header.height, header.width, pixels.shape[2], False, item, out
        )
        return
    image, channels = spec.image, jpeg.channels_for(header, spec.channels)
    is_as_stored = (
        image.size in (None, (header.height, header.width))
        and (image.fit, image.flip, spec.type_name) == ("stretch", False, "u8")
        and channels == spec.channels != jpeg.INKS
    )
    samples = out if is_as_stored else allocate(header.height * header.width * channels)
    jpeg.decode_into(samples, file, header, channels, is_accurate=image.dct == "accurate")
    if not is_as_stored:
        is_inks = channels == jpeg.INKS
        writer.write(samples, header.height, header.width, channels, is_inks, item, out)


def _plan(spec: ImageSpec) -> _loops.ImagePlan:
    image, (height, width) = spec.image, spec.image.size or (0, 0)
    return _loops.ImagePlan(
        height=height,
        width=width,
        channels=spec.channels,
        sample_bytes=ELEMENT_TYPES[spec.type_name].size,
        fit=FITS[image.fit],
        min_scale=spec.scales[0],
        max_scale=spec.scales[1],
        flips=image.flip,
        method=METHODS[image.method],
        antialias=image.antialias,
        takes_float_pixels=spec.takes_float_pixels,
    )
