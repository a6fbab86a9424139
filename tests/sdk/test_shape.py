import pytest

import shapewire as sw
from shapewire.v1 import xla_data_pb2
from testkit.support import b64, vectors

DEPARTURES = {"bad_upper_case": "f32[8]{0}", "memory_space_wraps": "f64[8]{0:S(300)}"}


@vectors("shapes")
def test_shape_text_reads_and_prints_as_in_xla(case):
    if case["name"] in DEPARTURES:
        assert str(sw.Shape.parse(case["text"])) == DEPARTURES[case["name"]]
    elif case.get("error"):
        with pytest.raises(sw.InvalidArgumentError):
            sw.Shape.parse(case["text"])
    else:
        shape = sw.Shape.parse(case["text"])
        assert str(shape) == case["canonical"]
        assert shape.to_proto().SerializeToString() == b64(case["shape_proto"])
        assert sw.Shape.from_proto(xla_data_pb2.Shape.FromString(b64(case["shape_proto"]))) == shape


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("f32[2;3]", "wanted ',' or ']' at column 6, but got ';'"),
        ("f32[2,3]{0}", "has 1 dimensions, but the shape has 2"),
        ("f33[2]", "'f33' is not an element type"),
        pytest.param("(" * 10_000, "nest past the limit of 64", id="deep"),
        pytest.param("b(" * 10_000, "nest past the limit of 64", id="deep buffers"),
        pytest.param("u8[" + "9" * 10_000 + "]", "a whole number", id="long number"),
        pytest.param("u8[" + "1," * 300 + "1]", "rank 301", id="high rank"),
        ("f32[\x1b[31m]", r"\\x1b"),
    ],
)
def test_an_error_says_where_and_what(text, message):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        sw.Shape.parse(text)


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("f32[2,3]", 24),
        ("s4[3,3]", 9),
        ("s4[3,3]{1,0:E(4)}", 5),
        ("pred[9]{0:E(1)}", 2),
        ("c128[]", 16),
    ],
)
def test_byte_size_is_that_of_a_packed_source(text, size):
    assert sw.Shape.parse(text).byte_size == size


def test_a_shape_built_from_lists_equals_the_parsed_one():
    assert sw.Shape("F32", [2, 3], sw.Layout([0, 1])) in {sw.Shape.parse("f32[2,3]{0,1}")}
