"""Any batch becomes Arrow, with its values and, where the layout allows, its memory."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pyarrow as pa
import pytest

import shapewire as sw
from testkit.tfrecords import example, tfrecord

WORDS = sw.StringTensor.from_values([b"a", b"", b"\xff\0", b"dd"])
SIX = np.arange(6, dtype=np.int32)


def column_of(values, **options):
    batch = sw.to_arrow({"x": values}, **options)
    batch.validate(full=True)
    return batch["x"]


def ragged(values, splits):
    return sw.Ragged(values, np.array(splits))


@pytest.mark.parametrize(
    ("values", "kind", "rows"),
    [
        (np.array([1.5, np.inf], np.float16), pa.float16(), [1.5, np.inf]),
        (np.array([2**64 - 1], np.uint64), pa.uint64(), [2**64 - 1]),
        (np.array([[True, False, False]] * 3), pa.list_(pa.bool_(), 3), [[True, False, False]] * 3),
        (SIX.reshape(1, 2, 3), pa.list_(pa.list_(pa.int32(), 3), 2), [[[0, 1, 2], [3, 4, 5]]]),
        (SIX.reshape(2, 3).T, pa.list_(pa.int32(), 2), [[0, 3], [1, 4], [2, 5]]),
        (SIX.astype(">i4")[::5], pa.int32(), [0, 5]),
        (np.zeros((2, 0, 3), np.int8), pa.large_list(pa.list_(pa.int8(), 3)), [[], []]),
        (SIX[:0], pa.int32(), []),
        (WORDS[1:], pa.large_binary(), [b"", b"\xff\0", b"dd"]),
        (WORDS.reshape(2, 2), pa.list_(pa.large_binary(), 2), [[b"a", b""], [b"\xff\0", b"dd"]]),
        (WORDS.to_numpy(), pa.large_binary(), [b"a", b"", b"\xff\0", b"dd"]),
        (ragged(WORDS[:2], [0, 0, 2]), pa.large_list(pa.large_binary()), [[], [b"a", b""]]),
        (
            ragged(SIX.reshape(3, 2), [0, 1, 3]),
            pa.large_list(pa.list_(pa.int32(), 2)),
            [[[0, 1]], [[2, 3], [4, 5]]],
        ),
        (
            ragged(ragged(SIX, [0, 1, 1, 6]), [0, 2, 2, 3]),
            pa.large_list(pa.large_list(pa.int32())),
            [[[0], []], [], [[1, 2, 3, 4, 5]]],
        ),
    ],
)
def test_each_layout(values, kind, rows):
    column = column_of(values)
    assert (column.type, column.to_pylist()) == (kind, rows)


def test_nothing_is_copied():
    rows = ragged(SIX.reshape(3, 2), [0, 1, 3])
    for column, arrays in [(rows, [rows.row_splits, SIX]), (WORDS, [WORDS.offsets, WORDS.data])]:
        addresses = [buffer.address for buffer in column_of(column).buffers() if buffer]
        assert addresses == [array.ctypes.data for array in arrays]


@pytest.mark.parametrize(
    ("values", "name", "kind", "rows"),
    [
        (np.array([1.5], ml_dtypes.bfloat16), "bf16", pa.float32(), [1.5]),
        (np.array([-448], ml_dtypes.float8_e4m3fn), "f8e4m3fn", pa.float32(), [-448]),
        (np.array([-8], ml_dtypes.int4), "s4", pa.int8(), [-8]),
        (np.array([1 - 2j], np.complex64), "c64", pa.list_(pa.float32(), 2), [[1, -2]]),
    ],
)
def test_a_type_that_arrow_lacks_is_changed_only_on_request(values, name, kind, rows):
    for column in (values, ragged(values, [0, 1])):
        with pytest.raises(sw.InvalidArgumentError, match=f"'x': Arrow has no {name}.*widen=True"):
            column_of(column)
    column = column_of(values, widen=True)
    assert (column.type, column.to_pylist()) == (kind, rows)


def test_every_kind_of_batch(client):
    records = [example(n=[1], tags=[b"a"]), example(n=[2], tags=[b"b", b"c"])]
    features = {"n": sw.Feature("s64[]"), "tags": sw.Feature("string[?]")}
    (batch,) = client.read_examples(tfrecord(records), features)
    assert sw.to_arrow(batch).to_pydict() == {"n": [1, 2], "tags": [[b"a"], [b"b", b"c"]]}
    (raw,) = client.read_records(tfrecord(records))
    assert sw.to_arrow(raw).to_pydict() == {"record": records}
    assert sw.to_arrow((SIX[:1], WORDS[:1])).to_pydict() == {"0": [0], "1": [b"a"]}


@pytest.mark.parametrize(
    ("batch", "words"),
    [
        ({"a": SIX, "b": WORDS}, "have 4 to 6"),
        ({"a": SIX[0, ...]}, "a row for each record"),
        (ragged(SIX, [0, 6]), "give one column a name"),
    ],
)
def test_what_is_no_batch_is_refused(batch, words):
    with pytest.raises(sw.InvalidArgumentError, match=words):
        sw.to_arrow(batch)


def test_no_extra_is_imported_until_it_is_used_and_a_missing_one_gives_its_command():
    program = """if True:
        import sys, shapewire, shapewire.cli
        shapewire.connect().close()
        assert not {"pyarrow", "obstore", "ray"} & set(sys.modules)
        sys.modules["pyarrow"] = None
        shapewire.to_arrow({})
    """
    complaint = subprocess.run([sys.executable, "-c", program], capture_output=True).stderr
    assert b"-m pip install" in complaint
    assert b"[arrow]" in complaint
