"""Turns a request's sources into files, their container and their schema, alike for every call.

No other part of the record engine matches a glob, lists a folder, or tells that one is TFDS's.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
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
)
from shapewire._wire.file_lists import is_plain_text, shards_in
from shapewire.v1 import stream_pb2
from shapewire_server.records import containers
from shapewire_server.records.containers.contract import Container
from shapewire_server.records.resolving.tfds_features import Schema
from shapewire_server.records.resolving.tfds_folder import TfdsFolder, find_tfds
from shapewire_server.records.resolving.tfds_splits import StatedRecords
from shapewire_server.sources import Inputs, is_stored, stores_of
from shapewire_server.storage import PinnedFile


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
    tfds: TfdsFolder | None = None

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
    stores = iter((yield from stores_of(inputs.settings, filter(is_stored, sources))))
    for index, source in enumerate(sources):
        if not is_stored(source):
            files.append(ResolvedFile(index, source))
            continue
        store, pattern = next(stores)
        if not store.is_folder(pattern):
            names = store.matching(pattern)
        elif not (folder := find_tfds(store, pattern, inputs.scope.allowance)):
            names = shards_in(pattern, store.matching)
        elif len(sources) > 1:
            raise InvalidArgumentError(f"{quote(pattern, 200)} is a TFDS folder; read it by itself")
        else:
            return (yield from _resolve_tfds(folder, split or usual_split))
        check_file_count(len(files) + len(names))
        for name in names:
            if not is_plain_text(name):
                raise InvalidArgumentError(f"the name of {name!r} is not printable text")
            files.append(ResolvedFile(index, PinnedFile(store, name, store.open(name).version)))
            yield None
    check_file_count(len(files))
    if split:
        raise InvalidArgumentError("only a TFDS folder has splits, and this is not one")
    if not isinstance(first := files[0].content, PinnedFile):
        return Resolved(files, containers.USUAL_CONTAINER)
    return Resolved(files, (yield from containers.container_of(first)))


def _resolve_tfds(folder: TfdsFolder, split: str) -> Task[Resolved]:
    container, shards = folder.shards(split)
    check_file_count(len(shards))
    files = []
    for name, stated in shards:
        path = folder.path_of(name)
        file = PinnedFile(folder.store, path, folder.store.open(path).version)
        if file.version.size and not stated.length:
            raise DataLossError(f"{quote(path, 200)} is not empty, but its stated length is 0")
        files.append(ResolvedFile(0, file, stated))
        yield None
    return Resolved(files, container, folder)


def check_file_count(files: int) -> None:
    if files > MAX_FILES:
        raise ResourceExhaustedError(f"a call may read at most {MAX_FILES} files")


def other_count(name: str, found: int, stated: int) -> DataLossError:
    return DataLossError(
        f"{quote(name, 200)} has {found} records, but its data set's description says {stated}"
    )
