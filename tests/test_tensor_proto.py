import struct

import numpy as np
import pytest

import shapewire as sw
from testkit.support import SAMPLES, assert_matches, b64, expected, field, varint, vectors


def tensor(dtype, sizes, *fields):
    shape = b"".join(field(2, field(1, size)) for size in sizes)
    return field(1, dtype) + field(2, shape) + b"".join(fields)


@vectors("tensor_protos")
def test_tensors_parse_as_in_tensorflow_but_strictly(client, case):
    data = b64(case["tensor_proto"])
    if case.get("error") or "quirk" in case:
        with pytest.raises(sw.InvalidArgumentError):
            client.parse_tensor(data)
        return
    parsed = client.parse_tensor(data)
    if "strings" in case:
        assert list(parsed.shape) == case["dims"]
        assert parsed.reshape(-1).tolist() == list(map(b64, case["strings"]))
    else:
        array = parsed.to_numpy()
        assert (array.dtype.name, list(array.shape)) == (case["numpy_dtype"], case["dims"])
        assert array.tobytes() == b64(case["row_major"])
    if case["name"].startswith("serialize_"):
        assert sw.to_tensor_proto(parsed) == data
    assert client.parse_tensor(sw.to_tensor_proto(parsed)) == parsed


@pytest.mark.parametrize(("name", "wanted"), expected("tensorproto").items())
def test_samples(client, name, wanted):
    parsed = client.parse_tensor(SAMPLES / name)
    if wanted["dtype"] == "string":
        assert [string.hex() for string in parsed.reshape(-1)] == wanted["values_hex"]
    else:
        assert_matches(parsed.to_numpy(), wanted)


def test_any_valid_encoding_is_read(client):
    unpacked = varint(5 << 3 | 5) + struct.pack("<f", 1)
    group = varint(99 << 3 | 3) + field(5, b"hide") + varint(99 << 3 | 4)
    data = unpacked + tensor(1, [2], group, field(5, struct.pack("<2f", 2, 3)), field(77, b"?"))
    merged_shape = field(2, field(2, field(1, 2)))
    assert client.parse_tensor(data + merged_shape).to_numpy().tolist() == [[1, 2], [3, 3]]


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(tensor(1, [2**40]), id="zeros"),
        pytest.param(tensor(18, [2**58], field(12, bytes(16))), id="numbers"),
        pytest.param(tensor(7, [2**40]), id="empty strings"),
        pytest.param(tensor(7, [2**20], field(8, bytes(2**20))), id="strings"),
    ],
)
def test_a_tiny_message_cannot_fill_past_the_cap(client, data):
    with pytest.raises(sw.ResourceExhaustedError, match="--max-tensor-bytes"):
        client.parse_tensor(data)


def test_a_type_that_tensorflow_lacks_is_refused():
    with pytest.raises(sw.InvalidArgumentError, match="no type for f6e2m3fn"):
        sw.to_tensor_proto(np.zeros(2, sw.Shape.parse("f6e2m3fn[]").dtype))
