"""What TensorFlow makes of images. Run it as a module to record tests/data/images again."""

import base64
import hashlib
import itertools
import json
from pathlib import Path

import numpy as np

from testkit.images import every_kind, png

RECORDED = Path(__file__).parent.parent / "tests" / "data" / "images"
TYPES = {"u8": np.uint8, "u16": np.uint16, "f32": np.float32}
METHODS = ["nearest", "bilinear", "bicubic", "lanczos3", "area"]


def digest(pixels):
    described = f"{pixels.dtype}{pixels.shape}".encode() + pixels.tobytes()
    return hashlib.sha256(described).hexdigest()[:12]


def decoded(file):
    """Returns a digest of the pixels for each "CHANNELS TYPE" that TensorFlow accepts."""
    import tensorflow as tf

    found = {}
    for channels, (name, dtype) in itertools.product((1, 3, 4), TYPES.items()):
        try:
            pixels = tf.io.decode_image(file, channels, dtype, expand_animations=False)
        except tf.errors.InvalidArgumentError:
            continue
        found[f"{channels} {name}"] = digest(pixels.numpy())
    return found


def resized(pixels, size, method, antialias, fit="stretch"):
    """Returns TensorFlow's result as floats, within the range of a whole-number type."""
    import tensorflow as tf

    if fit == "pad":
        result = tf.image.resize_with_pad(pixels, *size, method, antialias)
    else:
        result = tf.image.resize(pixels, size, method, antialias=antialias)
    result = result.numpy().astype(np.float32)
    return result if pixels.dtype.kind == "f" else result.clip(0, np.iinfo(pixels.dtype).max)


def _record():
    RECORDED.mkdir(exist_ok=True)
    lines = [
        json.dumps({"name": name, "file": base64.b64encode(file).decode(), "pixels": decoded(file)})
        for name, file in every_kind().items()
    ]
    (RECORDED / "decoded.jsonl").write_text("".join(f"{line}\n" for line in lines))
    chance, arrays = np.random.default_rng(0), {}
    for name, channels in [("u8", 3), ("u16", 1)]:
        pixels = chance.integers(0, np.iinfo(TYPES[name]).max + 1, (23, 9, channels), TYPES[name])
        arrays[name] = np.frombuffer(png(pixels), np.uint8)
        for method, antialias, fit in itertools.product(METHODS, (0, 1), ("stretch", "pad")):
            for height, width in [(5, 14), (30, 4)]:
                result = resized(pixels, (height, width), method, bool(antialias), fit)
                arrays[f"{name} {method} {antialias} {fit} {height} {width}"] = result
    np.savez_compressed(RECORDED / "resized.npz", **arrays)


if __name__ == "__main__":
    _record()
