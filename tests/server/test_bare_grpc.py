"""The server as a client in another language sees it."""

import struct
import zlib

import pytest
from grpc import StatusCode

from shapewire.v1 import decoder_pb2 as pb
from testkit.support import MIB, rpc_error

PACKED = {"source": {"upload": {}}, "packed": {"shape_text": "u8[4]"}}


def test_read_literal_replies_with_an_xla_literal(decoder):
    packed = {"shape": {"element_type": "S32", "dimensions": [1, 2]}, "offset": 1}
    packed["layout"] = {"minor_to_major": [0, 1]}
    request = pb.ReadLiteralRequest(source={"data": struct.pack("<xii", -1, 7)}, packed=packed)
    literal, call = decoder.ReadLiteral.with_call(request)
    assert (literal.s32s, literal.shape.layout.minor_to_major) == ([-1, 7], [0, 1])
    assert ("shapewire-source-bytes", "9") in call.trailing_metadata()


def test_unlisted_elements_are_refused_unless_allowed_and_then_counted(decoder):
    request = pb.ReadLiteralRequest(source={"data": b"f32[3]\n(0): 1"}, text={})
    with rpc_error(StatusCode.INVALID_ARGUMENT, "the first is (1)"):
        decoder.ReadLiteral(request)
    request.text.allow_missing = True
    _, call = decoder.ReadLiteral.with_call(request)
    assert ("shapewire-missing-elements", "2") in call.trailing_metadata()


def test_unary_string_calls(decoder):
    good = zlib.compress(b"hi")
    strings = {"dimensions": [2, 1], "lengths": [len(good), 1], "data": good + b"?"}
    request = pb.DecodeCompressedRequest(input=strings, compression="COMPRESSION_ZLIB")
    with rpc_error(StatusCode.DATA_LOSS, "element 1"):
        decoder.DecodeCompressed(request)
    request.keep_going = True
    reply = decoder.DecodeCompressed(request)
    assert (reply.output.dimensions, reply.output.lengths, reply.output.data) == (
        [2, 1],
        [2, 0],
        b"hi",
    )
    assert [error.index for error in reply.errors] == [1]

    encode = pb.EncodeStringListRequest(strings={"lengths": [1, 2], "data": b"abc"})
    assert decoder.EncodeStringList(encode).encoded == b"\1\2abc"
    decode = pb.DecodeStringListRequest(source={"data": b"\1\2abc"}, count=2)
    assert decoder.DecodeStringList(decode).strings.lengths == [1, 2]
    encode.strings.lengths.append(2**64 - 1)
    with rpc_error(StatusCode.INVALID_ARGUMENT, "lengths add up to"):
        decoder.EncodeStringList(encode)


def test_a_large_unary_reply_is_refused_naming_the_streaming_rpc(decoder):
    source = {"data": zlib.compress(b"\xff" * 5 * MIB)}
    for shape in (f"u8[{5 * MIB}]", f"s32[{MIB // 2}]"):  # The second passes only as varints.
        packed = {"shape_text": shape, "offset": 0}
        request = pb.ReadLiteralRequest(source=source, packed=packed, compression=1)
        with rpc_error(StatusCode.RESOURCE_EXHAUSTED, "ReadLiteralStream"):
            decoder.ReadLiteral(request)
    strings = {"lengths": [len(source["data"])], **source}
    with rpc_error(StatusCode.RESOURCE_EXHAUSTED, "DecodeCompressedStream"):
        decoder.DecodeCompressed(pb.DecodeCompressedRequest(input=strings, compression=1))


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ([], "with no End"),
        ([{"chunk": b"abcd"}], "wanted a ReadLiteralRequest header"),
        ([{"header": PACKED, "chunk": b"abcd"}], "stopped after 4 bytes, with no End"),
        ([{"header": PACKED, "chunk": b"abcd", "end": {"total_bytes": 5}}], "counts 5 bytes"),
        ([{"header": PACKED, "chunk": b"abcd"}, {"header": PACKED}], "another header"),
        ([{"header": {"text": {}}, "end": {}}], "no source"),
        ([{"header": {"source": {"data": b""}}, "end": {}}], "no format"),
        ([{"header": {**PACKED, "packed": {}}, "end": {}}], "needs a shape"),
        ([{"header": {**PACKED, "compression": 99}, "end": {}}], "compression 99"),
        ([{"header": {**PACKED, "source": {"upload": {"size": 4}}}, "end": {}}], "byte 0 of 4"),
    ],
)
def test_a_malformed_stream_is_refused(decoder, frames, message):
    requests = (pb.ReadLiteralStreamRequest(**frame) for frame in frames)
    with rpc_error(StatusCode.INVALID_ARGUMENT, message):
        list(decoder.ReadLiteralStream(requests))


@pytest.mark.parametrize(
    ("offsets", "data_bytes", "message"),
    [([0, 3, 2], 2, "string 1 ends before"), ([0, 1, 2], 3, "from 0 to 3"), ([0, 1, 9], 9, "9")],
)
def test_offsets_are_checked(decoder, offsets, data_bytes, message):
    chunk = struct.pack("<3q", *offsets) + b"ab"
    header = {"dimensions": [2], "data_bytes": data_bytes}
    frame = pb.EncodeStringListStreamRequest(header=header, chunk=chunk, end={"total_bytes": 26})
    with rpc_error(StatusCode.INVALID_ARGUMENT, message):
        list(decoder.EncodeStringListStream(iter([frame])))


@pytest.mark.parametrize("method", pb.DESCRIPTOR.services_by_name["Decoder"].methods_by_name)
def test_bytes_that_are_no_message_are_refused(channel, method):
    with rpc_error(StatusCode.INVALID_ARGUMENT):
        list(channel.unary_stream(f"/shapewire.v1.Decoder/{method}")(b"\x0a\xff\xff"))


def test_an_unset_compression_is_refused_and_none_copies(decoder):
    """Node's loader sends a name that it does not know, such as "GZIP", as unset."""
    strings = {"dimensions": [1], "lengths": [2], "data": b"ab"}
    with rpc_error(StatusCode.INVALID_ARGUMENT, "compression is unset", "COMPRESSION_GZIP"):
        decoder.DecodeCompressed(pb.DecodeCompressedRequest(input=strings))
    request = pb.DecodeCompressedRequest(input=strings, compression="COMPRESSION_NONE")
    assert decoder.DecodeCompressed(request).output.data == b"ab"
