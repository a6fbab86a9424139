"""Whether a local read's time is linear, and its memory flat, in records and in features."""

import re
import time
from functools import partial
from pathlib import Path

import shapewire as sw
from benchmarks import images
from benchmarks.harness import in_a_new_process
from benchmarks.records import DATA_SETS, DataSet, write


def _wide(features, random, count):
    return {f"feature_{n}": random.integers(0, 1000, (count, 1)) for n in range(features)}


def _with_features(count):
    names = dict.fromkeys((f"feature_{n}" for n in range(count)), "s64[]")
    return DataSet(f"{count:,} features", 2048, 256, names, partial(_wide, count), ())


def scaling():
    """Yields a title, the records, the seconds, and the memory that the read added, in MiB."""
    for data in DATA_SETS.values():
        for scale in (1, 10):
            yield data.title, *in_a_new_process(partial(_written_and_read, data), scale, 5)[0]
    for data in map(_with_features, (400, 4000)):
        yield data.title, *in_a_new_process(partial(_written_and_read, data), 1, 5)[0]
    for scale in (1, 10):
        yield "Decoding photos", *in_a_new_process(_written_and_decoded, scale, 1)[0]
    for scale in (1, 10):
        yield "Making an index", *in_a_new_process(_indexed, scale, 1)[0]


def _written_and_read(data, folder, scale, rounds):
    write(data, folder, scale)  # TensorFlow does this, so the reading has a process of its own.
    yield from in_a_new_process(partial(_read, data, folder), scale, rounds)


def _read(data, folder, _, scale, rounds):
    features, seconds = {name: sw.Feature(shape) for name, shape in data.features.items()}, []
    with sw.connect() as client:
        before = _peak_mib()
        for _ in range(rounds):
            started = time.perf_counter()
            batches = client.read_examples(folder / "shard-*", features, data.batch_size)
            count = sum(len(next(iter(batch.values()))) for batch in batches)
            seconds.append(time.perf_counter() - started)
            if count != data.records * scale:
                raise AssertionError("a wrong number of records")
    yield count, sorted(seconds)[rounds // 2], _peak_mib() - before


def _written_and_decoded(folder, scale, rounds):
    images.write_photos(folder, scale)
    yield from in_a_new_process(partial(_decoded, folder), scale, rounds)


def _decoded(folder, _, scale, rounds):
    with sw.connect() as client:
        data = client.dataset(folder, images.FEATURES).decode({"image": sw.Image(**images.CROP)})
        before, started = _peak_mib(), time.perf_counter()
        count = sum(len(batch["image"]) for batch in data.batches(images.BATCH, seed=0))
        yield count, time.perf_counter() - started, _peak_mib() - before


def _indexed(folder, scale, rounds):
    record = bytes.fromhex("0300000000000000 b099490e 616263 6e57f121")
    with open(folder / "file", "wb") as file:
        file.writelines([record * 10_000] * 100 * scale)
    with sw.connect() as client:
        before, started = _peak_mib(), time.perf_counter()
        count = len(client.dataset(folder))
        yield count, time.perf_counter() - started, _peak_mib() - before


def _peak_mib():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
