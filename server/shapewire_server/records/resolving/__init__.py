"""The files of one read, each with the version that the read is of."""

from __future__ import annotations

import hashlib
from typing import NamedTuple

from shapewire._base.limits import MAX_FILES
from shapewire._base.tasks import Task
from shapewire._errors import InvalidArgumentError, ResourceExhaustedError
from shapewire._wire.file_lists import is_plain_text, shards_in
from shapewire.v1 import records_pb2, stream_pb2
from shapewire_server.settings import Settings
from shapewire_server.sources import is_stored, stores_of
from shapewire_server.storage import Store, StoredFile, Version


class PinnedFile(NamedTuple):
    """One version of a file, which can be opened again and again."""

    store: Store
    name: str
    version: Version

    def open(self) -> StoredFile:
        return self.store.reopen(self.name, self.version)


class Listed(NamedTuple):
    source: int  # Which of the request's sources gave it.
    content: PinnedFile | stream_pb2.Source  # The latter for bytes that come with the request.

    @property
    def stored_bytes(self) -> int:
        return self.content.version.size if isinstance(self.content, PinnedFile) else 0


class Listing(NamedTuple):
    files: list[Listed]
    fingerprint: bytes


def list_files(settings: Settings, request: records_pb2.RecordsRequest) -> Task[Listing]:
    """Opens each once, so that a missing file shows now and not hours into training."""
    if not request.sources:
        raise InvalidArgumentError("the request has no sources")
    check_file_count(len(request.sources))
    files: list[Listed] = []
    # The first release counted positions after damage differently. With a fingerprint of its own,
    # such a read cannot resume on a server of that release, or come from one.
    digest = hashlib.sha256(b"skip_damaged" if request.skip_damaged else b"")
    stores = iter((yield from stores_of(settings, filter(is_stored, request.sources))))
    for index, source in enumerate(request.sources):
        if is_stored(source):
            store, pattern = next(stores)
            is_folder = store.is_folder(pattern)
            names = shards_in(pattern, store.matching) if is_folder else store.matching(pattern)
            check_file_count(len(files) + len(names))
            for name in names:
                if not is_plain_text(name):
                    raise InvalidArgumentError(f"the name of {name!r} is not printable text")
                stored = PinnedFile(store, name, store.open(name).version)
                digest.update(repr((name, *stored.version)).encode())
                files.append(Listed(index, stored))
                yield None
        else:
            files.append(Listed(index, source))
            yield None
    check_file_count(len(files))
    return Listing(files, digest.digest()[:16])


def check_file_count(files: int) -> None:
    if files > MAX_FILES:
        raise ResourceExhaustedError(f"a call may read at most {MAX_FILES} files")
