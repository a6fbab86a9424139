"""Reads the headers of some images, and refuses any that is too large or does not suit."""

from __future__ import annotations

import numpy as np

from shapewire._base.limits import MAX_IMAGE_PIXELS, MAX_JPEG_SCANS
from shapewire._base.tasks import Task
from shapewire._errors import Error, ResourceExhaustedError
from shapewire._strings import Offsets
from shapewire._wire.images import ImageSpec
from shapewire_server.formats.images import jpeg, others
from shapewire_server.formats.images.contract import Format, Header, Undecodable, error_of
from shapewire_server.formats.spans import ItemError, Spans, bad_item, first_true
from shapewire_server.native import _loops
from shapewire_server.runtime.allowance import Allowance

_BOOKKEEPING_BYTES = 256  # For each image: its header, and the other arrays with a row for each.
# How many times its own samples a format's decoder may hold at once.
_COPIES = {Format.JPEG: 3, Format.PNG: 3, Format.WEBP: 7, Format.BMP: 2, Format.GIF: 3}
_COPIES_BY_FORMAT = np.array([_COPIES.get(kind, 0) for kind in Format])
# The most pixels that a byte can hold: by a bit for each block, or by deflate's best ratio.
_DENSEST = {Format.JPEG: 8 * 64 * 4, Format.PNG: 8 * 1032}
_DENSEST_BY_FORMAT = np.array([_DENSEST.get(kind, MAX_IMAGE_PIXELS) for kind in Format])


class Headers:
    """A table with a `Header` in each row."""

    def __init__(self, table: Offsets) -> None:
        self._table = table
        self.formats, self.faults, _, _, self.channels, self.bits, self.scans, _ = table.T
        self.sizes: Offsets = table[:, 2:4]
        self.pixels: Offsets = self.sizes.clip(0, 1 << 31).prod(1)

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, index: int) -> Header:
        return Header(*self._table[index].tolist())

    def working_bytes(self) -> Offsets:
        """Returns the most that decoding each image holds, before it is converted or resized."""
        copies = _COPIES_BY_FORMAT[self.formats]
        working: Offsets = copies * self.pixels * self.channels * self.bits // 8
        return working


def read_headers(encoded: Spans, spec: ImageSpec, allowance: Allowance) -> Task[Headers]:
    allowance.hold(_BOOKKEEPING_BYTES * len(encoded))
    table = np.empty((len(encoded), len(Header._fields)), np.int64)
    _loops.read_image_headers(encoded.data, encoded.starts, encoded.ends, table)
    for at in np.flatnonzero(table[:, 0] == Format.UNKNOWN).tolist():
        try:
            table[at] = others.read_header(encoded.item(at))
        except Undecodable as failure:
            raise ItemError(at, failure.error, is_skippable=True) from None
        yield None
    headers = Headers(table)
    is_too_large = (headers.pixels > MAX_IMAGE_PIXELS) | (headers.scans > MAX_JPEG_SCANS)
    if (bad := first_true(is_too_large | (headers.faults != 0))) is not None:
        raise ItemError(bad, _refusal(headers[bad]), is_skippable=True)
    most_pixels = _DENSEST_BY_FORMAT[headers.formats] * (encoded.ends - encoded.starts)
    if (bad := first_true(headers.pixels > most_pixels)) is not None:
        error = error_of(Format(headers[bad].format), _loops.ImageFault.CUT)
        raise ItemError(bad, error, is_skippable=True)
    if spec.is_size_stored and spec.image.size:
        _check_stored_size(headers, encoded, spec.image.size)
    _check_suits(headers, spec)
    return headers


def _refusal(header: Header) -> Error:
    kind = Format(header.format)
    if header.fault:
        return error_of(kind, _loops.ImageFault(header.fault))
    if header.scans > MAX_JPEG_SCANS:
        return ResourceExhaustedError(
            f"a JPEG may have {MAX_JPEG_SCANS} scans, but this has {header.scans}"
        )
    return ResourceExhaustedError(
        f"an image may have {MAX_IMAGE_PIXELS} pixels, but the {kind} is "
        f"{header.height}x{header.width}"
    )


def _check_suits(headers: Headers, spec: ImageSpec) -> None:
    if spec.image.dtype is None and (at := first_true(headers.bits > 8)) is not None:
        raise bad_item(
            at, "the PNG has 16 bits a sample; give dtype='u16', or 'u8' to keep the high 8 alone"
        )
    if (spec.type_name, spec.channels) == ("f32", 1) and not spec.takes_float_pixels:
        is_rgba = (headers.formats == Format.PNG) & (headers.channels == 4) & (headers.bits == 8)
        if (at := first_true(is_rgba)) is not None:
            raise bad_item(
                at,
                "an RGBA PNG may hold colours or TFDS's floats, and nothing declares which; for "
                "grey, give channels=2, or for floats, view the result of Image(channels=4) as f32",
            )
    if spec.image.size:
        height, widths = spec.image.size[0], headers.sizes[:, 1]
        if (at := first_true(height * widths > MAX_IMAGE_PIXELS)) is not None:
            problem = (
                f"an image may have {MAX_IMAGE_PIXELS} pixels, but resizing goes by way of "
                f"{height}x{widths[at]}"
            )
            raise ItemError(at, ResourceExhaustedError(problem))


def _check_stored_size(headers: Headers, encoded: Spans, size: tuple[int, int]) -> None:
    if (at := first_true((headers.sizes != size).any(1))) is None:
        return
    found = headers[at]
    if found.format == Format.JPEG:  # No checksum guards its size, but its codes may belie it.
        try:
            jpeg.tidied(encoded.item(at))
        except Undecodable as failure:
            raise ItemError(at, failure.error, is_skippable=True) from None
    raise bad_item(
        at,
        f"the image is {found.height}x{found.width}, but is declared as {size[0]}x{size[1]}; to "
        f"resize it, decode with Image({size})",
    )
