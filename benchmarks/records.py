"""GZIP TFRecord files to batches, beside tf.data in this process."""

import functools
import zlib

import numpy as np

import shapewire as sw
from benchmarks.harness import OURS, Row, client_of, in_a_new_process, race

BATCH = 256
FEATURES = {
    "label": sw.Feature("s64[]"),
    "tokens": sw.Feature("s64[128]"),
    "tensor": sw.Feature("f32[1024]", encoding="raw", compression="ZLIB"),
}


def records(folder, scale, rounds):
    import tensorflow as tf
    from zlib_ng import zlib_ng

    random, path = np.random.default_rng(0), folder / "examples.gz"
    wanted = {
        "label": np.arange(20_000),
        "tokens": random.integers(0, 50_000, (20_000, 128)),
        "tensor": random.standard_normal((20_000, 1024), np.float32).clip(0),
    }
    with tf.io.TFRecordWriter(str(path), "GZIP") as writer:
        for label, tokens, tensor in zip(*wanted.values(), strict=True):
            example = tf.train.Example()
            example.features.feature["label"].int64_list.value.append(label)
            example.features.feature["tokens"].int64_list.value.extend(tokens)
            example.features.feature["tensor"].bytes_list.value.append(zlib.compress(tensor))
            writer.write(example.SerializeToString())
    member = path.read_bytes()
    path.write_bytes(member * scale)

    def parse(serialized):
        fixed = tf.io.FixedLenFeature
        spec = {
            "label": fixed([], tf.int64),
            "tokens": fixed([128], tf.int64),
            "tensor": fixed([], tf.string),
        }
        batch = tf.io.parse_example(serialized, spec)
        return batch | {
            "tensor": tf.io.decode_raw(tf.io.decode_compressed(batch["tensor"], "ZLIB"), tf.float32)
        }

    dataset = tf.data.TFRecordDataset(str(path), "GZIP").batch(BATCH)
    dataset = dataset.map(parse, num_parallel_calls=tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)

    def gzip_alone():
        size = 0
        for _ in range(scale):
            inflater = zlib_ng.decompressobj(31)
            for at in range(0, len(member), 1 << 18):
                size += len(inflater.decompress(member[at : at + (1 << 18)]))
        return size

    is_right = functools.partial(_is_right, wanted, scale)
    with client_of("--data-root", folder) as client:
        contenders = {
            OURS: (
                lambda: list(client.read_examples(sw.ServerFile(path.name), FEATURES, BATCH)),
                is_right,
            ),
            "tf.data": (lambda: list(dataset.as_numpy_iterator()), is_right),
            "outer GZIP alone": (gzip_alone, lambda size: size > len(member)),
        }
        seconds = race(contenders, min(rounds, 5))
    if scale == 1:  # Its protos clash with TensorFlow's, so it needs a process of its own.
        seconds |= in_a_new_process(functools.partial(_tfrecord_package, path, wanted), 1, 1)[0]
    yield Row(
        "GZIP Examples to batches",
        20_000 * scale,
        "records/s",
        "tf.data",
        1,
        seconds,
        "outer GZIP alone",
    )


def _tfrecord_package(path, wanted, folder, scale, rounds):
    from tfrecord.reader import tfrecord_loader

    def rows():
        kinds = {"label": "int", "tokens": "int", "tensor": "byte"}
        for row in tfrecord_loader(str(path), None, kinds, compression_type="gzip"):
            yield row | {"tensor": np.frombuffer(zlib.decompress(row["tensor"]), np.float32)}

    is_right = functools.partial(_is_right, wanted, scale)
    yield race({"tfrecord package": (lambda: list(rows()), is_right)}, rounds)


def _is_right(wanted, scale, batches):
    columns = {name: np.concatenate([batch[name] for batch in batches]) for name in wanted}
    return all((columns[n].reshape(scale, *wanted[n].shape) == wanted[n]).all() for n in wanted)
