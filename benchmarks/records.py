"""Four sharded data sets to batches, beside tf.data in this process and the tf.data service."""

import gzip
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import shapewire as sw
from benchmarks.harness import (
    LOCAL,
    OURS,
    REMOTE,
    Row,
    beside_a_busy_thread,
    both_ways,
    client_of,
    draining,
    process,
    race,
)
from benchmarks.peers import SERVICE, served

SHARDS = 8
IN_ORDER, IN_PARALLEL = "tf.data, reading in order", "tf.data, reading in parallel"
SERVED_IN_ORDER, SERVED_IN_PARALLEL = "the service, in order", "the service, in parallel"


class DataSet(NamedTuple):
    title: str
    records: int
    batch_size: int
    features: dict  # Shapes by name, beside the label.
    make: Callable  # From a random generator and a count, to each feature's rows.
    targets: tuple  # Local and remote.
    compression: str = ""


def _images(random, count):
    return {"image": [[random.bytes(size)] for size in random.integers(60_000, 160_000, count)]}


def _tokens(random, count):
    return {"tokens": random.integers(0, 50_000, (count, 2048))}


def _tabular(random, count):
    floats = {f"dense_{n}": random.standard_normal((count, 1), np.float32) for n in range(13)}
    return floats | {
        f"id_{n}": random.integers(0, 10 ** (1 + n % 7), (count, 1)) for n in range(26)
    }


def _compressible(random, count):
    values = random.integers(0, 16, (count, 4096), np.uint8)
    tokens = random.zipf(1.3, (count, 512)) % 50_000
    return {"tokens": tokens, "values": [[row.tobytes()] for row in values]}


_TABULAR = {f"dense_{n}": "f32[]" for n in range(13)} | {f"id_{n}": "s64[]" for n in range(26)}
_GZIP = {"tokens": "s64[512]", "values": "string[]"}
DATA_SETS = {
    "images": DataSet("Images", 4000, 64, {"image": "string[]"}, _images, (2, 0.8)),
    "tokens": DataSet("Tokens", 24_000, 256, {"tokens": "s64[2048]"}, _tokens, (2, 0.8)),
    "tabular": DataSet("Tabular", 200_000, 4096, _TABULAR, _tabular, (4, 2.5)),
    "gzip": DataSet("GZIP", 40_000, 256, _GZIP, _compressible, (1.2, 1), "GZIP"),
}


def data_set(data, folder, scale, rounds):
    """The clock runs while a loop takes each batch, keeps its labels and drops the rest."""
    wanted = write(data, folder, scale)
    labels = np.concatenate([np.tile(shard["label"].ravel(), scale) for shard in wanted])
    features = {name: sw.Feature(shape) for name, shape in data.features.items()}
    features["label"] = sw.Feature("s64[]")
    with (
        sw.connect() as local,
        client_of("--data-root", folder) as remote,
        process("benchmarks.peers", "data") as (service, _),
    ):
        in_order, in_parallel = _tf_data(data, folder, None), _tf_data(data, folder, -1)
        batches = math.ceil(len(labels) / data.batch_size)
        readers = {
            LOCAL: lambda: local.read_examples(folder / "shard-*", features, data.batch_size),
            REMOTE: lambda: remote.read_examples(
                sw.ServerFile("shard-*"), features, data.batch_size
            ),
            IN_ORDER: in_order.as_numpy_iterator,
            IN_PARALLEL: in_parallel.as_numpy_iterator,
            SERVED_IN_ORDER: served(in_order, service, batches).as_numpy_iterator,
            SERVED_IN_PARALLEL: served(in_parallel, service, batches).as_numpy_iterator,
        }
        if scale == 1:
            for read in readers.values():
                _check_every_value(read(), wanted)
        del wanted

        def contender(name):
            def is_right(got):
                keeps_order = name in (LOCAL, REMOTE, IN_ORDER)
                return np.array_equal(*map(np.ravel if keeps_order else np.sort, (got, labels)))

            return draining(readers[name], lambda batch: batch["label"], is_right)

        contenders = {name: contender(name) for name in readers}
        timings = race(contenders, rounds)
        yield from _rows(data.title, len(labels), timings, data.targets)
        yield from _out_of_order(data, local.dataset(folder, features), contenders, labels, rounds)
        if scale == 1:
            with beside_a_busy_thread():
                timings = race(contenders, 1)
            yield from _rows(
                f"{data.title}, beside a busy thread", len(labels), timings, (None, None)
            )


def _out_of_order(data, dataset, contenders, labels, rounds):
    """The indexes have been made, off the clock, as for every epoch but a data set's first."""
    chosen = np.random.default_rng(0).permutation(len(dataset))
    lists = np.split(chosen, range(data.batch_size, len(chosen), data.batch_size))

    def shuffled():
        return np.concatenate([batch["label"] for batch in dataset.batches(data.batch_size, 1)])

    def taken():
        return np.concatenate([dataset.take(indices)["label"] for indices in lists])

    own = {"shuffled": (shuffled, lambda got: np.array_equal(np.sort(got), np.sort(labels)))}
    if data.compression:  # The peer is spared a shuffle buffer.
        peer, targets = "tf.data", {"shuffled": 2}
        timings = race(own | {peer: contenders[IN_PARALLEL]}, rounds)
    else:
        peer, targets = "file order", {"shuffled": 0.7, "take": 0.5}
        own["take"] = taken, lambda got: np.array_equal(got, labels[chosen])
        timings = race(own | {peer: contenders[LOCAL]}, rounds)
    for name, target in targets.items():
        seconds = {OURS: timings[name], peer: timings[peer]}
        yield Row(f"{data.title}, {name}", len(labels), "records/s", peer, target, seconds)


def _rows(title, records, timings, targets):
    timings["tf.data"] = min(timings.pop(IN_ORDER), timings.pop(IN_PARALLEL))
    timings[SERVICE] = min(timings.pop(SERVED_IN_ORDER), timings.pop(SERVED_IN_PARALLEL))
    peers, also = ("tf.data", SERVICE), (None, "tf.data")
    return both_ways(title, records, "records/s", timings, peers, targets, also)


def write(data, folder, scale):
    """Returns each shard's features. At a larger scale, a shard holds its records many times."""
    import tensorflow as tf

    random, count, shards = np.random.default_rng(0), data.records // SHARDS, []
    for index in range(SHARDS):
        labels = np.arange(index * count, (index + 1) * count).reshape(-1, 1)
        shards.append(data.make(random, count) | {"label": labels})
        rows = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in shards[-1].items()}
        path = folder / f"shard-{index}"
        with tf.io.TFRecordWriter(str(path)) as writer:
            for at in range(count):
                example = tf.train.Example()
                for name, values in rows.items():
                    kind = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[
                        type(values[at][0])
                    ]
                    getattr(example.features.feature[name], kind).value.extend(values[at])
                writer.write(example.SerializeToString())
        content = path.read_bytes()
        path.write_bytes((gzip.compress(content, 6) if data.compression else content) * scale)
    return shards


def _tf_data(data, folder, parallel_reads):
    import tensorflow as tf

    types, spec = {"s64": tf.int64, "f32": tf.float32, "string": tf.string}, {}
    for name, shape in (data.features | {"label": "s64[]"}).items():
        type_name, _, size = shape[:-1].partition("[")
        spec[name] = tf.io.FixedLenFeature([int(size)] if size else [], types[type_name])
    paths = sorted(map(str, folder.glob("shard-*")))
    records = tf.data.TFRecordDataset(paths, data.compression, num_parallel_reads=parallel_reads)
    batches = records.batch(data.batch_size)
    parsed = batches.map(lambda batch: tf.io.parse_example(batch, spec), tf.data.AUTOTUNE)
    return parsed.prefetch(tf.data.AUTOTUNE)


def _check_every_value(batches, shards):
    """Off the clock. A label is its record's number."""
    columns = {}
    for name in shards[0]:
        parts = [shard[name] for shard in shards]
        is_strings = isinstance(parts[0], list)
        columns[name] = np.concatenate(
            [np.array(p, object) for p in parts] if is_strings else parts
        )
    for batch in batches:
        for name, column in columns.items():
            if not np.array_equal(np.ravel(batch[name]), column[batch["label"]].ravel()):
                raise AssertionError(f"{name} has a wrong value")
