"""What `write_dataset` stores, and what it refuses."""

import io
import tempfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import shapewire as sw
from testkit.random_datasets import kinds, named, plain, random_record
from testkit.support import SAMPLES
from testkit.tfrecords import example, tfrecord


def records_of(data):
    return [{name: plain(value) for name, value in data[at].items()} for at in range(len(data))]


def written(local, folder, features, records, **options):
    with sw.write_dataset(folder, features, **options) as out:
        for record in records:
            out.write(record)
    return local.dataset(folder, split=options.get("split"))


def test_a_shard_is_ordinary_examples(local, tmp_path):
    edges = [n for bits in range(7, 63, 7) for n in (2**bits - 1, 2**bits)]
    numbers = [*edges[:7] * 20, *edges, 0, -1, -(2**63)]  # Long runs of small ones go another way.
    record = {"n": numbers, "x": [1.5, -0.0], "s": [b"", b"a" * 300]}
    features = {"n": sw.Feature("s64[?]"), "x": sw.Feature("f32[2]"), "s": sw.Feature("string[?]")}
    written(local, tmp_path / "Toy-1/1.2.3", features, [record] * 2)
    shard = tmp_path / "Toy-1/1.2.3/toy_1-train.tfrecord-00000-of-00001"
    assert shard.read_bytes() == tfrecord([example(**record)] * 2)


@settings(max_examples=15)
@given(st.lists(kinds(), min_size=1, max_size=4), st.integers(0, 2**32))
def test_any_features_read_back_exactly_and_can_be_written_again(local, some_kinds, seed):
    schema, random = named(some_kinds), np.random.default_rng(seed)
    records = [random_record(schema, random) for _ in range(3)]
    wanted = [{name: plain(value) for name, value in record.items()} for record in records]
    features = {name: kind.feature for name, kind in schema.items()}
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        data = written(local, first, features, records)
        assert records_of(data) == wanted
        with sw.write_dataset(second, data.features) as out:
            out.write(data[0])
            out.write_batch(data.take([1, 2]))
        assert records_of(local.dataset(second)) == wanted


@pytest.mark.parametrize("name", ["zoo", "detect", "rlds_robot"])
def test_folders_from_tfds_are_copied_exactly(local, tmp_path, name):
    data = local.dataset(SAMPLES / "tfds" / name, split="all")
    options = {"images": data.images, "label_names": data.label_names, "shard_bytes": 2000}
    with sw.write_dataset(tmp_path, data.features, **options) as out:
        for batch in data.batches(3):
            out.write_batch(batch)
    copy = local.dataset(tmp_path)
    assert records_of(copy) == records_of(data)
    assert (copy.label_names, copy.images) == (data.label_names, data.images)


@pytest.mark.parametrize(
    ("dtype", "channels"), [*((t, c) for t in ("u1", "u2") for c in (1, 2, 3, 4)), ("f4", 1)]
)
def test_images_given_as_arrays_read_back_exactly(local, tmp_path, dtype, channels):
    size = 2 * 5 * 7 * channels * int(dtype[1])
    frames = np.frombuffer(np.random.default_rng(0).bytes(size), dtype).reshape(2, 5, 7, channels)
    image = sw.Image((5, 7), channels=channels, dtype=frames.dtype)
    record = {"one": frames[0, ::-1], "steps/each": frames}
    data = written(local, tmp_path, dict.fromkeys(record, image), [record]).decode()
    assert {name: plain(value) for name, value in data[0].items()} == {
        name: plain(value) for name, value in record.items()
    }


def encoded(kind, size=(4, 2)):
    Image.new("RGB", size).save(file := io.BytesIO(), kind)
    return file.getvalue()


def test_a_feature_with_a_default_may_be_left_out(local, tmp_path):
    features = {
        "n": sw.Feature("s64[]"),
        "optional": sw.Feature("s8[2]", default=-128),
        "weight": sw.Feature("f64[2]", default=0.1),
        "tags": sw.Feature("string[?]", default=[]),
        "name": sw.Feature("text[]", default="?"),
    }
    data = written(local, tmp_path, features, [{"n": 1, "weight": None}])
    assert {name: column.tolist() for name, column in data.take([0]).items()} == {
        "n": [1],
        "optional": [[-128, -128]],
        "weight": [[0.1, 0.1]],
        "tags": [[]],
        "name": [b"?"],
    }
    assert b"optional" not in next(local.read_records(tmp_path))[0]


FEATURES = {
    "n": sw.Feature("s8[]"),
    "x": sw.Feature("f32[2]"),
    "label": sw.Feature("s64[]"),
    "photo": sw.Image((2, 4)),
    "steps/a": sw.Feature("f32[?,2]"),
    "steps/b": sw.Feature("string[?]"),
}
GOOD = {
    "n": 1,
    "x": [1, 2.5],
    "label": 1,
    "photo": encoded("JPEG"),
    "steps/a": [[0, 0]],
    "steps/b": ["go"],
}


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("n", 128, "128 does not fit s8"),
        ("n", 1.0, "wanted s8, but got a float"),
        ("n", None, "no value for it"),
        ("x", np.zeros(2), "arrays are never cast"),
        ("x", [1e39, 0.0], r"1e\+39 does not fit f32"),
        ("x", [1.0], r"wanted f32\[2\], but got f32\[1\]"),
        ("x", np.ma.masked_less(np.zeros(2, np.float32), 1), "masked"),
        ("label", 2, "a class from 0 to 1"),
        ("photo", b"photo.jpg", "wanted a JPEG"),
        ("photo", "photo.jpg", "encoded bytes or an array"),
        ("photo", encoded("PNG", (2, 4)), "wanted an image of 2x4, but got 4x2"),
        ("photo", encoded("BMP", (2, 4)), "wanted an image of 2x4, but got 4x2"),
        ("photo", np.zeros((2, 4, 4), np.uint8), r"wanted u8\[2,4,3\]"),
        ("steps/a", [[0, 0], [0]], "not an array"),
        ("steps/a", sw.Ragged(np.zeros(4, np.float32), np.array([0, 2])), "from 0 to 4"),
        ("steps/b", "go", r"wanted string\[\?\]"),
        ("steps/b", ["go", "on"], "has 2 items, but 'steps/a' of the same sequence has 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_value_that_does_not_fit_is_named_and_the_writer_goes_on(
    local, tmp_path, name, value, message
):
    bad = GOOD | {name: value}
    with sw.write_dataset(tmp_path, FEATURES, label_names={"label": ["no", "yes"]}) as out:
        out.write(GOOD)
        with pytest.raises(sw.InvalidArgumentError, match=f"record 1: .*'{name}'.*{message}"):
            out.write(bad)
        with pytest.raises(sw.InvalidArgumentError, match=f"row 1 .*record 2: .*'{name}'"):
            out.write_batch({key: [GOOD[key], bad[key]] for key in GOOD})
        out.write(GOOD | {"n": 2})
    assert local.dataset(tmp_path).take([0, -1])["n"].tolist() == [1, 2]
    assert len(local.dataset(tmp_path)) == 2


def test_a_batch_of_arrays_is_checked_as_its_records_are(local, tmp_path):
    def ragged(*splits):
        return sw.Ragged(np.arange(splits[-1]), np.array(splits))

    with sw.write_dataset(
        tmp_path, dict.fromkeys(["steps/a", "steps/b"], sw.Feature("s64[?]"))
    ) as out:
        for batch, message in [
            ({"steps/a": ragged(0, 1, 3), "steps/b": ragged(0, 1, 2)}, "record 1: .*has 1 items"),
            (
                {"steps/a": ragged(0, 1), "steps/b": ragged(0, 1, 2)},
                "1 records, but 'steps/b' has 2",
            ),
            ({"steps/a": ragged(0, 2, 1), "steps/b": ragged(0, 1, 2)}, "must rise"),
            ({"steps/a": ragged(0, 1), "steps/c": ragged(0, 1)}, "'steps/c', which would be lost"),
        ]:
            with pytest.raises(sw.InvalidArgumentError, match=message):
                out.write_batch(batch)
        out.write_batch({"steps/a": ragged(0, 2, 4), "steps/b": np.array([[5, 6], [7, 8]])})
    assert local.dataset(tmp_path).take([1, 0])["steps/b"].tolist() == [[7, 8], [5, 6]]


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({}, "at least one"),
        ({"a": "f32[]"}, "'a': wanted a Feature or an Image"),
        ({"a": sw.Feature("s4[2]")}, "store it exactly as s8"),
        ({"steps/a": sw.Feature("f32[7]")}, "starts with a free size"),
        ({"a": sw.Feature("u8[?,?]", "tensor_proto"), "a/shape": sw.Feature("s64[]")}, "'a/shape'"),
        ({"a//b": sw.Feature("s64[]")}, "around each '/'"),
        ({"a": sw.Image(dtype="f32")}, "only with channels=1"),
    ],
)
def test_features_that_tfds_cannot_hold_are_refused_at_once(tmp_path, features, message):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        sw.write_dataset(tmp_path / "new", features)
    assert not list(tmp_path.iterdir())


def test_records_of_plain_arrays_are_checked_and_stored_as_others_are(tmp_path):
    features = {"n": sw.Feature("s32[?,2]"), "x": sw.Feature("f16[]")}
    good = {"n": np.arange(-4, 4, dtype=np.int32).reshape(2, 4).T, "x": np.array(1.5, np.float16)}
    with sw.write_dataset(tmp_path, features) as out:
        out.write(good)
        for wrong in (good["n"].T, good["n"][0], good["n"][0, 0, ...], good["n"].astype(np.int64)):
            with pytest.raises(sw.InvalidArgumentError, match="feature 'n': wanted s32"):
                out.write(good | {"n": wrong})
        with pytest.raises(sw.InvalidArgumentError, match="'y', which would be lost"):
            out.write({"n": good["n"], "y": good["x"]})
    (shard,) = tmp_path.glob("*-of-*")
    assert shard.read_bytes() == tfrecord([example(n=[-4, 0, -3, 1, -2, 2, -1, 3], x=[1.5])])
