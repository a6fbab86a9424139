import codecs
import gzip
import io
import struct

import numpy as np
import pytest
import safetensors.numpy

import shapewire as sw
from shapewire_server.formats.dumps.table import FORMATS
from testkit.dump_files import described, npy, safetensors_file, values
from testkit.support import ROOT, SAMPLES, assert_matches, b64, expected, field, vectors

MIXED, COLUMN_MAJOR = expected("mixed"), expected("colmajor")
ARGUMENTS = {f"arguments/{index}": tensor for index, tensor in enumerate(MIXED["arguments"])}
CONTENTS = {
    "mixed.snapshot.pb": ARGUMENTS | {f"result/{at}": t for at, t in enumerate(MIXED["result"])},
    "mixed.unoptimized.pb": ARGUMENTS,
    "mixed.unoptimized_framed.pb": ARGUMENTS,
    "mixed.unoptimized.txt": ARGUMENTS,
    "colmajor.snapshot.pb": {
        "arguments/0": COLUMN_MAJOR["arguments"][0],
        "result": COLUMN_MAJOR["result"][0],
    },
    "s4.literal": {"literal": MIXED["arguments"][2]},
    "bf16.tensorproto": {"tensor": expected("tensorproto")["bf16.tensorproto"]},
    "constants.hlo.txt": {
        f"constants/constant.{at}": t for at, t in enumerate(expected("constants")["constants"], 3)
    },
}


def proto(value):
    return sw.Literal.from_numpy(np.int8(value)).to_proto_bytes()


@pytest.mark.parametrize("name", CONTENTS)
def test_samples_hold_what_their_writers_held(client, name):
    data = (SAMPLES / name).read_bytes()
    variants = [data]
    if name.endswith(".txt"):
        variants += [
            codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n"),
            b"\n" + data.replace(b"\n", b"\n\n"),
        ]
    for variant in variants:
        loaded = client.load(variant)
        assert list(loaded) == list(CONTENTS[name])
        for key, literal in loaded.items():
            assert_matches(literal.to_numpy(), CONTENTS[name][key])


@pytest.mark.parametrize("name", CONTENTS)
def test_a_cut_sample_never_gives_wrong_values(client, name):
    data, whole = (SAMPLES / name).read_bytes(), client.load(SAMPLES / name)
    accepted = 0
    for size in range(0, len(data.rstrip()), 1 + len(data) // 150):
        try:
            loaded = client.load(data[:size])
        except sw.InvalidArgumentError:
            continue
        assert all(whole[key] == tensor for key, tensor in loaded.items())
        accepted += 1
    assert accepted <= 3  # Protobuf cannot show a cut that falls between two fields.


@vectors("literals")
def test_every_literal_proto_is_recognised(client, case):
    if case["literal_proto"] and case["leaves"]:
        loaded = client.load(b64(case["literal_proto"]))
        got = {name: literal.to_numpy().tobytes() for name, literal in loaded.items()}
        names = ("/".join(["literal", *map(str, leaf["index"])]) for leaf in case["leaves"])
        assert got == dict(
            zip(names, (b64(leaf["row_major"]) for leaf in case["leaves"]), strict=True)
        )
    else:
        with pytest.raises(sw.InvalidArgumentError):
            client.load(b64(case["literal_proto"] or ""))


@vectors("tensor_protos")
def test_every_tensor_proto_with_values_is_recognised(client, case):
    data = b64(case["tensor_proto"])
    if case.get("error") or "quirk" in case or case["name"].startswith("no_values"):
        with pytest.raises(sw.InvalidArgumentError):
            client.load(data)
    else:
        flat = client.load(data)["tensor"]
        wanted = b"".join(map(b64, case.get("strings") or [case["row_major"]]))
        assert bytes(flat.data if "strings" in case else flat.to_numpy().tobytes()) == wanted


def test_containers_name_their_partitions_and_iterations(client):
    module = field(1, field(1, b"name"))
    assert values(client, field(1, module) + field(2, proto(1)) + field(3, proto(2))) == {
        "arguments/0": 1,
        "result": 2,
    }
    partitions = field(2, field(1, proto(1))) + field(2, field(1, proto(2)) + field(1, proto(3)))
    wanted = {"arguments/0": 1, "arguments/0@1": 2, "arguments/1@1": 3}
    assert values(client, module + partitions + field(3, 0)) == wanted
    pair = sw.Literal.from_tuple([sw.Literal.token(), sw.Literal.from_proto(proto(6))])
    runs = field(1, field(2, proto(4)) + field(4, proto(5))) + field(
        1, field(3, pair.to_proto_bytes())
    )
    assert values(client, runs) == {"arguments/0": 4, "reference_result": 5, "result/1@1": 6}


def test_serialized_literals_unpack_bits_and_dynamic_sizes(client):
    shape = sw.Shape.parse("(pred[9], token[], u8[<=3,2]{0,1})").to_proto().SerializeToString()
    data = (
        struct.pack("<Q", len(shape)) + shape + b"\3\1" + struct.pack("<2i", 2, 2) + bytes(range(6))
    )
    wanted = {"literal/0": [1, 1, 0, 0, 0, 0, 0, 0, 1], "literal/2": [[0, 3], [1, 4]]}
    assert values(client, data) == wanted
    with pytest.raises(sw.InvalidArgumentError, match="1 bytes follow"):
        client.load(data + b"\0", format="Serialized_Literal")


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("f32[2,2] {\n  { 1, 2 },\n  { 3, -inf }\n}", [[1, 2], [3, -np.inf]]),
        ("s8[2,2]{0,1} {{1, 2}, {3, 4}}", [[1, 2], [3, 4]]),
        ("s8[1,1,1,1] { { /*i0=0*/ { /*i1=0*/ {7} } } }", [[[[7]]]]),
        ("s32[1] {0}", [0]),
        ("pred[] true\n", True),
        ("c64[] (1, -2)", 1 - 2j),
        ("u8[2,0] { {}, {} }", [[], []]),
        ("s32[<=5](2) {8, 9}", [8, 9]),
        ("s8[2]\n(1): 5\n(0): 4", [4, 5]),
        ("c64[]\r\n(): (1, 2)\r\n", 1 + 2j),
    ],
)
def test_printed_and_indexed_literals(client, text, wanted):
    assert values(client, text) == {"literal": wanted}


def test_a_printed_tuple(client):
    text = "(\nf32[] 1,\n(\ntoken,\ns32[2] {1, 2}\n),\n()\n)"
    assert values(client, text) == {"literal/0": 1, "literal/1/1": [1, 2]}


def test_hlo_constants_are_found_and_those_left_out_are_named(client):
    text = """HloModule m // a = f32[] constant(9)
        add_constant { ROOT c = s8[] constant(1) }
        ENTRY e {
          big = f32[99]{0} constant({...}), metadata={op_name="x = f32[] constant(\\"9)"}
          c = (s8[], s8[], s8[], s8[], s8[], /*index=5*/u8[<=1]) constant((2, 2, 2, 2, 2, {3}))
        }"""
    with pytest.warns(sw.DataWarning, match="'constants/big'"):
        loaded = values(client, text, skip_unreadable=True)
    assert (len(loaded), loaded["constants/c"], loaded["constants/c@1/5"]) == (7, 1, [3])


def test_text_snapshots_round_once_and_may_be_on_one_line(client):
    shape = "shape { element_type: F32 dimensions: 1 layout { minor_to_major: 0 } }"
    arguments = [
        f"arguments {{ {shape}{values} }}" for values in ("\nf32s: 7.038531e-26\n", " f32s: [2]")
    ]
    text = f"partitions {{ {' '.join(arguments)} }}"
    first, second = client.load(text.encode()).values()
    assert (first.to_numpy().view("u4"), second.to_numpy()) == (0x15AE43FD, 2)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6).reshape(2, 3).T,
        np.array([1 + 2j], ">c8"),
        np.float16(3),
        np.zeros((0, 2), bool),
    ],
)
def test_numpy_files(client, array):
    loaded = client.load(gzip.compress(npy(array)), compression="gzip")["array"].to_numpy()
    assert (loaded.dtype.name, loaded.shape, loaded.tolist()) == (
        array.dtype.name,
        array.shape,
        array.tolist(),
    )


def test_archives_and_safetensors_from_their_own_libraries(client):
    arrays, file = {"a/b": np.arange(3), "c": np.ones((1, 2), "f2")}, io.BytesIO()
    np.savez_compressed(file, **arrays)
    for data in (file.getvalue(), safetensors.numpy.save(arrays, {"note": "x"})):
        assert values(client, data) == {"a/b": [0, 1, 2], "c": [[1, 1]]}


def stored(body, **ranges):
    return safetensors_file({k: described("U8", [2], *v) for k, v in ranges.items()}, body)


GRAPH_DEF = field(1, field(1, b"x") + field(2, b"Placeholder")) + field(4, field(1, 27))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (GRAPH_DEF, "the graph has no constants"),
        (field(1, 1) + field(2, field(2, GRAPH_DEF)), "no known format"),  # A SavedModel.
        (b"", "the file is empty"),
        (gzip.compress(b"x"), "GZIP"),
        ((SAMPLES / "examples.tfrecord").read_bytes(), "read_records"),
        (npy(np.array([None]), allow_pickle=True), "pickled"),
        (npy(np.zeros(2, "V2")), "at offset 128"),
        (npy(np.zeros(2))[:-1], "needs 16 bytes, but has 15"),
        (stored(b"abc", a=[0, 2], b=[1, 3]), "overlap"),
        (stored(b"a", a=[0, 2]), "cut short"),
        (b"HloModule m\nENTRY e {\n p = f32[] parameter(0)\n}", "no tensors"),
        (b"HloModule m\nENTRY e {\n c = f32[9] constant({...})\n}", "every value.*constants/c"),
        (b"HloModule m\nENTRY e {\n c = f32[] constant(1)\n", "cut short"),
        (b"s8[3] {1, 2}", r"line 1, column 12: wanted ',' in dimension 0 of s8\[3\], but got '}'"),
        (b"s8[2] {1,\n 300}", "line 2, column 2: '300' does not fit s8"),
        (b"s8[1] {1} 2", "wanted the end"),
        (b"f32[999999999] {1}", "cannot fit"),
        (field(1, field(3, proto(1))) + field(2, proto(2)), "reads as snapshot and as run_hlo"),
    ],
    ids=range(18),
)
def test_anything_else_is_an_error_that_says_why(client, data, message):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        client.load(data)


def test_the_format_settles_doubt(client):
    both = field(1, field(3, proto(1))) + field(2, proto(2))
    assert list(client.open(both, format="snapshot")) == ["arguments/0"]
    with pytest.raises(sw.InvalidArgumentError, match="format must be one of npy"):
        client.load(both, format="onnx")


@pytest.mark.parametrize("page", ["protos/shapewire/v1/dumps.proto", "docs/dumps.md"])
def test_every_format_is_documented(page):
    text = (ROOT / page).read_text()
    twins = [f"{name}_text" for name in FORMATS]  # One sentence covers these.
    assert [name for name in FORMATS if name not in text and name not in twins] == []
