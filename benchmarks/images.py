"""Images from shards to batches of pixels, beside tf.data and the tf.data service."""

import time

import numpy as np

import shapewire as sw
from benchmarks import photographs
from benchmarks.harness import (
    OURS,
    Row,
    beside_a_busy_thread,
    client_of,
    draining,
    process,
    race,
)
from benchmarks.peers import SERVICE, served
from testkit.images import saved
from testkit.tfrecords import example, tfrecord

IMAGES, DIFFERENT, SHARDS, BATCH, SIDE = 3200, 200, 8, 64, 224
FEATURES = {"image": sw.Feature("string[]"), "label": sw.Feature("s64[]")}
CROP = {"size": (SIDE, SIDE), "fit": "random_crop", "flip": True}


def photos(folder, scale, rounds):
    """JPEGs like ImageNet's, through the usual training crop. Only we shuffle them too."""
    count = write_photos(folder, scale)
    with sw.connect() as local:
        data = local.dataset(folder, FEATURES)
        _check_pixels(data, (SIDE, SIDE))
        for title, antialias, target in [("", True, 1.5), (", no antialiasing", False, 1)]:
            decoded = data.decode({"image": sw.Image(**CROP, antialias=antialias)})
            peer = _tf_data(folder, _training_crop(antialias))
            contenders = _contenders(decoded, "tf.data", peer, count, (SIDE, SIDE, 3))
            yield _row(f"Photos{title}, local", count, "tf.data", target, race(contenders, rounds))
            if antialias and scale == 1:
                with beside_a_busy_thread():
                    seconds = race(contenders, 1)
                yield _row("Photos, beside a busy thread", count, "tf.data", None, seconds)
    with client_of("--data-root", folder) as remote, process("benchmarks.peers", "data") as peer:
        data = remote.dataset(sw.ServerFile("shard-*"), FEATURES)
        decoded = data.decode({"image": sw.Image(**CROP)})
        theirs = served(_tf_data(folder, _training_crop(True)), peer[0], count // BATCH)
        contenders = _contenders(decoded, SERVICE, theirs, count, (SIDE, SIDE, 3))
        row = _row("Photos, remote", count, SERVICE, 1.5, race(contenders, rounds))
        before = time.process_time()
        contenders[OURS][0]()
        each = 1000 * (time.process_time() - before) / count
        row.notes.append(f"{each:.2f} ms of the trainer's CPU an image (target 0.3)")
        yield row
        theirs = served(_tf_data(folder), peer[0], count // BATCH)
        contenders = _contenders(data, SERVICE, theirs, count, ())
        yield _row("Photos left encoded, remote", count, SERVICE, None, race(contenders, rounds))


def pngs(folder, scale, rounds):
    """PNGs as TFDS writes them, in their own size."""
    import tensorflow as tf

    views = photographs.views(DIFFERENT, 256, 256)
    count = _write(folder, scale, [tf.io.encode_png(np.asarray(view)).numpy() for view in views])
    with sw.connect() as local:
        data = local.dataset(folder, FEATURES)
        _check_pixels(data, (256, 256))
        decoded = data.decode({"image": sw.Image((256, 256))})
        peer = _tf_data(folder, lambda file: tf.io.decode_png(file, 3))
        contenders = _contenders(decoded, "tf.data", peer, count, (256, 256, 3))
        yield _row("PNGs, local", count, "tf.data", 1.8, race(contenders, rounds))


def write_photos(folder, scale):
    views = photographs.views(DIFFERENT, 375, 500)
    return _write(folder, scale, [saved(v, "JPEG", quality=96, subsampling=0) for v in views])


def _write(folder, scale, files):
    each = IMAGES * scale // SHARDS
    for shard in range(SHARDS):
        labels = range(shard * each, (shard + 1) * each)
        with (folder / f"shard-{shard}").open("wb") as out:
            for label in labels:
                out.write(tfrecord([example(image=[files[label % len(files)]], label=[label])]))
    return each * SHARDS


def _row(title, count, peer, target, seconds):
    return Row(title, count, "images/s", peer, target, seconds)


def _contenders(data, peer_name, peer, count, shape):
    def labels(batch):
        if batch["image"].shape != (BATCH, *shape):
            raise AssertionError(f"a batch has the shape {batch['image'].shape}")
        return batch["label"]

    def is_right(got):
        return np.array_equal(np.sort(got), np.arange(count))

    return {
        OURS: draining(lambda: data.batches(BATCH, seed=0), labels, is_right),
        peer_name: draining(peer.as_numpy_iterator, labels, is_right),
    }


def _check_pixels(data, size):
    """Off the clock. Random crops cannot be compared, so this compares whole images."""
    import tensorflow as tf

    ours = data.decode({"image": sw.Image(size)}).take(range(BATCH))["image"]
    for pixels, file in zip(ours, data.take(range(BATCH))["image"], strict=True):
        theirs = tf.image.resize(tf.io.decode_image(file, 3), size, antialias=True).numpy()
        if abs(pixels - theirs).max() > 1:
            raise AssertionError("the pixels are not TensorFlow's")


def _training_crop(antialias):
    import tensorflow as tf

    def decode(file):
        corner, size, _ = tf.image.sample_distorted_bounding_box(
            tf.io.extract_jpeg_shape(file),
            tf.zeros([1, 0, 4]),
            min_object_covered=0,
            aspect_ratio_range=(3 / 4, 4 / 3),
            area_range=(0.08, 1),
            max_attempts=10,
            use_image_if_no_bounding_boxes=True,
        )
        crop = tf.io.decode_and_crop_jpeg(file, tf.concat([corner[:2], size[:2]], 0), 3)
        resized = tf.image.resize(crop, (SIDE, SIDE), antialias=antialias)
        return tf.image.random_flip_left_right(tf.cast(resized, tf.uint8))

    return decode


def _tf_data(folder, decode=lambda file: file):
    import tensorflow as tf

    spec = {
        "image": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }

    def parse(record):
        features = tf.io.parse_single_example(record, spec)
        return features | {"image": decode(features["image"])}

    records = tf.data.TFRecordDataset(sorted(map(str, folder.glob("shard-*"))))
    parsed = records.map(parse, tf.data.AUTOTUNE, deterministic=False)
    return parsed.batch(BATCH).prefetch(tf.data.AUTOTUNE)
