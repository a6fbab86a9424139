"""Files that describe themselves."""

from __future__ import annotations

import os
from pathlib import Path

from shapewire._base.options import compression_of
from shapewire._calls import Calls
from shapewire._calls.opening import Opening
from shapewire._calls.tensor_file import Listing, TensorFile, read_listing
from shapewire._errors import InvalidArgumentError, printable, quote
from shapewire._rpc.sources import Source
from shapewire._sources import SourceLike
from shapewire._wire.file_lists import is_checkpoint
from shapewire._wire.left_out import warn_of_skipped
from shapewire._wire.tensors import Tensor
from shapewire.v1 import dumps_pb2, stream_pb2

_WAY_ON = "put it under the server's --data-root and name it with ServerFile (--server-file)"


class DumpCalls(Calls):
    async def load(
        self,
        source: SourceLike,
        *,
        format: str | None = None,
        compression: str | None = None,
        allow_missing: bool = False,
        skip_unreadable: bool = False,
        timeout: float | None = None,
    ) -> dict[str, Tensor]:
        """All the tensors in a dump, checkpoint or other file of tensors, in file order."""
        header = dumps_pb2.LoadHeader(
            allow_missing=bool(allow_missing), skip_unreadable=bool(skip_unreadable)
        )
        opened = self._tensor_source(source)
        listing = await self._list(opened, header, format, compression, timeout)
        warn_of_skipped(listing.left_out)
        return listing.loaded

    def open(
        self,
        source: SourceLike,
        *,
        format: str | None = None,
        compression: str | None = None,
        allow_missing: bool = False,
        timeout: float | None = None,
    ) -> Opening[TensorFile]:
        """Opens what `load` reads, as a mapping that reads each tensor when it is asked for."""

        async def opening() -> TensorFile:
            opened = self._tensor_source(source)
            if isinstance(source, str | os.PathLike) and not self._session.is_private:
                raise InvalidArgumentError(
                    f"the server cannot read parts of {quote(os.fsdecode(source), 200)}, "
                    f"a local file; {_WAY_ON}, or send all of it with load"
                )
            header = dumps_pb2.LoadHeader(
                leave_in_place=True,
                allow_missing=bool(allow_missing),
                skip_unreadable=True,  # They are listed in `left_out`, and reading one is an error.
            )
            listing = await self._list(opened, header, format, compression, timeout)
            return TensorFile(self, listing, timeout)

        return Opening(opening)

    def _tensor_source(self, source: SourceLike) -> Source:
        if not (isinstance(source, str | os.PathLike) and is_checkpoint(os.fsdecode(source))):
            return self._source(source)
        # Not resolved: in a download cache each file is a link to a blob of another name.
        path = str(Path(os.fsdecode(source)).absolute())
        if not self._session.is_private:
            raise InvalidArgumentError(
                f"{quote(path, 200)} is a folder, or a checkpoint of several files, which cannot "
                f"be sent; {_WAY_ON}, or use no address"
            )
        if not path.isprintable():
            raise InvalidArgumentError(f"the path {quote(path, 200)} has control characters")
        return Source(stream_pb2.Source(local_path=path))

    async def _list(
        self,
        source: Source,
        header: dumps_pb2.LoadHeader,
        format: str | None,
        compression: str | None,
        timeout: float | None,
    ) -> Listing:
        header.source.CopyFrom(source.message())
        header.compression = compression_of(compression)
        header.format = printable(str(format or ""))
        return await self._read_source("Dumps/Load", source, header, read_listing, timeout)
