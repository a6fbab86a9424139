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
from shapewire._sources import ServerFile, SourceLike
from shapewire._wire.dump_folders import ModuleRun, runs_in
from shapewire._wire.file_lists import is_plain_text
from shapewire._wire.globs import LocalTree
from shapewire._wire.left_out import warn_of_skipped
from shapewire._wire.model_files import has_several_files
from shapewire._wire.streams import StreamReader
from shapewire._wire.tensors import Tensor
from shapewire._wire.urls import is_url
from shapewire.v1 import dumps_pb2, stream_pb2

_WAY_ON = "put it under the server's --data-root and name it with ServerFile (--server-file)"


class DumpCalls(Calls):
    async def load(
        self,
        source: SourceLike,
        *,
        format: str | None = None,
        compression: str | None = None,
        names: str = "keys",
        allow_missing: bool = False,
        skip_unreadable: bool = False,
        timeout: float | None = None,
    ) -> dict[str, Tensor]:
        """All the tensors in a dump, checkpoint or other file of tensors, in file order."""
        header = load_header(format, compression, names, allow_missing)
        header.skip_unreadable = bool(skip_unreadable)
        listing = await self._list(self._tensor_source(source), header, timeout)
        warn_of_skipped(listing.left_out)
        return listing.loaded

    def open(
        self,
        source: SourceLike,
        *,
        format: str | None = None,
        compression: str | None = None,
        names: str = "keys",
        allow_missing: bool = False,
        timeout: float | None = None,
    ) -> Opening[TensorFile]:
        """Opens what `load` reads, as a mapping that reads each tensor when it is asked for."""
        return Opening(
            lambda: self._open(
                source, load_header(format, compression, names, allow_missing), timeout
            )
        )

    async def _open(
        self, source: SourceLike, header: dumps_pb2.LoadHeader, timeout: float | None
    ) -> TensorFile:
        opened = self._tensor_source(source)
        if isinstance(source, str | os.PathLike) and not self._session.is_private:
            raise InvalidArgumentError(
                f"the server cannot read parts of {quote(os.fsdecode(source), 200)}, "
                f"a local file; {_WAY_ON}, or send all of it with load"
            )
        header.leave_in_place = True
        header.skip_unreadable = True  # They are listed in `left_out`, and reading one is an error.
        return TensorFile(self, await self._list(opened, header, timeout), timeout)

    async def _list_runs(self, folder: str | ServerFile) -> list[ModuleRun]:
        """Lists a dump folder's runs. For any other name, the list is empty."""
        if isinstance(folder, str) and not is_url(folder):
            return runs_in(LocalTree(), folder) if os.path.isdir(folder) else []

        async def read_runs(reply: StreamReader) -> list[ModuleRun]:
            runs = []
            while run := await reply.next_header(dumps_pb2.ModuleRun):
                runs.append(ModuleRun(run.module_id, run.module_name, run.number, run.file_name))
            return runs

        source = self._source(folder)
        header = dumps_pb2.ListRunsHeader(source=source.message())
        return await self._read_source("Dumps/ListRuns", source, header, read_runs, None)

    def _tensor_source(self, source: SourceLike) -> Source:
        if not (isinstance(source, str | os.PathLike) and has_several_files(os.fsdecode(source))):
            return self._source(source)
        # Not resolved: in a download cache each file is a link to a blob of another name.
        path = str(Path(os.fsdecode(source)).absolute())
        if not self._session.is_private:
            raise InvalidArgumentError(
                f"{quote(path, 200)} is a folder, or a checkpoint of several files, which cannot "
                f"be sent; {_WAY_ON}, or use no address"
            )
        if not is_plain_text(path):
            raise InvalidArgumentError(f"the path {quote(path, 200)} has control characters")
        return Source(stream_pb2.Source(local_path=path))

    async def _list(
        self, source: Source, header: dumps_pb2.LoadHeader, timeout: float | None
    ) -> Listing:
        header.source.CopyFrom(source.message())
        return await self._read_source("Dumps/Load", source, header, read_listing, timeout)


def load_header(
    format: str | None, compression: str | None, names: str, allow_missing: bool
) -> dumps_pb2.LoadHeader:
    return dumps_pb2.LoadHeader(
        format=printable(str(format or "")),
        compression=compression_of(compression),
        names=printable(str(names or "")),
        allow_missing=bool(allow_missing),
    )
