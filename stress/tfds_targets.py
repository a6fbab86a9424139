"""Fuzz targets for the JSON of TFDS folders, by itself and with shards to read and to add to."""

import functools
import itertools
import json
import shutil
import warnings
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import shapewire as sw
from shapewire._wire.features import specs_of
from shapewire_server.records.resolving.tfds_folder import TfdsFolder
from shapewire_server.records.resolving.tfds_splits import slices_of
from shapewire_server.storage.memory import MemoryFile
from stress.fixtures import CAP, allowance, samples, scratch_folder
from testkit.episodes import as_lists
from testkit.support import in_process


def _folder_with(content):
    store = SimpleNamespace(open=lambda name: MemoryFile(content))
    return TfdsFolder(store, "folder", allowance())


def tfds_features(data):
    specs_of(_folder_with(data).schema().features)


def tfds_splits(data):
    """The text that picks from the splits, a blank line, and dataset_info.json."""
    split, _, content = data.partition(b"\n\n")
    _, splits = _folder_with(content).splits()
    for own in splits.values():
        own.sets_among(own.shard_names[:10])
    list(itertools.islice(slices_of(splits, split.decode(errors="replace")), 1000))


def _cache():
    return Path(scratch_folder(), "tfds-cache")


@functools.cache
def _client():
    return in_process("--max-tensor-bytes", CAP, "--cache-dir", _cache())


@contextmanager
def _zoo_with(data):
    """Gives a folder with the sample's shard. The data is its JSON files, a blank line apart."""
    info, _, features = data.partition(b"\n\n")
    (folder := Path(scratch_folder(), "zoo")).mkdir()
    try:
        (folder / "dataset_info.json").write_bytes(info)
        (folder / "features.json").write_bytes(features)
        (folder / "zoo-train.tfrecord-00000-of-00001").write_bytes(*samples("tfds/zoo/*/*-of-*"))
        with warnings.catch_warnings(action="ignore", category=sw.DataWarning):
            yield folder
    finally:
        shutil.rmtree(folder)
        shutil.rmtree(_cache(), ignore_errors=True)


def tfds_folder(data):
    with _zoo_with(data) as folder:
        records = _client().dataset(folder)
        next((records.decode() if records.images else records).batches(8), None)


def tfds_writer(data):
    """A record that is copied to a new split must read back the same."""
    with _zoo_with(data) as folder:
        old = _client().dataset(folder)
        if not (len(old) and old.features):
            return
        declared = {"images": old.images, "label_names": old.label_names}
        with sw.write_dataset(folder, old.features, "new", **declared) as out:
            out.write(record := old[0])
        (copied,) = _client().dataset(folder, split="new")
        assert repr(as_lists(copied)) == repr(as_lists(record))  # So NaN equals itself.


def _compact(value):
    return json.dumps(value, separators=",:").encode()


def _single_features(pattern):
    """Each feature alone, since a whole features.json is longer than an input may be."""
    for root in map(json.loads, samples(pattern)):
        if "featuresDict" not in root:
            yield _compact(root)
            continue
        for name, node in root["featuresDict"]["features"].items():
            yield _compact({"featuresDict": {"features": {name: node}}})


def _older_features():
    def old(name, **content):
        return {"type": f"features.{name}", "content": content}

    nodes = [
        old("Image", shape=[None, 2, 1], dtype="uint16"),
        old("Video", shape=[None, 4, 6, 3]),
        old("Audio", shape=[None], dtype="int64"),
        old("Dataset", feature=old("FeaturesDict", a=old("Text")), length=None),
        old("Sequence", feature=old("BBoxFeature"), length=3),
        old("Translation", languages=["de", "en"]),
        {"type": "Tensor", "proto_cls": "a.TensorFeature", "content": '{"dtype": "uint8"}'},
    ]
    return [_compact(old("FeaturesDict", x=node)) for node in nodes]


def _splits():
    infos = [_compact(json.loads(text)) for text in samples("tfds/**/dataset_info.json")]
    splits = b"train[1:50%]+train[1shard]", b"all", b"train[-2:]"
    return [split + b"\n\n" + info for split in splits for info in infos]


def _zoos():
    info = json.loads(*samples("tfds/zoo/*/dataset_info.json"))
    uncounted = {"name": "zoo", "splits": [{"name": "train", "numShards": "1"}]}
    infos = itertools.cycle(map(_compact, [info, uncounted]))
    return [next(infos) + b"\n\n" + own for own in _single_features("tfds/zoo/*/features.json")]


TFDS_TARGETS = {
    "tfds_features": (
        tfds_features,
        lambda: [*_single_features("tfds/**/features.json"), *_older_features()],
    ),
    "tfds_splits": (tfds_splits, _splits),
    "tfds_folder": (tfds_folder, _zoos),
    "tfds_writer": (tfds_writer, _zoos),
}
