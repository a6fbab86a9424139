"""Reads by a blocking client, each of which checks its result. The soak and the races share them.

They name files under the client's data root, where `write_files` puts them.
"""

import gzip
import itertools
import json
import os
import shutil
import uuid
import zlib
from pathlib import Path

import numpy as np

import shapewire as sw
from stress import episode_reads, image_reads
from testkit.array_records import array_record
from testkit.checkpoints import write_checkpoint
from testkit.dump_files import described, safetensors_file
from testkit.tfrecords import example, tfrecord

NUMBERS = np.arange(4 << 20, dtype=np.uint32)
TEXT = b"s32[100000]\n" + b"".join(b"(%d): %d\n" % (n, -n) for n in range(100_000))
PLAIN = [NUMBERS[n : n + 2000].tobytes() for n in range(200)]
ITEMS = sw.StringTensor.from_values([zlib.compress(item, 1) for item in PLAIN])
WEIGHTS = {"large": NUMBERS[: 3 << 20].astype("f4"), "small": np.float32([[1, 2], [3, 4]])}
SHARDS, RECORDS, ROW = 4, 2000, 512
FEATURES = {
    "n": sw.Feature("s32[]"),
    "tokens": sw.Feature("s64[?]"),
    "row": sw.Feature(f"u32[{ROW}]", "raw"),
    "packed": sw.Feature("u32[8]", "raw", "ZLIB"),
}

CHUNKS = [(1, "zstd"), (1, None), (7, "snappy"), (100, "brotli")]  # Of each ArrayRecord shard.
ROOT_VARIABLE = "STRESS_DATA_ROOT"  # It tells the clients, in any process, where to write.


def record(n):
    row, packed = NUMBERS[n : n + ROW].tobytes(), zlib.compress(NUMBERS[n : n + 8].tobytes())
    return example(n=[n], tokens=[n] * (n % 5), row=[row], packed=[packed])


def write_files(folder):
    os.environ[ROOT_VARIABLE] = str(folder)
    NUMBERS.tofile(folder / "numbers")
    (folder / "text.gz").write_bytes(gzip.compress(TEXT))
    for shard, numbers in enumerate(np.split(np.arange(RECORDS), SHARDS)):
        records = list(map(record, numbers.tolist()))
        for name, content in [
            ("shards", tfrecord(records)),
            ("gzip-shards", gzip.compress(tfrecord(records))),
            ("chunked-shards", array_record(records, *CHUNKS[shard])),
        ]:
            (folder / name).mkdir(exist_ok=True)
            (folder / name / str(shard)).write_bytes(content)
    image_reads.write_files(folder)
    episode_reads.write_files(folder)
    write_checkpoint(folder / "checkpoint", WEIGHTS, shards=2)
    header, body = {}, b""
    for name, array in WEIGHTS.items():
        header[name] = described("F32", array.shape, len(body), len(body) + array.nbytes)
        body += array.tobytes()
    (folder / "safetensors").write_bytes(safetensors_file(header, body))


def numbers_in(batches):
    """The records' numbers, once every other feature has been seen to match them."""
    numbers = []
    for batch in batches:
        n = batch["n"]
        assert np.array_equal(batch["row"], n[:, None] + np.arange(ROW))
        assert np.array_equal(batch["packed"], n[:, None] + np.arange(8))
        assert np.array_equal(batch["tokens"].values, np.repeat(n, n % 5))
        assert np.array_equal(np.diff(batch["tokens"].row_splits), n % 5)
        numbers += n.tolist()
    return numbers


def any_shards(chance):
    return sw.ServerFile(chance.choice(["shards", "gzip-shards", "chunked-shards"]))


def in_order(client, chance):
    batches = client.read_examples(any_shards(chance), FEATURES, chance.randint(50, 500))
    assert numbers_in(batches) == list(range(RECORDS))


def taken(client, chance, shards="shards"):
    data = client.dataset(sw.ServerFile(shards), FEATURES)
    indices = chance.choices(range(RECORDS), k=chance.randint(1, 1000))
    assert numbers_in([data.take(indices)]) == indices
    assert data[indices[0]]["n"] == indices[0]


def taken_from_chunks(client, chance):
    taken(client, chance, "chunked-shards")
    data = client.dataset(sw.ServerFile("chunked-shards/0"), FEATURES)  # It has a quicker way.
    n = chance.randrange(len(data))
    assert np.array_equal(data[n]["row"], n + np.arange(ROW))


def shuffled(client, chance):
    data = client.dataset(any_shards(chance), FEATURES)
    numbers = numbers_in(data.batches(chance.randint(50, 500), seed=chance.getrandbits(64)))
    assert numbers != sorted(numbers) == list(range(RECORDS))


def resumed(client, chance):
    data = client.dataset(any_shards(chance), FEATURES)
    settings = {"batch_size": 200, "seed": chance.getrandbits(64), "epochs": 2, "shard": (1, 2)}
    batches = data.batches(**settings)
    start = numbers_in(itertools.islice(batches, chance.randint(0, 10)))
    state = json.loads(json.dumps(batches.state()))
    rest = numbers_in(data.batches(**settings, state=state))
    assert rest == numbers_in(batches)
    assert len(start + rest) == RECORDS


def parsed(client, chance):
    numbers = chance.choices(range(RECORDS), k=chance.randint(1, 300))
    assert numbers_in([client.parse_examples(list(map(record, numbers)), FEATURES)]) == numbers


def inspected(client, chance):
    found = client.inspect_records(any_shards(chance))
    assert (found.count, found.features.keys()) == (RECORDS, FEATURES.keys())


def opened(client, chance):
    with client.open(sw.ServerFile(chance.choice(["checkpoint", "safetensors"]))) as tensors:
        assert tensors.keys() == WEIGHTS.keys()
        for name, wanted in WEIGHTS.items():
            assert np.array_equal(tensors[name], wanted)


def literals(client, chance):
    count = chance.randrange(len(NUMBERS))
    literal = client.read_literal(sw.ServerFile("numbers"), f"u32[{count}]", offset=0)
    assert np.array_equal(literal, NUMBERS[:count])
    literal = client.read_text_literal(sw.ServerFile("text.gz"), compression="GZIP")
    assert np.array_equal(literal, -np.arange(100_000))


def inflated(client, chance):
    assert client.decode_compressed(ITEMS, chance.choice(["AUTO", "ZLIB"])).tolist() == PLAIN
    assert client.decode_arrays(ITEMS, "u32[2000]", "ZLIB").tobytes() == b"".join(PLAIN)


def copy_records(client, numbers, out):
    """Writes the first by itself, and the rest as a batch."""
    data = client.dataset(sw.ServerFile("shards"), FEATURES)
    out.write(data[numbers[0]])
    out.write_batch(data.take(numbers[1:]))


def written(client, chance):
    numbers = chance.choices(range(RECORDS), k=chance.randint(2, 200))
    folder = Path(os.environ[ROOT_VARIABLE], f"written-{uuid.uuid4().hex}")
    try:
        with sw.write_dataset(folder, FEATURES, shard_bytes=1 << 17) as out:
            copy_records(client, numbers, out)
        assert numbers_in(client.dataset(sw.ServerFile(folder.name)).batches(64)) == numbers
    finally:
        shutil.rmtree(folder, ignore_errors=True)


READS = [in_order, taken, taken_from_chunks, shuffled, resumed, parsed, inspected, opened, literals]
READS += [inflated, written, *image_reads.READS, *episode_reads.READS]


def set_up_own_services(folder):
    """For clients with no address: those files, and more workers than the machine may have."""
    write_files(folder)
    os.environ.update(
        SHAPEWIRE_DATA_ROOT=str(folder),
        SHAPEWIRE_CACHE_DIR=str(folder / "cache"),
        SHAPEWIRE_WORKERS="4",
        SHAPEWIRE_MEMORY_BYTES="512MiB",
    )
