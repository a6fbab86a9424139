"""DecodeCompressed, DecodeArrays and Decompress."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import replace

import numpy as np

from shapewire._base.buffers import ByteArray, Bytes, view_bytes
from shapewire._base.limits import CHUNK_BYTES, KIB
from shapewire._base.options import required_compression
from shapewire._base.tasks import Task
from shapewire._errors import Error, InvalidArgumentError, located
from shapewire._shape import Layout, Shape, bounds_of, brief, host_bytes, is_dynamic, layout_of
from shapewire._strings import Offsets, string_dimensions
from shapewire._wire.tensors import array_info, offsets_bytes
from shapewire.v1 import decoder_pb2, stream_pb2
from shapewire_server.formats.compressed_elements import DecodedElements, ElementDecoder
from shapewire_server.formats.packed import PackedElements, convert_rows
from shapewire_server.formats.spans import ItemError, Spans
from shapewire_server.rpc.call import Call
from shapewire_server.runtime.pool import SMALL_BYTES
from shapewire_server.services.string_messages import pack_strings, receive_offsets, unpack_strings

_FIRST_BATCH_BYTES = 128 * KIB
_ELEMENTS_PER_BATCH = 1 << 13


async def decode_compressed(call: Call) -> decoder_pb2.DecodeCompressedResponse:
    request = await call.request(decoder_pb2.DecodeCompressedRequest)
    strings = await unpack_strings(call, request.input)
    decoder = ElementDecoder(
        required_compression(request.compression), call.allowance, request.keep_going
    )
    reply = decoder_pb2.DecodeCompressedResponse()
    if _is_small(strings.offsets) and (
        whole := decoder.decode_few(Spans.of(strings.data, strings.offsets))
    ):
        offsets, pieces = whole.offsets, whole.pieces
    else:
        offsets, pieces = np.zeros_like(strings.offsets), []
        read = _reader(strings.data)
        async for first, run in _worker_runs(call, decoder, strings.shape, strings.offsets, read):
            offsets[first : first + run.count + 1] = run.offsets + offsets[first]
            reply.errors.extend(_element_errors(first, run, strings.shape))
            call.check_unary_reply(int(offsets[first + run.count]) + reply.ByteSize())
            pieces += map(bytes, run.pieces)
    await pack_strings(call, reply.output, strings.shape, offsets, b"".join(pieces))
    return reply


async def decode_compressed_stream(call: Call) -> None:
    header = await call.stream.header(decoder_pb2.DecodeCompressedHeader)
    decoder = ElementDecoder(
        required_compression(header.compression), call.allowance, header.keep_going
    )
    dimensions, offsets = header.input.dimensions, await receive_offsets(call, header.input)
    async for first, run in _streamed_runs(call, decoder, dimensions, offsets):
        announcement = decoder_pb2.DecodedRun(
            output=stream_pb2.StringsInfo(dimensions=[run.count], data_bytes=run.size),
            errors=_element_errors(first, run, dimensions),
        )
        await call.send(announcement, offsets_bytes(run.offsets), *run.pieces)
    await call.finish()


async def decode_arrays_stream(call: Call) -> None:
    header = await call.stream.header(decoder_pb2.DecodeArraysHeader)
    element_shape = Shape.from_proto(header.element_shape)
    elements = PackedElements(element_shape, header.big_endian)
    dimensions = string_dimensions(header.input.dimensions)
    stacked = _stacked(dimensions, element_shape)
    call.allowance.check(host_bytes(stacked), brief(stacked))
    decoder = ElementDecoder(
        required_compression(header.compression), call.allowance, exact_size=element_shape.byte_size
    )

    def convert(pieces: list[Bytes]) -> Bytes:
        return convert_rows(elements, element_shape, view_bytes(b"".join(pieces))).data

    offsets = await receive_offsets(call, header.input)
    await call.send(array_info(stacked))
    async for _, run in _streamed_runs(call, decoder, dimensions, offsets):
        if elements.needs_conversion:
            copies = run.size * (1 + 2 * elements.growth)
            call.allowance.hold(copies)
            await call.send(await call.work.run(convert, run.pieces))
            call.allowance.release(copies)
        else:
            await call.send(*run.pieces)
    await call.finish()


async def decompress_stream(call: Call) -> None:
    header = await call.stream.header(decoder_pb2.DecompressHeader)
    source = await call.inputs.open(header.source, required_compression(header.compression))
    await call.send(decoder_pb2.BytesHeader(size=source.size))
    async for block in source.blocks():
        call.allowance.produce(len(block), "the decompressed data")
        await call.send(block)
    await call.finish()


def _is_small(offsets: Offsets) -> bool:
    return len(offsets) > 1 and offsets.nbytes + int(offsets[-1]) <= SMALL_BYTES


def _reader(unread: ByteArray) -> Callable[[int], Awaitable[ByteArray]]:
    async def read(size: int) -> ByteArray:
        nonlocal unread
        data, unread = unread[:size], unread[size:]
        return data

    return read


async def _streamed_runs(
    call: Call, decoder: ElementDecoder, dimensions: Sequence[int], offsets: Offsets
) -> AsyncIterator[tuple[int, DecodedElements]]:
    """Decodes the strings that are next in the request. Gives each run with its first index."""
    read: Callable[[int], Awaitable[ByteArray]] = call.stream.borrow
    if _is_small(offsets):
        data = await read(int(offsets[-1]))
        if whole := decoder.decode_few(Spans.of(data, offsets)):
            yield 0, whole
            return
        read = _reader(data)
    async for first, run in _worker_runs(call, decoder, dimensions, offsets, read):
        yield first, run


async def _worker_runs(
    call: Call,
    decoder: ElementDecoder,
    dimensions: Sequence[int],
    offsets: Offsets,
    read: Callable[[int], Awaitable[ByteArray]],
) -> AsyncIterator[tuple[int, DecodedElements]]:
    """Decodes on all workers while `read` brings more. Gives each run with its first index."""
    batch_bytes = _FIRST_BATCH_BYTES

    async def batches() -> AsyncIterator[tuple[int, Spans]]:
        first = 0
        while first < len(offsets) - 1:
            ahead = offsets[first : first + _ELEMENTS_PER_BATCH + 1]
            count = max(1, int(np.searchsorted(ahead, int(ahead[0]) + batch_bytes, "right")) - 1)
            size = int(ahead[count] - ahead[0])
            call.allowance.hold(_beyond_admission(size))
            yield first, Spans.of(await read(size), ahead[: count + 1] - ahead[0])
            first += count

    def decode(batch: tuple[int, Spans]) -> Task[tuple[int, Spans, DecodedElements]]:
        first, elements = batch
        try:
            return first, elements, (yield from decoder.decode_run(elements))
        except ItemError as failure:
            raise _in_element(failure.error, first + failure.index, dimensions) from None

    async for first, elements, run in call.work.map(decode, batches()):
        # Later batches aim at one chunk of output each.
        stored = int(elements.ends[run.count - 1])
        batch_bytes = min(CHUNK_BYTES, CHUNK_BYTES * (stored + 1) // (run.size + 1))
        while True:
            yield first, run
            call.allowance.release(run.held_bytes)
            if run.count == len(elements):
                break
            rest = first + run.count, elements[run.count :]
            first, elements, run = await call.work.run(decode, rest)
        call.allowance.release(_beyond_admission(len(elements.data)))


def _beyond_admission(size: int) -> int:
    return size if size > CHUNK_BYTES else 0


def _element_errors(
    first: int, run: DecodedElements, dimensions: Sequence[int]
) -> list[decoder_pb2.ElementError]:
    return [
        decoder_pb2.ElementError(
            index=first + index, message=_in_element(error, first + index, dimensions).message
        )
        for index, error in run.errors.items()
    ]


def _in_element(error: Error, index: int, dimensions: Sequence[int]) -> Error:
    if not 1 < len(dimensions) <= 32:
        return located(error, f"element {index}")
    position = ", ".join(map(str, np.unravel_index(index, tuple(dimensions))))
    return located(error, f"element {index}, at ({position})")


def _stacked(outer: tuple[int, ...], element: Shape) -> Shape:
    if is_dynamic(element):
        raise InvalidArgumentError(f"wanted a static element shape, but got {brief(element)}")
    inner_order = [len(outer) + axis for axis in layout_of(element).minor_to_major]
    layout = Layout((*inner_order, *reversed(range(len(outer)))))
    return replace(
        element, dimensions=outer + bounds_of(element), layout=layout, is_dynamic_dimension=()
    )
