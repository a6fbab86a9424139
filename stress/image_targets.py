"""The readers of images as functions of bytes, with the real libraries behind them."""

import functools

import numpy as np

import shapewire as sw
from shapewire._base.tasks import complete
from shapewire._wire.images import ImageSpec
from shapewire_server.formats.images import decode_images
from shapewire_server.formats.spans import ItemError, Spans
from shapewire_server.runtime.allowance import Allowance
from stress.fixtures import allowance
from testkit.images import every_kind

_IMAGES = [
    sw.Image(dtype="u8"),
    sw.Image((5, 7), channels=1, dtype="f32", fit="random_crop", flip=True, method="lanczos3"),
    sw.Image((9, 2), channels=4, dtype="u16", fit="pad", method="area"),
]
_MOST_WORKING_BYTES = 8 << 20


class _SmallMemory:
    spare = 0

    def hold(self, size):
        if size > _MOST_WORKING_BYTES:
            raise sw.ResourceExhaustedError("the budget is used up")

    def release(self, size):
        pass


def image(data):
    wanted = _IMAGES[len(data) % len(_IMAGES)]
    spec = ImageSpec(wanted, takes_float_pixels=wanted.dtype == "f32")
    memory, items = Allowance(allowance().limit, _SmallMemory()), np.zeros(1, np.int64)
    try:
        complete(decode_images(Spans.single(data), spec, 0, items, memory))
    except ItemError as failure:
        raise failure.error from None


def _seeds(kind):
    files = [file for name, file in every_kind().items() if name.startswith(kind)]
    if kind == "jpeg":  # Junk takes them through the tidying.
        files += [file[:-2] + b"junk " * 3 + file[-2:] for file in files]
    return files


IMAGE_TARGETS = {
    kind: (image, functools.partial(_seeds, kind)) for kind in ("jpeg", "png", "webp", "bmp", "gif")
}
