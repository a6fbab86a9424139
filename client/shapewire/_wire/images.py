"""Which Image messages are valid, and what each means."""

from __future__ import annotations

from dataclasses import dataclass, replace

from shapewire._errors import InvalidArgumentError, quote
from shapewire._features.image import FITS, METHODS, Image
from shapewire._shape import FREE
from shapewire.v1 import images_pb2

_FIT_NAMES = {number: name for name, number in FITS.items()}
_METHOD_NAMES = {number: name for name, number in METHODS.items()}
_USUAL_SCALES = {"center_crop": (1.0, 1.0), "random_crop": (0.08, 1.0)}


@dataclass(frozen=True)
class ImageSpec:
    """A checked Image message."""

    image: Image
    is_size_stored: bool = False
    takes_float_pixels: bool = False

    @classmethod
    def of(cls, message: images_pb2.Image) -> ImageSpec:
        spec = cls(image_of(message), message.is_size_stored, message.takes_float_pixels)
        if spec.is_size_stored and not spec.image.size:
            raise InvalidArgumentError("is_size_stored needs a height and a width")
        if spec.takes_float_pixels and (spec.type_name, spec.channels) != ("f32", 1):
            raise InvalidArgumentError("takes_float_pixels needs f32 and one channel")
        return spec

    @property
    def channels(self) -> int:
        return self.image.channels or 3

    @property
    def type_name(self) -> str:
        return str(self.image.dtype or "u8")

    @property
    def dimensions(self) -> tuple[int, ...]:
        return *(self.image.size or (FREE, FREE)), self.channels

    @property
    def scales(self) -> tuple[float, float]:
        scale = self.image.scale or _USUAL_SCALES.get(self.image.fit, (0.0, 0.0))
        return scale if isinstance(scale, tuple) else (scale, scale)

    def check_not_random(self) -> None:
        if self.image.flip or self.image.fit == "random_crop":
            raise InvalidArgumentError(
                "random crops and flips need a seed; use data.batches(..., seed=0), or an Image "
                "that has neither"
            )


def image_of(message: images_pb2.Image) -> Image:
    """Returns the Image that a message describes."""
    if message.fit not in _FIT_NAMES or message.method not in _METHOD_NAMES:
        raise InvalidArgumentError(f"fit {message.fit} or method {message.method} is not known")
    low, high = message.min_scale, message.max_scale
    is_one_share = message.fit == images_pb2.FIT_CENTER_CROP and low == high
    return Image(
        (message.height, message.width) if message.height or message.width else None,
        channels=message.channels or None,
        dtype=message.type or None,
        fit=_FIT_NAMES[message.fit],
        scale=None if low == high == 0 else high if is_one_share else (low, high),
        flip=message.flip,
        method=_METHOD_NAMES[message.method],
        antialias=message.antialias or not message.HasField("antialias"),
        dct="accurate" if message.is_dct_accurate else "fast",
    )


def image_message(image: Image, declared: Image | None = None) -> images_pb2.Image:
    """Returns the message for an image, with what it leaves open taken from `declared`."""
    if not isinstance(image, Image):
        raise InvalidArgumentError(f"wanted an Image, but got {quote(repr(image))}")
    is_size_stored = False
    if declared:
        is_size_stored = bool(declared.size) and not image.size
        image = _as_declared(image, declared)
    spec, (height, width) = ImageSpec(image), image.size or (0, 0)
    return images_pb2.Image(
        height=height,
        width=width,
        channels=spec.channels,
        type=image.dtype,
        fit=FITS[image.fit],
        min_scale=spec.scales[0],
        max_scale=spec.scales[1],
        flip=image.flip,
        method=METHODS[image.method],
        antialias=image.antialias,
        is_dct_accurate=image.dct == "accurate",
        is_size_stored=is_size_stored,
        takes_float_pixels=declared is not None and declared.dtype == "f32",
    )


def _as_declared(image: Image, declared: Image) -> Image:
    image = replace(
        image,
        size=image.size or declared.size,
        channels=image.channels or declared.channels,
        # With no type the result is u8 too, but an image of 16 bits is refused and not narrowed.
        dtype=image.dtype or (None if declared.dtype == "u8" else declared.dtype),
    )
    if not image.channels:
        raise InvalidArgumentError("its folder declares no number of channels; give channels=")
    if declared.dtype == "f32" and (image.dtype, image.channels) != ("f32", 1):
        raise InvalidArgumentError(
            "its folder declares floats, which can only be read as f32 with one channel"
        )
    return image
