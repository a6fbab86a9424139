"""ReadLiteral's `row_major`, over bare gRPC."""

import itertools
import zlib

import grpc
import numpy as np
import pytest
from grpc import StatusCode

from shapewire._shape.element_types import ELEMENT_TYPES
from shapewire.v1 import decoder_pb2 as pb
from shapewire.v1 import xla_data_pb2
from shapewire.v1.decoder_pb2_grpc import DecoderStub
from testkit.support import MIB, rpc_error, serving


def packed(data, shape, **options):
    return {"source": {"data": data}, "packed": {"shape_text": shape, **options}}


def streamed(decoder, request, upload=b"", row_major=True):
    """Returns the reply's header and its bytes."""
    frames = [
        {"header": request | {"row_major": row_major}},
        *({"chunk": upload[at : at + 999_999]} for at in range(0, len(upload), 999_999)),
        {"end": {"total_bytes": len(upload)}},
    ]
    reply = list(decoder.ReadLiteralStream(pb.ReadLiteralStreamRequest(**f) for f in frames))
    return reply[0].header, b"".join(frame.chunk for frame in reply)


def plain_layout(rank):
    order = reversed(range(rank))
    return xla_data_pb2.Layout(minor_to_major=order, tail_padding_alignment_in_elements=1)


@pytest.mark.parametrize("element", ELEMENT_TYPES.values(), ids=lambda element: element.name)
def test_every_type_keeps_its_bits(decoder, element):
    if element.bits < 8:
        a, b, c, d, e, f = (bytes([value % (1 << element.bits)]) for value in (1, 3, 2, 0, 4, 7))
    elif element.name == "pred":
        a, b, c, d, e, f = (bytes([value]) for value in (1, 1, 0, 0, 0, 1))
    else:  # Floats among these are NaNs with payloads.
        a, b, c, d, e, f = (bytes([at]) + b"\xff" * (element.size - 1) for at in range(1, 7))
    columns, rows = a + d + b + e + c + f, a + b + c + d + e + f
    request = packed(columns, f"{element.name}[2,3]{{0,1}}")
    header, data = streamed(decoder, request)
    assert (header.tensor.array.layout, data) == (plain_layout(2), rows)
    wanted = decoder.ReadLiteral(pb.ReadLiteralRequest(**packed(rows, f"{element.name}[2,3]")))
    got = decoder.ReadLiteral(pb.ReadLiteralRequest(**request, row_major=True))
    assert got.SerializeToString() == wanted.SerializeToString()


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))), ids=str)
def test_every_order_of_axes(decoder, order):
    array = np.arange(24, dtype="<u2").reshape(2, 1, 3, 4)
    shape = f"u16[2,1,3,4]{{{','.join(map(str, order))}}}"
    header, data = streamed(decoder, packed(array.transpose(order[::-1]).tobytes(), shape))
    assert (header.tensor.array.dimensions, data) == ([2, 1, 3, 4], array.tobytes())
    assert header.tensor.array.layout == plain_layout(4)


@pytest.mark.parametrize(
    ("request_", "rank", "wanted"),
    [
        pytest.param(packed(b"\7", "u8[]"), 0, b"\7", id="scalar"),
        pytest.param(packed(b"", f"u8[0,{2**40},3]{{0,1,2}}"), 3, b"", id="empty"),
        pytest.param(packed(b"acbd", "u8[2,2]{0,1:T(8,128)S(1)}"), 2, b"abcd", id="tiled"),
        pytest.param(packed(b"acbd", "u8[<=2,2]{0,1}"), 2, b"abcd", id="dynamic"),
        pytest.param(packed(b"?acbd?", "u8[2,2]{0,1}", offset=1), 2, b"abcd", id="offset"),
        pytest.param(
            packed(b"AaCcBbDd", "u16[2,2]{0,1}", big_endian=True), 2, b"aAbBcCdD", id="big-endian"
        ),
        pytest.param(
            packed(b"\x41\x27\x85\x63\x09", "u4[3,3]{0,1:E(4)}"),
            2,
            bytes(range(1, 10)),
            id="shared-bytes",
        ),
        pytest.param(
            packed(b"acbd", f"u8[2,{'1,' * 98}2]", layout={"minor_to_major": range(100)}),
            100,
            b"abcd",
            id="more-axes-than-numpy-has",
        ),
    ],
)
def test_unusual_sources(decoder, request_, rank, wanted):
    header, data = streamed(decoder, request_)
    assert (header.tensor.array.layout, data) == (plain_layout(rank), wanted)


def test_text_is_reordered_only_on_request(decoder):
    text = b"f32[2,2]{0,1}\n(0, 0): 1\n(0, 1): 2\n(1, 0): 3\n"
    request = {"source": {"data": text}, "text": {"allow_missing": True}}
    header, data = streamed(decoder, request)
    assert (header.missing_elements, header.tensor.array.layout) == (1, plain_layout(2))
    np.testing.assert_equal(np.frombuffer(data, "<f4"), [1, 2, 3, np.nan])
    for row_major, order, values in (True, [1, 0], [1, 2, 3]), (False, [0, 1], [1, 3, 2]):
        literal = decoder.ReadLiteral(pb.ReadLiteralRequest(**request, row_major=row_major))
        assert (literal.shape.layout.minor_to_major, literal.f32s[:3]) == (order, values)


@pytest.mark.parametrize("origin", ["path", "upload", "compressed"])
def test_a_large_literal_from_any_source(decoder, data_root, origin):
    array = np.arange(701 * 3 * 997, dtype="<u4").reshape(701, 3, 997)
    stored = array.tobytes("F")
    (data_root / "columns").write_bytes(stored)
    request = {"source": {"upload": {}}, "packed": {"shape_text": "u32[701,3,997]{0,1,2}"}}
    source, upload = {
        "path": ({"source": {"path": "columns"}}, b""),
        "upload": ({}, stored),
        "compressed": ({"compression": "COMPRESSION_ZLIB"}, zlib.compress(stored, 1)),
    }[origin]
    assert streamed(decoder, request | source, upload)[1] == array.tobytes()


def test_a_source_of_the_wrong_size_is_still_refused(decoder):
    request = {"source": {"upload": {}}, "packed": {"shape_text": "u8[2,2]{0,1}"}}
    with rpc_error(StatusCode.OUT_OF_RANGE, "only 3 remain"):
        streamed(decoder, request, b"abc")
    with rpc_error(StatusCode.INVALID_ARGUMENT, "takes 4 bytes"):
        streamed(decoder, request, b"abcde")


def test_only_elements_that_must_move_are_charged_to_the_budget(tmp_path):
    (tmp_path / "zeros").write_bytes(bytes(20 * MIB))

    def read(shape, **options):
        request = {"source": {"path": "zeros"}, "packed": {"shape_text": shape, "offset": 0}}
        return len(streamed(DecoderStub(channel), request, **options)[1])

    with (
        serving("--data-root", tmp_path, "--memory-bytes", "32MiB") as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        with rpc_error(StatusCode.RESOURCE_EXHAUSTED, "--memory-bytes"):
            read(f"u8[20,{MIB}]{{0,1}}")
        assert read(f"u8[20,{MIB}]{{0,1}}", row_major=False) == 20 * MIB
        assert read(f"u8[20,1,{MIB}]{{1,2,0}}") == 20 * MIB
        for _ in range(4):
            assert read(f"u8[8,{MIB}]{{0,1}}") == 8 * MIB
