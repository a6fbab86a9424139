"""Token records to a TFDS folder, beside TensorFlow's `Example` and `TFRecordWriter`."""

import itertools
import shutil

import numpy as np

import shapewire as sw
from benchmarks.harness import OURS, Row, race

RECORDS, TOKENS, BATCH_SIZE = 12_000, 2048, 256
FEATURES = {"tokens": sw.Feature(f"s64[{TOKENS}]")}
PEER = "TFRecordWriter"


def writing(folder, scale, rounds):
    """The clock runs until the files are closed. Ours are then on the disk, and the peer's not."""
    import tensorflow as tf

    tokens = np.random.default_rng(0).integers(0, 50_000, (RECORDS, TOKENS))
    batches = np.split(tokens, range(BATCH_SIZE, RECORDS, BATCH_SIZE)) * scale
    target = folder / "tokens"

    def by_record():
        with sw.write_dataset(target, FEATURES) as out:
            for row in itertools.chain.from_iterable(batches):
                out.write({"tokens": row})

    def by_batch():
        with sw.write_dataset(target, FEATURES) as out:
            for batch in batches:
                out.write_batch({"tokens": batch})

    def with_tensorflow():
        target.mkdir()
        with tf.io.TFRecordWriter(str(target / "shard")) as writer:
            for row in itertools.chain.from_iterable(batches):
                example = tf.train.Example()  # Filling it in place is the quickest way.
                example.features.feature["tokens"].int64_list.value.extend(row.tolist())
                writer.write(example.SerializeToString())

    def is_right(_):
        with sw.connect() as client:
            read = client.dataset(target, FEATURES)
            rows = itertools.chain.from_iterable(batch["tokens"] for batch in read.batches(4096))
            pairs = zip(rows, itertools.chain.from_iterable(batches), strict=True)
            are_equal = all(itertools.starmap(np.array_equal, pairs))
        shutil.rmtree(target)
        return are_equal

    writers = {"write": by_record, "write_batch": by_batch, PEER: with_tensorflow}
    seconds = race({name: (write, is_right) for name, write in writers.items()}, rounds)
    for name in ("write", "write_batch"):
        own = {OURS: seconds[name], PEER: seconds[PEER]}
        yield Row(f"Writing tokens, {name}", RECORDS * scale, "records/s", PEER, 8, own)
