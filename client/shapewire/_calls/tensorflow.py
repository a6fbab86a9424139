"""TensorFlow's string lists and TensorProto."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray

from shapewire._base.buffers import Bytes, view_bytes
from shapewire._base.limits import MAX_LENGTH_BYTES
from shapewire._calls import Calls
from shapewire._errors import FailedPreconditionError, InvalidArgumentError, OutOfRangeError
from shapewire._shape import whole_number
from shapewire._sources import SourceLike
from shapewire._strings import StringsLike, StringTensor
from shapewire._wire.streams import StreamReader
from shapewire._wire.tensors import (
    Tensor,
    read_strings,
    read_tensor,
    read_values,
    strings_info,
    tensor_bytes,
)
from shapewire.v1 import decoder_pb2, stream_pb2


class TensorFlowCalls(Calls):
    async def encode_string_list(
        self, items: StringsLike, *, timeout: float | None = None
    ) -> bytes:
        """Writes TensorFlow's string list: every length as a varint, then every string."""
        strings = StringTensor.from_values(items)

        async def read_reply(reply: StreamReader) -> bytes:
            header = await reply.header(decoder_pb2.BytesHeader)
            return b"".join([chunk async for chunk in reply.chunks(header.size)])

        return await self._exchange(
            "Decoder/EncodeStringListStream",
            lambda: [strings_info(strings), *tensor_bytes(strings)],
            read_reply,
            timeout,
        )

    async def decode_string_list(
        self, source: SourceLike, count: int, *, timeout: float | None = None
    ) -> StringTensor:
        """Reads a string list of `count` strings, a number that the format does not store."""
        opened = self._source(source)
        in_memory = opened.memory  # Then the strings themselves need not travel there and back.
        request = decoder_pb2.DecodeStringListRequest(
            source=opened.message(),
            count=whole_number("count", count),
            offsets_only=in_memory is not None,
        )
        stop = None if in_memory is None else MAX_LENGTH_BYTES * request.count

        async def read_reply(reply: StreamReader) -> StringTensor:
            info = await reply.header(stream_pb2.TensorInfo)
            if in_memory is None:
                return await read_strings(reply, info.strings)
            offsets = await read_values(reply, info)
            return StringTensor(
                view_bytes(in_memory[len(in_memory) - offsets[-1] :]).copy(), offsets
            )

        return await self._read_source(
            "Decoder/DecodeStringListStream", opened, request, read_reply, timeout, stop=stop
        )

    def string_list_encoder(self) -> StringListEncoder:
        """Starts a string list, to be built one string at a time."""
        return StringListEncoder(self)

    async def string_list_decoder(
        self, source: SourceLike, count: int, *, timeout: float | None = None
    ) -> StringListDecoder:
        """Checks a whole string list, and then gives it out one string at a time."""
        return StringListDecoder(await self.decode_string_list(source, count, timeout=timeout))

    async def parse_tensor(self, source: SourceLike, *, timeout: float | None = None) -> Tensor:
        """Reads a serialized TensorProto into a Literal, or a StringTensor if it holds strings."""
        opened = self._source(source)

        async def read_reply(reply: StreamReader) -> Tensor:
            return await read_tensor(reply, await reply.header(stream_pb2.TensorInfo))

        return await self._read_source(
            "Decoder/ParseTensorStream", opened, opened.message(), read_reply, timeout
        )


class StringListEncoder:
    """Collects strings for one string list. Get one from `string_list_encoder`."""

    def __init__(self, client: TensorFlowCalls) -> None:
        self._client = client
        self._data = bytearray()
        self._offsets = [0]
        self._finalized = False

    def append(self, item: Bytes | Message) -> None:
        """Adds bytes, or a protobuf message in its serialized form."""
        if self._finalized:
            raise FailedPreconditionError("the string list is already finalized")
        if not isinstance(item, bytes | bytearray | memoryview | Message):
            raise InvalidArgumentError(
                f"wanted bytes or a protobuf message, but got {type(item).__name__}"
            )
        self._data += item.SerializeToString() if isinstance(item, Message) else item
        self._offsets.append(len(self._data))

    async def finalize(self, *, timeout: float | None = None) -> bytes:
        """Returns the encoded list. Nothing can be appended afterwards."""
        self._finalized = True
        strings = StringTensor(self._data, self._offsets)
        return await self._client.encode_string_list(strings, timeout=timeout)


class StringListDecoder:
    """Gives a string list's sizes, and each string in turn. Iterating gives the unread ones."""

    def __init__(self, strings: StringTensor) -> None:
        self._strings = strings
        self._position = 0

    @property
    def sizes(self) -> NDArray[np.int64]:
        """The length of every string, read or not."""
        return np.diff(self._strings.offsets)

    def read(self) -> bytes:
        """The next string. Raises OutOfRangeError after the last."""
        if self._position == self._strings.size:
            raise OutOfRangeError(f"all {self._position} strings have been read")
        start, end = self._strings.offsets[self._position : self._position + 2]
        self._position += 1
        return self._strings.data[start:end].tobytes()

    def __iter__(self) -> Iterator[bytes]:
        while self._position < self._strings.size:
            yield self.read()
