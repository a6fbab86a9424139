import decimal
import gzip
import io
import math
import warnings
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from grpc import RpcError, StatusCode
from hypothesis import given, settings
from hypothesis import strategies as st

import shapewire as sw
from shapewire._export.text_literal import write_text_literal
from shapewire._shape.element_types import ELEMENT_TYPES
from shapewire.v1 import decoder_pb2, stream_pb2
from testkit.reference import read_f32_lines, round_exactly
from testkit.support import MIB, b64, connected, measures_memory, vectors

NOW_ACCEPTED = {
    "bad_blank_first_line": {(0, 0): -950},
    "bad_blank_line": {(0, 0): -950, (1, 1): 2},
    "bad_blank_last_line": {(0, 0): -950},
    "bad_writer_rank0": {(): 28.25},
}
NOW_REFUSED = {"extra_colon", "stray_carriage_return"}
FLOATS = [name for name, element in ELEMENT_TYPES.items() if element.is_float]


def read(client, text):
    with warnings.catch_warnings(action="ignore", category=sw.DataWarning):
        return client.read_text_literal(
            text.encode() if isinstance(text, str) else text, allow_missing=True
        )


def read_values(client, name, values):
    lines = [f"{name}[{len(values)}]", *(f"({at}): {value}" for at, value in enumerate(values))]
    return client.read_text_literal("\n".join(lines).encode()).to_numpy()


@vectors("text_literals")
def test_text_reads_as_in_xla(client, case):
    if case["name"] in NOW_ACCEPTED:
        array = read(client, case["text"]).to_numpy()
        listed = {at: value for at, value in np.ndenumerate(array) if not np.isnan(value)}
        assert listed == NOW_ACCEPTED[case["name"]]
    elif case.get("error") or case["name"] in NOW_REFUSED:
        last_line = max(1, case["text"].count("\n")) if "header" not in case["name"] else 1
        where = r"the first is \(1\)" if case["name"] == "bad_other_type" else f"line {last_line}:"
        with pytest.raises(sw.InvalidArgumentError, match=where):
            read(client, case["text"])
    else:
        literal = read(client, case["text"])
        assert list(literal.shape.dimensions) == case["dims"]
        assert list(literal.shape.layout.minor_to_major) == case["minor_to_major"]
        assert literal.to_numpy().tobytes() == b64(case["row_major"])


@pytest.mark.parametrize("name", [name for name in FLOATS if name != "f8e8m0fnu"])
def test_every_float_is_rounded_once(client, name):
    dtype = ELEMENT_TYPES[name].dtype
    unsigned = f"u{dtype.itemsize}"
    largest = int(np.array(ml_dtypes.finfo(dtype).max, dtype).view(unsigned))
    bits = np.random.default_rng(1).integers(0, largest, 200, np.uint64).astype(unsigned)
    bits[:2] = 0, largest - 1
    texts = []
    with decimal.localcontext(prec=1200):
        for pair in np.stack([bits, bits + 1], 1).view(dtype).astype(float).tolist():
            middle = sum(map(decimal.Decimal, pair)) / 2
            nudge = middle.scaleb(-40)
            texts += [middle, middle + nudge, middle - nudge, f"{middle:.8e}", f"{middle:.16e}"]
    wanted = [round_exactly(Fraction(text), dtype) for text in texts]
    assert read_values(client, name, texts).astype(float).tolist() == wanted


@given(
    st.lists(
        st.from_regex(
            r"-?\d{1,22}(\.\d{0,22})?(e-?\d{1,3})?", fullmatch=True, alphabet="0123456789.e-"
        ),
        min_size=1,
    )
)
def test_f64_agrees_with_python(client, texts):
    assert (
        read_values(client, "f64", texts).tobytes() == np.array(list(map(float, texts))).tobytes()
    )


@pytest.mark.parametrize(
    ("name", "texts", "hexadecimal"),
    [
        ("pred", ["true", "FALSE", "1", "0"], "01000100"),
        ("s1", ["-1", "0"], "0100"),
        ("s4", ["-8", "+7", "-1"], "08070f"),
        ("u8", ["255", "-0", "007"], "ff0007"),
        ("s64", [-(2**63), 2**63 - 1], "0000000000000080ffffffffffffff7f"),
        ("u64", [2**64 - 1], "ff" * 8),
        ("c64", ["(1, -2)", "( nan ,inf )"], "0000803f000000c00000c07f0000807f"),
        ("f16", ["65519.9", "65520", "-1e-9", "nan(0x1)"], "ff7b007c0080017e"),
        ("bf16", ["0.1001", "-nan", "0x1.01p0", "0x1.0100000000000001p0"], "cd3dc0ff803f813f"),
        ("f8e4m3fn", ["448", "464", "-nan", "-0"], "7e7eff80"),
        ("f8e4m3fnuz", ["-0", "-1e-9", "nan", "-nan"], "00008080"),
        ("f8e8m0fnu", ["1", "5.9e-39", "1.7e38", "1.5", "1.49", "nan"], "7f00fe807fff"),
        ("f4e2m1fn", ["-6", "0.25", "0.26"], "0f0001"),
    ],
)
def test_each_type_reads_in_the_writers_spelling(client, name, texts, hexadecimal):
    assert read_values(client, name, texts).tobytes().hex() == hexadecimal


@pytest.mark.parametrize(
    "pair",
    [
        "s8:128",
        "s8:-129",
        "u8:-1",
        "s4:8",
        "u1:2",
        "pred:2",
        "u64:18446744073709551616",
        "s64:9223372036854775808",
        "f8e4m3fn:465",
        "f8e4m3fn:inf",
        "f4e2m1fn:nan",
        "f4e2m1fn:7",
        "f8e8m0fnu:0",
        "f8e8m0fnu:-1",
    ],
)
def test_a_value_that_does_not_fit_is_an_error(client, pair):
    name, text = pair.split(":")
    with pytest.raises(sw.InvalidArgumentError, match=f"line 2: '{text}' does not fit {name}"):
        read_values(client, name, [text])


@pytest.mark.parametrize("name", ELEMENT_TYPES)
def test_written_text_reads_back_bit_for_bit(client, name):
    element = ELEMENT_TYPES[name]
    if element.size <= 2:
        array = np.arange(1 << element.bits).astype(f"u{element.size}").view(element.dtype)
    else:
        array = np.frombuffer(np.random.default_rng(2).bytes(64_000), element.dtype)
    file = io.BytesIO()
    write_text_literal(file, sw.Literal.from_numpy(array.reshape(2, -1)))
    wanted = array.copy()
    if name in ("f16", "bf16", "f32", "f64", "c64", "c128", "f8e5m2", "f8e4m3", "f8e3m4"):
        parts = wanted.view(wanted.real.dtype) if element.is_complex else wanted
        quiet_bit = 1 << ml_dtypes.finfo(parts.dtype).nmant - 1
        with np.errstate(invalid="ignore"):
            parts.view(f"u{parts.itemsize}")[np.isnan(parts)] |= quiet_bit
    assert client.read_text_literal(file.getvalue()).to_numpy().tobytes() == wanted.tobytes()


SPACE = st.sampled_from(["", " ", "\t", "  "])
VALUE = st.floats(allow_nan=False, allow_infinity=False).map(repr) | st.integers().map(str)
GOOD_LINE = st.tuples(SPACE, st.integers(0, 2), SPACE, st.integers(0, 3), SPACE, VALUE, SPACE).map(
    lambda parts: "{}({},{}{}):{}{}{}".format(*parts)
)


@st.composite
def damaged_line(draw):
    line = draw(GOOD_LINE)
    at = draw(st.integers(0, len(line)))
    return line[:at] + draw(st.sampled_from([*"(),:.-+9 ", ""])) + line[at + draw(st.booleans()) :]


@settings(max_examples=300)
@given(
    st.lists(st.one_of(*[GOOD_LINE] * 4, SPACE, damaged_line()), max_size=12),
    st.sampled_from(["\n", "\r\n"]),
    st.lists(st.integers(0, 300), max_size=8),
)
def test_the_parser_agrees_with_the_reference_wherever_chunks_are_cut(decoder, lines, end, cuts):
    if any(len(line.partition("e")[2]) > 6 for line in lines):
        lines = []  # The reference would compute a power of ten with a million digits.
    text = end.join(["\ufefff32[3,4]", *lines]).encode()
    edges = [0, *sorted(cuts), len(text) + 300]
    frame = decoder_pb2.ReadLiteralStreamRequest
    frames = [
        frame(header={"source": {"upload": {}}, "text": {"allow_missing": True}}),
        *(frame(chunk=text[a:b]) for a, b in zip(edges, edges[1:], strict=False)),  # noqa: RUF007
        frame(end=stream_pb2.End(total_bytes=len(text))),
    ]
    wanted = read_f32_lines(lines, (3, 4))
    call = decoder.ReadLiteralStream(iter(frames))
    if isinstance(wanted, int):
        with pytest.raises(RpcError):
            list(call)
        assert call.code() == StatusCode.INVALID_ARGUMENT
        assert call.details().startswith(f"line {wanted + 2}:")
    else:
        assert b"".join(reply.chunk for reply in call) == wanted.tobytes()


def test_usual_lines_round_once_too(client):
    random = np.random.default_rng(3)
    below = (random.random(3000) * 10.0 ** random.integers(-3, 9, 3000)).astype("f4")
    middles = (below.astype(float) + np.nextafter(below, np.inf).astype(float)) / 2
    texts = [
        f"{m:.{decimals}f}"
        for m, decimals in zip(middles, random.integers(0, 18, 3000), strict=True)
    ]
    texts += [
        "16777217.0",
        "16777219.",
        ".5",
        "0.0",
        "8388608.5",
        "8388609.5",
        "1.5e1",
        *["1.0"] * 9,
    ]
    wanted = np.float32([round_exactly(Fraction(text), below.dtype) for text in texts])
    assert read_values(client, "f32", texts).tobytes() == wanted.tobytes()
    assert (
        read_values(client, "f32", [f"-{text}" for text in texts]).tobytes() == (-wanted).tobytes()
    )


def test_the_last_duplicate_wins_across_workers(client):
    rounds = (f"({at}): {value}\n" for value in range(60) for at in range(10_000))
    text = "s32[10000]\n" + "".join(rounds)
    assert len(text) > 6 * MIB
    assert set(client.read_text_literal(text.encode()).to_numpy().tolist()) == {59}
    with pytest.raises(sw.InvalidArgumentError, match="line 600002: "):
        client.read_text_literal((text + "oops\n" + text[11:] + "again\n").encode())


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbff32[2]\r\n(0): 100\r\n(1): -inf\r\n",
        b"f32[2]\r(0): 100\r\r(1): -inf\r",
        b"\n \nF32[2] \r\r\n\n( 0 ) :\t1E2\r\r\n  \n(1):-INF",
    ],
)
def test_other_ways_of_saving_give_the_same_result(client, text):
    assert client.read_text_literal(text).to_numpy().tolist() == [100, -math.inf]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("f32[1]\n(0): 1".encode("utf-16"), "UTF-16"),
        (gzip.compress(b"f32[1]\n(0): 1", mtime=0), "GZIP"),
        (
            b"f32[2,3]\n\n(0, 3): 1",
            r"line 3: index \(0, 3\) is outside f32\[2,3\]; dimension 1 has size 3",
        ),
        (b"f32[2,3]\n(0): 1", r"needs 2 indices, but got \(0\)"),
        (b"s32[1]\n(0): 1.5", "a whole decimal number at column 6, but got '1.5'"),
        (b"f32[1]\n(0): \x1b[2J\xff", r"but got '\\x1b\[2J\\xff'"),
        pytest.param(b"f32[1]\n(0): " + b"0" * 70_000, "line 2: the line is longer", id="long"),
        pytest.param(b"f32[1]\n\n" + b" " * 3 * MIB, "line 3: the line is longer", id="endless"),
    ],
)
def test_an_error_names_its_cause(client, text, message):
    with pytest.raises(sw.InvalidArgumentError, match=message):
        client.read_text_literal(text)


def test_unlisted_elements_are_an_error_unless_they_are_allowed(client):
    text = b"f32[2,2]{0,1}\n(0, 0): 1\n(1, 1): 4"
    with pytest.warns(sw.DataWarning, match="2 of the 4 elements") as caught:
        array = client.read_text_literal(text, allow_missing=True).to_numpy()
    assert caught[0].filename == __file__
    assert np.isnan(array).tolist() == [[False, True], [True, False]]
    with pytest.raises(sw.InvalidArgumentError, match=r"the first is \(0, 1\).*allow_missing=True"):
        client.read_text_literal(text)


def test_compressed_text_is_read_and_checked(client):
    data = gzip.compress(b"s8[1]\n(0): 5\n")
    assert client.read_text_literal(data, compression="GZIP").to_numpy().tolist() == [5]
    with pytest.raises(sw.DataLossError):
        client.read_text_literal(data[:-2], compression="GZIP")


@measures_memory
def test_the_server_holds_a_window_of_the_input_and_not_all_of_it():
    with connected("--workers", 2) as (server, client):
        idle = server.peak_memory()
        text = b"f32[1]\n" + b"(0): 0.123456789012\n" * 20_000_000
        assert client.read_text_literal(text).to_numpy() == np.float32(0.123456789012)
        assert server.peak_memory() - idle < 80e6
