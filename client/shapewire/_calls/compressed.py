"""Compressed strings, arrays and files."""

from __future__ import annotations

import functools
from typing import IO, Any

import numpy as np

from shapewire._base.buffers import Array, GrowingBuffer
from shapewire._base.options import compression_of, is_big_endian
from shapewire._calls import Calls
from shapewire._errors import DataLossError
from shapewire._rpc.sources import Source
from shapewire._shape import Shape
from shapewire._shape.text import as_shape
from shapewire._strings import StringsLike, StringTensor
from shapewire._wire.streams import StreamReader
from shapewire._wire.tensors import (
    read_array,
    read_offsets,
    string_count,
    strings_info,
    tensor_bytes,
)
from shapewire.v1 import decoder_pb2, stream_pb2


class CompressedCalls(Calls):
    async def decode_compressed(
        self, items: StringsLike, compression: str | None, *, timeout: float | None = None
    ) -> StringTensor:
        """Decompresses each string. The result has the shape and order of `items`."""
        strings, _ = await self._decode_compressed(items, compression, False, timeout)
        return strings

    async def try_decode_compressed(
        self, items: StringsLike, compression: str | None, *, timeout: float | None = None
    ) -> tuple[StringTensor, dict[int, DataLossError]]:
        """Like `decode_compressed`, but a damaged string becomes an empty one and an error."""
        return await self._decode_compressed(items, compression, True, timeout)

    async def decode_arrays(
        self,
        items: StringsLike,
        shape: str | Shape,
        compression: str | None,
        *,
        byte_order: str = "little",
        timeout: float | None = None,
    ) -> Array:
        """Decompresses each string, reads it as one packed literal of `shape`, and stacks them."""
        strings = StringTensor.from_values(items)
        header = decoder_pb2.DecodeArraysHeader(
            input=strings_info(strings),
            compression=_stated_compression(compression),
            element_shape=as_shape(shape).to_proto(),
            big_endian=is_big_endian(byte_order),
        )

        async def read_reply(reply: StreamReader) -> Array:
            return (await read_array(reply, await reply.header(stream_pb2.TensorInfo))).to_numpy()

        return await self._exchange(
            "Decoder/DecodeArraysStream",
            lambda: [header, *tensor_bytes(strings)],
            read_reply,
            timeout,
        )

    async def _decode_compressed(
        self, items: StringsLike, compression: str | None, keep_going: bool, timeout: float | None
    ) -> tuple[StringTensor, dict[int, DataLossError]]:
        codec = _stated_compression(compression)
        strings = StringTensor.from_values(items)
        header = decoder_pb2.DecodeCompressedHeader(
            input=strings_info(strings), compression=codec, keep_going=keep_going
        )
        return await self._exchange(
            "Decoder/DecodeCompressedStream",
            lambda: [header, *tensor_bytes(strings)],
            functools.partial(_read_runs, strings),
            timeout,
        )

    async def _decompress(
        self, source: Source, compression: str | None, file: IO[Any], timeout: float | None
    ) -> None:
        """Decompresses into an empty, seekable file, whose content is valid only on success."""
        header = decoder_pb2.DecompressHeader(
            source=source.message(), compression=_stated_compression(compression)
        )

        async def read_reply(reply: StreamReader) -> None:
            file.seek(0)
            await reply.header(decoder_pb2.BytesHeader)
            async for chunk in reply.chunks():
                await self._session.transport.offload(functools.partial(file.write, chunk))
            file.truncate()  # An earlier attempt may have read a longer version of the source.

        await self._read_source("Decoder/DecompressStream", source, header, read_reply, timeout)


def _stated_compression(compression: str | None) -> stream_pb2.Compression:
    return compression_of(compression) or stream_pb2.COMPRESSION_NONE


async def _read_runs(
    compressed: StringTensor, reply: StreamReader
) -> tuple[StringTensor, dict[int, DataLossError]]:
    offsets = np.zeros(compressed.size + 1, np.int64)
    data = GrowingBuffer()
    errors: dict[int, DataLossError] = {}
    done = 0
    while run := await reply.next_header(decoder_pb2.DecodedRun):
        count = string_count(run.output)
        offsets[done : done + count + 1] = await read_offsets(reply, count) + data.size
        done += count
        # Room for the rest at the ratio so far usually spares a copy. The cap bounds a bad guess.
        size = data.size + run.output.data_bytes
        ratio = min(1.25 * size / max(1, int(compressed.offsets[done])), 32)
        expected = size + int(ratio * (len(compressed.data) - int(compressed.offsets[done])))
        await reply.read_into(data.extend(run.output.data_bytes, expected))
        errors |= {error.index: DataLossError(error.message) for error in run.errors}
    if done != compressed.size:
        raise DataLossError(f"sent {compressed.size} strings, but {done} came back")
    return StringTensor(data.contents, offsets, compressed.shape), errors
