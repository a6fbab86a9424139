"""Packed and text literals."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from typing import IO, Self

from shapewire._base.options import compression_of, is_big_endian
from shapewire._calls.compressed import CompressedCalls
from shapewire._calls.opening import Opening
from shapewire._errors import FailedPreconditionError, warn
from shapewire._literal import Literal
from shapewire._rpc.sources import Source
from shapewire._shape import Layout, Shape, brief, whole_number
from shapewire._shape.text import as_shape
from shapewire._sources import SourceLike
from shapewire._wire.file_versions import Version
from shapewire._wire.streams import StreamReader
from shapewire._wire.tensors import read_array
from shapewire.v1 import decoder_pb2

_METHOD = "Decoder/ReadLiteralStream"


class LiteralCalls(CompressedCalls):
    async def read_literal(
        self,
        source: SourceLike,
        shape: str | Shape,
        layout: str | Layout | Sequence[int] | None = None,
        offset: int | None = None,
        byte_order: str = "little",
        *,
        compression: str | None = None,
        timeout: float | None = None,
    ) -> Literal:
        """Reads one literal from bare elements. With no offset, it must be the whole source."""
        literal, _ = await self._read_packed(
            self._source(source), as_shape(shape, layout), offset, byte_order, compression, timeout
        )
        return literal

    async def read_text_literal(
        self,
        source: SourceLike,
        allow_missing: bool = False,
        *,
        compression: str | None = None,
        timeout: float | None = None,
    ) -> Literal:
        """Reads a shape line and then `(i, j): value` lines. The last duplicate wins."""
        opened = self._source(source)
        request = decoder_pb2.ReadLiteralRequest(
            source=opened.message(),
            text=decoder_pb2.TextFormat(allow_missing=bool(allow_missing)),
            compression=compression_of(compression),
        )
        literal, header = await self._read_source(_METHOD, opened, request, _read_reply, timeout)
        warn_of_missing(literal.shape, header.missing_elements)
        return literal

    def open_packed(
        self, source: SourceLike, *, compression: str | None = None, timeout: float | None = None
    ) -> Opening[PackedReader]:
        """Opens a source that holds packed literals in a row."""
        return Opening(functools.partial(self._open_packed, source, compression, timeout))

    async def _open_packed(
        self, source: SourceLike, compression: str | None, timeout: float | None
    ) -> PackedReader:
        opened = self._source(source)
        if opened.has_size and not compression_of(compression):
            nothing = Shape("u8", (0,))
            _, header = await self._read_packed(opened, nothing, 0, "little", None, timeout)
            return PackedReader(
                self, opened, Version(header.source_bytes, header.source_version), None
            )
        with ExitStack() as on_failure:
            spool = on_failure.enter_context(tempfile.TemporaryFile())
            if compression_of(compression):
                await self._decompress(opened, compression, spool, timeout)
            else:
                await self._session.transport.offload(lambda: spool.writelines(opened.chunks()))
            size = spool.tell()
            spool.seek(0)
            on_failure.pop_all()
        return PackedReader(self, self._source(spool), Version(size, 0), spool)

    async def _read_packed(
        self,
        source: Source,
        shape: Shape,
        offset: int | None,
        byte_order: str,
        compression: str | None,
        timeout: float | None,
    ) -> tuple[Literal, decoder_pb2.LiteralHeader]:
        offset = None if offset is None else whole_number("offset", offset)
        codec = compression_of(compression)
        # With no offset, one more byte shows whether any are left over.
        end = shape.byte_size + (1 if offset is None else offset)
        start, stop = (0, None) if codec else (offset or 0, end)
        request = decoder_pb2.ReadLiteralRequest(
            source=source.message(start),
            packed=decoder_pb2.PackedFormat(
                shape=shape.to_proto(), offset=offset, big_endian=is_big_endian(byte_order)
            ),
            compression=codec,
        )
        return await self._read_source(_METHOD, source, request, _read_reply, timeout, start, stop)


async def _read_reply(reply: StreamReader) -> tuple[Literal, decoder_pb2.LiteralHeader]:
    header = await reply.header(decoder_pb2.LiteralHeader)
    return await read_array(reply, header.tensor), header


def warn_of_missing(shape: Shape, missing: int) -> None:
    if missing:
        warn(
            f"{missing} of the {shape.element_count} elements of {brief(shape)} are not listed "
            "and were read as NaN; the file may have been cut short"
        )


class PackedReader:
    """Reads one packed literal after another. Get one from `open_packed`."""

    def __init__(
        self, client: LiteralCalls, source: Source, version: Version, spool: IO[bytes] | None
    ) -> None:
        self._client = client
        self._source: Source | None = source
        self._version = version
        self._spool = spool
        self._offset = 0

    @property
    def offset(self) -> int:
        """How many bytes have been read."""
        return self._offset

    @property
    def exhausted(self) -> bool:
        """Whether no byte is left."""
        return self._offset >= self._version.size

    async def read(
        self,
        shape: str | Shape,
        layout: str | Layout | Sequence[int] | None = None,
        byte_order: str = "little",
        *,
        timeout: float | None = None,
    ) -> Literal:
        """Reads the next literal, as `read_literal` does. If it fails, the offset stays."""
        if self._source is None:
            raise FailedPreconditionError("the reader is closed")
        shape, offset = as_shape(shape, layout), self._offset
        literal, header = await self._client._read_packed(
            self._source, shape, offset, byte_order, None, timeout
        )
        if self._version.tag:
            named, now = self._source.message(), Version(header.source_bytes, header.source_version)
            self._version.check(named.path or named.local_path, now)
        if self._offset != offset:
            raise FailedPreconditionError("two reads overlapped; finish one before the next")
        self._offset += shape.byte_size
        return literal

    async def close(self) -> None:
        """Removes the temporary copy, if there is one."""
        self._source = None
        if self._spool:
            self._spool.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
