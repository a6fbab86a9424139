"""Kinds of feature and slices beyond the samples, against TFDS. Optional: see `make interop`."""

import numpy as np
import pytest

import shapewire as sw

tfds = pytest.importorskip("tensorflow_datasets", reason="see `make interop`")
tf = pytest.importorskip("tensorflow")


@pytest.fixture(autouse=True)
def with_no_look_up_of_gs(monkeypatch):
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)


def prepared(folder, features, records, lengths):
    remaining = iter(records)
    for shard, length in enumerate(lengths):
        path = folder / f"made-train.tfrecord-{shard:05}-of-{len(lengths):05}"
        with tf.io.TFRecordWriter(str(path)) as writer:
            for _ in range(length):
                writer.write(features.serialize_example(next(remaining)))
    split = tfds.core.SplitInfo(name="train", shard_lengths=lengths, num_bytes=0)
    tfds.folder_dataset.write_metadata(
        data_dir=folder, features=features, split_infos=[split], version="1.0.0", check_data=False
    )


def test_what_was_written_is_read_back(local, tmp_path):
    kinds = tfds.features

    def tensor(*shape, encoding="none"):
        return kinds.Tensor(shape=shape, dtype=np.int16, encoding=encoding)

    def block(*shape):
        return np.arange(np.prod(shape), dtype=np.int16).reshape(shape)

    cases = {
        "inner": (tensor(2, None), block(2, 3)),
        "steps_of_free": (
            kinds.Sequence(tensor(2, None, encoding="bytes")),
            [block(2, 1), block(2, 3)],
        ),
        "steps_of_shaped": (
            kinds.Sequence(tensor(None, None, encoding="zlib")),
            [block(1, 2), block(3, 1)],
        ),
        "nested_zlib": (
            kinds.Sequence(kinds.Sequence(tensor(2, encoding="zlib"))),
            [[block(2)] * 2, [block(2)]],
        ),
        "nested_vectors": (kinds.Sequence(kinds.Sequence(tensor(2))), [[block(2)], [], [block(2)]]),
        "nested_fixed": (kinds.Sequence(kinds.Sequence(np.int16, length=2), length=1), [[1, 2]]),
        "nested_text": (kinds.Dataset(kinds.Sequence(kinds.Text())), [[b"a", b"b"], [b"c"]]),
        "a/b": (kinds.ClassLabel(names=["x y", "z"]), 1),
    }
    features = kinds.FeaturesDict({name: kind for name, (kind, _) in cases.items()})
    prepared(tmp_path, features, [{name: value for name, (_, value) in cases.items()}] * 2, [2])
    data = local.dataset(tmp_path)

    def plain(value):
        if isinstance(value, list):
            return list(map(plain, value))
        return value.tolist() if isinstance(value, np.ndarray | sw.Ragged) else value

    assert {name: plain(value) for name, value in data[1].items()} == {
        name: plain(value) for name, (_, value) in cases.items()
    }
    assert data.label_names == {"a/b": ["x y", "z"]}


def test_slices_take_the_same_records(local, tmp_path):
    features = tfds.features.FeaturesDict({"n": np.int64})
    prepared(tmp_path, features, [{"n": n} for n in range(50)], [7, 20, 1, 22])
    splits = tfds.builder_from_directory(tmp_path).info.splits
    slices = [f":{p}%" for p in (1, 3, 5, 7, 33.3, -9, 100)] + ["-25%:", "10:20%", "-7:-2", "1_0:"]
    slices += [":2shard", "1shard:3shard", "-2shard:", ":-1shard", "3shard", "49:"]
    firsts = {f"{shard:05}": first for shard, first in enumerate([0, 7, 27, 28])}
    for split in (f"train[{text}]" for text in slices):
        wanted = [
            firsts[part.filename[-14:-9]] + part.skip + at
            for part in splits[split].file_instructions
            for at in range(part.take)
        ]
        assert [record["n"] for record in local.dataset(tmp_path, split=split)] == wanted, split
