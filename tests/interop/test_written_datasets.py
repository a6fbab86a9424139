"""Real TFDS reads what `write_dataset` writes. Optional: see `make interop`."""

import logging
import warnings

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import shapewire as sw
from testkit.random_datasets import Kind, kinds, named, plain, random_record

tfds = pytest.importorskip("tensorflow_datasets", reason="see `make interop`")
tf = pytest.importorskip("tensorflow")


@pytest.fixture(autouse=True)
def with_no_look_up_of_gs(monkeypatch):
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)


def by_name(value, path=()):
    """Gives each feature's path and its value, which for one of the steps is a list."""
    if isinstance(value, dict):
        for name, member in value.items():
            yield from by_name(member, (*path, name))
    elif isinstance(value, tf.data.Dataset):
        steps = [dict(by_name(step, path)) for step in value]
        for name, _ in by_name(value.element_spec, path):
            yield name, [step[name] for step in steps]
    else:
        yield "/".join(path), as_arrays(value)


def as_arrays(value):
    if isinstance(value, tf.RaggedTensor):
        return list(map(as_arrays, value))
    return value.numpy() if isinstance(value, tf.Tensor) else value


def read_by_tfds(folder, split="train"):
    config = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    data = tfds.builder_from_directory(folder).as_dataset(split, read_config=config)
    return [{name: plain(value) for name, value in by_name(record)} for record in data]


def as_given(records):
    return [{name: plain(value) for name, value in record.items()} for record in records]


@settings(max_examples=25)
@given(st.lists(kinds(), min_size=4, max_size=8), st.integers(0, 2**32))
@example([Kind("text", (2,), None, None, True), Kind("s8", (1, None, 2), None, None, True)], 0)
def test_any_features_are_read_with_equal_values(tmp_path_factory, some_kinds, seed):
    schema, random = named(some_kinds), np.random.default_rng(seed)
    records = [random_record(schema, random) for _ in range(3)]
    folder = tmp_path_factory.mktemp("random")
    with sw.write_dataset(folder, {name: kind.feature for name, kind in schema.items()}) as out:
        for record in records:
            out.write(record)
    assert read_by_tfds(folder) == as_given(records)


def test_an_rlds_folder_opens_with_no_warning(tmp_path, caplog):
    random = np.random.default_rng(0)
    features = {
        "label": sw.Feature("s64[]"),
        "age": sw.Feature("s32[]", default=-(2**31)),
        "steps/instruction": sw.Feature("text[?]"),
        "steps/action": sw.Feature("f64[?,7]"),
        "steps/is_last": sw.Feature("pred[?]"),
        "steps/observation/image": sw.Image((6, 8)),
        "steps/observation/flow": sw.Image((6, 8), channels=3, dtype="u16"),
        "steps/observation/depth": sw.Image((6, 8), channels=1, dtype="f32"),
        "cover": sw.Image(channels=4),
    }
    episodes = [
        {
            "label": np.int64(steps % 2),
            "age": np.int32(steps),
            "steps/instruction": ["café".encode()] * steps,
            "steps/action": random.standard_normal((steps, 7)),
            "steps/is_last": np.arange(steps) == steps - 1,
            "steps/observation/image": random.integers(0, 256, (steps, 6, 8, 3), np.uint8),
            "steps/observation/flow": random.integers(0, 65536, (steps, 6, 8, 3), np.uint16),
            "steps/observation/depth": random.random((steps, 6, 8, 1), np.float32),
            "cover": random.integers(0, 256, (1 + steps, 2, 4), np.uint8),
        }
        for steps in (3, 0, 1, 4)
    ]
    folder, options = tmp_path / "robot/1.0.0", {"label_names": {"label": ["even", "odd"]}}
    for split in ("train", "held-out", "train"):
        with sw.write_dataset(
            folder, features, split, shard_bytes=4000, overwrite=True, **options
        ) as out:
            for episode in episodes:
                out.write(episode)
            out.write(episodes[0] | {"age": None})
    wanted = as_given([*episodes, episodes[0] | {"age": np.int32(-(2**31))}])
    with warnings.catch_warnings(), caplog.at_level(logging.WARNING):
        warnings.simplefilter("error", UserWarning)
        assert read_by_tfds(folder) == read_by_tfds(folder, "held-out") == wanted
        assert read_by_tfds(folder, "train[2:4]") == wanted[2:4]
        info = tfds.builder("robot", data_dir=tmp_path, try_gcs=False).info
    assert not caplog.records
    assert (info.features["label"].names, info.splits["train"].num_examples) == (["even", "odd"], 5)
