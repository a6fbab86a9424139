"""Protobuf files, in the wire format and in text: which is which, and what is none of ours."""

import numpy as np
import pytest
from google.protobuf import text_format
from hypothesis import given, settings
from hypothesis import strategies as st

import shapewire as sw
from shapewire.v1.tensorflow_data_pb2 import TensorProto
from testkit.dump_files import values
from testkit.support import SAMPLES, field

TENSOR = "dtype: DT_INT32\ntensor_shape { dim { size: 2 } }\n"
SHAPE = "shape { element_type: S32 dimensions: 2 layout { minor_to_major: 0 } }"
LITERAL = f"{SHAPE} s32s: 5 s32s: 6"
CONSTANT = f'instructions {{ name: "c" opcode: "constant" id: 1 literal {{ {LITERAL} }} }}'
MODULE = f'name: "m" computations {{ name: "main" {CONSTANT} }}'


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (f"{TENSOR}int_val: 5\nint_val: 6\n", "tensor"),
        (f"# A comment {{\r\n{TENSOR}int_val: [0x5, 06];", "tensor"),
        (rf"""{TENSOR}tensor_content: "\005\0\0" '\0\x06\000\0\0'""", "tensor"),
        (LITERAL, "literal"),
        (f"arguments: < {LITERAL} >", "arguments/0"),
        (f"iterations {{ reference_result {{ {LITERAL} }} }}", "reference_result"),
        (f"hlo {{ hlo_module {{ {MODULE} }} }} result {{ {LITERAL} }}", "result"),
        (f"hlo_module {{ {MODULE} }} partitions {{ arguments {{ {LITERAL} }} }}", "arguments/0"),
        (f"hlo_module {{ {MODULE} }}", "constants/c"),
        (MODULE, "constants/c"),
    ],
    ids=range(10),
)
def test_each_message_is_read_from_text(client, text, name):
    assert values(client, text) == {name: [5, 6]}


@settings(max_examples=25)
@given(st.lists(st.binary(), min_size=1), st.lists(st.floats(width=32), min_size=1), st.booleans())
def test_text_reads_as_protobuf_printed_it(local, strings, floats, is_short):
    def loaded(dtype, **contents):
        (items,) = contents.values()
        message = TensorProto(dtype=dtype, tensor_shape={"dim": [{"size": len(items)}]}, **contents)
        text = text_format.MessageToString(
            message, as_one_line=is_short, use_short_repeated_primitives=is_short
        )
        return local.load(text.encode())["tensor"]

    assert loaded("DT_STRING", string_val=strings).tolist() == strings
    np.testing.assert_array_equal(loaded("DT_FLOAT", float_val=floats), np.float32(floats))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{TENSOR}int_vals: 5", "line 3, column 1: wanted a field that this message has"),
        (f"{TENSOR}int_val: 2147483648", "a value that fits int_val"),
        (f"{TENSOR}dtype: DT_FLOAT", "dtype only once"),
        (rf'{TENSOR}tensor_content: "\q"', "a valid escape in tensor_content"),
        (f"arguments {{ {LITERAL}", "cut short"),
        ("hlo {" + "a {" * 200, "nest less deeply"),
    ],
    ids=range(6),
)
def test_broken_text_is_refused_with_its_place(client, text, message):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        client.load(text.encode())


def test_constants_come_from_a_module_in_the_wire_format(client):
    whole = (SAMPLES / "module.hlo.pb").read_bytes()
    assert values(client, whole) == values(client, whole[2:]) == {"constants/c": [5, 6]}


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(field(1, 1) + field(2, 50) + field(4, 7), id="three numbers"),
        pytest.param(
            field(1, 1) + field(2, 100) + field(3, b"BLOB") + field(5, b"abcd"), id="mixed"
        ),
        pytest.param(field(1, 1) + field(2, 1) + field(9, bytes(4)), id="a nameless ONNX tensor"),
        pytest.param(field(1, 1) + field(2, field(2, 3)) + field(4, bytes(4)), id="deep inside"),
        pytest.param(field(1, 1) + field(4, bytes(4)) + field(30, 1), id="an unknown field"),
    ],
)
def test_an_unrelated_message_is_no_tensor_and_the_error_is_short(client, data):
    with pytest.raises(sw.InvalidArgumentError, match="no known format") as caught:
        client.load(data)
    assert len(str(caught.value)) < 160


def test_a_named_format_skips_what_protobuf_would(client):
    group = bytes([15 << 3 | 3]) + field(4, b"hide") + bytes([15 << 3 | 4])
    data = field(1, 4) + group + field(4, b"\7") + field(30, 1)
    assert values(client, data, format="tensor_proto") == {"tensor": 7}
