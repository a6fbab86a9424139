"""EncodeStringList, DecodeStringList and ParseTensor."""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import TypeVar

import numpy as np

from shapewire._base.buffers import Bytes
from shapewire._base.limits import MAX_LENGTH_BYTES
from shapewire._errors import InvalidArgumentError
from shapewire._shape.element_types import STRING
from shapewire._strings import Offsets
from shapewire._wire.streams import OwnedBuffers
from shapewire._wire.tensors import (
    row_major_info,
    string_count,
    tensor_bytes,
    tensor_info,
    values_info,
)
from shapewire.v1 import decoder_pb2, stream_pb2
from shapewire_server.formats.string_list import (
    STRING_LIST,
    LengthsDecoder,
    decode_whole,
    encode_lengths,
)
from shapewire_server.formats.tensor_proto import read_tensor_proto
from shapewire_server.rpc.call import Call
from shapewire_server.runtime.pool import SMALL_BYTES
from shapewire_server.services.string_messages import pack_strings, receive_offsets, unpack_strings
from shapewire_server.sources import Source

B = TypeVar("B", bound=Bytes)


async def encode_string_list(call: Call) -> decoder_pb2.EncodeStringListResponse:
    request = await call.request(decoder_pb2.EncodeStringListRequest)
    strings = await unpack_strings(call, request.strings)
    lengths = await call.work.run_sized(strings.offsets.nbytes, encode_lengths, strings.offsets)
    encoded = b"".join([*lengths, strings.data.data])
    call.allowance.produce(len(encoded), STRING_LIST)
    return decoder_pb2.EncodeStringListResponse(encoded=encoded)


async def encode_string_list_stream(call: Call) -> None:
    info = await call.stream.header(stream_pb2.StringsInfo)
    call.allowance.check(string_count(info) + info.data_bytes, STRING_LIST)
    call.allowance.hold(MAX_LENGTH_BYTES * string_count(info))
    offsets = await receive_offsets(call, info)
    lengths = await call.work.run_sized(offsets.nbytes, encode_lengths, offsets)
    size = sum(map(len, lengths)) + info.data_bytes
    call.allowance.produce(size, STRING_LIST)
    await call.send(decoder_pb2.BytesHeader(size=size), *lengths)
    async for chunk in _ahead(call, call.stream.chunks(info.data_bytes), info.data_bytes):
        await call.send(chunk)
    await call.finish()


async def decode_string_list(call: Call) -> decoder_pb2.DecodeStringListResponse:
    request = await call.request(decoder_pb2.DecodeStringListRequest)
    source = await call.inputs.open(request.source)
    if source.memory and not request.offsets_only:
        job = decode_whole, source.memory, request.count, call.allowance
        offsets, data = await call.work.run_sized(8 * request.count, *job)
    else:
        offsets, blocks = await _decode(call, request, source)
        call.check_unary_reply(request.count + int(offsets[-1]))
        data = b"".join([block async for block in blocks])
    reply = decoder_pb2.DecodeStringListResponse()
    await pack_strings(call, reply.strings, (request.count,), offsets, data)
    return reply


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
        async for block in _ahead(call, blocks, size):
            await call.send(block)
    await call.finish()


async def parse_tensor_stream(call: Call) -> None:
    source = await call.inputs.open(await call.stream.header(stream_pb2.Source))
    tensor = await call.work.run(read_tensor_proto, await source.read_all(), call.allowance)
    await call.finish(tensor_info(tensor), *tensor_bytes(tensor))


def _ahead(call: Call, blocks: AsyncIterator[B], size: int) -> AsyncIterator[B]:
    """Reads ahead of the sending, unless there is too little for the two to overlap."""
    return call.work.ahead(blocks) if size > SMALL_BYTES else blocks


async def _decode(
    call: Call, request: decoder_pb2.DecodeStringListRequest, source: Source
) -> tuple[Offsets, AsyncIterator[Bytes]]:
    lengths = LengthsDecoder(request.count, source.size, call.allowance)
    if request.offsets_only and (call.is_unary or source.size is None):
        raise InvalidArgumentError("offsets_only needs the streaming RPC, and a source with a size")
    blocks = source.blocks(0, MAX_LENGTH_BYTES * request.count if request.offsets_only else None)
    first: Bytes = b""
    while not lengths.is_done and (block := await anext(blocks, None)) is not None:
        first = await call.work.run_sized(min(len(block), 8 * request.count), lengths.feed, block)
    total = lengths.finish()
    if source.size is not None:
        lengths.check_rest(source.size - lengths.bytes_read)
    call.allowance.produce(total, STRING_LIST)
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
