"""Records in a random order, one `data[i]` at a time, beside array_record's own data source."""

import numpy as np

import shapewire as sw
from benchmarks.harness import OURS, Row, race

RECORDS, TAKEN, SHARDS, TOKENS = 12_000, 3000, 4, 2048
PEER = "ArrayRecordDataSource"


def single_records(folder, scale, rounds):
    """The clock runs while a loop gets each record's tokens as an array, and keeps them."""
    import tensorflow as tf
    from array_record.python.array_record_data_source import ArrayRecordDataSource

    random = np.random.default_rng(0)
    tokens = random.integers(0, 50_000, (RECORDS, TOKENS))
    _write(folder, tokens, scale)
    chosen = random.integers(0, RECORDS * scale, TAKEN).tolist()
    wanted = tokens[np.array(chosen) % RECORDS]

    def contender(read):
        return lambda: [read(at) for at in chosen], lambda got: np.array_equal(got, wanted)

    def ours(pattern):
        data = client.dataset(folder / pattern, {"tokens": sw.Feature(f"s64[{TOKENS}]")})
        return contender(lambda at: data[at]["tokens"])

    def theirs(at):
        values = tf.train.Example.FromString(source[at]).features.feature["tokens"].int64_list.value
        return np.asarray(values, np.int64)

    source = ArrayRecordDataSource(sorted(map(str, folder.glob("*.array_record"))))
    with sw.connect() as client:
        contenders = {"TFRecord": ours("*.tfrecord"), "ArrayRecord": ours("*.array_record")}
        seconds = race(contenders | {PEER: contender(theirs)}, rounds)
    for name in contenders:
        own = {OURS: seconds[name], PEER: seconds[PEER]}
        yield Row(f"data[i], from {name}", TAKEN, "records/s", PEER, 1.2, own)


def _write(folder, tokens, scale):
    """Writes both kinds of shard, ArrayRecord as TFDS does. A larger scale repeats the records."""
    import tensorflow as tf
    from array_record.python.array_record_module import ArrayRecordWriter

    records = []
    for row in tokens:
        example = tf.train.Example()
        example.features.feature["tokens"].int64_list.value.extend(row.tolist())
        records.append(example.SerializeToString())
    records *= scale
    count = len(records) // SHARDS
    for shard in range(SHARDS):
        for writer in (
            tf.io.TFRecordWriter(str(folder / f"{shard}.tfrecord")),
            ArrayRecordWriter(str(folder / f"{shard}.array_record"), "group_size:1"),
        ):
            for record in records[shard * count :][:count]:
                writer.write(record)
            writer.close()
