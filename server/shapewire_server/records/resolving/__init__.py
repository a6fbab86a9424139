"""Turns a request's sources into files, their container and their schema, alike for every call.

No other part of the record engine matches a glob, lists a folder, or tells that one is TFDS's.
"""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

from shapewire._base.limits import MAX_FILES
from shapewire._base.tasks import Task
from shapewire._errors import (
    DataLossError,
    Error,
    InvalidArgumentError,
    ResourceExhaustedError,
    quote,
    quote_all,
)
from shapewire._wire.file_lists import is_plain_text, shards_in
from shapewire.v1 import stream_pb2
from shapewire_server.records import containers
from shapewire_server.records.containers.contract import Container
from shapewire_server.records.items.catalog import Catalog
from shapewire_server.records.resolving.tfds_features import Schema
from shapewire_server.records.resolving.tfds_folder import TfdsFolder, data_sets_in, find_tfds
from shapewire_server.records.resolving.tfds_lists import TfdsFolders
from shapewire_server.records.resolving.tfds_shards import open_shards
from shapewire_server.records.resolving.tfds_splits import StatedRecords
from shapewire_server.runtime.pool import finished
from shapewire_server.sources import Inputs, is_stored, stores_of
from shapewire_server.storage import PinnedFile, Store


class ResolvedFile(NamedTuple):
    source: int  # Which of the request's sources gave it.
    content: PinnedFile | stream_pb2.Source  # The latter for bytes that come with the request.
    stated: StatedRecords | None = None  # Set if the file's folder says what to read of it.

    @property
    def stored_bytes(self) -> int:
        return self.content.version.size if isinstance(self.content, PinnedFile) else 0


class Resolved(NamedTuple):
    files: list[ResolvedFile]
    container: Container
    tfds: TfdsFolders | None = None

    def schema(self) -> Schema:
        """Reads the features that the source declares. It is empty if none can be read."""
        with suppress(Error):
            return self.tfds.schema() if self.tfds else Schema()
        return Schema()

    def fingerprint(self) -> bytes:
        """Hashes the stored files' names and versions."""
        stored = [file.content for file in self.files if isinstance(file.content, PinnedFile)]
        return hashlib.sha256(repr([file[1:] for file in stored]).encode()).digest()[:16]


def resolve(
    inputs: Inputs, sources: Sequence[stream_pb2.Source], split: str, usual_split: str = ""
) -> Task[Resolved]:
    """Opens each file once, so that a missing one shows now and not hours into training.

    Args:
        usual_split: What a TFDS folder stands for if there is no `split`.
    """
    if not sources:
        raise InvalidArgumentError("the request has no sources")
    check_file_count(len(sources))
    files: list[ResolvedFile] = []
    folders: list[TfdsFolder] = []
    stores = iter((yield from stores_of(inputs.settings, filter(is_stored, sources))))
    for index, source in enumerate(sources):
        if not is_stored(source):
            files.append(ResolvedFile(index, source))
            continue
        store, pattern = next(stores)
        if not store.is_folder(pattern):
            names = store.matching(pattern)
        elif folder := find_tfds(store, pattern, inputs.scope.allowance):
            folders.append(folder)
            yield None
            continue
        else:
            names = _shards_in(store, pattern)
        check_file_count(len(files) + len(names))
        for name in names:
            if not is_plain_text(name):
                raise InvalidArgumentError(f"the name of {name!r} is not printable text")
            files.append(ResolvedFile(index, PinnedFile(store, name, store.open(name).version)))
            yield None
    check_file_count(len(files))
    if folders and files:
        raise InvalidArgumentError(
            f"{quote(folders[0].path, 200)} is a TFDS folder; read it by itself, or with others"
        )
    if folders:
        return (yield from _resolve_tfds(inputs, folders, split or usual_split))
    if split:
        raise InvalidArgumentError("only a TFDS folder has splits, and this is not one")
    if not isinstance(first := files[0].content, PinnedFile):
        return Resolved(files, containers.USUAL_CONTAINER)
    return Resolved(files, (yield from containers.container_of(first)))


def _shards_in(store: Store, folder: str) -> list[str]:
    try:
        return shards_in(folder, store.matching)
    except InvalidArgumentError:  # It has subfolders.
        if not (names := data_sets_in(store, folder)):
            raise
    raise InvalidArgumentError(
        f"{quote(folder, 200)} is not a TFDS folder, but holds some; name one, "
        f"or pass a list of them: {quote_all(names)}"
    )


def _resolve_tfds(inputs: Inputs, folders: list[TfdsFolder], split: str) -> Task[Resolved]:
    files: list[ResolvedFile] = []
    first = None
    for index, folder in enumerate(folders):
        container, splits = folder.splits()
        if container is not (first := first or container):
            raise InvalidArgumentError(
                f"{quote(folder.path, 200)} has {container.name} shards, but "
                f"{quote(folders[0].path, 200)} has {first.name}; one read takes only one kind"
            )
        count = functools.partial(_count_records, inputs, container)
        shards = yield from open_shards(folder, splits, split, count)
        files += [ResolvedFile(index, *shard) for shard in shards]
        check_file_count(len(files))
    return Resolved(files, container, TfdsFolders(folders))


def _count_records(
    inputs: Inputs, container: Container, files: list[PinnedFile]
) -> Task[list[int]]:
    """Indexes the files side by side. The cache keeps the indexes for the read itself."""
    work = inputs.scope.work

    def count(file: PinnedFile) -> Task[int]:
        indexed = yield from Catalog(inputs.settings).indexed(
            container, file, inputs.scope.allowance
        )
        return indexed.index.count

    started: list[Future[int]] = []
    for file in files:
        started.append(work.spawn(count(file)))
        yield from finished(started[-1 - work.workers] if len(started) > work.workers else None)
    yield from started
    return [job.result() for job in started]


def check_file_count(files: int) -> None:
    if files > MAX_FILES:
        raise ResourceExhaustedError(f"a call may read at most {MAX_FILES} files")


def other_count(name: str, found: int, stated: int) -> DataLossError:
    return DataLossError(
        f"{quote(name, 200)} has {found} records, but its data set's description says {stated}"
    )
