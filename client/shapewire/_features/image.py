"""Describes how to decode images."""

from __future__ import annotations

import numbers
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from shapewire._base.limits import MAX_IMAGE_PIXELS
from shapewire._base.options import choose
from shapewire._errors import InvalidArgumentError, quote
from shapewire._shape import whole_number
from shapewire._shape.element_types import type_name_of
from shapewire.v1 import images_pb2

FITS = {
    "stretch": images_pb2.FIT_UNSPECIFIED,
    "pad": images_pb2.FIT_PAD,
    "center_crop": images_pb2.FIT_CENTER_CROP,
    "random_crop": images_pb2.FIT_RANDOM_CROP,
}
METHODS = {
    "nearest": images_pb2.RESIZE_METHOD_NEAREST,
    "bilinear": images_pb2.RESIZE_METHOD_UNSPECIFIED,
    "bicubic": images_pb2.RESIZE_METHOD_BICUBIC,
    "lanczos3": images_pb2.RESIZE_METHOD_LANCZOS3,
    "area": images_pb2.RESIZE_METHOD_AREA,
}
_TYPES = ("u8", "u16", "f32")


@dataclass(frozen=True)
class Image:
    """How to decode JPEG, PNG, WebP, BMP or still GIF images into `(height, width, channels)`.

    The pixels are those of `tf.io.decode_image`, and a resized one is within one level of
    `tf.image.resize`. Random crops and flips need `batches` with a seed.

    Attributes:
        size: `(height, width)`. None keeps the stored one.
        channels: 1 to 4: grey, grey and alpha, RGB, RGBA. By default, what a TFDS folder
            declares, or else 3.
        dtype: "u8", "u16", or "f32" for values from 0 to 1. By default, what a TFDS folder
            declares, or else "u8", and an image of 16 bits is then an error.
        fit: "stretch"; "pad", which keeps the aspect and adds zeros; "center_crop"; or
            "random_crop", with an aspect from 3/4 to 4/3.
        scale: For "center_crop", a share of the shorter side, 1 by default. For "random_crop", a
            range of shares of the area, `(0.08, 1)` by default.
        flip: Mirrors half of the items, at random, from left to right.
        method: "nearest", "bilinear", "bicubic", "lanczos3" or "area".
        antialias: As in `tf.image.resize`, where it is off by default.
        dct: For JPEG, "fast" gives TensorFlow's pixels and "accurate" Pillow's.
    """

    size: tuple[int, int] | None = None
    _: KW_ONLY
    channels: int | None = None
    dtype: Any = None
    fit: str = "stretch"
    scale: float | tuple[float, float] | None = None
    flip: bool = False
    method: str = "bilinear"
    antialias: bool = True
    dct: str = "fast"

    def __post_init__(self) -> None:
        fit = _one_of("fit", self.fit, *FITS)
        if fit != "stretch" and self.size is None:
            raise InvalidArgumentError(f"fit={fit!r} needs a size")
        channels = self.channels
        spelled_alike = {
            "size": None if self.size is None else _checked_size(self.size),
            "channels": None if channels is None else whole_number("channels", channels, 1, 4),
            "dtype": None if self.dtype is None else _one_of("dtype", _named(self.dtype), *_TYPES),
            "fit": fit,
            "scale": None if self.scale is None else _checked_scale(self.scale, fit),
            "flip": _checked_flag("flip", self.flip),
            "method": _one_of("method", self.method, *METHODS),
            "antialias": _checked_flag("antialias", self.antialias),
            "dct": _one_of("dct", self.dct, "fast", "accurate"),
        }
        for name, value in spelled_alike.items():
            object.__setattr__(self, name, value)


def _one_of(what: str, name: object, *names: str) -> str:
    return choose(what, name, {each: each for each in names})


def _checked_flag(what: str, flag: object) -> bool:
    if not isinstance(flag, bool | np.bool_):
        raise InvalidArgumentError(f"{what} is True or False, but got {quote(repr(flag))}")
    return bool(flag)


def _named(dtype: Any) -> object:
    try:
        return type_name_of(dtype)
    except InvalidArgumentError:
        return dtype


def _checked_size(size: Any) -> tuple[int, int]:
    try:
        height, width = size
    except (TypeError, ValueError):
        raise InvalidArgumentError(f"size is (height, width), but got {quote(str(size))}") from None
    height, width = whole_number("the height", height, 1), whole_number("the width", width, 1)
    if height * width > MAX_IMAGE_PIXELS:
        raise InvalidArgumentError(
            f"an image may have {MAX_IMAGE_PIXELS} pixels, but size is {height}x{width}"
        )
    return height, width


def _checked_scale(scale: Any, fit: str) -> float | tuple[float, float]:
    if fit == "center_crop" and _is_share(scale):
        return float(scale)
    is_pair = isinstance(scale, tuple | list) and len(scale) == 2
    if fit == "random_crop" and is_pair and all(map(_is_share, scale)) and scale[0] <= scale[1]:
        return float(scale[0]), float(scale[1])
    raise InvalidArgumentError(
        "scale is a number for 'center_crop', or a rising pair for 'random_crop', each above 0 "
        f"and at most 1; got {quote(str(scale))} for {fit!r}"
    )


def _is_share(number: Any) -> bool:
    # A huge integer has no float, and Real declares only < and <=.
    return isinstance(number, numbers.Real) and number <= 1 and not number <= 0
