"""What TensorFlow makes of images. Run it as a module to record tests/data/images again."""

import base64
import hashlib
import itertools
import json
from pathlib import Path

import numpy as np

from testkit.images import every_kind, picture, png, saved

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


def write_pictures(folder):
    """Has TFDS write a folder with every kind of image feature. Returns what it reads back."""
    import tensorflow as tf
    import tensorflow_datasets as tfds

    image = tfds.features.Image
    features = tfds.features.FeaturesDict(
        {
            "depth": image(shape=(5, 6, 1), dtype=np.float32),
            "flow": image(shape=(5, 6, 3), dtype=np.uint16),
            "grey": image(),
            "mask": image(shape=(5, 6, 1)),
            "photo": image(encoding_format="jpeg"),
            "steps": tfds.features.Dataset({"camera": image(shape=(8, 8, 3))}),
            "video": tfds.features.Video((None, 4, 6, 3)),
        }
    )
    chance = np.random.default_rng(0)
    with tf.io.TFRecordWriter(f"{folder}/pictures-train.tfrecord-00000-of-00001") as writer:
        for at in range(3):
            record = {
                "depth": chance.standard_normal((5, 6, 1), np.float32),
                "flow": chance.integers(0, 1 << 16, (5, 6, 3), np.uint16),
                "grey": saved(picture(3, 4 + at)[..., 0], "PNG"),
                "mask": png(picture(5, 6, at)),
                "photo": picture(9 + at, 17, at),
                "steps": [{"camera": saved(picture(8, 8, n), "JPEG")} for n in range(at + 1)],
                "video": [picture(4, 6, n) for n in range(3 - at)],
            }
            writer.write(features.serialize_example(record))
    split = tfds.core.SplitInfo(name="train", shard_lengths=[3], num_bytes=0)
    tfds.folder_dataset.write_metadata(
        data_dir=folder, features=features, split_infos=[split], version="1.0.0", check_data=False
    )
    found = {}
    for at, record in enumerate(tfds.builder_from_directory(folder).as_dataset("train")):
        record["steps/camera"] = tf.stack([step["camera"] for step in record.pop("steps")])
        found |= {f"{at}/{name}": value.numpy() for name, value in record.items()}
    return found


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
    (folder := RECORDED.parent / "samples/tfds/pictures/1.0.0").mkdir(parents=True, exist_ok=True)
    np.savez_compressed(RECORDED / "pictures.npz", **write_pictures(folder))


if __name__ == "__main__":
    _record()
