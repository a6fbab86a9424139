"""EncodeStringList, DecodeStringList and ParseTensor."""

from __future__ import annotations

from collections.abc import AsyncIterator

import numpy as np

from shapewire._base.buffers import Bytes
from shapewire._base.limits import MAX_LENGTH_BYTES
from shapewire._errors import InvalidArgumentError
from shapewire._shape.element_types import STRING
from shapewire._strings import Offsets, StringTensor, strings_from_message, strings_to_message
from shapewire._wire.streams import OwnedBuffers
from shapewire._wire.tensors import (
    row_major_info,
    string_count,
    tensor_bytes,
    tensor_info,
    values_info,
)
from shapewire.v1 import decoder_pb2, stream_pb2
from shapewire_server.formats.string_list import LengthsDecoder, encode_lengths
from shapewire_server.formats.tensor_proto import read_tensor_proto
from shapewire_server.rpc.call import Call
from shapewire_server.services.string_messages import receive_offsets
from shapewire_server.sources import Source

_LIST = "the string list"


async def encode_string_list(call: Call) -> decoder_pb2.EncodeStringListResponse:
    request = await call.request(decoder_pb2.EncodeStringListRequest)
    strings = await call.work.run(strings_from_message, request.strings)
    encoded = b"".join([*await call.work.run(encode_lengths, strings.offsets), strings.data.data])
    call.allowance.produce(len(encoded), _LIST)
    return decoder_pb2.EncodeStringListResponse(encoded=encoded)


async def encode_string_list_stream(call: Call) -> None:
    info = await call.stream.header(stream_pb2.StringsInfo)
    call.allowance.check(string_count(info) + info.data_bytes, _LIST)
    call.allowance.hold(MAX_LENGTH_BYTES * string_count(info))
    lengths = await call.work.run(encode_lengths, await receive_offsets(call, info))
    size = sum(map(len, lengths)) + info.data_bytes
    call.allowance.produce(size, _LIST)
    await call.send(decoder_pb2.BytesHeader(size=size), *lengths)
    async for chunk in call.work.ahead(call.stream.chunks(info.data_bytes)):
        await call.send(chunk)
    await call.finish()


async def decode_string_list(call: Call) -> decoder_pb2.DecodeStringListResponse:
    request = await call.request(decoder_pb2.DecodeStringListRequest)
    offsets, blocks = await _decode(call, request, await call.inputs.open(request.source))
    call.check_unary_reply(request.count + int(offsets[-1]))
    strings = StringTensor(b"".join([block async for block in blocks]), offsets)
    message = await call.work.run(strings_to_message, strings)
    return decoder_pb2.DecodeStringListResponse(strings=message)


async def decode_string_list_stream(call: Call) -> None:
    request = await call.stream.header(decoder_pb2.DecodeStringListRequest)
    source = await call.inputs.open(request.source)
    offsets, blocks = await _decode(call, request, source)
    size, index = int(offsets[-1]), OwnedBuffers(offsets.view(np.uint8))
    if request.offsets_only:
        await call.finish(row_major_info("s64", offsets.shape), index)
        return
    await call.send(values_info(STRING, (request.count,), size), index)
    if source.file:
        await call.send_range(source.file, source.file.version.size - size, size)
    else:
        async for block in call.work.ahead(blocks):
            await call.send(block)
    await call.finish()


async def parse_tensor_stream(call: Call) -> None:
    source = await call.inputs.open(await call.stream.header(stream_pb2.Source))
    tensor = await call.work.run(read_tensor_proto, await source.read_all(), call.allowance)
    await call.finish(tensor_info(tensor), *tensor_bytes(tensor))


async def _decode(
    call: Call, request: decoder_pb2.DecodeStringListRequest, source: Source
) -> tuple[Offsets, AsyncIterator[Bytes]]:
    lengths = LengthsDecoder(request.count, source.size, call.allowance)
    if request.offsets_only and (call.is_unary or source.size is None):
        raise InvalidArgumentError("offsets_only needs the streaming RPC, and a source with a size")
    blocks = source.blocks(0, MAX_LENGTH_BYTES * request.count if request.offsets_only else None)
    first: Bytes = b""
    while not lengths.is_done and (block := await anext(blocks, None)) is not None:
        first = await call.work.run(lengths.feed, block)
    total = lengths.finish()
    if source.size is not None:
        lengths.check_rest(source.size - lengths.bytes_read)
    call.allowance.produce(total, _LIST)
    if request.offsets_only:
        async for _ in blocks:
            pass

    async def strings() -> AsyncIterator[Bytes]:
        size, block = 0, first
        while True:
            size += len(block)
            if size <= total:  # Past that, only count for the error's sake.
                yield block
            if not (block := await anext(blocks, b"")):
                break
        lengths.check_rest(size)

    return lengths.offsets, strings()
