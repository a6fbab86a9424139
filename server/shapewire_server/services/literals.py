"""ReadLiteral."""

from __future__ import annotations

from collections.abc import AsyncIterator
from dataclasses import replace
from typing import NamedTuple

from shapewire._base.buffers import ByteArray, Bytes, view_bytes
from shapewire._base.limits import CHUNK_BYTES
from shapewire._errors import InvalidArgumentError
from shapewire._literal import literal_over
from shapewire._literal.proto import literal_proto_bytes
from shapewire._shape import Layout, Shape, brief, element_of, host_bytes
from shapewire._shape.text import parse_shape
from shapewire._wire.streams import OwnedBuffers
from shapewire._wire.tensors import announced_shape, array_info, parsed_shape
from shapewire.v1 import decoder_pb2
from shapewire_server.formats.packed import PackedElements, too_long, too_short
from shapewire_server.formats.text_literal import LineCutter, Lines, TextLiteral, read_header
from shapewire_server.rpc.call import Call
from shapewire_server.runtime.pool import each
from shapewire_server.services import row_major
from shapewire_server.sources import Source
from shapewire_server.storage import StoredFile

_SHAPE_BYTES_ON_THE_LOOP = 256  # Handing less to a worker costs more than parsing it.


class _Reading(NamedTuple):
    header: decoder_pb2.LiteralHeader
    blocks: AsyncIterator[Bytes]  # The elements.
    # Where the result's very bytes lie in memory, or at an offset in a file, they need no blocks.
    memory: ByteArray | None = None
    stored: tuple[StoredFile, int] | None = None


async def read_literal(call: Call) -> bytes:
    request = await call.request(decoder_pb2.ReadLiteralRequest)
    header, blocks, memory, _ = await _read(call, request)
    if memory is None:
        memory = view_bytes(b"".join([block async for block in blocks]))
    literal = literal_over(announced_shape(header.tensor), memory, header.tensor.dynamic_sizes)
    call.trailers.append(("shapewire-missing-elements", str(header.missing_elements)))
    if header.HasField("source_bytes"):
        call.trailers.append(("shapewire-source-bytes", str(header.source_bytes)))
    return await call.work.run_sized(len(memory), literal_proto_bytes, literal)


async def read_literal_stream(call: Call) -> None:
    reading = await _read(call, await call.stream.header(decoder_pb2.ReadLiteralRequest))
    await call.send(reading.header)
    if reading.memory is not None:
        await call.send(OwnedBuffers(reading.memory))
    elif reading.stored:
        await call.send_range(*reading.stored, host_bytes(announced_shape(reading.header.tensor)))
    else:
        async for block in reading.blocks:
            await call.send(block)
    await call.finish()


async def _read(call: Call, request: decoder_pb2.ReadLiteralRequest) -> _Reading:
    reading = await _read_as_stored(call, request)
    if request.row_major:
        memory = await row_major.reorder(call, reading.header, reading.blocks, reading.memory)
        if memory is not None:
            return _Reading(reading.header, each([memory.data]), memory)
    return reading


async def _read_as_stored(call: Call, request: decoder_pb2.ReadLiteralRequest) -> _Reading:
    if not request.WhichOneof("format"):
        raise InvalidArgumentError("the request has no format; set packed or text")
    source = await call.inputs.open(request.source, request.compression)
    if request.HasField("text"):
        text = await parse_text(call, source.blocks())
        missing = await call.work.run(text.finish, request.text.allow_missing)
        return _Reading(_header(text.shape, source, missing), each([text.memory.data]), text.memory)
    packed = request.packed
    is_short = packed.ByteSize() < _SHAPE_BYTES_ON_THE_LOOP
    shape = _packed_shape(packed) if is_short else await call.work.run(_packed_shape, packed)
    elements = PackedElements(shape, packed.big_endian)
    blocks = _read_packed(call, source, shape, elements, packed)
    header = _header(shape, source)
    if elements.needs_conversion:
        return _Reading(header, blocks)
    if source.file and shape.byte_size >= CHUNK_BYTES:
        return _Reading(header, blocks, stored=(source.file, packed.offset))
    if source.memory and call.is_unary:
        return _Reading(
            header, blocks, view_bytes(source.memory[packed.offset :][: shape.byte_size])
        )
    return _Reading(header, blocks)


def _header(shape: Shape, source: Source, missing: int = 0) -> decoder_pb2.LiteralHeader:
    return decoder_pb2.LiteralHeader(
        tensor=array_info(shape),
        missing_elements=missing,
        source_bytes=source.size,
        source_version=source.file.version.tag if source.file else 0,
    )


def _packed_shape(packed: decoder_pb2.PackedFormat) -> Shape:
    if packed.HasField("shape_text"):
        shape = parse_shape(packed.shape_text)
    elif packed.HasField("shape"):
        shape = parsed_shape(packed.shape)
    else:
        raise InvalidArgumentError("a packed literal needs a shape; set shape or shape_text")
    if packed.HasField("layout"):
        return replace(shape, layout=Layout.from_proto(packed.layout))
    return shape


def _read_packed(
    call: Call,
    source: Source,
    shape: Shape,
    elements: PackedElements,
    packed: decoder_pb2.PackedFormat,
) -> AsyncIterator[Bytes]:
    offset, is_whole_source = packed.offset, not packed.HasField("offset")
    call.allowance.produce(host_bytes(shape), brief(shape))
    if source.size is not None and source.size - offset < shape.byte_size:
        raise too_short(shape, offset, source.size - offset)
    if is_whole_source and source.size is not None and source.size > shape.byte_size:
        raise too_long(shape, source.size)
    # With no size to go by, one more byte shows whether any are left over.
    stop = offset + shape.byte_size + (is_whole_source and source.size is None)
    _check_unary_fit(call, shape)

    async def stored() -> AsyncIterator[Bytes]:
        size = 0
        async for block in source.blocks(offset, stop):
            size += len(block)
            if size <= shape.byte_size:
                yield block
        if size > shape.byte_size:
            raise too_long(shape, None)
        if size < shape.byte_size:
            raise too_short(shape, offset, size)

    async def whole_units() -> AsyncIterator[Bytes]:
        rest, step = b"", CHUNK_BYTES // elements.growth
        async for block in stored():
            data = memoryview(rest + block if rest else block)
            end = len(data) - len(data) % elements.unit
            for at in range(0, end, step):
                yield data[at : min(at + step, end)]
            rest = bytes(data[end:])

    def convert(block: Bytes) -> Bytes:
        return elements.convert(view_bytes(block)).data

    async def converted() -> AsyncIterator[Bytes]:
        remaining = host_bytes(shape)
        async for block in call.work.map(convert, whole_units()):
            yield block[:remaining]
            remaining -= len(block)

    return converted() if elements.needs_conversion else stored()


async def parse_text(call: Call, blocks: AsyncIterator[Bytes]) -> TextLiteral:
    start, header = b"", None
    while header is None:
        block = await anext(blocks, None)
        start += block or b""
        header = await call.work.run(read_header, start, block is None)
    _check_unary_fit(call, header.shape)
    text, cutter, body = TextLiteral(header, call.allowance), LineCutter(header.newline), start

    async def whole_lines() -> AsyncIterator[Lines]:
        data: Bytes | None = memoryview(body)[header.size :]
        while data is not None:
            for lines in cutter.feed(data):
                yield lines
            data = await anext(blocks, None)
        for lines in cutter.finish():
            yield lines

    async for parsed in call.work.map(text.parse, whole_lines()):
        text.check(parsed)
    return text


def _check_unary_fit(call: Call, shape: Shape) -> None:
    # A varint may be as short as one byte. The finished reply is checked again.
    is_varint = element_of(shape).is_integer and element_of(shape).bits >= 32
    call.check_unary_reply(shape.element_count if is_varint else host_bytes(shape))
    if call.is_unary:
        call.allowance.hold(2 * host_bytes(shape))
