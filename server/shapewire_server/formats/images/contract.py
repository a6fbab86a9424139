"""What the image formats have in common: the facts of a header, and the faults."""

from __future__ import annotations

import enum
from typing import NamedTuple

from shapewire._errors import DataLossError, Error, InvalidArgumentError
from shapewire_server.native._loops import ImageFault


class Format(enum.IntEnum):
    UNKNOWN = 0
    JPEG = 1
    PNG = 2
    WEBP = 3
    BMP = 4
    GIF = 5

    def __str__(self) -> str:
        return "WebP" if self is Format.WEBP else self.name


class Header(NamedTuple):
    """The fields of ImageHeader, in native/image_header.h."""

    format: int
    fault: int
    height: int
    width: int
    channels: int
    bits: int = 8
    scans: int = 0
    has_adobe_marker: int = 0


class Undecodable(Exception):
    """No setting would decode this image, so a read that skips damage may pass over it."""

    def __init__(self, error: Error) -> None:
        self.error = error


_PROBLEMS = {
    ImageFault.CUT: "is cut short, or has bytes missing",
    ImageFault.BAD_HEADER: "has a damaged header",
    ImageFault.BAD_DATA: "has damaged pixel data",
}


def error_of(kind: Format, fault: ImageFault) -> Error:
    if fault == ImageFault.UNSUPPORTED:
        return InvalidArgumentError(
            f"the {kind} is of a kind that is not read, such as lossless, arithmetic or of 12 bits"
        )
    if fault == ImageFault.ANIMATED:
        return InvalidArgumentError(f"the {kind} is animated, but wanted one image")
    return DataLossError(f"the {kind} {_PROBLEMS[fault]}")
