import functools
import pickle

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

import shapewire as sw
from shapewire._literal import literal_over
from shapewire._literal.conversion import convert
from shapewire._literal.proto import write_literal_proto
from shapewire._literal.tensor_proto import write_tensor_proto
from shapewire.v1 import xla_data_pb2
from testkit.support import b64, field, varint, vectors

# Upstream cannot read these, but they are well formed.
READABLE = {"bad_f6": "f6e3m2fn[2,3]{0,1}", "bad_s1": "s1[2,3]{0,1}"}
READABLE["bad_partly_dynamic"] = "u8[<=2,3]{0,1}"


def assert_leaves(literal, leaves):
    for leaf in leaves:
        array = functools.reduce(lambda node, at: node[at], leaf["index"], literal).to_numpy()
        assert (array.dtype.name, list(array.shape)) == (leaf["dtype"], leaf["dims"])
        assert array.tobytes() == b64(leaf["row_major"])
        assert array.flags.writeable
        assert array.flags.c_contiguous


def build(shape, leaves):
    if shape.is_tuple:
        return sw.Literal.from_tuple([build(member, leaves) for member in shape.tuple_shapes])
    if not shape.is_array:
        return sw.Literal.token()
    leaf = next(leaves)
    array = np.frombuffer(b64(leaf["row_major"]), shape.dtype).reshape(leaf["dims"])
    return sw.Literal.from_numpy(array, shape)


@vectors("literals")
def test_literals_match_xla_in_both_directions(case):
    built = build(sw.Shape.parse(case["shape"]), iter(case["leaves"]))
    assert_leaves(sw.Literal.from_proto(built.to_proto()), case["leaves"])
    if case["literal_proto"] is None:
        return
    recorded = b64(case["literal_proto"])
    read = sw.Literal.from_proto(recorded)
    assert_leaves(read, case["leaves"])
    assert read == built
    if "sign_extended" not in case["name"]:  # Unused bits are cleared here.
        assert read.to_proto().SerializeToString() == read.to_proto_bytes() == recorded
        if "<=" not in case["shape"]:  # Past the live corner, XLA's memory is arbitrary.
            assert built.to_proto_bytes() == recorded


@vectors("literal_protos")
def test_constructed_protos_are_read_or_refused_as_in_xla(case):
    data = b64(case["literal_proto"])
    if case["name"] in READABLE:
        assert str(sw.Literal.from_proto(data).shape) == READABLE[case["name"]]
    elif case.get("error"):
        with pytest.raises(sw.InvalidArgumentError):
            sw.Literal.from_proto(data)
    else:
        literal = sw.Literal.from_proto(data)
        assert_leaves(literal, case["leaves"])
        assert literal.to_proto_bytes() == b64(case["reserialized"])


@given(arrays.arrays(arrays.from_dtype(np.dtype("?")).map(lambda wide: "i8" if wide else "i4"), 50))
def test_varints_agree_with_the_protobuf_library(values):
    for array in (values, values.view(values.dtype.str.replace("i", "u"))):
        literal = sw.Literal.from_numpy(array)
        name = literal.shape.element_type + "s"
        message = xla_data_pb2.Literal(shape=literal.shape.to_proto(), **{name: array.tolist()})
        assert literal.to_proto_bytes() == message.SerializeToString()
        assert sw.Literal.from_proto(message).to_numpy().tolist() == array.tolist()


def test_varints_of_every_width_cross_block_boundaries():
    random = np.random.default_rng(0)
    values = random.integers(-(2**63), 2**63, 200_000) >> random.integers(0, 64, 200_000)
    message = sw.Literal.from_numpy(values).to_proto()
    assert list(message.s64s) == values.tolist()
    assert np.array_equal(sw.Literal.from_proto(message), values)


def test_from_numpy_copies_and_takes_any_strides_or_byte_order():
    array = np.arange(6, dtype=">u2").reshape(2, 3).T
    literal = sw.Literal.from_numpy(array)
    array[0, 0] = 9
    assert literal.to_proto().u16s == bytes([0, 0, 3, 0, 1, 0, 4, 0, 2, 0, 5, 0])


@pytest.mark.parametrize(
    ("array", "shape"),
    [(np.zeros(2), "f32[2]"), (np.zeros(2), "f64[3]"), (np.zeros(4), "f64[<=3]"), (["a"], None)],
)
def test_from_numpy_never_casts_or_reshapes(array, shape):
    with pytest.raises(sw.InvalidArgumentError):
        sw.Literal.from_numpy(array, shape)


def test_a_literal_works_with_numpy_and_pickle():
    literal = sw.Literal.from_numpy(np.array([[1.5, -2]], ml_dtypes.bfloat16), "bf16[1,2]{0,1}")
    assert np.asarray(literal, np.float32).tolist() == [[1.5, -2]]
    assert pickle.loads(pickle.dumps(literal)) == literal


def test_a_literal_has_its_elements_dtype():
    assert sw.Literal.from_numpy(np.array([1], ">u2")).dtype == np.uint16
    with pytest.raises(sw.InvalidArgumentError, match="wanted an array"):
        sw.Literal.token().dtype  # noqa: B018


def test_a_tuple_is_not_an_array():
    pair = sw.Literal.from_tuple([sw.Literal.from_numpy(np.int8(3)), sw.Literal.token()])
    assert [str(member.shape) for member in pair] == ["s8[]", "token[]"]
    with pytest.raises(sw.InvalidArgumentError, match=r"literal\[i\]"):
        pair.to_numpy()


def group(number, content):
    return varint(number << 3 | 3) + content + varint(number << 3 | 4)


def test_groups_are_skipped_with_all_that_they_hold():
    literal = sw.Literal.from_numpy(np.int32([5, 6]))
    unknown = group(99, field(4, b"\7") + group(4, field(4, 8)))
    assert sw.Literal.from_proto(unknown + literal.to_proto_bytes() + unknown) == literal
    for broken in (unknown[:-2], unknown[2:], unknown[:-2] + varint(98 << 3 | 4)):
        with pytest.raises(sw.InvalidArgumentError, match="protobuf"):
            sw.Literal.from_proto(literal.to_proto_bytes() + broken)


def test_values_may_have_a_field_each():
    values = np.arange(-70_000, 70_000)
    shape = field(1, sw.Shape.parse(f"s64[{len(values) + 1}]").to_proto().SerializeToString())
    data = b"".join(field(5, value) for value in values.tolist()) + shape + field(5, b"\7")
    assert sw.Literal.from_proto(data).to_numpy().tolist() == [*values, 7]


def test_a_wide_tuple_is_read_in_steps_to_the_same_result():
    row = sw.Literal.from_tuple(sw.Literal.from_numpy(np.int32([n])) for n in range(200))
    nested = sw.Literal.from_tuple([row, sw.Literal.token(), row])
    assert sw.Literal.from_proto(nested.to_proto_bytes()) == nested


@pytest.mark.parametrize("write", [write_literal_proto, write_tensor_proto])
def test_a_message_that_protobuf_cannot_read_is_refused(write):
    def zeros(count):  # Pages that are never touched cost nothing.
        return literal_over(sw.Shape("u8", (count,)), np.zeros(count, np.uint8))

    write(zeros(2**31 - 100))
    with pytest.raises(sw.InvalidArgumentError, match=r"2 GiB; write \.safetensors"):
        write(zeros(2**31 - 1))


@pytest.mark.parametrize(
    "take",
    [
        sw.Literal.from_numpy,
        sw.to_tensor_proto,
        lambda array: sw.Literal.from_numpy([(array,), (array,)]),
        lambda array: convert(array, "s64"),  # For queues, and for a Feature's default.
        lambda array: convert([array], "s64"),
    ],
    ids=range(5),
)
def test_a_mask_is_never_dropped(take):
    take(np.ma.array([1, 2], mask=[False, False]))
    with pytest.raises(sw.InvalidArgumentError, match=r"masked elements.*filled"):
        take(np.ma.array([1, 2], mask=[False, True]))
