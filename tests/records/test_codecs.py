"""What every codec must do. A new one needs only a row in `STORED_AS`."""

import gzip

import numpy as np
import pytest

import shapewire as sw
from shapewire._features.encodings import ENCODINGS
from shapewire.v1 import records_pb2
from shapewire_server.formats.compressed_stream import zstd
from shapewire_server.records.codecs import CODECS
from testkit.support import field
from testkit.tfrecords import example


def tensor_proto(array):
    shape = b"".join(field(2, field(1, size)) for size in array.shape)
    return field(1, 3) + field(2, shape) + field(4, array.tobytes())  # 3 is DT_INT32.


# For each encoding, the keys that store an s32 matrix as "x", and a shape that reads it.
STORED_AS = {
    None: (lambda array, pack: {"x": array.ravel().tolist()}, "s32[?,3]"),
    "raw": (lambda array, pack: {"x": [pack(array.tobytes())]}, "s32[?,3]"),
    "tensor_proto": (lambda array, pack: {"x": [pack(tensor_proto(array))]}, "s32[?,?]"),
    "raw_with_shape": (
        lambda array, pack: {"x/value": [pack(array.tobytes())], "x/shape": list(array.shape)},
        "s32[?,?]",
    ),
}
ARRAYS = [np.arange(3 * rows, dtype="<i4").reshape(rows, 3) - 4 for rows in (2, 1, 5)]
EACH_CODEC = pytest.mark.parametrize("encoding", STORED_AS)


def records_of(encoding, arrays=ARRAYS, pack=bytes):
    return [example(**STORED_AS[encoding][0](array, pack)) for array in arrays]


def read(client, records, encoding, shape=None, **options):
    feature = sw.Feature(shape or STORED_AS[encoding][1], encoding, **options)
    return client.parse_examples(records, {"x": feature})["x"]


def test_the_protos_the_sdk_the_server_and_this_test_know_the_same_encodings():
    assert STORED_AS.keys() == CODECS.keys() == ENCODINGS.keys()
    assert {each.number for each in ENCODINGS.values()} == set(records_pb2.Encoding.values())


@EACH_CODEC
def test_values_come_back_with_their_type_and_shape(client, encoding):
    rows = read(client, records_of(encoding), encoding).rows()
    assert [(row.dtype, row.tolist()) for row in rows] == [(a.dtype, a.tolist()) for a in ARRAYS]


@pytest.mark.parametrize("encoding", [name for name in STORED_AS if name])
@pytest.mark.parametrize(("name", "pack"), [("GZIP", gzip.compress), ("ZSTD", zstd.compress)])
def test_compressed_values_give_the_same(client, encoding, name, pack):
    """The native pass leaves ZSTD to the codec's own `decode`."""
    column = read(client, records_of(encoding, pack=pack), encoding, compression=name)
    assert column.tolist() == [array.tolist() for array in ARRAYS]


@EACH_CODEC
def test_a_missing_value_is_an_error_unless_there_is_a_default(client, encoding):
    records = [*records_of(encoding), example(other=[1])]
    with pytest.raises(sw.InvalidArgumentError, match=r"item 3: feature 'x.*is missing"):
        read(client, records, encoding)
    assert read(client, records, encoding, default=[]).tolist()[2:] == [ARRAYS[2].tolist(), []]


@EACH_CODEC
def test_a_value_of_another_width_is_an_error_that_says_where(client, encoding):
    records = records_of(encoding, [np.zeros((2, 4), "<i4"), ARRAYS[1]])
    shape = "s32[2,?]" if ENCODINGS[encoding].has_shape_key else "s32[2,4]"
    with pytest.raises(sw.InvalidArgumentError, match=r"item 1: feature 'x.*s32\[2,"):
        read(client, records, encoding, shape)


@EACH_CODEC
def test_a_result_past_the_limit_is_refused(client_with, encoding):
    records = records_of(encoding, [np.ones((60_000, 3), "<i4")] * 4)
    with client_with("--max-tensor-bytes", "2MiB") as client:
        assert read(client, records[:1], encoding).num_rows == 1
        with pytest.raises(sw.ResourceExhaustedError, match="--max-tensor-bytes"):
            read(client, records, encoding)
