"""Records from an S3 server beside their plain download, and through Ray beside its own reader."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import shapewire as sw
from benchmarks.harness import OURS, Row, process, race
from benchmarks.records import DATA_SETS, write

MOST_S3_SCALE = 4  # The files, the server's copy and a download must all fit in memory.
RANGE_BYTES = 8 << 20
RAY_RECORDS, MOST_RAY_ROUNDS = 4000, 3  # Ray's own reader takes milliseconds for each record.


def s3(folder, scale, rounds):
    """The peer downloads every shard at once, whole or in ranges, and does nothing with them."""
    from testkit.buckets import cloud_at, s3_server

    data, scale = DATA_SETS["images"], min(scale, MOST_S3_SCALE)
    labels = _labels(data, folder, scale)
    size = sum(path.stat().st_size for path in folder.iterdir())
    with s3_server() as server, process("benchmarks.delay", server.address, 0.03) as (delayed, _):
        url = server.put_folder("images", folder)
        for title, address in [("S3", server.address), ("S3, 30 ms a request", delayed)]:
            with cloud_at(address), sw.connect() as client:
                seconds = _race_for_s3(client, url, data, labels, size, rounds)
            seconds["obstore"] = min(seconds.pop("whole"), seconds.pop("in ranges"))
            note = f"the larger run is only {MOST_S3_SCALE} times the size"
            yield Row(f"Images from {title}", size / 1e6, "MB/s", "obstore", 0.7, seconds, [note])


def _race_for_s3(client, url, data, labels, size, rounds):
    from obstore.store import from_url

    store = from_url(url)

    def ours():
        batches = client.read_examples(f"{url}/shard-*", _features(data), data.batch_size)
        return np.concatenate([batch["label"] for batch in batches])

    def download(step):
        def fetch(path, start, stop):
            return len(store.get_range(path, start=start, end=stop))

        with ThreadPoolExecutor(16) as pool:
            sizes = [
                pool.submit(fetch, meta["path"], start, min(start + step, meta["size"]))
                for meta in store.list().collect()
                for start in range(0, meta["size"], step)
            ]
        return sum(future.result() for future in sizes)

    contenders = {
        OURS: (ours, lambda got: np.array_equal(got, labels)),
        "whole": (lambda: download(size), size.__eq__),
        "in ranges": (lambda: download(RANGE_BYTES), size.__eq__),
    }
    return race(contenders, rounds)


def ray_data(folder, scale, rounds):
    """From the call that makes the Dataset until the driver has had every block."""
    if scale > 1:
        return
    from testkit.local_ray import local_ray

    data = DATA_SETS["tabular"]._replace(records=RAY_RECORDS)
    labels = _labels(data, folder, scale)

    def contender(read):
        def run():
            blocks = read().iter_batches(batch_size=None, batch_format="pyarrow")
            return np.concatenate([block["label"].to_numpy() for block in blocks])

        return run, lambda got: np.array_equal(np.sort(got), labels)

    with local_ray(cpus=None):
        import ray.data

        import shapewire.ray

        contenders = {
            OURS: contender(lambda: shapewire.ray.read_examples(folder, _features(data))),
            "inferring the features": contender(lambda: shapewire.ray.read_examples(folder)),
            "read_tfrecords": contender(lambda: ray.data.read_tfrecords(str(folder))),
        }
        seconds = race(contenders, min(rounds, MOST_RAY_ROUNDS))
    yield Row("Tabular through Ray Data", len(labels), "records/s", "read_tfrecords", 5, seconds)


def _labels(data, folder, scale):
    """Writes the shards."""
    shards = write(data, folder, scale)
    return np.concatenate([np.tile(shard["label"].ravel(), scale) for shard in shards])


def _features(data):
    return {name: sw.Feature(shape) for name, shape in (data.features | {"label": "s64[]"}).items()}
