"""The readers of images as functions of bytes, with the real libraries behind them."""

import functools

import numpy as np

import shapewire as sw
from shapewire._base.protobuf import parse_message
from shapewire._base.tasks import complete
from shapewire._wire.images import ImageSpec, image_message
from shapewire.v1 import images_pb2
from shapewire_server.formats.images import decode_images
from shapewire_server.formats.spans import ItemError, Spans
from shapewire_server.runtime.allowance import Allowance
from stress.fixtures import allowance
from testkit.images import chunk, every_kind, picture, png

_IMAGES = [
    sw.Image(dtype="u8"),
    sw.Image((5, 7), channels=1, dtype="f32", fit="random_crop", flip=True, method="lanczos3"),
    sw.Image((9, 2), channels=4, dtype="u16", fit="pad", method="area"),
]
_SOUND = png(picture(11, 13))
_MOST_WORKING_BYTES = 8 << 20


class _SmallMemory:
    spare = 0

    def hold(self, size):
        if size > _MOST_WORKING_BYTES:
            raise sw.ResourceExhaustedError("the budget is used up")

    def release(self, size):
        pass


def _decode(file, spec):
    memory, items = Allowance(allowance().limit, _SmallMemory()), np.zeros(1, np.int64)
    try:
        complete(decode_images(Spans.single(file), spec, 0, items, memory))
    except ItemError as failure:
        raise failure.error from None


def image(data):
    wanted = _IMAGES[len(data) % len(_IMAGES)]
    _decode(data, ImageSpec(wanted, takes_float_pixels=wanted.dtype == "f32"))


def png_file(data):
    """With its chunks' checksums made right, so that the damage gets further."""
    file, at = bytearray(data), 8
    while (end := at + 12 + int.from_bytes(data[at : at + 4])) <= len(data):
        file[at:end], at = chunk(data[at + 4 : at + 8], data[at + 8 : end - 4]), end
    image(bytes(file))


def image_request(data):
    """Whatever a client may ask for, of a sound image."""
    _decode(_SOUND, ImageSpec.of(parse_message(images_pb2.Image, data)))


def _requests():
    images = [*_IMAGES, sw.Image((3, 4), fit="center_crop", scale=0.5, antialias=False)]
    return [image_message(each).SerializeToString() for each in images]


def _seeds(kind):
    files = [file for name, file in every_kind().items() if name.startswith(kind)]
    if kind == "jpeg":  # Junk takes them through the tidying.
        files += [file[:-2] + b"junk " * 3 + file[-2:] for file in files]
    return files


IMAGE_TARGETS = {
    **{kind: (image, functools.partial(_seeds, kind)) for kind in ("jpeg", "webp", "bmp", "gif")},
    "png": (png_file, functools.partial(_seeds, "png")),
    "image_request": (image_request, _requests),
}
