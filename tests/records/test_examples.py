import gzip
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shapewire as sw
from shapewire_server.records.examples.columns import ColumnReader
from testkit.support import MIB, SAMPLES, connected, expected, field, varint, wait_until
from testkit.tfrecords import entry, example, feature, tfrecord

SAMPLE_FEATURES = {
    "id": sw.Feature("s64[1]"),
    "weight": sw.Feature("f32[2]"),
    "embedding": sw.Feature("f32[2,3]", encoding="tensor_proto"),
    "depth": sw.Feature("u16[4,4]", encoding="raw", compression="ZLIB"),
}


def rows(column):
    return (
        [row.tolist() for row in column.rows()]
        if isinstance(column, sw.Ragged)
        else column.tolist()
    )


def read(client, records, spec, **options):
    batches = client.read_examples(tfrecord(records), {"x": spec}, **options)
    return [row for batch in batches for row in rows(batch["x"])]


@pytest.mark.parametrize("name", ["examples.tfrecord", "examples.tfrecord.gz"])
def test_the_sample_matches_what_tensorflow_wrote(client, name):
    batches = list(client.read_examples(SAMPLES / name, SAMPLE_FEATURES, batch_size=4))
    assert [len(batch["id"]) for batch in batches] == [4, 2]
    for key in SAMPLE_FEATURES:
        got = [
            (row.dtype.name, list(row.shape), row.tobytes().hex())
            for b in batches
            for row in b[key]
        ]
        wanted = [record[key] for record in expected("examples")["records"]]
        assert got == [(tensor["dtype"], tensor["shape"], tensor["hex"]) for tensor in wanted]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("s64", st.integers(-(2**63), 2**63 - 1)),
        ("f32", st.floats(width=32, allow_nan=False)),
        ("string", st.binary(max_size=5)),
    ],
)
@given(data=st.data(), batch_size=st.integers(1, 4))
def test_ragged_rows_and_defaults_keep_their_places(client, name, values, data, batch_size):
    row = st.lists(values, min_size=1, max_size=3)
    lists, default = data.draw(st.lists(st.none() | row, max_size=8)), data.draw(st.just([]) | row)
    files = [tfrecord([example(y=[1]) if x is None else example(x=x)]) for x in lists]
    sources = [b"".join(files[:3]), b"".join(files[3:])]
    batches = client.read_examples(
        sources, {"x": sw.Feature(f"{name}[?]", default=default)}, batch_size
    )
    assert [r for b in batches for r in rows(b["x"])] == [x or default for x in lists]


@pytest.mark.parametrize(
    ("spec", "values", "wanted"),
    [
        (sw.Feature("s64[]", default=-1), [5], [5, -1]),
        (sw.Feature("f32[2]", default=0), [1.0, 2.0], [[1, 2], [0, 0]]),
        (sw.Feature("bytes[2]", default="?"), [b"a", b""], [[b"a", b""], [b"?", b"?"]]),
        (sw.Feature("s64[?,2]", default=[]), [1, 2, 3, 4], [[[1, 2], [3, 4]], []]),
        (sw.Feature("string[]", None, "gzip", b""), [gzip.compress(b"hi")], [b"hi", b""]),
        (sw.Feature("u16[?]", "raw", default=[9]), [b"\1\0\2\0"], [[1, 2], [9]]),
        (
            sw.Feature("bf16[?]", "tensor_proto", "auto", []),
            [zlib.compress(sw.to_tensor_proto(np.array([1.5, 2], ml_dtypes.bfloat16)))],
            [[1.5, 2], []],
        ),
        (
            sw.Feature("string[1]", "tensor_proto", default=b"-"),
            [sw.to_tensor_proto([b"t"])],
            [[b"t"], [b"-"]],
        ),
        (sw.Feature("s32[]", "tensor_proto", default=0), [field(1, 3) + field(7, -4)], [-4, 0]),
    ],
)
def test_each_kind_of_feature(client, spec, values, wanted):
    assert read(client, [example(x=values), b""] * 2, spec) == wanted * 2
    assert read(client, [b""], spec) == wanted[1:]


@pytest.mark.parametrize(
    "record",
    [
        pytest.param(field(1, entry("x", field(3, field(1, 1) + field(1, -2)))), id="unpacked"),
        pytest.param(field(1, entry("x", feature([1]) + feature([-2]))), id="lists merge"),
        pytest.param(
            field(1, entry("x", feature([7] * 9) + feature([b"s"]) + feature([1, -2]))), id="oneof"
        ),
        pytest.param(example(x=[b"old"]) + example(y=[0], x=[1, -2]), id="the last key wins"),
        pytest.param(
            field(1, field(1, field(2, feature([1, -2])) + field(1, b"x"))), id="value first"
        ),
        pytest.param(
            field(9, 1) + field(1, field(8, b"?") + entry("x", field(7, 0) + feature([1, -2]))),
            id="unknown fields",
        ),
        pytest.param(
            varint(5 << 3 | 3) + field(1, 0) + varint(5 << 3 | 4) + example(x=[1, -2]), id="group"
        ),
    ],
)
def test_any_valid_encoding_is_read(client, record):
    assert read(client, [record], sw.Feature("s64[2]")) == [[1, -2]]


def test_unpacked_floats(client):
    floats = b"".join(varint(1 << 3 | 5) + struct.pack("<f", value) for value in (1, 2))
    assert read(client, [field(1, entry("x", field(2, floats)))], sw.Feature("f32[?]")) == [[1, 2]]


@pytest.mark.parametrize(
    ("spec", "good", "bad", "message"),
    [
        (
            sw.Feature("s64[]"),
            [1],
            example(y=[1], z=[2]),
            "feature 'x' is missing.*it has 'y', 'z'",
        ),
        (
            sw.Feature("s64[]"),
            [1],
            example(x=[1.0, 2.0]),
            "'x': wanted int64_list.*float_list of 2",
        ),
        (sw.Feature("s64[2]"), [1, 2], example(x=[]), r"s64\[2\] takes 2 values, but got 0"),
        (sw.Feature("s64[?,2]"), [1, 2], example(x=[1]), "a multiple of 2 values, but got 1"),
        (sw.Feature("u16[]", "raw"), [b"ab"], example(x=[b"abc"]), "takes 2 bytes, but got 3"),
        (
            sw.Feature("u16[]", "raw"),
            [b"ab"],
            example(x=[b"a", b"b"]),
            "one bytes value, but got 2",
        ),
        (
            sw.Feature("u8[2]", "tensor_proto"),
            [sw.to_tensor_proto(np.zeros(2, "u1"))],
            example(x=[sw.to_tensor_proto(np.zeros((2, 3), "f4"))]),
            r"wanted u8\[2\], but the TensorProto is f32\[2,3\]",
        ),
        (
            sw.Feature("s64[]", default=0),
            [1],
            b"\xff plain text",
            "not a tf.train.Example; read_records",
        ),
        (sw.Feature("s64[]", default=0), [1], field(2, b"another message"), "read_records"),
    ],
)
def test_a_bad_record_is_named_after_the_good_ones(client, spec, good, bad, message):
    records = [example(x=good), example(x=good), bad, b"\xff"]
    batches = client.read_examples(tfrecord(records), {"x": spec}, skip_damaged=True)
    assert len(rows(next(batches)["x"])) == 2
    offset = len(tfrecord(records[:2]))
    with pytest.raises(sw.InvalidArgumentError, match=f"^record 2 at offset {offset}: .*{message}"):
        next(batches)


def test_a_damaged_compressed_feature_can_be_skipped(client):
    records = [example(x=[zlib.compress(bytes([n]))[: 5 if n % 3 == 1 else 99]]) for n in range(6)]
    spec, reports = sw.Feature("u8[]", "raw", "ZLIB"), []
    with pytest.raises(sw.DataLossError, match=r"record 1 .*feature 'x': the ZLIB stream is cut"):
        read(client, records, spec)
    assert read(client, records, spec, skip_damaged=True, on_skip=reports.append) == [0, 2, 3, 5]
    assert [str(report)[:8] for report in reports] == ["record 1", "record 4"]


def test_records_that_expand_greatly_fit_a_small_server(client_with):
    records = tfrecord([example(x=[zlib.compress(bytes(MIB))])] * 100)
    spec = {"x": sw.Feature("u8[?]", "raw", "ZLIB")}
    with client_with("--memory-bytes", "32MiB", "--max-tensor-bytes", "8MiB") as client:
        assert sum(len(b["x"].values) for b in client.read_examples(records, spec, 10)) == 100 * MIB


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("s64[2,?,?]",), "settles one free size"),
        (("s64[<=2]",), "no bounds"),
        (("f32[2,2]{0,1}",), "row-major"),
        (("c64[]",), "c64 needs an encoding"),
        (("string[]", "raw"), "cannot be raw"),
        (("u8[]", "jpeg"), "encoding must be one of"),
        (("s64[]", None, "zlib"), "only bytes can be compressed"),
        (("s64[2]", None, None, [1, 2, 3]), r"the default must be s64\[2\]"),
        (("s64[]", None, None, 0.5), "the default: wanted s64"),
    ],
)
def test_a_feature_that_cannot_be_is_refused(client, arguments, message):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        read(client, [], sw.Feature(*arguments))


def test_a_fill_feeds_several_consumers_once_each(client, data_root):
    (data_root / "fill").write_bytes(
        tfrecord(example(n=[n], words=[b"w"] * (n % 3 + 1)) for n in range(500))
    )
    queue = client.queue("shuffled", ["s64"], [[]], 50, "random_shuffle", 10, seed=1)

    def consume():
        return [number for (batch,) in queue.batches(16) for number in batch.tolist()]

    with ThreadPoolExecutor() as threads:
        consumers = [threads.submit(consume) for _ in range(3)]
        assert queue.fill(sw.ServerFile("fill"), {"n": sw.Feature("s64[]")}, close=True) == 500
        assert sorted(n for consumer in consumers for n in consumer.result()) == list(range(500))

    padded = client.queue("padded", ["string", "s64"], [[None], []], kind="padding_fifo")
    padded.fill(data_root / "fill", {"words": sw.Feature("string[?]"), "n": sw.Feature("s64[]")})
    words, numbers = padded.dequeue_many(2)
    assert (words.tolist(), numbers.tolist()) == ([[b"w", b""], [b"w", b"w"]], [0, 1])
    assert not padded.is_closed()


def test_a_failed_fill_reaches_its_caller_and_the_consumers(client):
    queue = client.queue("failing", ["string"], [[]])
    with pytest.raises(sw.InvalidArgumentError, match=r"must be string\[\], but is s64\[\]"):
        queue.fill(b"", {"n": sw.Feature("s64[]")}, close=True)
    with pytest.raises(sw.DataLossError, match="record 2") as caught:
        queue.fill(tfrecord([b"a", b"b", b"c"])[:-1], close=True)
    assert caught.value.enqueued == 2
    batches = queue.batches(5)
    assert next(batches)[0].tolist() == [b"a", b"b"]
    with pytest.raises(sw.DataLossError, match=r"is incomplete.*record 2"):
        next(batches)


def test_a_blocked_fill_does_not_hold_up_decoding():
    with connected("--memory-bytes", "8MiB", "--queue-bytes", "32MiB") as (_, client):
        queue = client.queue("full", ["string"], [[]], capacity=1)
        with ThreadPoolExecutor() as threads:
            fill = threads.submit(queue.fill, tfrecord([b"a", b"b"]))
            wait_until(queue.size)
            with pytest.raises(sw.DeadlineExceededError) as caught:
                client.queue("other", ["string"], capacity=1).fill(
                    tfrecord([b"a", b"b"]), timeout=1
                )
            assert caught.value.enqueued == 1
            assert client.read_literal(b"\1", "u8[]").to_numpy() == 1
            queue.close(cancel_pending_enqueues=True)
            assert (type(fill.exception()), fill.exception().enqueued) == (sw.CancelledError, 1)


def test_a_key_with_no_list_is_null(client):
    def notes(spec):
        path = SAMPLES / "records" / "null-feature.tfrecord"
        return rows(next(client.read_examples(path, {"note": spec}))["note"])

    assert notes(sw.Feature("string[?]")) == [[], []]
    assert notes(sw.Feature("s64[]", default=7)) == [7, 7]
    with pytest.raises(sw.InvalidArgumentError, match="'note' is null"):
        notes(sw.Feature("s64[]"))


def test_a_list_of_examples_is_no_example(client):
    path = SAMPLES / "records" / "list-of-examples.tfrecord"
    with pytest.raises(sw.InvalidArgumentError, match=r"not a tf\.train\.Example"):
        next(client.read_examples(path, {"x": sw.Feature("s64[]", default=0)}))


def test_a_feature_takes_numpys_type_names(client):
    assert read(client, [example(x=[3])], sw.Feature("int64[]")) == [3]
    assert read(client, [example(x=[0.5])], sw.Feature("float32[?]")) == [[0.5]]


def test_arrow_takes_a_ragged_column_as_its_rows(client):
    data = tfrecord([example(x=[1, 2, 3], s=[b"a"]), example(x=[4], s=[b"", b"c"])])
    (batch,) = client.read_examples(data, {"x": sw.Feature("s64[?]"), "s": sw.Feature("string[?]")})
    assert pa.table(batch).to_pydict() == {"x": [[1, 2, 3], [4]], "s": [[b"a"], [b"", b"c"]]}
    values, row_splits = batch["x"]
    assert (len(values), len(row_splits), batch["x"].num_rows) == (4, 3, 2)


def test_skipping_many_bad_features_takes_linear_work(monkeypatch, local):
    good, bad = (example(x=[zlib.compress(b"a")[:size]]) for size in (99, 5))
    tried, attempt = [], ColumnReader.read

    def counting(reader, splits, allowance):
        tried.append(sum(map(len, splits)))
        return attempt(reader, splits, allowance)

    monkeypatch.setattr(ColumnReader, "read", counting)
    spec, options = sw.Feature("u8[]", "raw", "ZLIB"), {"skip_damaged": True, "on_skip": id}
    assert read(local, [good, good, bad] * 300, spec, **options) == [97] * 600
    assert 900 < sum(tried) < 10 * 900
