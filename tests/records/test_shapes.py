"""Feature lists, free sizes in any place, several values in a record, and padding."""

import json
import pickle
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shapewire as sw
from testkit.support import SAMPLES, field
from testkit.tfrecords import example, sequence_example, tfrecord

RECORDS = SAMPLES / "records"


def column(client, records, feature):
    return client.parse_examples(records, {"x": feature})["x"]


def latin1(value):
    return value.decode("latin1") if isinstance(value, bytes) else list(map(latin1, value))


def test_sequence_examples_read_as_in_tensorflow(client):
    wanted = json.loads((RECORDS / "sequence.expected.json").read_text())
    features = {
        "id": sw.Feature("string[]"),
        "labels": sw.Feature("s64[?]"),
        "audio": sw.Feature("f32[?,4]"),
        "rgb": sw.Feature("string[?]"),
        "sometimes": sw.Feature("s64[?]", default=[]),
        "tokens": sw.Feature("s64[?,?]"),
    }
    (batch,) = client.read_examples(RECORDS / "sequence.tfrecord", features)
    assert latin1(batch["id"].tolist()) == wanted["context"]["id"]
    assert batch["labels"].tolist() == wanted["context"]["labels"]
    assert batch["audio"].to_padded().tolist() == wanted["lists"]["audio"]
    assert batch["sometimes"].to_padded().tolist() == wanted["lists"]["sometimes"]
    assert latin1(batch["rgb"].to_padded().tolist()) == wanted["lists"]["rgb"]
    assert batch["tokens"].tolist() == wanted["lists"]["tokens"]
    assert [row.tolist() for row in batch["tokens"].rows()] == wanted["lists"]["tokens"]
    for name, lengths in wanted["lengths"].items():
        assert np.diff(batch[name].row_splits).tolist() == lengths
    info = client.inspect_records(RECORDS / "sequence.tfrecord")
    assert info.features == features


def test_serialized_tensors_read_as_in_tensorflow(client):
    wanted = json.loads((RECORDS / "tensors.expected.json").read_text())
    features = client.inspect_records(RECORDS / "tensors.tfrecord").features
    assert (features["hw"].shape, features["inner"].shape) == ("u8[?,?,3]", "f32[2,?]")
    batches = list(client.read_examples(RECORDS / "tensors.tfrecord", features, 3))
    for name in wanted[0]:
        got = [row for batch in batches for row in batch[name].tolist()]
        assert (latin1(got) if name == "words" else got) == [record[name] for record in wanted]


@pytest.mark.parametrize(
    ("file", "name", "feature", "wanted"),
    [
        ("frames", "frames", sw.Feature("f32[?,2]", default=[]), [[[1, 2], [3, 4]]]),
        (
            "free-width",
            "mel",
            sw.Feature("f32[2,?]", "tensor_proto"),
            [[[1] * n] * 2 for n in (3, 5)],
        ),
        ("zlib-steps", "obs", sw.Feature("f32[?,2]", "raw", "ZLIB"), [[[0, 0], [1, 1], [2, 2]]]),
    ],
)
def test_small_files_of_each_kind(client, file, name, feature, wanted):
    (batch,) = client.read_examples(RECORDS / f"{file}.tfrecord", {name: feature})
    assert batch[name].tolist() == wanted


def test_the_context_wins_unless_the_feature_list_is_insisted_on(client):
    records = [sequence_example({"x": [1]}, x=[[2], [3]]), sequence_example({}, x=[[4]])]
    assert column(client, records, sw.Feature("s64[?]")).tolist() == [[1], [4]]
    assert column(client, records, sw.Feature("s64[?]", sequence=True)).tolist() == [[2, 3], [4]]
    with pytest.raises(
        sw.InvalidArgumentError, match=r"item 0: .*'x' is missing.*no feature lists"
    ):
        column(client, [example(x=[1])], sw.Feature("s64[?]", sequence=True))


def proto(*shape):
    return sw.to_tensor_proto(np.arange(np.prod(shape), dtype="u1").reshape(shape))


@pytest.mark.parametrize(
    ("feature", "steps", "wanted"),
    [
        (sw.Feature("s64[2,1]"), [[1], [2]], [[1], [2]]),
        (sw.Feature("s8[?,?]"), [[1], None, [2, 3]], [[1], [], [2, 3]]),
        (sw.Feature("s64[?,2,?]"), [[1, 2], [1, 2, 3, 4]], [[[1], [2]], [[1, 2], [3, 4]]]),
        (sw.Feature("string[?,?]"), [[b"a", b""], [b"c"]], [[b"a", b""], [b"c"]]),
        (sw.Feature("string[?,1]", None, "ZLIB"), [[zlib.compress(b"a")]], [[b"a"]]),
        (sw.Feature("u8[?,2]", "raw"), [[b"\1\2"], [b"\3\4"]], [[1, 2], [3, 4]]),
        (sw.Feature("u8[?,?]", "raw"), [[b"\1"], [b"\3\4"]], [[1], [3, 4]]),
        (sw.Feature("u8[?,2]", "tensor_proto"), [[proto(2)]] * 2, [[0, 1]] * 2),
        (sw.Feature("u8[?,?]", "tensor_proto"), [[proto(2)], [proto(1)]], [[0, 1], [0]]),
    ],
)
def test_a_step_is_a_row(client, feature, steps, wanted):
    assert column(client, [sequence_example({}, x=steps)] * 2, feature).tolist() == [wanted] * 2


@pytest.mark.parametrize(
    ("feature", "values", "wanted"),
    [
        (sw.Feature("u8[?,2]", "raw"), [b"\1\2", b"\3\4\5\6"], [[1, 2], [3, 4], [5, 6]]),
        (sw.Feature("u8[2,2]", "raw"), [b"\1\2", b"\3\4"], [[1, 2], [3, 4]]),
        (sw.Feature("u8[2,?]", "raw"), [b"\1\2\3\4"], [[1, 2], [3, 4]]),
        (sw.Feature("u8[2,?]", "raw"), [b"\1", b"\3\4"], [[1], [3, 4]]),
        (sw.Feature("u4[?,2]", "raw"), [b"\1\2", b"\3\4"], [[1, 2], [3, 4]]),
        (sw.Feature("u8[2,1]", "tensor_proto"), [proto(1), proto(1)], [[0], [0]]),
        (sw.Feature("u8[?,1]", "tensor_proto"), [proto(2, 1), proto(1)], [[0], [1], [0]]),
        (sw.Feature("s64[2,?]"), [1, 2, 3, 4], [[1, 2], [3, 4]]),
    ],
)
def test_values_are_joined_as_rows_and_settle_a_free_size(client, feature, values, wanted):
    assert column(client, [example(x=values)] * 2, feature).tolist() == [wanted] * 2


@pytest.mark.parametrize(
    ("feature", "record", "message"),
    [
        (
            sw.Feature("s64[?,2]"),
            sequence_example({}, x=[[1, 2], [1, 2, 3, 4]]),
            "step 1: .* takes 2 values, but got 4",
        ),
        (
            sw.Feature("s64[?]"),
            sequence_example({}, x=[[1], None]),
            "step 1: .* 1 values, but got 0",
        ),
        (sw.Feature("s64[?]"), sequence_example({}, x=[[1], [0.5]]), "step 1: .*got float_list"),
        (sw.Feature("s64[3]"), sequence_example({}, x=[[1]]), "takes 3 steps, but got 1"),
        (sw.Feature("s64[]", default=0), sequence_example({}, x=[[1]]), "it is a feature list"),
        (sw.Feature("u8[?]"), sequence_example({}, x=[[1], [256]]), "step 1: 256 does not fit u8"),
        (
            sw.Feature("u8[?,2]", "raw"),
            sequence_example({}, x=[[b"a", b"b"]]),
            "step 0: wanted one bytes value, but got 2",
        ),
        (sw.Feature("u8[?,2]", "raw"), example(x=[b"a", b"b"]), "a multiple of 2 bytes, but got 1"),
        (sw.Feature("u8[3,2]", "raw"), example(x=[b"ab", b"cd"]), "takes 3 rows, but got 2"),
        (sw.Feature("s64[2,?]"), example(x=[1, 2, 3]), "a multiple of 2 values, but got 3"),
        (sw.Feature("s64[?,?]"), example(x=[1, 2]), "cannot settle both"),
        (sw.Feature("u8[2,?]", "tensor_proto"), example(x=[proto(3, 1)]), r"is u8\[3,1\]"),
        (
            sw.Feature("s64[?,?]", row_lengths=1),
            example(**{"x/ragged_flat_values": [1, 2], "x/ragged_row_lengths_0": [3, -1]}),
            "ragged_row_lengths_0 does not divide its 2 items",
        ),
        (
            sw.Feature("u8[?,?]", "raw_with_shape"),
            example(**{"x/value": [b"abc"], "x/shape": [2, 2]}),
            r"3 bytes said to be u8\[2,2\]",
        ),
    ],
)
def test_a_record_of_another_shape_is_named(client, feature, record, message):
    with pytest.raises(sw.InvalidArgumentError, match=f"^item 0: feature 'x.*{message}"):
        column(client, [record], feature)


def test_an_empty_tensor_cannot_ask_for_a_huge_index(client):
    shape = b"".join(field(2, field(1, size)) for size in (10**11, 0))
    with pytest.raises(sw.ResourceExhaustedError, match="the index of"):
        column(
            client,
            [example(x=[field(1, 4) + field(2, shape)])],
            sw.Feature("u8[?,?]", "tensor_proto"),
        )


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1, max_size=6), st.integers(1, 4))
def test_tensors_keep_their_shapes_through_any_batching(client, shapes, batch_size):
    arrays = [np.arange(np.prod(shape) * 2, dtype="f4").reshape(*shape, 2) for shape in shapes]
    files = [tfrecord([example(x=[sw.to_tensor_proto(array)])]) for array in arrays]
    features = {"x": sw.Feature("f32[?,?,?,2]", "tensor_proto")}
    batches = pickle.loads(pickle.dumps(list(client.read_examples(files, features, batch_size))))
    rows = [row for batch in batches for row in batch["x"].rows()]
    assert [(row.shape, row.tobytes()) for row in rows] == [(a.shape, a.tobytes()) for a in arrays]
    for padded, array in zip(batches[0]["x"].to_padded(-1), arrays, strict=False):
        assert np.array_equal(padded[padded >= 0], array.ravel())
        if array.size:
            assert np.array_equal(padded[tuple(map(slice, array.shape))], array)


def test_a_nested_batch_may_come_in_several_runs(client_with):
    arrays = [np.full((n % 3, 20_000 + n), n, "u1") for n in range(60)]
    records = [example(x=[sw.to_tensor_proto(array)]) for array in arrays]
    with client_with("--memory-bytes", "16MiB") as client:
        rows = column(client, records, sw.Feature("u8[?,?]", "tensor_proto")).rows()
    assert all(map(np.array_equal, rows, arrays))


def test_padding():
    ragged = sw.Ragged(np.array([1, 2, 3]), np.array([0, 2, 2, 3]))
    assert ragged.to_padded(-1, length=3).tolist() == [[1, 2, -1], [-1, -1, -1], [3, -1, -1]]
    nested = sw.Ragged(ragged, np.array([0, 1, 3]))
    assert nested.to_padded().tolist() == [[[1, 2], [0, 0]], [[0, 0], [3, 0]]]
    words = sw.Ragged(sw.StringTensor.from_values([b"a"]), np.array([0, 0, 1]))
    assert words.to_padded(b"?").tolist() == [[b"?"], [b"a"]]
    with pytest.raises(sw.InvalidArgumentError, match="length is 1, but record 0 has 2 rows"):
        ragged.to_padded(length=1)
    with pytest.raises(sw.InvalidArgumentError, match="fill: wanted s64"):
        ragged.to_padded(0.5)


def test_no_examples_make_an_empty_batch(client):
    features = {"a": sw.Feature("f32[2]"), "b": sw.Feature("string[]"), "c": sw.Feature("u8[?,?]")}
    batch = client.parse_examples([], features)
    assert (batch["a"].shape, batch["b"].shape, batch["c"].num_rows) == ((0, 2), (0,), 0)


def test_a_queue_refuses_nested_lists(client):
    queue = client.queue("nested", ["s64"], [[None, None]], kind="padding_fifo")
    with pytest.raises(sw.InvalidArgumentError, match="only the first size"):
        queue.fill(b"", {"x": sw.Feature("s64[?,?]")})


def test_a_summary_too_long_for_a_message_is_refused_and_not_sent_empty(remote, local):
    data = tfrecord([example(**{f"{index:02000}": [1] for index in range(1100)})])
    assert len(local.inspect_records(data).features) == 1100
    with pytest.raises(sw.ResourceExhaustedError, match="RecordsSummary has 44"):
        remote.inspect_records(data)


@pytest.mark.parametrize("shape", [f"s64[0,{1 << 32},{1 << 32}]", f"f64[0,{1 << 60}]"])
def test_a_size_of_0_does_not_hide_sizes_that_overflow(client, shape):
    with pytest.raises(sw.InvalidArgumentError, match="too large to count"):
        client.parse_examples([example(x=[1])], {"x": sw.Feature(shape)})
